"""Pair winners with sellers, and split each surplus by K-pricing, in whole micro-dollars."""

import math
from collections.abc import Collection, Sequence

from gridburst.common.units import MICROS_PER_DOLLAR, Micros, micros
from gridburst.market.auction.orders import Book, Buy
from gridburst.market.auction.outcome import Fill
from gridburst.market.auction.supply import Placement, Schedule, Supply


def settle(
    book: Book, schedule: Schedule, supply: Supply, at_cost: Collection[str] = ()
) -> list[Fill]:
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
                fills += _marked_up(parts, round(surplus * (1 - book.k)), at_cost)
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


def _marked_up(fills: Sequence[Fill], markup: Micros, at_cost: Collection[str]) -> list[Fill]:
    """Share the markup among sellers in proportion to their asks, or to quantity if all are 0.

    The buyer keeps the share of a service that is sold `at_cost`.
    """
    free = not any(fill.cost for fill in fills)
    shares = apportion(markup, [int(f.quantity * 1000) if free else f.cost for f in fills])
    return [
        fill if fill.service in at_cost else fill._replace(amount=fill.cost + share)
        for fill, share in zip(fills, shares, strict=True)
    ]


def apportion(total: Micros, weights: Sequence[int]) -> list[Micros]:
    """Split a total by weight, by largest remainder, so that the shares add up to it."""
    whole = sum(weights)
    shares = [total * weight // whole for weight in weights]
    by_remainder = sorted(range(len(shares)), key=lambda at: -(total * weights[at] % whole))
    for at in by_remainder[: total - sum(shares)]:
        shares[at] += 1
    return shares
