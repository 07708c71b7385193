"""Give each contract its advance reservation, and take away those that no contract stands behind.

A reservation is found by its name, so every step can be repeated after a crash.
"""

from collections.abc import Iterable, Mapping

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from gridburst.control.market import settlement
from gridburst.control.market.capacity import local_places
from gridburst.control.market.projects import traders
from gridburst.control.site import Site
from gridburst.core.errors import Unavailable
from gridburst.core.states import BINDING, SERVING, ContractState
from gridburst.core.units import MINUTE, Seconds, counted
from gridburst.grid.reservations import QueueInstance, Reservation
from gridburst.store import bookings, events
from gridburst.store.database import site_row
from gridburst.store.market_tables import ContractRow, ProjectRow


def deliver(site: Site) -> None:
    current = or_(ContractRow.state.in_(BINDING), ContractRow.end > site.clock.now())
    with site.database.read() as session:
        rows = session.scalars(select(ContractRow).where(current).order_by(ContractRow.id)).all()
        prefix = f"gridburst_{site_row(session).installation}_"
    if not rows:
        return
    try:
        found = _reserve(site, rows, prefix)
        _record(site, found)
        _watch_local_hosts(site, rows)
    finally:  # a refund does not wait for qmaster
        standing = settlement.settle(site)
    if unwanted := {number for label, number in found.items() if label not in standing}:
        # Deleting a reservation would kill its jobs.
        for number in unwanted - site.grid.reservations.in_use():
            site.grid.reservations.delete(number)


def _reserve(site: Site, rows: Iterable[ContractRow], prefix: str) -> dict[str, int]:
    """Return our reservations, by contract."""
    found, now, grace = _ours(site, prefix), site.clock.now(), site.settings.market.grace
    due = [
        row
        for row in rows
        if row.state is ContractState.AGREED
        and row.label not in found
        and row.retry_at <= now < row.start + grace
    ]
    made = [row for row in due if _try(site, row, prefix + row.label)]
    return _ours(site, prefix) if made else found


def _ours(site: Site, prefix: str) -> dict[str, int]:
    named = site.grid.reservations.by_name()
    return {name.removeprefix(prefix): named[name] for name in named if name.startswith(prefix)}


def _try(site: Site, row: ContractRow, name: str) -> bool:
    with site.database.read() as session:
        users = traders(site.settings.budget, session.get_one(ProjectRow, row.project))
        hosts, obstacle = _hosts(session, row)
    if not users:  # a reservation for nobody would be its maker's
        obstacle = f"{row.project} has no trader who could use it"
    if obstacle:
        _postpone(site, row, obstacle, 0)
        return False
    places = _places(site, hosts)
    start = row.start if row.start > site.clock.now() + 1 else None  # qrsub refuses the past
    try:
        if not places:
            raise Unavailable("none of its hosts is up")
        site.grid.reservations.make(Reservation(name, places, row.slots, start, row.end, users))
    except Unavailable as error:
        wait = min((row.start - site.clock.now()) // 2, MINUTE)
        _postpone(site, row, f"Grid Engine cannot reserve the slots ({error})", wait)
        return False
    return True


def _hosts(session: Session, row: ContractRow) -> tuple[set[str], str | None]:
    """Those of its nodes that have joined, and why they are not enough."""
    nodes = bookings.nodes_of(session, row)
    hosts = {each.host or "" for each in nodes if each.state in SERVING and not each.closed_because}
    if len(hosts) >= row.nodes:
        return hosts, None
    losses = [each.end_cause or each.reason for each in nodes if each.ended_at]
    cause = site_row(session).paused_because or (losses[-1] if losses else None)
    joined = f"{len(hosts)} of {counted(row.nodes, 'node')} joined"
    progress = joined if nodes else "its nodes are yet to be launched"
    return hosts, f"{progress} ({cause})" if cause else progress


def _places(site: Site, cloud_hosts: set[str]) -> list[QueueInstance]:
    """A booked node's queues are closed until now, which does not keep it from being reserved."""
    if cloud_hosts:
        return [each for each in site.grid.reservations.places() if each.short_host in cloud_hosts]
    return [each for each in local_places(site) if each.is_open]


def _postpone(site: Site, seen: ContractRow, reason: str, seconds: Seconds) -> None:
    if reason != seen.reason or seconds > 0:
        with site.database.write() as session:
            row = session.get_one(ContractRow, seen.id)
            row.reason, row.retry_at = reason, site.clock.now() + seconds


def _record(site: Site, found: Mapping[str, int]) -> None:
    grace, opens_nodes = site.settings.market.grace, False
    with site.database.write() as session:
        now = site.clock.now()
        for row in session.scalars(select(ContractRow).where(ContractRow.state.in_(BINDING))).all():
            number = found.get(row.label)
            if row.state is ContractState.AGREED and number and now < row.start + grace:
                row.reservation, opens_nodes = number, opens_nodes or row.nodes > 0
                events.move(session, row, ContractState.DELIVERED, "its slots are reserved", now)
            elif row.state is ContractState.DELIVERED and not number and now < row.end - grace:
                row.reservation = None
                events.move(session, row, ContractState.AGREED, "its reservation was deleted", now)
    if opens_nodes:
        site.request_tick()


def _watch_local_hosts(site: Site, rows: Iterable[ContractRow]) -> None:
    """Cloud nodes are the tick's to watch."""
    now = site.clock.now()
    if under_way := [
        row.id for row in rows if row.reservation and not row.nodes and row.start <= now
    ]:
        impaired = site.grid.reservations.impaired()
        with site.database.write() as session:
            for row in session.scalars(select(ContractRow).where(ContractRow.id.in_(under_way))):
                is_impaired = row.reservation in impaired
                row.impaired_since = (row.impaired_since or now) if is_impaired else None
