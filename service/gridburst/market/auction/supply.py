"""What is for sale while a book is cleared. Each good sells from its cheapest seller up."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from decimal import Decimal
from itertools import accumulate
from operator import attrgetter
from typing import TypeAlias

from gridburst.market.auction.orders import Buy, Item, Sell

Placement: TypeAlias = Sequence[Sequence[int]]
"""For each item of a buy order, the slots in which it runs."""
Schedule: TypeAlias = dict[str, Placement]
"""Each winner's placement, by its id."""
Prices: TypeAlias = Mapping[tuple[str, int], Decimal]
"""For a unit, by service and slot."""

UNAVAILABLE = Decimal("Infinity")


class Curve:
    """One good's supply curve, cheapest seller first. Of equal asks, the earlier leads."""

    def __init__(self, sells: Iterable[Sell] = ()) -> None:
        self.sells = sorted(sells, key=attrgetter("unit_price"))
        self.sold = zero = Decimal(0)
        self._edges = list(accumulate((each.quantity for each in self.sells), initial=zero))
        self._costs = list(
            accumulate((each.quantity * each.unit_price for each in self.sells), initial=zero)
        )

    def cost(self, quantity: Decimal) -> Decimal:
        if self.sold + quantity > self._edges[-1]:
            return UNAVAILABLE
        return self._cost_of_first(self.sold + quantity) - self._cost_of_first(self.sold)

    def cost_of_sales(self) -> Decimal:
        if self.sold > self._edges[-1]:
            return UNAVAILABLE
        return self._cost_of_first(self.sold) if self.sold else Decimal(0)

    def parts(self, quantity: Decimal) -> Iterator[tuple[Sell, Decimal]]:
        """Yield each seller's share of the next `quantity`, as far as supply lasts."""
        edges, start, end = self._edges, self.sold, self.sold + quantity
        for at in range(bisect_right(edges, start), min(bisect_left(edges, end) + 1, len(edges))):
            yield self.sells[at - 1], min(edges[at], end) - max(edges[at - 1], start)

    def _cost_of_first(self, quantity: Decimal) -> Decimal:
        at = bisect_left(self._edges, quantity, lo=1)
        return self._costs[at] - (self._edges[at] - quantity) * self.sells[at - 1].unit_price


class Supply:
    def __init__(self, sells: Iterable[Sell]) -> None:
        offers = defaultdict(list)
        for sell in sells:
            for slot in sell.slots:
                offers[sell.service, slot].append(sell)
        self.size = sum(map(len, offers.values()))  # sells, each counted once for each of its slots
        self._curves = defaultdict(Curve, {good: Curve(each) for good, each in offers.items()})

    def left_by(self, buys: Iterable[Buy] = (), schedule: Schedule | None = None) -> "Supply":
        """Return a copy from which only this schedule has been sold. It is quick to make."""
        left = copy(self)
        left._curves = defaultdict(Curve)
        for good, curve in self._curves.items():
            left._curves[good] = copy(curve)
            left._curves[good].sold = Decimal(0)
        for buy in buys:
            if schedule and buy.id in schedule:
                for item, slots in zip(buy.items, schedule[buy.id], strict=True):
                    left.take(item, slots)
        return left

    def curve(self, service: str, slot: int) -> Curve:
        return self._curves[service, slot]

    def cheapest(self, item: Item, prices: Prices | None = None) -> tuple[Decimal, list[int]]:
        """Return an item's cheapest slots, and their cost. Ties go to earlier slots.

        `prices` are added for the choice alone, to steer it away from what others want.
        """
        costs = {slot: self.curve(item.service, slot).cost(item.quantity) for slot in item.slots}
        weights = costs
        if prices:
            weights = {
                slot: cost + item.quantity * prices[item.service, slot]
                for slot, cost in costs.items()
            }
        if item.run_length == 1:
            slots = sorted(sorted(weights, key=weights.__getitem__)[: item.length])
        else:
            slots = list(min(item.runs, key=lambda run: sum(weights[slot] for slot in run)))
        return sum((costs[slot] for slot in slots), Decimal(0)), slots

    def cost_of_sales(self) -> Decimal:
        return sum((curve.cost_of_sales() for curve in self._curves.values()), Decimal(0))

    def take(self, item: Item, slots: Iterable[int]) -> None:
        for slot in slots:
            self.curve(item.service, slot).sold += item.quantity

    def give_back(self, buy: Buy, placement: Placement) -> None:
        for item, slots in zip(buy.items, placement, strict=True):
            for slot in slots:
                self.curve(item.service, slot).sold -= item.quantity
