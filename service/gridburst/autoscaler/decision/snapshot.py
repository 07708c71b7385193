"""Everything that a decision may depend on, frozen at one moment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from gridburst.budget.grants import Approval
from gridburst.budget.scopes import Balances
from gridburst.cluster.batches import Siblings
from gridburst.cluster.instances import Instance, Tunnel
from gridburst.cluster.queue import Host, Queue
from gridburst.cluster.runtimes import Run, Runtimes
from gridburst.common.billing import Meter, Payer, Shares
from gridburst.common.settings import Scaling, Settings
from gridburst.common.states import NodeState, Usefulness
from gridburst.common.units import Micros, Moment, Seconds

MISSED_BEATS = 4
LAUNCHES_PER_TICK = 1000
"""EC2 launches no more at once, and a tick should not keep the next one waiting."""


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    id: str
    pool: str
    subnet: str
    slots: int
    state: NodeState
    meter: Meter
    payer: Payer  # that it was bought for
    shares: Shares
    lease_until: Moment  # what it is funded to, and will hear at its next heartbeat
    told_until: Moment  # the longest lease that it may still believe in
    settled_until: Moment
    called_at: Moment  # when EC2 was last asked to launch it
    batch: str | None = None  # the first node of its launch call, if that was for several
    instance_id: str | None = None
    host: str | None = None
    ended_at: Moment | None = None  # when it stopped billing
    heard_at: Moment | None = None
    reports_busy: bool = False
    fault: str | None = None  # why its own checks keep it from joining
    cordoned_because: str | None = None  # a spot notice or an admin's drain; never reopened
    reservation: int | None = None  # that it was launched for
    image: str | None = None  # with its instance type; see `autoscaler.decision.health`
    usefulness: Usefulness | None = None
    retire_margin: Seconds | None = None  # that it was launched with
    busy_at: Moment | None = None  # the last tick at which a job wanted it; see `idle`

    @property
    def held_until(self) -> Moment:
        return max(self.lease_until, self.told_until)

    def is_silent(self, now: Moment, heartbeat_seconds: Seconds) -> bool:
        """Whether it has missed heartbeats, and so may not hand money back or end itself."""
        return self.heard_at is None or now - self.heard_at > MISSED_BEATS * heartbeat_seconds

    def is_about_to_power_off(self, now: Moment, scaling: Scaling) -> bool:
        """Whether it has only a few heartbeats left in which to hear of a longer lease."""
        scaling = scaling.with_margin(self.retire_margin)
        left = self.told_until - scaling.shutdown_seconds - now
        return left <= MISSED_BEATS * scaling.heartbeat_seconds


@dataclass(frozen=True, slots=True)
class PoolHealth:
    image: str  # with its instance type. Nothing that is known of another carries over
    proven: bool = False  # a node has run a job since the last useless one
    useless_nodes: int = 0  # in a row
    cause: str | None = None  # of the last of them
    incident: str | None = None  # which it may share with the next; see `health.Fault`


@dataclass(frozen=True, slots=True)
class CapacityTarget:
    """The number of a job's tasks to keep on nodes, as an accepted plan requires."""

    payer: Payer
    pool: str | None
    width: int  # tasks to keep on nodes: bought at once, and no more
    needs: Micros = 0  # to see the whole plan through, from now
    finish_at: Moment | None = None
    runtime: Seconds | None = None  # to set aside for a task that has no time limit


@dataclass(frozen=True, slots=True)
class CapacityReservation:
    """Nodes that were promised for a stretch of time. See `reservations`."""

    id: int
    pool: str
    nodes: int
    start: Moment
    end: Moment
    payer: Payer
    hold: Mapping[Moment, Micros]  # what one node was expected to cost, by day
    holds: int  # the nodes for which that much is still held
    is_reserved: bool  # Grid Engine keeps its nodes' slots for the buyer


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A part that could not be read is None: unknown, which is never the same as empty."""

    now: Moment
    balances: Balances
    queue: Queue | None
    instances: tuple[Instance, ...] | None
    nodes: tuple[Node, ...] = ()
    approvals: tuple[Approval, ...] = ()  # pending, or answered in this budget period
    runtimes: Mapping[tuple[str, str], Seconds] = field(default_factory=dict)  # by owner and name
    typical: Mapping[tuple[str, str], Seconds] = field(default_factory=dict)  # the same, as means
    batches: Mapping[int, Siblings] = field(default_factory=dict)  # by job
    targets: Mapping[int, CapacityTarget] = field(default_factory=dict)  # by job
    reservations: tuple[CapacityReservation, ...] = ()
    backed_off: frozenset[tuple[str, str]] = frozenset()  # pool and subnet that EC2 lately refused
    prices: Mapping[str, Decimal] = field(default_factory=dict)  # looked up, by pool
    addresses: Mapping[str, int] = field(default_factory=dict)  # free, by subnet, where known
    tunnels: tuple[Tunnel, ...] = ()
    health: Mapping[str, PoolHealth] = field(default_factory=dict)  # a pool left out is trusted
    runs: Mapping[str, Sequence[Run]] = field(default_factory=dict)  # the latest few, by host
    boot_times: Mapping[str, Seconds] = field(default_factory=dict)  # as measured, by pool
    warm: Mapping[str, int] = field(default_factory=dict)  # the nodes to keep running, by pool
    lacking_users: frozenset[str] = frozenset()  # whom some pool's nodes have no account for
    launch_limit: float = LAUNCHES_PER_TICK
    offered_at: Mapping[str, Moment] = field(default_factory=dict)  # see `unschedulable`
    failed_boots: int = 0  # since the last node that joined
    halted_because: str | None = None  # why nothing may be bought
    clock_is_checked: bool = True  # against AWS's, since the service started
    blind_seconds: Seconds = 0  # how long until another tick can be had, if not on request

    @property
    def is_complete(self) -> bool:
        return self.queue is not None and self.instances is not None

    @property
    def may_buy(self) -> bool:
        return self.is_complete and not self.halted_because

    def as_measured(self, settings: Settings) -> Settings:
        """Return the settings with the slowest pool's boot time, if theirs is too short."""
        slowest = max((self.boot_times.get(pool.name, 0) for pool in settings.pools), default=0)
        if slowest <= settings.scaling.boot_time:
            return settings
        scaling = settings.scaling.model_copy(update={"boot_time": slowest})
        return settings.model_copy(update={"scaling": scaling})

    def runtimes_under(self, scaling: Scaling) -> Runtimes:
        planned = {job: each.runtime for job, each in self.targets.items() if each.runtime}
        limits = self.queue.config.time_limits() if self.queue else {}
        return Runtimes(scaling, self.runtimes, self.batches, planned, limits)

    def host_of(self, node: Node) -> Host | None:
        return self.queue.hosts.get(node.host or "") if self.queue else None

    def runs_on(self, node: Node) -> list[Run]:
        """Return the runs since the node's launch. Its host name may have been another's."""
        runs = self.runs.get(node.host or "", ())
        return [run for run in runs if run.ended_at > node.meter.started_at]
