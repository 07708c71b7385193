"""A forward and spot market for capacity. Optional. Trading agents import their orders here."""

from gridburst.market.auction.orders import Buy, Item, Sell

__all__ = ["Buy", "Item", "Sell"]
