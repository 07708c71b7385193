"""The spot market: one slot's orders, cleared again on each arrival. Its trades are final."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Self

from pydantic import ValidationError

from gridburst.common.errors import Invalid
from gridburst.market.auction.clearing import clear
from gridburst.market.auction.orders import Book, Buy, Sell
from gridburst.market.auction.outcome import Fill, Outcome
from gridburst.market.auction.reading import first_problem
from gridburst.market.auction.solver import Effort


@dataclass(frozen=True)
class SpotMarket:
    """The orders that are waiting in `slot`. They expire with it."""

    slot: int
    resting: Book = Book(sells=(), buys=())  # noqa: RUF009
    effort: Effort = Effort(seconds=1)  # noqa: RUF009

    def receive(self, order: Sell | Buy) -> tuple[Self, Outcome]:
        """Add an order and clear. Return the market afterwards, and the trades that it set off."""
        book = self._with(order)
        outcome = clear(book, self.effort)
        resting = Book(
            k=book.k,
            sells=unsold(book.sells, outcome.fills, self.slot),
            buys=tuple(buy for buy in book.buys if buy.id in outcome.losers),
        )
        return replace(self, resting=resting), outcome

    def _with(self, order: Sell | Buy) -> Book:
        sells, buys = self.resting.sells, self.resting.buys
        if isinstance(order, Sell):
            sells, windows = (*sells, order), {order.slots}
        else:
            buys, windows = (*buys, order), {item.slots for item in order.items}
        if windows != {range(self.slot, self.slot + 1)}:
            raise Invalid(
                f"The spot market trades only slot {self.slot}. "
                f"Narrow {order.id!r} to it, or send it to the forward market."
            )
        try:
            return Book(k=self.resting.k, sells=sells, buys=buys)
        except ValidationError as error:
            raise Invalid(f"With {order.id!r} in the book, {first_problem(error)}.") from error


def unsold(sells: Iterable[Sell], fills: Iterable[Fill], slot: int) -> tuple[Sell, ...]:
    """Return what the sellers still have in one slot after these fills, as spot orders."""
    sold: dict[str, Decimal] = defaultdict(Decimal)
    for fill in fills:
        if fill.slot == slot:
            sold[fill.seller] += fill.quantity
    return tuple(
        sell.model_copy(update={"quantity": left, "first_slot": slot, "last_slot": slot})
        for sell in sells
        if slot in sell.slots and (left := sell.quantity - sold[sell.id]) > 0
    )
