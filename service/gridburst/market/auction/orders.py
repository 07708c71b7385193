"""Sell orders, buy orders and the book. Time is in numbered slots; a window includes both ends."""

from collections import Counter
from decimal import Decimal
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

MAX_ORDERS = 10_000
MAX_ITEMS = 100
MAX_DOLLARS = 10**9
MAX_WINDOW_SLOTS = 10_000
MAX_BOOK_SLOTS = 250_000
"""The limit over all orders. The work that no time limit can cut grows with this number."""


def _places(most: int) -> AfterValidator:
    # Pydantic's own check rounds to 28 digits first, and so takes 1e-9999999 for zero.
    def check(number: Decimal) -> Decimal:
        if number != (rounded := round(number, most)):
            raise ValueError(f"write at most {most} decimal places")
        return Decimal(f"{rounded.normalize():f}")

    return AfterValidator(check)


Label = Annotated[str, Field(min_length=1, max_length=200)]
Slot = Annotated[int, Field(strict=True, ge=0, le=10**12)]
Quantity = Annotated[Decimal, Field(gt=0, le=10**6), _places(3)]
Dollars = Annotated[Decimal, Field(ge=0, le=MAX_DOLLARS), _places(6)]


class _Value(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class _Window(_Value):
    service: Label
    quantity: Quantity
    first_slot: Slot
    last_slot: Slot

    @property
    def slots(self) -> range:
        return range(self.first_slot, self.last_slot + 1)

    @model_validator(mode="after")
    def _is_a_window(self) -> Self:
        if not self.slots:
            raise ValueError(f"last_slot {self.last_slot} is before first_slot {self.first_slot}")
        if len(self.slots) > MAX_WINDOW_SLOTS:
            raise ValueError(f"a window has at most {MAX_WINDOW_SLOTS:,} slots")
        return self


class Sell(_Window):
    """Up to `quantity` in each slot of the window, for at least `unit_price` a unit a slot."""

    id: Label
    unit_price: Dollars


class Item(_Window):
    """Exactly `quantity` in any `length` slots of the window: adjacent ones, if `contiguous`."""

    length: int = Field(strict=True, gt=0)
    contiguous: bool = False

    @property
    def run_length(self) -> int:
        return self.length if self.contiguous or self.length == len(self.slots) else 1

    @property
    def runs(self) -> list[range]:
        """Return the stretches of adjacent slots to choose from, earliest first."""
        length = self.run_length
        return [
            range(at, at + length) for at in range(self.first_slot, self.last_slot + 2 - length)
        ]

    @property
    def choices(self) -> int:
        """Return the slots of all its runs together."""
        return (len(self.slots) - self.run_length + 1) * self.run_length

    @property
    def runs_needed(self) -> int:
        return self.length // self.run_length

    @model_validator(mode="after")
    def _fits_its_window(self) -> Self:
        if self.length > len(self.slots):
            raise ValueError(
                f"length {self.length} does not fit slots {self.first_slot} to {self.last_slot}"
            )
        return self


class Buy(_Value):
    """All of the items for at most `value`, or none of them."""

    id: Label
    value: Dollars
    items: tuple[Item, ...] = Field(min_length=1, max_length=MAX_ITEMS, fail_fast=True)

    @property
    def volume(self) -> Decimal:
        """Return the order's size, in units times slots."""
        return sum((item.quantity * item.length for item in self.items), Decimal(0))


class Book(_Value):
    """Orders, each side in order of submission. `k` is the buyer's share of a trade's surplus."""

    k: Annotated[Decimal, Field(ge=0, le=1), _places(6)] = Decimal("0.5")
    sells: tuple[Sell, ...] = Field(max_length=MAX_ORDERS, fail_fast=True)
    buys: tuple[Buy, ...] = Field(max_length=MAX_ORDERS, fail_fast=True)

    @model_validator(mode="after")
    def _names_each_order_once(self) -> Self:
        for side, orders in (("sells", self.sells), ("buys", self.buys)):
            for name, count in Counter(order.id for order in orders).items():
                if count > 1:
                    raise ValueError(f"{count} {side} have the id {name!r}; give each its own")
        return self

    @model_validator(mode="after")
    def _is_small_enough(self) -> Self:
        size = sum(len(sell.slots) for sell in self.sells) + sum(
            item.choices for buy in self.buys for item in buy.items
        )
        if size > MAX_BOOK_SLOTS:
            raise ValueError(
                f"the orders cover {size:,} slots in all, and the limit is {MAX_BOOK_SLOTS:,}; "
                "narrow their windows or split the book"
            )
        return self
