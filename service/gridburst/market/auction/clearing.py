"""Clear a whole book at once for the most welfare, as a forward round does."""

import math
import time
from collections.abc import Collection, Iterable, Sequence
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
SAMPLE = 20
"""One winner in so many is priced beforehand, to learn how long all of them will take."""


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

    schedule = schedule_greedily(viable, supply)
    gain = sum(buy.value for buy in viable if buy.id in schedule) - supply.cost_of_sales()
    # Finishing takes up to two rounds of topping up, which is less work than so far, and pricing.
    to_finish = time.monotonic() - began + 2 * _pricing_seconds(book, schedule, supply.left_by())
    until = began + effort.seconds * (1 - SPARE) - to_finish
    if gain * MICROS_PER_DOLLAR < bound and time.monotonic() < until:
        schedule, proved = search(viable, supply, schedule, effort, until)
        if math.isfinite(proved):
            bound = min(bound, round(proved * MICROS_PER_DOLLAR))
    fills = _settled(book, viable, supply, schedule, at_cost)

    winners, welfare = {fill.buyer for fill in fills}, _welfare(book, fills)
    losers = {b.id: _loss(b.value, floors[b.id]) for b in book.buys if b.id not in winners}
    return Outcome(tuple(fills), losers, welfare, max(bound, welfare))


def _pricing_seconds(book: Book, schedule: Schedule, supply: Supply) -> float:
    sample = dict(list(schedule.items())[::SAMPLE])
    began = time.monotonic()
    settle(book, sample, supply)
    return (time.monotonic() - began) * len(schedule) / max(len(sample), 1)


def _settled(
    book: Book, buys: Sequence[Buy], supply: Supply, schedule: Schedule, at_cost: Collection[str]
) -> list[Fill]:
    """Add winners greedily, and price them all.

    A search may stop early, and ignores a bid exactly at the ask. Pricing may drop a winner, whose
    place is offered to the others.
    """
    for _ in range(2):
        losers = (buy for buy in buys if buy.id not in schedule)
        schedule = schedule | schedule_greedily(losers, supply.left_by(buys, schedule))
        fills = settle(book, schedule, supply.left_by(), at_cost)
        if not (dropped := schedule.keys() - {fill.buyer for fill in fills}):
            break
        buys = [buy for buy in buys if buy.id not in dropped]
        schedule = {buyer: each for buyer, each in schedule.items() if buyer not in dropped}
    return fills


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
