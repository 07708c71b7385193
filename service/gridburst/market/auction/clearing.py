"""Clear a whole book at once for the most welfare, as a forward round does."""

import math
import time
from collections.abc import Collection, Iterable
from decimal import Decimal

from gridburst.common.units import MICROS_PER_DOLLAR, Micros, micros
from gridburst.market.auction.orders import Book, Buy
from gridburst.market.auction.outcome import Fill, Loss, Outcome
from gridburst.market.auction.pricing import settle
from gridburst.market.auction.search import schedule_greedily, search
from gridburst.market.auction.solver import Effort
from gridburst.market.auction.supply import UNAVAILABLE, Schedule, Supply

SPARE = 0.05
"""The share of the time limit that is left for HiGHS to notice that its time is up."""
GREEDY_PASSES_TO_FINISH = 2
"""Pricing what the search found takes at most about as long as so many greedy answers."""


def clear(book: Book, effort: Effort | None = None, at_cost: Collection[str] = ()) -> Outcome:
    """Choose and price the winners. However low the `effort`, it is no worse than greedy.

    The sellers of the services `at_cost` earn their asks, and no share of the surplus.
    """
    began, effort = time.monotonic(), effort or Effort()
    supply = Supply(book.sells)
    floors = {buy.id: sum(supply.cheapest(item)[0] for item in buy.items) for buy in book.buys}
    viable = _by_density(buy for buy in book.buys if floors[buy.id] <= buy.value)
    # No order can add more than it would if it had the market to itself.
    bound = sum(micros(buy.value - floors[buy.id]) for buy in viable)

    greedy = schedule_greedily(viable, Supply(book.sells))
    fills = settle(book, greedy, Supply(book.sells), at_cost)
    to_finish = GREEDY_PASSES_TO_FINISH * (time.monotonic() - began)
    until = began + effort.seconds * (1 - SPARE) - to_finish
    if _welfare(book, fills) < bound and time.monotonic() < until:
        solution = search(book, viable, greedy, effort, until)
        if math.isfinite(solution.bound):
            bound = min(bound, round(solution.bound * MICROS_PER_DOLLAR))
        found = _topped_up(book, solution.schedule, at_cost)
        fills = max(fills, found, key=lambda each: _welfare(book, each))

    winners, welfare = {fill.buyer for fill in fills}, _welfare(book, fills)
    losers = {b.id: _loss(b.value, floors[b.id]) for b in book.buys if b.id not in winners}
    return Outcome(tuple(fills), losers, welfare, max(bound, welfare))


def _topped_up(book: Book, schedule: Schedule, at_cost: Collection[str]) -> list[Fill]:
    """Add winners greedily: a search may stop early, and ignores a bid exactly at the ask."""
    left = Supply(book.sells)
    fills = settle(book, schedule, left, at_cost)
    winners = {fill.buyer for fill in fills}
    extra = schedule_greedily(_by_density(buy for buy in book.buys if buy.id not in winners), left)
    kept = {buyer: schedule[buyer] for buyer in winners}
    return settle(book, kept | extra, Supply(book.sells), at_cost) if extra else fills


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
