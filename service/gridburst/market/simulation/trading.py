"""Trade one day's orders: through both markets, or first come, first served."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from random import Random
from types import MappingProxyType
from typing import Literal

from gridburst.common.units import MICROS_PER_DOLLAR
from gridburst.market.auction.clearing import clear
from gridburst.market.auction.orders import Book, Buy, Sell
from gridburst.market.auction.outcome import Fill, unit_prices
from gridburst.market.auction.pricing import settle
from gridburst.market.auction.search import schedule_greedily
from gridburst.market.auction.solver import Effort
from gridburst.market.auction.spot import SpotMarket, unsold
from gridburst.market.auction.supply import Supply
from gridburst.market.simulation.agents import Agent, BuyOrSell, Situation, quoted, random_margin
from gridburst.market.simulation.economy import Day, trader_of

EFFORT = Effort(seconds=600, gap=0.02, nodes=1)
"""Stopping on nodes, not on time, lets a seed give the same result on a busy machine."""


class Exchange:
    """Clears planned work forward before the day, then sells what is left to the urgent work."""

    def __init__(self, seed: int, agents: Mapping[str, Agent]) -> None:
        self._seed, self._agents = seed, agents
        self.forward_prices: dict[tuple[str, int], Decimal] = {}
        self.spot_prices: dict[tuple[str, int], Decimal] = {}

    def trade(self, day: Day) -> list[Fill]:
        sells, buys = day.planned.sells, day.planned.buys
        book = Book(sells=self._quotes(sells, "forward"), buys=self._quotes(buys, "forward"))
        fills = list(clear(book, EFFORT).fills)
        self.forward_prices |= _prices(fills)
        for slot in day.slots:
            urgent = (buy for buy in day.urgent if buy.items[0].first_slot == slot)
            fills += self._trade_spot(slot, unsold(sells, fills, slot), urgent)
        return fills

    def _trade_spot(self, slot: int, sells: Iterable[Sell], buys: Iterable[Buy]) -> list[Fill]:
        market = SpotMarket(slot, Book(sells=self._quotes(sells, "spot", slot), buys=()), EFFORT)
        fills: list[Fill] = []
        for buy in self._quotes(buys, "spot", slot):
            market, outcome = market.receive(buy)
            fills += outcome.fills
        self.spot_prices |= _prices(fills)
        return fills

    def _quotes(
        self,
        orders: Iterable[BuyOrSell],
        market: Literal["forward", "spot"],
        slot: int | None = None,
    ) -> tuple[BuyOrSell, ...]:
        prices = MappingProxyType(self.forward_prices), MappingProxyType(self.spot_prices)
        quotes = []
        for order in orders:
            # Each quote has its own generator, so that one agent's draws never change another's.
            situation = Situation(market, *prices, Random(f"{self._seed} {order.id} {slot}"))
            agent = self._agents.get(trader_of(order.id), random_margin)
            if quote := quoted(agent, order, situation):
                quotes.append(quote)
        return tuple(quotes)


def first_come_first_served(day: Day, unit_price: Decimal) -> list[Fill]:
    """Give each job that is worth the price the earliest slots in which it fits."""
    # The cheapest sellers are used first, as in the market, which favours this baseline.
    sells = tuple(
        sell.model_copy(update={"unit_price": unit_price})
        for sell in sorted(day.planned.sells, key=lambda sell: sell.unit_price)
        if sell.unit_price <= unit_price
    )
    book = Book(k=Decimal(1), sells=sells, buys=day.whole.buys)
    return settle(book, schedule_greedily(book.buys, Supply(sells)), Supply(sells))


def _prices(fills: Iterable[Fill]) -> dict[tuple[str, int], Decimal]:
    return {good: Decimal(price) / MICROS_PER_DOLLAR for good, price in unit_prices(fills).items()}
