"""The state of the site and its nodes, and an admin's levers on them."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import Any

from pydantic import Field
from sqlalchemy import delete, func, or_, select
from sqlalchemy.orm import Session

from gridburst.auth.tokens import HOST, Caller
from gridburst.autoscaler import halts, privacy, samples
from gridburst.autoscaler.extensions import load_extensions
from gridburst.budget.approvals import PENDING
from gridburst.clock import Clock
from gridburst.common.errors import Conflict, NotFound
from gridburst.common.settings import Scaling
from gridburst.common.states import NodeState
from gridburst.common.units import MINUTE, Moment, Seconds, dollars, utc
from gridburst.config import cron_trigger
from gridburst.jobs import operations as jobs
from gridburst.jobs.pending import Digest
from gridburst.site import Site
from gridburst.store import events
from gridburst.store.database import LIVE, live_nodes, site_row
from gridburst.store.paging import Money, Page, View, Window
from gridburst.store.tables import BackoffRow, EventRow, NodeRow

SPARE_INTERVALS = 2
"""The service is unhealthy once a tick is this many intervals, plus a minute, overdue."""


class Node(View):
    id: str
    state: NodeState
    reason: str
    pool: str
    host: str | None
    instance_id: str | None
    slots: int
    slots_used: int = 0
    cost: Money = "0.00"
    launched_at: datetime
    lease_until: datetime
    bills_again_at: datetime | None = Field(default=None, description="null if by the second")
    ended_at: datetime | None


class Event(View):
    id: int
    at: datetime
    subject: str
    state: str | None
    message: str


class Status(View):
    ticked_at: datetime | None
    healthy: bool
    paused_because: str | None
    failed_boots: int
    breakers: list[str] = Field(description="those that have tripped, and so stop buying")
    pending_approvals: int
    tasks: dict[str, int] | None = Field(description="the whole queue; null if it is unreadable")
    nodes: dict[NodeState, int]
    tunnels: dict[str, bool] = Field(description="whether each of the VPN's is up, by address")
    notes: list[str] = Field(description="why waiting jobs got no node")
    alarms: list[str]


def status(site: Site, caller: Caller = HOST) -> Status:
    """A member gets notes on their own jobs only, and no alarm's text, which may name others'."""
    with site.database.read() as session:
        row = site_row(session)
        states = Counter(session.scalars(select(NodeRow.state).where(LIVE)))
        pending = session.scalar(select(func.count()).where(PENDING))
        health = halts.read_health(session, site.settings)
        report = row.report or {}
        notes, alarms = report.get("notes", []), report.get("alarms", [])
        if not caller.is_admin:
            last = Digest.read(session)
            notes = privacy.own_notes(last, caller.user) if last else notes
            alarms = [privacy.AN_ALARM] if alarms else []
    return Status.model_validate(
        {
            "ticked_at": row.ticked_at,
            "healthy": site.clock.now() <= _overdue_at(row.ticked_at or 0, site.settings.scaling),
            "paused_because": row.paused_because,
            "failed_boots": row.failed_boots,
            "breakers": halts.tripped(row.failed_boots, health),
            "pending_approvals": pending,
            "tasks": (report.get("queue") or {}).get("tasks"),
            "nodes": states,
            "tunnels": report.get("tunnels", {}),
            "notes": notes,
            "alarms": alarms,
        }
    )


def overdue_since(site: Site) -> Moment | None:
    """Return when the last tick finished if the next is overdue, and 0 if none ever has."""
    with site.database.read() as session:
        ticked_at = site_row(session).ticked_at or 0
    return ticked_at if site.clock.now() > _overdue_at(ticked_at, site.settings.scaling) else None


def past(site: Site, span: Seconds) -> Sequence[Any]:
    with site.database.read() as session:
        return samples.peaks(session, span, site.clock.now())


def list_nodes(site: Site, caller: Caller, ended_too: bool, window: Window) -> Page[Node]:
    query = select(NodeRow).order_by(NodeRow.number.desc())
    with site.database.read() as session:
        view = partial(_node_view, caller, _slots_used(session), site.clock.now())
        return window.of_query(session, query if ended_too else query.where(LIVE), view)


def get_node(site: Site, caller: Caller, node: str) -> Node:
    with site.database.read() as session:
        return _node_view(caller, _slots_used(session), site.clock.now(), _named(session, node))


def console(site: Site, caller: Caller, node: str) -> str:
    caller.require_admin("read a node's console")
    with site.database.read() as session:
        row = _named(session, node)
    if row.console or not row.instance_id:
        return row.console or ""
    return site.cloud.console_output(row.instance_id)


def list_events(site: Site, caller: Caller, subject: str | None, window: Window) -> Page[Event]:
    query = select(EventRow).order_by(EventRow.id.desc())
    with site.database.read() as session:
        if subject:
            query = query.where(EventRow.subject == _subject(site, session, caller, subject))
        else:
            caller.require_admin("read the decision log")
        return window.of_query(session, query, partial(_event_view, caller))


def pause(site: Site, caller: Caller) -> None:
    """Stop buying. Running jobs are still paid for, and idle nodes still retire."""
    caller.require_admin("pause buying")
    with site.database.write() as session:
        _pause(site.clock, session, caller)


def resume(site: Site, caller: Caller) -> None:
    """Start buying again, after a pause, a stopped pool, failed boots or a refusal."""
    caller.require_admin("resume buying")
    with site.database.write() as session:
        row = site_row(session)
        row.paused_because, row.offered_at, row.lacking_users = None, {}, None
        session.execute(delete(BackoffRow))
        halts.give_another_chance(session)
        events.note(session, "site", f"{caller.user} resumed buying", site.clock.now())
    site.request_tick()


def reset_breakers(site: Site, caller: Caller) -> None:
    """Let one node try again after failed boots or a stopped pool. A pause stays in force."""
    caller.require_admin("reset a breaker")
    with site.database.write() as session:
        halts.give_another_chance(session)
        events.note(session, "site", f"{caller.user} reset the breakers", site.clock.now())
    site.request_tick()


def drain(site: Site, caller: Caller, node: str | None) -> None:
    """Let one node, or all, finish their jobs and go. Draining all pauses buying too."""
    caller.require_admin("drain nodes")
    with site.database.write() as session:
        if node is None:
            _pause(site.clock, session, caller)
        for row in live_nodes(session) if node is None else [_named(session, node)]:
            if node and row.ended_at:
                raise Conflict(f"Node {node} has already ended.")
            row.cordoned_because = row.cordoned_because or f"{caller.user} drained it"
    site.request_tick()


def _slots_used(session: Session) -> dict[str | None, int]:
    return dict(((site_row(session).report or {}).get("queue") or {}).get("used", {}))


def _node_view(caller: Caller, used: dict[str | None, int], now: Moment, row: NodeRow) -> Node:
    by_period = not (row.ended_at or row.meter.per_second)
    extra = {
        "reason": privacy.masked(row.reason, caller),
        "slots_used": 0 if row.ended_at else used.get(row.host, 0),
        "cost": dollars(row.meter.cost(row.settled_until) - (row.refunded or 0)),
        "bills_again_at": utc(row.meter.boundary(now + 1)) if by_period else None,
    }
    return Node.model_validate(row).model_copy(update=extra)


def _event_view(caller: Caller, row: EventRow) -> Event:
    message = (
        privacy.masked(row.message, caller) if row.subject.startswith("node ") else row.message
    )
    return Event.model_validate(row).model_copy(update={"message": message})


def _subject(site: Site, session: Session, caller: Caller, name: str) -> str:
    """Resolve a name to a subject of events: a node's, or that of the caller's job or plan."""
    if re.fullmatch(r"j?[0-9]+", name):
        return jobs.visible(session, caller, name).subject
    for extension in load_extensions(site):
        if subject := extension.event_subject(session, caller, name):
            return subject
    if name == "site" or " " in name:
        caller.require_admin("read the decision log")
        return name
    return _named(session, name).subject


def _overdue_at(ticked_at: Moment, scaling: Scaling) -> Moment:
    due = ticked_at + scaling.interval
    if scaling.cron:
        due = int(cron_trigger(scaling.cron).get_next_fire_time(None, utc(due)).timestamp())
    return due + SPARE_INTERVALS * scaling.interval + MINUTE


def _pause(clock: Clock, session: Session, caller: Caller) -> None:
    row = site_row(session)
    row.paused_because = row.paused_because or f"{caller.user} paused buying"
    events.note(session, "site", f"{caller.user} paused buying", clock.now())


def _named(session: Session, name: str) -> NodeRow:
    """Find a node by its id, or the latest one with that host name or instance id."""
    named = or_(NodeRow.id == name, NodeRow.host == name, NodeRow.instance_id == name)
    row = session.scalar(select(NodeRow).where(named).order_by(NodeRow.number.desc()))
    if not row:
        raise NotFound(f"There is no node {name}. See `gridburst nodes --all`.")
    return row
