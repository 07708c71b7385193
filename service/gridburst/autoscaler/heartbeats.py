"""Hear nodes' reports and tell them their leases, many in one transaction."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Annotated, NamedTuple

from pydantic import BaseModel, Field
from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from gridburst.autoscaler.campus import Campus, Mail, deliver, stored_campus
from gridburst.common.errors import Unauthenticated
from gridburst.common.states import ARRIVING, SERVING, NodeState
from gridburst.common.units import Moment, Seconds
from gridburst.site import Site
from gridburst.store import events
from gridburst.store.database import site_row
from gridburst.store.secrets import digest
from gridburst.store.tables import NodeRow, SiteRow

UNKNOWN = "This node is not known."
SPOT_NOTICE = "EC2 is about to reclaim the spot instance"
REBALANCE = "EC2 expects to reclaim the spot instance soon"
BOOTS_REMEMBERED = 9
FIRST_REPORT_SECONDS: Seconds = 2
"""From the start of `sge_execd` until Grid Engine can use the host."""

_BY_SECRET = select(NodeRow).where(NodeRow.secret_hash.in_(bindparam("hashes", expanding=True)))


class Sender(NamedTuple):
    node: str  # as its user data has it: the first of its batch
    secret: str


class Heartbeat(BaseModel):
    number: int = Field(ge=1, lt=2**62)
    lease_until: Moment = Field(ge=0, lt=2**62)  # what the node believes as it sends this
    busy: bool
    spot_notice: bool = False
    rebalance: bool = False  # EC2's earlier, less certain warning
    fault: str | None = Field(default=None, max_length=1000, pattern=r"^[^\x00]*$")
    campus_version: int | None = Field(default=None, ge=0, lt=2**62)
    lacking_users: list[Annotated[str, Field(pattern=r"^[^\x00]*$")]] = []
    joined_for: Seconds | None = Field(default=None, ge=0)  # since its sge_execd was started
    sent_bytes: int = Field(default=0, ge=0, lt=2**53)


class HeartbeatReply(BaseModel):
    lease_until: Moment
    host: str | None  # set once Grid Engine expects the node under this name
    # A node cannot see the slave slots of a loosely integrated parallel job for itself.
    slots_used: int | None = None  # on its host, if the last tick could read the queue
    counted_at: Moment | None = None
    campus: Campus | None = None  # if the node's is out of date


def hear(site: Site, beats: Sequence[tuple[Sender, Heartbeat]]) -> list[HeartbeatReply | None]:
    """Answer each heartbeat, or give None for a sender that is not known.

    Only a tick grants a lease. This notes what each node may believe, before the node is told.
    """
    replies, is_urgent = list[HeartbeatReply | None](), False
    with site.database.write() as session, session.no_autoflush:
        rows, now = _authenticated(session, (sender for sender, _ in beats)), site.clock.now()
        state, campus = site_row(session), cache(lambda: stored_campus(session))
        for row, (_, beat) in zip(rows, beats, strict=True):
            if not row:
                replies.append(None)
                continue
            _note_lease(row, beat, now)
            is_urgent |= _note_accounts(session, row, beat, now)
            is_urgent |= _note_trouble(session, row, beat, now)
            if beat.joined_for is not None and row.boot_seconds is None:
                _note_boot(session, row, now - beat.joined_for, site.settings.scaling.join_deadline)
                is_urgent = True
            is_current = beat.campus_version in (None, state.campus_version or 0)
            replies.append(_reply(state, row, None if is_current else campus()))
    if is_urgent:
        site.request_tick()
    return replies


def relay_mail(site: Site, sender: Sender, mail: Mail) -> None:
    with site.database.read() as session:
        if not any(_authenticated(session, [sender])):
            raise Unauthenticated(UNKNOWN)
        mailer = stored_campus(session).mailer
    if mailer:
        deliver(mailer, mail, site.settings.grid.timeout)


def _authenticated(session: Session, senders: Iterable[Sender]) -> list[NodeRow | None]:
    keys = [(node, digest(secret)) for node, secret in senders]
    found = session.scalars(_BY_SECRET, {"hashes": [hashed for _, hashed in keys]})
    rows = {(r.batch or r.id, r.secret_hash): r for r in found if r.state in ARRIVING | SERVING}
    return list(map(rows.get, keys))


def _note_lease(row: NodeRow, beat: Heartbeat, now: Moment) -> None:
    # A node sends one beat at a time, so what it believes now is the most that it ever will from
    # earlier answers. A beat that was overtaken on its way proves nothing.
    believed = min(beat.lease_until, row.told_until) if beat.number > row.beats else row.told_until
    row.told_until, row.beats = max(believed, row.lease_until), max(beat.number, row.beats)
    row.heard_at, row.reports_busy = now, beat.busy
    row.sent_bytes = max(beat.sent_bytes, row.sent_bytes or 0)


def _note_trouble(session: Session, row: NodeRow, beat: Heartbeat, now: Moment) -> bool:
    """Return whether the node must now be closed or ended."""
    before = row.fault, row.cordoned_because
    row.fault = row.fault or beat.fault
    if beat.fault and not row.cordoned_because and row.state in SERVING:
        row.cordoned_because = beat.fault
        events.note(session, row.subject, beat.fault, now, warning=True)
    # A new instance may be born with a recommendation, and so would each replacement.
    if (beat.spot_notice or (beat.rebalance and beat.busy)) and not row.cordoned_because:
        row.cordoned_because = SPOT_NOTICE if beat.spot_notice else REBALANCE
        events.note(session, row.subject, row.cordoned_because, now)
    return before != (row.fault, row.cordoned_because)


def _note_accounts(session: Session, row: NodeRow, beat: Heartbeat, now: Moment) -> bool:
    """Return whether the node's permits may have to change."""
    if beat.campus_version == row.campus_version:
        return False
    if newly := sorted({*beat.lacking_users} - {*(row.lacking_users or ())}):
        text = f"It takes no job of {', '.join(newly)}: it cannot have the account as on campus."
        events.note(session, row.subject, text, now, warning=True)
    site = site_row(session)
    if beat.campus_version:
        by_pool = site.lacking_users or {}
        if {*beat.lacking_users} - {*by_pool.get(row.pool, ())}:
            site.lacking_epoch = site.epoch
        site.lacking_users = by_pool | {row.pool: beat.lacking_users}
    had_any = bool(row.campus_version)
    row.campus_version, row.lacking_users = beat.campus_version, beat.lacking_users
    return had_any or bool(newly)


def _note_boot(session: Session, row: NodeRow, joined_at: Moment, longest: Seconds) -> None:
    row.boot_seconds = min(max(joined_at - row.launched_at, 0) + FIRST_REPORT_SECONDS, longest)
    times = site_row(session).boot_times or {}
    latest = [*times.get(row.pool, ()), row.boot_seconds][-BOOTS_REMEMBERED:]
    site_row(session).boot_times = times | {row.pool: latest}


def _reply(state: SiteRow, row: NodeRow, campus: Campus | None) -> HeartbeatReply:
    # It must not join before a whole tick has withdrawn the permits of users whom it lacks.
    is_safe = not row.lacking_users or state.epoch > (state.lacking_epoch or 0) + 1
    is_expected = is_safe and row.state not in (NodeState.LAUNCHING, NodeState.BOOTING)
    used = ((state.report or {}).get("queue") or {}).get("used")
    return HeartbeatReply(
        campus=campus,
        lease_until=row.lease_until,
        host=row.host if is_expected else None,
        slots_used=None if used is None else used.get(row.host, 0),
        counted_at=state.ticked_at,
    )
