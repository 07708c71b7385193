"""A forward and spot market for capacity: orders in, priced fills out. It keeps no state."""

from gridburst.market.auction.clearing import clear
from gridburst.market.auction.orders import Book, Buy, Item, Sell
from gridburst.market.auction.outcome import Fill, Loss, Outcome
from gridburst.market.auction.reading import read_book
from gridburst.market.auction.solver import Effort
from gridburst.market.auction.spot import SpotMarket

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
