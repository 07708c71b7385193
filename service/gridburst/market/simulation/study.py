"""Run the same days through the market and a fixed price, and score both by true values."""

import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from decimal import Decimal
from typing import Any

from gridburst.common.units import Micros, dollars, micros
from gridburst.market.auction.outcome import Fill
from gridburst.market.simulation.agents import Agent, Prices
from gridburst.market.simulation.economy import (
    BUYERS,
    SELLERS,
    SLOTS_PER_DAY,
    Day,
    Economy,
    trader_of,
)
from gridburst.market.simulation.trading import Exchange, first_come_first_served

FIXED_PRICES = [Decimal(cents) / 100 for cents in range(100, 301, 25)]
OWN_TRADERS = (BUYERS[0], SELLERS[0])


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
    """How well three predictors foretell the spot price: mean absolute error over mean price."""

    pairs: int
    correlation: float
    premium: float  # of the mean forward price over the mean spot price
    forward_error: float
    yesterday_error: float  # of the spot price of a day before
    constant_error: float  # of the median spot price, known in hindsight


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
    """Compare the predictors over goods that traded forward, spot, and spot a day before."""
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


@dataclass(frozen=True)
class Study:
    market: Score
    fixed: Score
    fixed_price: Decimal
    foresight: Foresight | None
    without_agent: Score | None

    def as_json(self) -> dict[str, Any]:
        return {
            "market": _figures(self.market),
            "fixed_price": _figures(self.fixed) | {"price": dollars(micros(self.fixed_price))},
            "foresight": self.foresight and asdict(self.foresight),
            "agent": self.without_agent
            and [
                {
                    "trader": trader,
                    "profit": dollars(self.market.profits[trader]),
                    "built_in_profit": dollars(self.without_agent.profits[trader]),
                }
                for trader in OWN_TRADERS
            ],
        }


def run_study(
    *,
    seed: int,
    days: int,
    load: float,
    agent: Agent | None = None,
    progress: Callable[..., None] = lambda **update: None,
) -> Study:
    """Compare the market with the best of the fixed prices. `agent` plays `OWN_TRADERS`."""
    calendar = Economy(seed, load).days(days)

    def run(title: str, trade: Callable[[Day], list[Fill]]) -> Score:
        fills = []
        for done, day in enumerate(calendar):
            progress(description=title, completed=done, total=days)
            fills += trade(day)
        return score(calendar, fills)

    def run_fixed(price: Decimal) -> Score:
        return run(f"Fixed price ${price:.2f}", lambda day: first_come_first_served(day, price))

    exchange = Exchange(seed, dict.fromkeys(OWN_TRADERS, agent) if agent else {})
    market = run("Market", exchange.trade)
    without_agent = run("Market without your agent", Exchange(seed, {}).trade) if agent else None
    fixed = {price: run_fixed(price) for price in FIXED_PRICES}
    best = max(fixed, key=lambda price: fixed[price].welfare)
    foretold = foresight(exchange.forward_prices, exchange.spot_prices)
    return Study(market, fixed[best], best, foretold, without_agent)


def _figures(result: Score) -> dict[str, Any]:
    return {
        "welfare": dollars(result.welfare),
        "utilisation": result.utilisation,
        "jobs_served": result.jobs_served,
    }
