"""The state of the site and its nodes, and an admin's levers on them."""

from collections import Counter

from sqlalchemy import delete, func, or_, select
from sqlalchemy.orm import Session

from gridburst.config import cron_trigger
from gridburst.control import views
from gridburst.control.access import Caller
from gridburst.control.paging import Window
from gridburst.control.site import Site
from gridburst.core.errors import Conflict, NotFound
from gridburst.core.settings import Scaling
from gridburst.core.units import MINUTE, Moment, dollars, utc
from gridburst.store import events
from gridburst.store.approvals import PENDING
from gridburst.store.database import site_row
from gridburst.store.nodes import LIVE, live_nodes
from gridburst.store.tables import EventRow, NodeRow, RestRow

SPARE_INTERVALS = 2
"""The service is unhealthy once a tick is this many intervals, plus a minute, overdue."""


def status(site: Site) -> views.Status:
    with site.database.read() as session:
        row = site_row(session)
        states = Counter(session.scalars(select(NodeRow.state).where(LIVE)))
        pending = session.scalar(select(func.count()).where(PENDING))
    report = row.report or {}
    return views.Status.model_validate(
        {
            "ticked_at": row.ticked_at,
            "healthy": site.clock.now() <= _overdue_at(row.ticked_at or 0, site.settings.scaling),
            "paused_because": row.paused_because,
            "failed_boots": row.failed_boots,
            "pending_approvals": pending,
            "tasks": (report.get("queue") or {}).get("tasks"),
            "nodes": states,
            "notes": report.get("notes", []),
            "alarms": report.get("alarms", []),
        }
    )


def list_nodes(site: Site, ended_too: bool, window: Window) -> views.Page[views.Node]:
    query = select(NodeRow).order_by(NodeRow.number.desc())
    with site.database.read() as session:
        used = ((site_row(session).report or {}).get("queue") or {}).get("used", {})

        def view(row: NodeRow) -> views.Node:
            extra = {
                "slots_used": 0 if row.ended_at else used.get(row.host, 0),
                "cost": dollars(row.meter.cost(row.settled_until)),
            }
            return views.Node.model_validate(row).model_copy(update=extra)

        return window.of_query(session, query if ended_too else query.where(LIVE), view)


def console(site: Site, caller: Caller, node: str) -> str:
    caller.require_admin("read a node's console")
    with site.database.read() as session:
        row = _named(session, node)
    if row.console or not row.instance_id:
        return row.console or ""
    return site.cloud.console_output(row.instance_id)


def list_events(
    site: Site, caller: Caller, subject: str | None, window: Window
) -> views.Page[views.Event]:
    caller.require_admin("read the event log")
    query = select(EventRow).order_by(EventRow.id.desc())
    if subject:
        query = query.where(EventRow.subject.in_([subject, f"node {subject}", f"job {subject}"]))
    with site.database.read() as session:
        return window.of_query(session, query, views.Event.model_validate)


def pause(site: Site, caller: Caller) -> None:
    """Stop buying. Running jobs are still paid for, and idle nodes still retire."""
    caller.require_admin("pause buying")
    with site.database.write() as session:
        _pause(site, session, caller)


def resume(site: Site, caller: Caller) -> None:
    """Start buying again, after a pause, a tripped breaker, or a refusal by EC2 or Grid Engine."""
    caller.require_admin("resume buying")
    with site.database.write() as session:
        row = site_row(session)
        # Not to zero: after failed boots, one node must still prove itself before the rest.
        row.paused_because, row.failed_boots = None, min(row.failed_boots, 1)
        row.offered_at = {}
        session.execute(delete(RestRow))
        events.note(session, "site", f"{caller.user} resumed buying", site.clock.now())
    site.request_tick()


def drain(site: Site, caller: Caller, node: str | None) -> None:
    """Let one node, or all, finish their jobs and go. Draining all pauses buying too."""
    caller.require_admin("drain nodes")
    with site.database.write() as session:
        if node is None:
            _pause(site, session, caller)
        for row in live_nodes(session) if node is None else [_named(session, node)]:
            if node and row.ended_at:
                raise Conflict(f"Node {node} has already ended.")
            row.closed_because = row.closed_because or f"{caller.user} drained it"
    site.request_tick()


def _overdue_at(ticked_at: Moment, scaling: Scaling) -> Moment:
    due = ticked_at + scaling.interval
    if scaling.cron:
        due = int(cron_trigger(scaling.cron).get_next_fire_time(None, utc(due)).timestamp())
    return due + SPARE_INTERVALS * scaling.interval + MINUTE


def _pause(site: Site, session: Session, caller: Caller) -> None:
    row = site_row(session)
    row.paused_because = row.paused_because or f"{caller.user} paused buying"
    events.note(session, "site", f"{caller.user} paused buying", site.clock.now())


def _named(session: Session, name: str) -> NodeRow:
    """By id, or the latest node of that host name or instance id."""
    named = or_(NodeRow.id == name, NodeRow.host == name, NodeRow.instance_id == name)
    row = session.scalar(select(NodeRow).where(named).order_by(NodeRow.number.desc()))
    if not row:
        raise NotFound(f"There is no node {name}. See `gridburst nodes --all`.")
    return row
