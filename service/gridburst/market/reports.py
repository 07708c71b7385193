"""The market's terms, its contracts and its prices."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import select

from gridburst.auth.tokens import Caller
from gridburst.autoscaler.decision.reservations import node_cost
from gridburst.common.alarms import Alarms
from gridburst.common.errors import NotFound
from gridburst.common.settings import Settings
from gridburst.common.units import HOUR, Moment, dollars
from gridburst.market import projects, views
from gridburst.market.cloud import tradable
from gridburst.market.tables import (
    BINDING,
    LOCAL,
    ContractRow,
    ContractState,
    OrderRow,
    TradeRow,
    Venue,
)
from gridburst.market.timetable import Timetable
from gridburst.site import Site
from gridburst.store.paging import Page, Window

PAST_SLOTS = 168
"""For which prices are reported."""

_STANDS = ContractRow.state != ContractState.REFUNDED


def require_enabled(settings: Settings) -> None:
    if not settings.market.enabled:
        raise NotFound(
            "The market is off. To turn it on, set `enabled = true` under [market] in the "
            "service's settings, and restart it."
        )


def terms(site: Site) -> views.Market:
    timetable = Timetable.of(site)
    return views.Market.model_validate(
        {
            "slot_seconds": timetable.market.slot,
            "services": [LOCAL, *tradable(site.settings.pools)],
            "slot_start": timetable.start(timetable.current),
            "spot_end": timetable.spot_end,
            "next_round_at": timetable.next_round,
            "forward_start": timetable.forward_start,
            "horizon_end": timetable.horizon_end,
            "going_prices": list(_going_prices(site, timetable)),
        }
    )


def list_contracts(
    site: Site, caller: Caller, state: ContractState | None, window: Window
) -> Page[views.Contract]:
    """List what the caller's projects bought or sold: binding contracts first, then the newest."""
    query = select(ContractRow).order_by(
        ContractRow.state.in_(BINDING).desc(), ContractRow.id.desc()
    )
    if state:
        query = query.filter_by(state=state)
    with site.database.read() as session:
        own = select(OrderRow.id).where(
            projects.visible(site.settings, session, caller, OrderRow.project)
        )
        trades = select(TradeRow).where(TradeRow.sell.in_(own))
        is_bought = ContractRow.order.in_(own)
        is_sold = ContractRow.id.in_(trades.with_only_columns(TradeRow.contract))
        page = window.of_query(session, query.where(is_bought | is_sold), lambda row: row)
        shown = [row.id for row in page.items]
        bought = set(
            session.scalars(select(ContractRow.id).where(ContractRow.id.in_(shown), is_bought))
        )
        sales = _sales(session.scalars(trades.where(TradeRow.contract.in_(shown))).all())
    items = [_contract(row, row.id in bought, sales[row.id]) for row in page.items]
    return Page(items=items, next_offset=page.next_offset)


def prices(site: Site) -> list[views.Price]:
    """List the prices in order of time. They are public, unlike the orders behind them."""
    timetable = Timetable.of(site)
    recent = TradeRow.end > timetable.start(timetable.current - PAST_SLOTS)
    paid, slots, seconds = (Counter[tuple[Moment, str, Venue]]() for _ in range(3))
    with site.database.read() as session:
        query = select(TradeRow, ContractRow.service).join(ContractRow).where(recent, _STANDS)
        for trade, service in session.execute(query):
            key = (trade.start - trade.start % timetable.market.slot, service, trade.market)
            paid[key] += trade.amount
            slots[key] += trade.slots
            seconds[key] += trade.slots * (trade.end - trade.start)
    return [
        views.Price.model_validate(
            dict(zip(("start", "service", "market"), key, strict=True))
            | {"slots": slots[key], "price": paid[key] * HOUR // seconds[key]}
        )
        for key in sorted(paid)
    ]


def _going_prices(site: Site, timetable: Timetable) -> Iterator[views.GoingPrice]:
    latest = select(ContractRow).filter_by(service=LOCAL).where(_STANDS)
    with site.database.read() as session:
        row = session.scalar(latest.order_by(ContractRow.id.desc()).limit(1))
    price = dollars(row.amount * HOUR // (row.slots * (row.end - row.start))) if row else None
    yield views.GoingPrice(service=LOCAL, price=price)
    settings, start = site.settings, timetable.forward_start
    pools = settings.priced_pools(site.prices.current(timetable.now, Alarms()))
    for pool in tradable(each for each in pools if each.price_per_hour).values():
        cost = node_cost(pool, start, start + timetable.market.slot, settings.scaling)
        yield views.GoingPrice(
            service=pool.name,
            price=dollars(pool.meter(start).price_per_hour // pool.slots),
            node_slots=pool.slots,
            node_cost=dollars(sum(cost.values())),
        )


def _sales(trades: Sequence[TradeRow]) -> dict[int, list[dict[str, Any]]]:
    """Sum the trades by offer, and group the sums by contract."""
    parts, sales = defaultdict(list), defaultdict(list)
    for trade in trades:
        parts[trade.contract, trade.sell].append(trade)
    for (contract, offer), own in parts.items():
        sale = {
            "order": f"o{offer}",
            "project": own[0].seller,
            "slots": max(each.slots for each in own),
            "start": min(each.start for each in own),
            "end": max(each.end for each in own),
            "amount": sum(each.amount for each in own),
        }
        sales[contract].append(sale)
    return sales


def _contract(row: ContractRow, is_bought: bool, sales: Sequence[dict[str, Any]]) -> views.Contract:
    own: dict[str, Any] = {"sales": [views.Sale.model_validate(each) for each in sales]}
    if not is_bought:
        earned = dollars(sum(each["amount"] for each in sales))
        own |= {"order": None, "project": None, "reservation": None, "amount": earned}
    return views.Contract.model_validate(row).model_copy(update=own)
