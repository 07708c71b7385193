"""Clear a whole book at once for the most welfare, as a forward round does."""

import math
import time
from collections.abc import Iterable
from decimal import Decimal

from gridburst.common.units import MICROS_PER_DOLLAR, Micros, micros
from gridburst.market.auction.orders import Book, Buy
from gridburst.market.auction.outcome import Fill, Loss, Outcome
from gridburst.market.auction.pricing import settle
from gridburst.market.auction.solver import Effort, Program, solve
from gridburst.market.auction.supply import UNAVAILABLE, Schedule, Supply


def clear(book: Book, effort: Effort | None = None) -> Outcome:
    """Choose and price the winners. However low the `effort`, it is no worse than greedy."""
    began = time.monotonic()
    supply = Supply(book.sells)
    floors = {buy.id: sum(supply.cheapest(item)[0] for item in buy.items) for buy in book.buys}
    viable = _by_density(buy for buy in book.buys if floors[buy.id] <= buy.value)
    # No order can add more than it would if it had the market to itself.
    bound = sum(micros(buy.value - floors[buy.id]) for buy in viable)

    greedy = schedule_greedily(viable, Supply(book.sells))
    fills = settle(book, greedy, Supply(book.sells))
    if _welfare(book, fills) < bound:
        solution = solve(Program(viable, supply), greedy, effort or Effort(), began)
        if math.isfinite(solution.bound):
            bound = min(bound, round(solution.bound * MICROS_PER_DOLLAR))
        fills = max(fills, _topped_up(book, solution.schedule), key=lambda f: _welfare(book, f))

    winners, welfare = {fill.buyer for fill in fills}, _welfare(book, fills)
    losers = {b.id: _loss(b.value, floors[b.id]) for b in book.buys if b.id not in winners}
    return Outcome(tuple(fills), losers, welfare, max(bound, welfare))


def _topped_up(book: Book, schedule: Schedule) -> list[Fill]:
    """Add winners greedily: a search may stop early, and ignores a bid exactly at the ask."""
    left = Supply(book.sells)
    winners = {fill.buyer for fill in settle(book, schedule, left)}
    extra = schedule_greedily(_by_density(buy for buy in book.buys if buy.id not in winners), left)
    kept = {buyer: schedule[buyer] for buyer in winners}
    return settle(book, kept | extra, Supply(book.sells))


def _welfare(book: Book, fills: list[Fill]) -> Micros:
    winners = {fill.buyer for fill in fills}
    value = sum(micros(buy.value) for buy in book.buys if buy.id in winners)
    return value - sum(fill.cost for fill in fills)


def _loss(value: Decimal, floor: Decimal | int) -> Loss:
    if floor == UNAVAILABLE:
        return Loss.NO_SUPPLY
    return Loss.BELOW_ASK if value < floor else Loss.CROWDED_OUT


def _by_density(buys: Iterable[Buy]) -> list[Buy]:
    """Sort by value per unit and slot, highest first. Of two equal bids the earlier leads."""
    return sorted(buys, key=lambda buy: -buy.value / buy.volume)


def schedule_greedily(buys: Iterable[Buy], supply: Supply) -> Schedule:
    """Give each order in turn the cheapest slots left in `supply`, if it can pay for them."""
    schedule: Schedule = {}
    for buy in buys:
        total, placement = Decimal(0), []
        for item in buy.items:
            cost, slots = supply.cheapest(item)
            supply.take(item, slots)
            placement.append(slots)
            total += cost
        if total <= buy.value:
            schedule[buy.id] = placement
        else:
            supply.give_back(buy, placement)
    return schedule
