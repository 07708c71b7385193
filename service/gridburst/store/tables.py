"""The tables. A change here needs a migration under `migrations/versions`."""

from enum import StrEnum
from typing import Any

from sqlalchemy import ForeignKey, Index, false, true
from sqlalchemy.orm import Mapped, mapped_column

from gridburst.common.billing import Meter, Payer, Shares
from gridburst.common.states import ApprovalState, NodeState, Usefulness
from gridburst.store.columns import Row, Value, partial_index


class Entry(StrEnum):
    RESERVE = "reserve"
    SETTLE = "settle"  # turns reserved money into spent money
    RELEASE = "release"
    CHARGE = "charge"  # moves spent money from the site to a job, or back if it is negative
    REFUND = "refund"  # what a spot node cost less than its bid
    GRANT = "grant"
    TOP_UP = "top_up"  # the part of a budget's grants that any job may use


class Role(StrEnum):
    MEMBER = "member"
    ADMIN = "admin"


class SiteRow(Row):
    """The only row of its table. Every writer locks it, so writers take turns on any database."""

    __tablename__ = "site"

    id: Mapped[int] = mapped_column(primary_key=True)
    installation: Mapped[str]
    listener_key: Mapped[str | None]
    listener_certificate: Mapped[str | None]
    epoch: Mapped[int] = mapped_column(default=0)  # of the one tick that may spend
    tick_wanted_after: Mapped[int | None]  # an epoch, as a standby asks the leader
    nodes_made: Mapped[int] = mapped_column(default=0)
    paused_because: Mapped[str | None]
    failed_boots: Mapped[int] = mapped_column(default=0)
    offered_at: Mapped[dict[str, int]] = mapped_column(default=dict)
    ticked_at: Mapped[int | None]
    report: Mapped[dict[str, Any] | None]  # what the last tick saw and said
    pending_reasons: Mapped[dict[str, Any] | None] = mapped_column("verdicts", deferred=True)
    accounting: Mapped[dict[str, Any] | None]  # our jobs' `grid.accounting_files.Cursor`
    plain_cursor: Mapped[dict[str, Any] | None]  # see `jobs.plain`
    accounting_read_at: Mapped[int | None]
    audited_at: Mapped[int | None]  # see `budget.totals`
    usage_cursor: Mapped[dict[str, Any] | None]  # see `autoscaler.usage`
    boot_times: Mapped[dict[str, Any] | None]  # the latest few, by pool
    campus: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)  # see `autoscaler.campus`
    campus_version: Mapped[int | None]
    lacking_users: Mapped[dict[str, Any] | None]  # by pool, as its latest node reported
    lacking_epoch: Mapped[int | None]  # at which one was last added
    launches_empty_at: Mapped[float | None]  # see `cloud.limits.LAUNCHED_INSTANCES`
    shows_sources: Mapped[dict[str, Any] | None]  # see `autoscaler.enrolment.can_tell_nodes_apart`
    histograms: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)  # see `timings`
    pruned_at: Mapped[int | None]  # see `store.retention`


class NodeRow(Row):
    """A node, stored before it is launched. `decision.snapshot.Node` explains the fields."""

    __tablename__ = "nodes"
    __table_args__ = (
        Index(None, "is_summed", "ended_at"),
        partial_index("host_left IS NOT NULL", "number", "host_left"),
        partial_index("unshared_from IS NOT NULL", "number", "unshared_from"),
    )

    id: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(index=True)  # in order of creation
    state: Mapped[NodeState] = mapped_column(index=True)
    reason: Mapped[str]
    pool: Mapped[str]
    subnet: Mapped[str]
    slots: Mapped[int]
    resources: Mapped[dict[str, str]]  # that its execution host is given
    spot: Mapped[bool]
    price_per_hour: Mapped[int]
    billing_seconds: Mapped[int]
    launched_at: Mapped[int]
    batch: Mapped[str | None]
    request: Mapped[dict[str, Any] | None]  # on a call's first node, while it may be replayed
    calls: Mapped[int]
    called_at: Mapped[int]
    instance_id: Mapped[str | None] = mapped_column(index=True)
    host: Mapped[str | None] = mapped_column(index=True)
    payer_job: Mapped[int]
    payer_user: Mapped[str]
    payer_project: Mapped[str | None]
    lease_until: Mapped[int]
    told_until: Mapped[int]
    settled_until: Mapped[int]
    ended_at: Mapped[int | None]
    end_cause: Mapped[str | None]
    enrolment_hash: Mapped[str | None]
    secret_hash: Mapped[str | None] = mapped_column(index=True)
    beats: Mapped[int] = mapped_column(default=0)
    heard_at: Mapped[int | None]
    reports_busy: Mapped[bool] = mapped_column(default=False)
    fault: Mapped[str | None]
    cordoned_because: Mapped[str | None] = mapped_column("closed_because")
    console: Mapped[str | None]  # of a node that failed to join
    reservation: Mapped[int | None] = mapped_column("booking", index=True)
    image: Mapped[str | None]
    usefulness: Mapped[Usefulness | None] = mapped_column("worth")
    retire_margin: Mapped[int | None]
    host_left: Mapped[str | None]  # why Grid Engine still has its host
    _shares: Mapped[list[tuple[Payer, int]] | None] = mapped_column(
        "shares", Value(list[tuple[Payer, int]])
    )
    unshared_from: Mapped[int | None]  # see `budget.chargeback`
    charged_until: Mapped[int | None]  # if jobs have been charged for time past `settled_until`
    instance_type: Mapped[str | None]
    zone: Mapped[str | None]
    bid: Mapped[int | None]  # the part of `price_per_hour` that is a spot bid
    refunded: Mapped[int | None]
    joined_at: Mapped[int | None]  # when its host name became its own in Grid Engine
    boot_seconds: Mapped[int | None]  # until its sge_execd started
    busy_at: Mapped[int | None]
    campus_version: Mapped[int | None]  # that it has taken up
    lacking_users: Mapped[list[str] | None]
    sent_bytes: Mapped[int | None]  # as it last reported
    counted_bytes: Mapped[int | None]  # see `budget.traffic`
    is_summed: Mapped[bool] = mapped_column(server_default=false())  # see `store.retention`

    def could_have_run(self, started_at: int) -> bool:
        """Whether a task that started then on its host did so here, and not on an earlier node."""
        return self.joined_at is not None and self.joined_at <= started_at

    @property
    def uncharged_from(self) -> int:
        return max(self.settled_until, self.charged_until or 0)

    @property
    def shares(self) -> Shares:
        return dict(self._shares or ())

    @shares.setter
    def shares(self, shares: Shares) -> None:
        self._shares = list(shares.items())

    @property
    def meter(self) -> Meter:
        return Meter(self.price_per_hour, self.billing_seconds, self.launched_at)

    @property
    def payer(self) -> Payer:
        return Payer(self.payer_job, self.payer_user, self.payer_project)

    @property
    def subject(self) -> str:
        return f"node {self.id}"


class RunRow(Row):
    """A task's time on a node, kept until the node's cost has been shared out."""

    __tablename__ = "runs"
    __table_args__ = (Index(None, "job", "task"),)

    node: Mapped[str] = mapped_column(primary_key=True)
    job: Mapped[int] = mapped_column(primary_key=True)
    task: Mapped[int] = mapped_column(primary_key=True)
    started_at: Mapped[int] = mapped_column(primary_key=True)  # as first seen
    user: Mapped[str]
    project: Mapped[str | None]
    slots: Mapped[int]  # on this node
    accounted_start: Mapped[int | None]
    ended_at: Mapped[int | None] = mapped_column(index=True)


class PoolRow(Row):
    """A pool's health. `decision.snapshot.PoolHealth` explains the fields."""

    __tablename__ = "pools"

    name: Mapped[str] = mapped_column(primary_key=True)
    image: Mapped[str]
    proven: Mapped[bool]
    useless_nodes: Mapped[int]
    cause: Mapped[str | None]
    incident: Mapped[str | None]


class LedgerRow(Row):
    """An entry. Grants and holds have a scope; others have a node.

    Only `store.retention` ever changes one, long after its node has ended.
    """

    __tablename__ = "ledger"
    __table_args__ = (
        partial_index("scope IS NOT NULL", "scope", "day"),
        partial_index("scope IS NOT NULL", "day", "scope"),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    at: Mapped[int]
    entry: Mapped[Entry]
    amount: Mapped[int]
    day: Mapped[int] = mapped_column(index=True)  # the UTC day on which the cost falls
    node: Mapped[str | None] = mapped_column(ForeignKey("nodes.id"), index=True)
    job: Mapped[int | None]
    user: Mapped[str | None]
    project: Mapped[str | None]
    scope: Mapped[str | None]


class BalanceRow(Row):
    """The ledger's total for the site, a project or a user on one day."""

    __tablename__ = "balances"

    scope: Mapped[str] = mapped_column(primary_key=True)
    day: Mapped[int] = mapped_column(primary_key=True, index=True)
    project: Mapped[str] = mapped_column(primary_key=True)  # splits a user's total; else empty
    spent: Mapped[int]
    reserved: Mapped[int]
    booked: Mapped[int]  # the part of `reserved` that no node has yet


class NodeBalanceRow(Row):
    """The ledger's total for one payer on one node on one day."""

    __tablename__ = "node_balances"

    node: Mapped[str] = mapped_column(primary_key=True)
    day: Mapped[int] = mapped_column(primary_key=True, index=True)
    job: Mapped[int] = mapped_column(primary_key=True, index=True)
    user: Mapped[str] = mapped_column(primary_key=True)
    project: Mapped[str] = mapped_column(primary_key=True)  # empty for none
    spent: Mapped[int]
    reserved: Mapped[int]
    first_at: Mapped[int]  # of its entries, which tells apart two jobs with one number
    last_at: Mapped[int]


class TrafficRow(Row):
    """The bytes that nodes sent on one day while they ran one job."""

    __tablename__ = "traffic"

    day: Mapped[int] = mapped_column(primary_key=True)
    job: Mapped[int] = mapped_column(primary_key=True)
    user: Mapped[str] = mapped_column(primary_key=True)
    project: Mapped[str] = mapped_column(primary_key=True)  # empty for none
    bytes: Mapped[int]


class WarningRow(Row):
    """A budget whose owners have been told that it runs low, and its limit at the time."""

    __tablename__ = "warnings"

    period: Mapped[int] = mapped_column(primary_key=True)
    scope: Mapped[str] = mapped_column(primary_key=True)
    limit: Mapped[int]


class ApprovalRow(Row):
    __tablename__ = "approvals"

    id: Mapped[int] = mapped_column(primary_key=True)
    state: Mapped[ApprovalState] = mapped_column(index=True)
    reason: Mapped[str]
    scope: Mapped[str]
    jobs: Mapped[list[int]]
    left_jobs: Mapped[list[int] | None]  # gone from the queue, so their numbers may be reused
    buys: Mapped[str]
    amounts: Mapped[dict[str, int]]  # by budget period, as are the ceilings
    ceilings: Mapped[dict[str, int]]
    created_at: Mapped[int]
    expires_at: Mapped[int]
    closed_at: Mapped[int | None]
    closed_by: Mapped[str | None]
    done_if_approved: Mapped[int | None]  # see `plans.forecast.outlook`
    done_if_denied: Mapped[int | None]
    announced: Mapped[bool] = mapped_column(default=False, server_default=true())
    users: Mapped[list[str] | None]
    projects: Mapped[list[str] | None]
    likely_cost: Mapped[int | None]  # `budget.overruns.OverrunRequest` explains these
    most_cost: Mapped[int | None]
    stopping: Mapped[list[int] | None]
    stops_at: Mapped[int | None]

    @property
    def amount(self) -> int:
        return sum(self.amounts.values())

    @property
    def subject(self) -> str:
        return f"approval {self.id}"


class BackoffRow(Row):
    """A pool and subnet that EC2 refused, and that is left alone for a while."""

    __tablename__ = "rests"

    pool: Mapped[str] = mapped_column(primary_key=True)
    subnet: Mapped[str] = mapped_column(primary_key=True)
    until: Mapped[int]
    refusals: Mapped[int]
    most_nodes: Mapped[int | None]  # in the next call, since a larger one was over a quota
    reason: Mapped[str]


class TokenRow(Row):
    __tablename__ = "tokens"

    id: Mapped[int] = mapped_column(primary_key=True)
    hash: Mapped[str] = mapped_column(unique=True)
    user: Mapped[str]
    role: Mapped[Role]
    created_at: Mapped[int]
    revoked_at: Mapped[int | None]


class LoginRow(Row):
    """A browser's log-in, or a link to one. It lasts no longer than a token that opened it."""

    __tablename__ = "logins"

    hash: Mapped[str] = mapped_column(primary_key=True)
    user: Mapped[str]
    token: Mapped[int | None] = mapped_column(ForeignKey("tokens.id"))
    is_link: Mapped[bool]
    expires_at: Mapped[int]


class NoticeRow(Row):
    """The outbox. A notice is written with the change that it tells of, and deleted once sent."""

    __tablename__ = "notices"

    id: Mapped[str] = mapped_column(primary_key=True)
    at: Mapped[int]
    to: Mapped[str | None]  # an e-mail address; None for the webhook
    event: Mapped[str]
    title: Mapped[str]
    text: Mapped[str]
    link: Mapped[str]
    attempts: Mapped[int] = mapped_column(default=0)
    due_at: Mapped[int] = mapped_column(index=True)


class SampleRow(Row):
    """What one tick saw, for the dashboard's plots."""

    __tablename__ = "samples"

    at: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    waiting: Mapped[int | None]
    running: Mapped[int | None]
    nodes: Mapped[int]
    spent: Mapped[int]
    committed: Mapped[int]
    limit: Mapped[int]


class EventRow(Row):
    __tablename__ = "events"

    id: Mapped[int] = mapped_column(primary_key=True)
    at: Mapped[int]
    subject: Mapped[str] = mapped_column(index=True)
    state: Mapped[str | None]
    message: Mapped[str]
