"""Price each good so that demand about meets supply, by Lagrangian relaxation.

At any prices, what all traders would gain by trading freely is an upper bound on welfare. The
volume algorithm lowers it by moving the prices along a running mean of the excess demand. The
bound approaches the linear program's, at a small part of the cost.
"""

import time
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridburst.market.auction.orders import Buy
from gridburst.market.auction.supply import Prices, Supply

STEPS = 300
MEMORY = 0.9
"""The weight of the earlier steps in the running means."""
PATIENCE = 10
"""After so many steps that do not lower the bound, the steps are halved."""

Floats = NDArray[np.float64]


class Relaxation(NamedTuple):
    bound: float  # in dollars
    prices: Prices
    margins: Mapping[str, float]  # each bid's gain at those prices, for a unit in a slot


def relax(buys: Sequence[Buy], supply: Supply, welfare: float, until: float) -> Relaxation:
    """Lower the bound towards a `welfare` that is known to be possible, until a monotonic time."""
    traders = _Traders(buys, supply)
    prices = np.zeros(len(traders.goods))
    bound, excess, gains = traders.respond(prices)
    boldness, failures = 1.0, 0
    for _ in range(STEPS):
        direction = np.where(prices > 0, excess, np.maximum(excess, 0))
        if time.monotonic() >= until or bound <= welfare or not direction.any():
            break
        step = boldness * (bound - welfare) / np.square(direction).sum()
        tried = np.maximum(prices + step * direction, 0)
        new_bound, new_excess, new_gains = traders.respond(tried)
        excess = MEMORY * excess + (1 - MEMORY) * new_excess
        if new_bound < bound:
            prices, bound, gains, failures = tried, new_bound, new_gains, 0
            boldness = min(boldness * 1.1, 1)
        elif (failures := failures + 1) % PATIENCE == 0:
            boldness /= 2
    margins = {buy.id: gain / float(buy.volume) for buy, gain in zip(buys, gains, strict=True)}
    return Relaxation(
        bound, dict(zip(traders.goods, map(Decimal, prices.tolist()), strict=True)), margins
    )


class _Traders:
    """The book as arrays. A run is a stretch of adjacent goods that an item may choose."""

    def __init__(self, buys: Sequence[Buy], supply: Supply) -> None:
        items = [item for buy in buys for item in buy.items]
        wanted = {(item.service, slot) for item in items for slot in item.slots}
        self.goods = sorted(wanted)
        index = {good: at for at, good in enumerate(self.goods)}

        curves = [supply.curve(*good).sells for good in self.goods]
        self._offered = np.repeat(np.arange(len(curves)), [len(sells) for sells in curves])
        self._asks = np.array([float(sell.unit_price) for sells in curves for sell in sells])
        self._stocks = np.array([float(sell.quantity) for sells in curves for sell in sells])
        self._values = np.array([float(buy.value) for buy in buys])

        counts = np.array([len(item.slots) - item.run_length + 1 for item in items])
        self._item = item = np.repeat(np.arange(len(items)), counts)
        place = np.arange(len(item)) - (np.cumsum(counts) - counts)[item]
        self._buy = np.repeat(np.arange(len(buys)), [len(buy.items) for buy in buys])[item]
        self._first = np.array([index[i.service, i.first_slot] for i in items])[item] + place
        self._stop = self._first + np.array([each.run_length for each in items])[item]
        self._quantity = np.array([float(each.quantity) for each in items])[item]
        self._is_needed = place < np.array([each.runs_needed for each in items])[item]

    def respond(self, prices: Floats) -> tuple[float, Floats, Floats]:
        """Return all traders' gain at these prices, each good's excess demand, and bids' gains."""
        sums = np.concatenate([[0], np.cumsum(prices)])
        costs = (sums[self._stop] - sums[self._first]) * self._quantity
        # One key of an item's number and a run's cost sorts many times faster than two keys.
        keys = (self._item << 44) + (costs * (2**43 / (costs.max() or 1))).astype(np.int64)
        cheapest = np.argsort(keys, kind="stable")[self._is_needed]
        gains = self._values - np.bincount(self._buy[cheapest], costs[cheapest])
        taken = cheapest[gains[self._buy[cheapest]] > 0]
        starts, stops = (
            np.bincount(edge[taken], self._quantity[taken], len(sums))
            for edge in (self._first, self._stop)
        )
        profits = np.maximum(prices[self._offered] - self._asks, 0) * self._stocks
        sold = np.bincount(self._offered, self._stocks * (profits > 0), len(prices))
        total = float(np.maximum(gains, 0).sum() + profits.sum())
        return total, np.cumsum(starts - stops)[:-1] - sold, gains
