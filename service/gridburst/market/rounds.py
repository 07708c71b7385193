"""One round: read the book, solve it with no transaction open, then write all of it or none."""

import time
from collections.abc import Mapping, Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from gridburst.budget.ledger import Ledger
from gridburst.common.alarms import Alarms
from gridburst.common.errors import Conflict
from gridburst.common.units import Moment, about, counted
from gridburst.market import cloud, credits
from gridburst.market.auction.clearing import clear
from gridburst.market.auction.outcome import Outcome
from gridburst.market.auction.solver import Effort
from gridburst.market.book import Deal, OrderBook
from gridburst.market.capacity import note_sales, sold, unsold
from gridburst.market.cloud import Cloud
from gridburst.market.tables import ContractRow, OrderRow, OrderState, Side, Venue
from gridburst.market.timetable import Timetable
from gridburst.site import Site
from gridburst.store import events

SPOT_SECONDS = 1
PASSES = 3
"""A winner whose nodes cannot be booked may have crowded others out, so the rest go again."""
_STALE = "The book changed while it was being cleared, so the round was dropped."

Deals = Mapping[int, Sequence[Deal]]
"""By winning order."""


def clear_round(site: Site, venue: Venue) -> None:
    """Run one round. Raises `Conflict`, having changed nothing, if the book has changed."""
    bids = select(OrderRow.id).filter_by(state=OrderState.OPEN, side=Side.BUY, market=venue)
    with site.database.read() as session:
        if not session.scalar(bids.limit(1)):
            return
    prices = site.prices.current(site.clock.now(), Alarms())
    with site.database.read() as session:
        timetable = Timetable.of(site)
        cloud = Cloud(session, site.settings, prices, timetable.now)
        orders = OrderBook(session, venue, timetable, cloud)

    seconds = SPOT_SECONDS if venue is Venue.SPOT else timetable.market.time_limit
    outcome, deals, losses = _solve(orders, cloud, time.monotonic() + seconds)

    with site.database.write() as session:
        now = site.clock.now()
        _check_unchanged(session, timetable, Cloud(session, site.settings, prices, now), deals)
        ledger = Ledger(session, site.settings.budget, now)
        for order, own in deals.items():
            _sign(session, ledger, session.get_one(OrderRow, order), own, now)
        ledger.flush()
        note_sales(session, [deal.contract for own in deals.values() for deal in own])
        for loser in session.scalars(select(OrderRow).where(OrderRow.id.in_(losses))):
            if loser.state is OrderState.OPEN:
                loser.reason = losses[loser.id]
        if deals:
            proof = f"within {outcome.gap:.2%} of the most welfare"
            events.note(
                session, f"{venue} market", f"{counted(len(deals), 'bid')} won, {proof}", now
            )
    if any(deal.contract.nodes for own in deals.values() for deal in own):
        site.request_tick()


def _solve(orders: OrderBook, cloud: Cloud, until: float) -> tuple[Outcome, Deals, dict[int, str]]:
    """Return the outcome, the winners' deals, and why each other order lost."""
    refused: dict[int, str] = {}
    for _ in range(PASSES):
        book = orders.book(without=refused)
        outcome = clear(book, Effort(seconds=until - time.monotonic()), at_cost=cloud.pools)
        deals = orders.deals(outcome.fills)
        if not (more := cloud.refusals(_contracts(deals))):
            break
        refused |= more
    losses = {int(id_): _as_clause(loss.explanation) for id_, loss in outcome.losers.items()}
    return outcome, {id_: own for id_, own in deals.items() if id_ not in refused}, losses | refused


def _check_unchanged(session: Session, timetable: Timetable, cloud: Cloud, deals: Deals) -> None:
    """Check only what the winners rely on, so that new orders cannot stall a round."""
    states = set(session.scalars(select(OrderRow.state).where(OrderRow.id.in_(deals))))
    every = [deal for own in deals.values() for deal in own]
    selling = sold((trade for deal in every for trade in deal.trades), timetable)
    pools = {deal.contract.service for deal in every if deal.contract.nodes}
    if states - {OrderState.OPEN} or selling - unsold(session, timetable):
        raise Conflict(_STALE)
    if pools - cloud.pools.keys() or cloud.refusals(_contracts(deals)):
        raise Conflict(_STALE)


def _sign(
    session: Session, ledger: Ledger, order: OrderRow, deals: Sequence[Deal], now: Moment
) -> None:
    for contract, trades in deals:
        session.add(contract)
        session.flush()
        for trade in trades:
            trade.contract = contract.id
        session.add_all(trades)
        if contract.nodes and not cloud.hold(contract, ledger):
            raise Conflict(_STALE)
        events.note(session, contract.subject, f"won by {order.subject}", now, contract.state)
    paid = sum(deal.contract.amount for deal in deals)
    credits.give_back(session, order.project, (order.value or 0) - paid, order.subject, now)
    events.transition(session, order, OrderState.WON, f"it pays {about(paid)}", now)


def _contracts(deals: Deals) -> dict[int, list[ContractRow]]:
    return {order: [deal.contract for deal in own] for order, own in deals.items()}


def _as_clause(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:].removesuffix(".")
