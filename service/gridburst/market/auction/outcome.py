"""What a clearing decided: who gives what to whom, when, and for how much."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum
from typing import NamedTuple

from gridburst.common.units import Micros


class Good(NamedTuple):
    """One service in one slot, whose units are interchangeable."""

    service: str
    slot: int


class Fill(NamedTuple):
    """One seller's part of one item in one slot. To refund it, reverse `amount`."""

    buyer: str
    item: int  # its position in the buy order
    seller: str
    service: str
    slot: int
    quantity: Decimal  # whole, if the book's quantities of this service are
    cost: Micros  # at the seller's ask
    amount: Micros  # what the buyer pays and the seller earns


class Loss(StrEnum):
    """Why a buy order did not win."""

    NO_SUPPLY = "no_supply"
    BELOW_ASK = "below_ask"
    CROWDED_OUT = "crowded_out"

    @property
    def explanation(self) -> str:
        return {
            Loss.NO_SUPPLY: "Too little is offered in its windows.",
            Loss.BELOW_ASK: "Its value is under the sellers' lowest asks.",
            Loss.CROWDED_OUT: "What the winners leave cannot fill all of it at its value.",
        }[self]


@dataclass(frozen=True)
class Outcome:
    fills: tuple[Fill, ...]
    losers: Mapping[str, Loss]
    welfare: Micros  # the winners' values, less the asks for what they get
    bound: Micros  # no allocation has more welfare

    @property
    def gap(self) -> float:
        """Return the largest share of the best possible welfare that may have been missed."""
        return 1 - self.welfare / self.bound if self.bound else 0.0

    @property
    def payments(self) -> Counter[str]:
        return _totals((fill.buyer, fill.amount) for fill in self.fills)

    @property
    def earnings(self) -> Counter[str]:
        return _totals((fill.seller, fill.amount) for fill in self.fills)


def unit_prices(fills: Iterable[Fill]) -> dict[Good, Micros]:
    """Return the mean price paid for a unit of each good that was traded."""
    trades = defaultdict(list)
    for fill in fills:
        trades[Good(fill.service, fill.slot)].append(fill)
    return {
        good: round(sum(fill.amount for fill in parts) / sum(fill.quantity for fill in parts))
        for good, parts in sorted(trades.items())
    }


def _totals(amounts: Iterable[tuple[str, Micros]]) -> Counter[str]:
    totals = Counter[str]()
    for name, amount in amounts:
        totals[name] += amount
    return totals
