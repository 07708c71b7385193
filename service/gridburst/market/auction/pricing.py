"""Pair winners with sellers, and split each surplus by K-pricing, in whole micro-dollars."""

import math
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

from gridburst.common.units import MICROS_PER_DOLLAR, Micros, micros
from gridburst.market.auction.orders import Book, Buy
from gridburst.market.auction.outcome import Fill
from gridburst.market.auction.supply import Placement, Schedule, Supply


def settle(book: Book, schedule: Schedule, supply: Supply) -> list[Fill]:
    """Fill the winners from `supply` in order of submission, each from the cheapest sellers left.

    The solver works in floats and may be stopped early, so its answer is checked: a winner that
    cannot be filled, or cannot pay its sellers' asks, is dropped.
    """
    fills = []
    for buy in book.buys:
        if placement := schedule.get(buy.id):
            parts = _pair(buy, placement, supply)
            surplus = micros(buy.value) - sum(part.cost for part in parts)
            if surplus >= 0 and sum(part.quantity for part in parts) == buy.volume:
                fills += _marked_up(parts, round(surplus * (1 - book.k)))
            else:
                supply.give_back(buy, placement)
    return fills


def _pair(buy: Buy, placement: Placement, supply: Supply) -> list[Fill]:
    fills = []
    for index, (item, slots) in enumerate(zip(buy.items, placement, strict=True)):
        for slot in slots:
            for sell, quantity in supply.curve(item.service, slot).parts(item.quantity):
                cost = math.ceil(quantity * sell.unit_price * MICROS_PER_DOLLAR)
                fills.append(Fill(buy.id, index, sell.id, item.service, slot, quantity, cost, cost))
        supply.take(item, slots)
    return fills


def _marked_up(fills: Sequence[Fill], markup: Micros) -> list[Fill]:
    """Share the markup among sellers in proportion to their asks, or to quantity if all are 0."""
    free = not any(fill.cost for fill in fills)
    shares = _apportion(markup, [fill.quantity if free else fill.cost for fill in fills])
    return [replace(f, amount=f.cost + share) for f, share in zip(fills, shares, strict=True)]


def _apportion(total: Micros, weights: Sequence[Decimal | int]) -> list[Micros]:
    """Split a total by weight, by largest remainder, so that the shares add up to it."""
    per_weight = total / Fraction(sum(weights))
    exact = [per_weight * Fraction(weight) for weight in weights]
    shares = [math.floor(each) for each in exact]
    by_remainder = sorted(range(len(shares)), key=lambda at: shares[at] - exact[at])
    for at in by_remainder[: total - sum(shares)]:
        shares[at] += 1
    return shares
