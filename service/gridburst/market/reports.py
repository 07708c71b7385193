"""The market's terms, its contracts and its prices."""

from collections import Counter

from sqlalchemy import select

from gridburst.auth.tokens import Caller
from gridburst.common.errors import NotFound
from gridburst.common.settings import Settings
from gridburst.common.units import HOUR, Moment
from gridburst.market import projects, views
from gridburst.market.cloud import tradable
from gridburst.market.tables import BINDING, LOCAL, ContractRow, ContractState, TradeRow, Venue
from gridburst.market.timetable import Timetable
from gridburst.site import Site
from gridburst.store.paging import Page, Window

PAST_SLOTS = 168
"""For which prices are reported."""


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
            "next_round_at": timetable.next_round,
            "forward_start": timetable.forward_start,
            "horizon_end": timetable.horizon_end,
        }
    )


def list_contracts(
    site: Site, caller: Caller, state: ContractState | None, window: Window
) -> Page[views.Contract]:
    """List the binding contracts first, then the newest."""
    query = select(ContractRow).order_by(
        ContractRow.state.in_(BINDING).desc(), ContractRow.id.desc()
    )
    if state:
        query = query.filter_by(state=state)
    with site.database.read() as session:
        query = query.where(projects.visible(site.settings, session, caller, ContractRow.project))
        return window.of_query(session, query, views.Contract.model_validate)


def prices(site: Site) -> list[views.Price]:
    """List the prices in order of time. They are public, unlike the orders behind them."""
    timetable = Timetable.of(site)
    recent = TradeRow.end > timetable.start(timetable.current - PAST_SLOTS)
    paid, slots, seconds = (Counter[tuple[Moment, str, Venue]]() for _ in range(3))
    with site.database.read() as session:
        query = select(TradeRow, ContractRow.service).join(ContractRow).where(recent)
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
