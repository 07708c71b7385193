"""Generate the simulated traders' true costs and needs. Agents decide only what to quote."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import count
from random import Random

from gridburst.market.auction.orders import Book, Buy, Item, Sell

SLOTS_PER_DAY = 12
SERVICES = ("cpu", "gpu")
SELLERS = ("seller1", "seller2", "seller3", "seller4")
BUYERS = ("buyer1", "buyer2", "buyer3", "buyer4", "buyer5", "buyer6")
URGENT_SHARE = 0.3
"""The share of the work that is unknown until its slot, and so is bought on the spot market."""

_BUSYNESS = [2 - math.cos(2 * math.pi * (at + 0.5) / SLOTS_PER_DAY) for at in range(SLOTS_PER_DAY)]


@dataclass(frozen=True)
class Day:
    """Orders at true costs and values. An id is a trader's name, a slash and a number."""

    slots: range
    planned: Book
    urgent: tuple[Buy, ...]

    @property
    def whole(self) -> Book:
        """Return the planned and the urgent orders as one book, in order of arrival."""
        return Book(sells=self.planned.sells, buys=self.planned.buys + self.urgent)

    @property
    def capacity(self) -> Decimal:
        return sum((sell.quantity for sell in self.planned.sells), Decimal(0)) * len(self.slots)


def trader_of(order_id: str) -> str:
    return order_id.partition("/")[0]


class Economy:
    """Generates days with fixed sellers. `load` is a mean day's demand over their capacity."""

    def __init__(self, seed: int, load: float) -> None:
        self._random, self._load, self._numbers = Random(seed), load, count()
        self._holdings = [
            (seller, service, self._random.randint(8, 16), self._price(0.5, 1.5))
            for seller in SELLERS
            for service in SERVICES
        ]

    def days(self, how_many: int) -> list[Day]:
        starts = range(0, how_many * SLOTS_PER_DAY, SLOTS_PER_DAY)
        return [self._day(range(start, start + SLOTS_PER_DAY)) for start in starts]

    def _day(self, slots: range) -> Day:
        sells = tuple(
            Sell(
                id=f"{seller}/{next(self._numbers)}",
                service=service,
                quantity=Decimal(quantity),
                first_slot=slots[0],
                last_slot=slots[-1],
                unit_price=cost,
            )
            for seller, service, quantity, cost in self._holdings
        )
        # A busy day has more of both kinds of work, which is all that forward prices can predict.
        load = self._load * self._random.uniform(0.5, 1.5)
        volume = load * len(slots) * float(sum(sell.quantity for sell in sells))
        planned = tuple(self._jobs(slots, volume * (1 - URGENT_SHARE), urgent=False))
        urgent = tuple(self._jobs(slots, volume * URGENT_SHARE, urgent=True))
        return Day(slots, Book(sells=sells, buys=planned), urgent)

    def _jobs(self, slots: range, volume: float, *, urgent: bool) -> Iterator[Buy]:
        while volume > 0:
            [slot] = self._random.choices(slots, _BUSYNESS)
            items = self._bundle(slot) if urgent else self._plan(slot, slots)
            size = sum(item.quantity * item.length for item in items)
            name = f"{self._random.choice(BUYERS)}/{next(self._numbers)}"
            yield Buy(id=name, value=size * self._price(1, 4), items=items)
            volume -= float(size)

    def _bundle(self, slot: int) -> tuple[Item, ...]:
        services = self._random.sample(SERVICES, self._random.randint(1, 2))
        return tuple(self._item(service, slot, 1) for service in services)

    def _plan(self, around: int, slots: range) -> tuple[Item, ...]:
        one, other = self._random.sample(SERVICES, 2)
        length = self._random.randint(2, 4)
        kind = self._random.choice(["co-allocation", "workflow", "flexible"])
        span = length if kind == "co-allocation" else length + 2
        first = min(max(around - span // 2, slots.start), slots.stop - span)
        if kind == "co-allocation":
            return self._item(one, first, length), self._item(other, first, length)
        if kind == "workflow":
            return self._item(one, first, length), self._item(other, first + length, 2)
        return (self._item(one, first, length, spare=2),)

    def _item(self, service: str, first: int, length: int, spare: int = 0) -> Item:
        return Item(
            service=service,
            quantity=Decimal(self._random.randint(2, 12)),
            first_slot=first,
            last_slot=first + length + spare - 1,
            length=length,
            contiguous=self._random.random() < 0.5,
        )

    def _price(self, low: float, high: float) -> Decimal:
        return round(Decimal(self._random.uniform(low, high)), 2)
