"""Keep the contracts in step with their reservations, and gather the evidence for paying them."""

from collections.abc import Mapping, Sequence

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from gridburst.common.errors import Unavailable
from gridburst.market import projects, settlement
from gridburst.market.reserving import Reserved, arrange, reserved
from gridburst.market.tables import BINDING, ContractRow, ContractState
from gridburst.site import Site
from gridburst.store import events

_RESERVED = "its slots are reserved"
_DELETED = "its reservation was deleted"


def deliver(site: Site) -> bool:
    """Make and check the reservations. Return whether any contract still needs attention."""
    found = None
    try:
        found = reserved(site)
    finally:  # a refund does not wait for qmaster
        _inspect(site, found)
        settlement.settle(site)
    current = or_(ContractRow.state.in_(BINDING), ContractRow.end > site.clock.now())
    with site.database.read() as session:
        query = select(ContractRow).where(current).order_by(ContractRow.start, ContractRow.id)
        rows = session.scalars(query).all()
    if arrange(site, rows, found):
        found = reserved(site)
    binding = [row for row in rows if row.state in BINDING]
    whole = {label: each.granted.number for label, each in found.items() if not each.part}
    if new := {
        number: row.label
        for row in binding
        if (number := whole.get(row.label)) and number != row.reservation
    }:
        site.grid.reservations.admit(new)
    if binding:
        _record(site, whole)
    for project in {row.project for row in rows if row.label in found}:
        projects.allow_traders(site, project)
    if not (binding or found):
        projects.delete_access_lists(site)
    return bool(binding or found)


def _record(site: Site, numbers: Mapping[str, int]) -> None:
    grace, opens_nodes = site.settings.market.grace, False
    with site.database.write() as session:
        now = site.clock.now()
        for row in session.scalars(select(ContractRow).where(ContractRow.state.in_(BINDING))).all():
            number = numbers.get(row.label)
            if number and row.reservation not in (None, number):
                row.reservation = number
                events.note(session, row.subject, f"its reservation is now {number}", now)
            elif row.reservation and not number and now < row.end - grace:
                row.reservation = None
                events.transition(session, row, ContractState.AGREED, _DELETED, now)
            if row.state is ContractState.AGREED and number and now < row.start + grace:
                row.reservation, opens_nodes = number, opens_nodes or row.nodes > 0
                row.confirmed_at, row.impaired_since = now, None
                events.transition(session, row, ContractState.DELIVERED, _RESERVED, now)
    if opens_nodes:
        site.request_tick()


def _inspect(site: Site, found: Mapping[str, Reserved] | None) -> None:
    """Note whether each running contract is usable. `found` is None if qmaster is silent."""
    now, grace = site.clock.now(), site.settings.market.grace
    with site.database.read() as session:
        if not (rows := _unproven(site, session)):
            return
    up_since = 0
    if found is not None and any(now >= max(r.start, r.confirmed_at) + grace for r in rows):
        try:
            up_since = now - site.grid.reservations.qmaster_uptime()
        except Unavailable:
            up_since = now
    with site.database.write() as session:
        for row in (session.get_one(ContractRow, each.id) for each in rows):
            unseen_since = max(row.start, row.confirmed_at)
            if min(up_since, row.end) >= unseen_since + grace:
                row.impaired_since = unseen_since
                row.reason = "nothing shows that Grid Engine was up throughout"
            elif fault := _fault(row, found):
                row.impaired_since, row.reason = row.impaired_since or now, fault
            else:
                row.confirmed_at, row.impaired_since, row.reason = now, None, _RESERVED


def _unproven(site: Site, session: Session) -> Sequence[ContractRow]:
    query = select(ContractRow).filter_by(state=ContractState.DELIVERED)
    begun = session.scalars(query.where(ContractRow.start <= site.clock.now()))
    return [row for row in begun if not settlement.was_kept(row, site.settings.market.grace)]


def _fault(row: ContractRow, found: Mapping[str, Reserved] | None) -> str | None:
    if found is None:
        return "Grid Engine did not answer"
    if row.label not in found:
        return _DELETED
    if found[row.label].granted.is_impaired and not row.nodes:  # the tick watches cloud nodes
        return "a host of its reservation went out of service"
    return None
