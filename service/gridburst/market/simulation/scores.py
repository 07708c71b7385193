"""Judge trades by true values and costs, whatever the agents claimed."""

import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from gridburst.common.units import Micros, micros
from gridburst.market.auction.outcome import Fill
from gridburst.market.simulation.economy import SLOTS_PER_DAY, Day, trader_of

Prices = Mapping[tuple[str, int], Decimal]


@dataclass(frozen=True)
class Score:
    profits: Counter[str]  # by trader, in micro-dollars
    utilisation: float
    jobs_served: float

    @property
    def welfare(self) -> Micros:
        return self.profits.total()


@dataclass(frozen=True)
class Foresight:
    """Mean absolute errors of three guesses at the spot price, as shares of its mean."""

    pairs: int
    correlation: float
    premium: float  # of the mean forward price over the mean spot price
    forward_error: float
    yesterday_error: float  # guessing the spot price of a day before
    constant_error: float  # guessing the median spot price, known in hindsight


def score(days: Sequence[Day], fills: Sequence[Fill]) -> Score:
    values = {buy.id: buy.value for day in days for buy in day.whole.buys}
    costs = {sell.id: sell.unit_price for day in days for sell in day.planned.sells}
    winners = {fill.buyer for fill in fills}
    profits = Counter[str]()
    for winner in winners:
        profits[trader_of(winner)] += micros(values[winner])
    for fill in fills:
        profits[trader_of(fill.buyer)] -= fill.amount
        profits[trader_of(fill.seller)] += fill.amount - micros(fill.quantity * costs[fill.seller])
    used = sum(fill.quantity for fill in fills) / sum(day.capacity for day in days)
    return Score(profits, float(used), len(winners) / len(values))


def foresight(forward_prices: Prices, spot_prices: Prices) -> Foresight | None:
    """Over the goods that traded forward, on the spot, and on the spot a day before."""
    rows = [
        (float(price), float(forward_prices[service, slot]), float(spot_prices[day_before]))
        for (service, slot), price in spot_prices.items()
        if (service, slot) in forward_prices
        and (day_before := (service, slot - SLOTS_PER_DAY)) in spot_prices
    ]
    spot, forward, yesterday = ([row[column] for row in rows] for column in range(3))
    if len(rows) < 3 or len(set(spot)) == 1 or len(set(forward)) == 1:
        return None

    def error(guesses: Sequence[float]) -> float:
        return sum(abs(a - b) for a, b in zip(guesses, spot, strict=True)) / sum(spot)

    return Foresight(
        pairs=len(rows),
        correlation=statistics.correlation(forward, spot),
        premium=sum(forward) / sum(spot) - 1,
        forward_error=error(forward),
        yesterday_error=error(yesterday),
        constant_error=error([statistics.median(spot)] * len(spot)),
    )
