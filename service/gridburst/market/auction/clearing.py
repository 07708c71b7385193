"""Clear a book at once, for the most welfare. This is the whole of a forward round."""

import math
import time
from decimal import Decimal

from gridburst.common.units import MICROS_PER_DOLLAR, Micros, micros
from gridburst.market.auction.greedy import by_density, serve_in_turn
from gridburst.market.auction.orders import Book
from gridburst.market.auction.outcome import Fill, Loss, Outcome
from gridburst.market.auction.pricing import settle
from gridburst.market.auction.program import Program
from gridburst.market.auction.solver import Effort, solve
from gridburst.market.auction.supply import UNAVAILABLE, Schedule, Supply


def clear(book: Book, effort: Effort | None = None) -> Outcome:
    """Never worse than the greedy answer, however soon `effort` stops the search."""
    began = time.monotonic()
    untouched = Supply(book.sells)
    floors = {buy.id: sum(untouched.cheapest(item)[0] for item in buy.items) for buy in book.buys}
    hopeful = by_density(buy for buy in book.buys if floors[buy.id] <= buy.value)
    # No order can add more than it would if it had the market to itself.
    bound = sum(micros(buy.value - floors[buy.id]) for buy in hopeful)

    greedy = serve_in_turn(hopeful, Supply(book.sells))
    fills = settle(book, greedy, Supply(book.sells))
    if _welfare(book, fills) < bound:
        solution = solve(Program(hopeful, untouched), greedy, effort or Effort(), began)
        if math.isfinite(solution.bound):
            bound = min(bound, round(solution.bound * MICROS_PER_DOLLAR))
        fills = max(fills, _topped_up(book, solution.schedule), key=lambda f: _welfare(book, f))

    winners, welfare = {fill.buyer for fill in fills}, _welfare(book, fills)
    losers = {b.id: _loss(b.value, floors[b.id]) for b in book.buys if b.id not in winners}
    return Outcome(tuple(fills), losers, welfare, max(bound, welfare))


def _topped_up(book: Book, schedule: Schedule) -> list[Fill]:
    """A search that was cut short can leave room, and any search ignores a bid at the very ask."""
    left = Supply(book.sells)
    winners = {fill.buyer for fill in settle(book, schedule, left)}
    extra = serve_in_turn(by_density(buy for buy in book.buys if buy.id not in winners), left)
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
