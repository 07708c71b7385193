"""End contracts: pay the sellers of those that were kept, and refund the rest.

The price stays in escrow until then, so a refund never depends on what a seller has left.
"""

from sqlalchemy import select
from sqlalchemy.orm import Session

from gridburst.budget.ledger import Ledger
from gridburst.common.settings import Settings
from gridburst.common.units import Moment, Seconds, about
from gridburst.market import cloud, credits
from gridburst.market.capacity import as_refunded, note_sales
from gridburst.market.projects import traders
from gridburst.market.tables import (
    BINDING,
    ContractRow,
    ContractState,
    OrderRow,
    OrderState,
    ProjectRow,
    TradeRow,
)
from gridburst.notify import outbox
from gridburst.site import Site
from gridburst.store import events
from gridburst.store.database import site_row

GIVEN_UP = "its contract was refunded"
_BY_ANOTHER = "of its order failed"


def settle(site: Site) -> None:
    grace = site.settings.market.grace
    with site.database.write() as session:
        now = site.clock.now()
        rows = session.scalars(select(ContractRow).where(ContractRow.state.in_(BINDING))).all()
        failures = {row: why for row in rows if (why := _failure(session, row, grace, now))}
        broken = {row.order: row for row in failures}
        for row in rows:
            if row in failures:
                _refund(session, row, failures[row], now)
            elif was_kept(row, grace) and _is_over(session, row, now):
                _fulfil(session, row, now)
            elif row.order in broken:  # an order is all or nothing
                _refund(session, row, f"{broken[row.order].subject} {_BY_ANOTHER}", now)
        for order in {row.order for row in rows if row.state not in BINDING}:
            _restate(session, session.get_one(OrderRow, order), now)
        for row in rows:
            if row.state is ContractState.REFUNDED:
                outbox.post(session, site.settings, _notice(session, site.settings, row), now)
        if booked := [row for row in rows if row.nodes and row.state not in BINDING]:
            ledger = Ledger(session, site.settings.budget, now)
            for row in booked:
                cloud.release(row, ledger, row.holds)
            ledger.flush()
    if booked:
        site.request_tick()


def was_kept(row: ContractRow, grace: Seconds) -> bool:
    """Whether its reservation is known to have been usable until less than `grace` was left."""
    return row.state is ContractState.DELIVERED and row.confirmed_at > row.end - grace


def _failure(session: Session, row: ContractRow, grace: Seconds, now: Moment) -> str | None:
    if row.state is ContractState.AGREED:
        is_late = now >= row.start + grace
        return f"not delivered: {row.reason or 'Grid Engine was not reached'}" if is_late else None
    if row.impaired_since and now >= row.impaired_since + grace:
        return row.reason
    nodes = cloud.nodes_of(session, row)
    lost = [
        each
        for each in nodes
        if each.cordoned_because or (each.ended_at or row.end) < row.end - grace
    ]
    if len(nodes) - len(lost) < row.nodes:
        return f"node {lost[-1].id} was lost: {lost[-1].cordoned_because or lost[-1].reason}"
    return None


def _is_over(session: Session, row: ContractRow, now: Moment) -> bool:
    """Whether a contract has ended. One with nodes waits for a tick to see that they lasted."""
    return row.end <= ((site_row(session).ticked_at or 0) if row.nodes else now)


def _fulfil(session: Session, row: ContractRow, now: Moment) -> None:
    trades = session.scalars(select(TradeRow).filter_by(contract=row.id)).all()
    if row.nodes and (cost := cloud.billed(session, row, now)) < row.amount:
        credits.give_back(session, row.project, row.amount - cost, row.subject, now)
        cloud.reprice(row, trades, cost)
    for trade in trades:
        credits.pay(session, row.project, trade.seller, trade.amount, row.subject, now)
    row.reservation = None
    events.transition(session, row, ContractState.FULFILLED, "its sellers have been paid", now)


def _refund(session: Session, row: ContractRow, reason: str, now: Moment) -> None:
    credits.give_back(session, row.project, row.amount, row.subject, now)
    for node in cloud.nodes_of(session, row):
        if not node.ended_at:
            node.cordoned_because = node.cordoned_because or GIVEN_UP
    row.reservation = None
    events.transition(session, row, ContractState.REFUNDED, reason, now)
    note_sales(session, [row])


def _restate(session: Session, bid: OrderRow, now: Moment) -> None:
    """Make a winning bid say what it pays now that some of its contracts have ended."""
    rows = session.scalars(select(ContractRow).filter_by(order=bid.id)).all()
    kept = [row for row in rows if row.state is not ContractState.REFUNDED]
    lost = [row for row in rows if row.state is ContractState.REFUNDED]
    causes = [as_refunded(row) for row in lost if not (row.reason or "").endswith(_BY_ANOTHER)]
    pays = about(sum(row.amount for row in kept)) if kept else "nothing"
    bid.reason = "; ".join([f"it pays {pays}", *causes[:1]])
    if not kept:
        events.transition(session, bid, OrderState.REFUNDED, bid.reason, now)


def _notice(session: Session, settings: Settings, row: ContractRow) -> outbox.Notice:
    """Tell both sides of a refund. Bids are sealed, so it names neither of them, and no price."""
    offers = select(TradeRow.sell).filter_by(contract=row.id)
    orders = select(OrderRow.project).where((OrderRow.id == row.order) | OrderRow.id.in_(offers))
    parties = session.scalars(select(ProjectRow).where(ProjectRow.name.in_(orders)))
    users = {user for each in parties for user in traders(settings.budget, each)}
    text = f"The buyer has its credits back, and no seller is paid. The reason: {row.reason}."
    title = f"Contract {row.label} was refunded"
    return outbox.Notice("contract.refunded", title, text, "/market", users)
