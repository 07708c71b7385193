"""A forward and spot market for capacity: orders in, priced fills out. It keeps no state."""

from gridburst.market.clearing import clear
from gridburst.market.orders import Book, Buy, Item, Sell
from gridburst.market.outcome import Fill, Loss, Outcome
from gridburst.market.reading import read_book
from gridburst.market.solver import Effort
from gridburst.market.spot import SpotMarket

__all__ = [
    "Book",
    "Buy",
    "Effort",
    "Fill",
    "Item",
    "Loss",
    "Outcome",
    "Sell",
    "SpotMarket",
    "clear",
    "read_book",
]
