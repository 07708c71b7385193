"""The local slots: which exist, which a project has promised, and which are still for sale."""

from collections import Counter
from collections.abc import Iterable, Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from gridburst.common.units import about
from gridburst.grid.reservations import QueueInstance
from gridburst.market.tables import (
    BINDING,
    ContractRow,
    ContractState,
    OrderRow,
    OrderState,
    Side,
    TradeRow,
)
from gridburst.market.timetable import Timetable
from gridburst.site import Site
from gridburst.store.database import live_nodes


def local_places(site: Site) -> list[QueueInstance]:
    places = site.grid.reservations.places()
    with site.database.read() as session:
        cloud_hosts = {node.host for node in live_nodes(session)}
    return [place for place in places if place.short_host not in cloud_hosts]


def open_orders(session: Session, side: Side) -> Sequence[OrderRow]:
    query = select(OrderRow).filter_by(state=OrderState.OPEN, side=side)
    return session.scalars(query.order_by(OrderRow.id)).all()


def unsold(session: Session, timetable: Timetable) -> Counter[tuple[int, int]]:
    """Return the unsold slots by open sell order and time slot. Refunded ones count again."""
    left = Counter[tuple[int, int]]()
    for order in open_orders(session, Side.SELL):
        (lot,) = order.items
        left.update({(order.id, slot): lot.slots for slot in timetable.within(lot.start, lot.end)})
    return left - sold(_binding_trades(session), timetable)


def sold(trades: Iterable[TradeRow], timetable: Timetable) -> Counter[tuple[int, int]]:
    """Return the slots that these trades sold, by sell order and time slot."""
    total = Counter[tuple[int, int]]()
    for trade in trades:
        if trade.sell:
            for slot in timetable.touching(trade.start, trade.end):
                total[trade.sell, slot] += trade.slots
    return total


def promised(session: Session, timetable: Timetable, project: str) -> Counter[int]:
    """Return the slots that a project offers or has sold, by time slot from the current one."""
    own = set(session.scalars(select(OrderRow.id).filter_by(project=project, side=Side.SELL)))
    total = Counter[int]()
    taken = unsold(session, timetable) + sold(_binding_trades(session), timetable)
    for (order, slot), slots in taken.items():
        if order in own and slot >= timetable.current:
            total[slot] += slots
    return total


def note_sales(session: Session, contracts: Iterable[ContractRow]) -> None:
    """Make each offer behind these contracts say what has sold, and what was refunded."""
    behind = select(TradeRow.sell).where(TradeRow.contract.in_([each.id for each in contracts]))
    for offer in session.scalars(select(OrderRow).where(OrderRow.id.in_(behind))).all():
        query = select(TradeRow, ContractRow).join(ContractRow).where(TradeRow.sell == offer.id)
        sales = session.execute(query.order_by(ContractRow.id)).all()
        kept = [trade for trade, contract in sales if contract.state is not ContractState.REFUNDED]
        lost = [contract for _, contract in sales if contract.state is ContractState.REFUNDED]
        (lot,), seconds = offer.items, sum(each.slots * (each.end - each.start) for each in kept)
        part, takings = seconds / (lot.slots * lot.length), sum(each.amount for each in kept)
        clauses = [f"{part:.0%} of it has sold, for {about(takings)}"] if kept else []
        offer.reason = "; ".join(clauses + [as_refunded(each) for each in lost[-1:]])


def as_refunded(contract: ContractRow) -> str:
    return f"{contract.subject} was refunded ({contract.reason})"


def _binding_trades(session: Session) -> Iterable[TradeRow]:
    return session.scalars(select(TradeRow).join(ContractRow).where(ContractRow.state.in_(BINDING)))
