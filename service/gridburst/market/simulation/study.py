"""Put the same days through the market and through the baseline, and compare."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from decimal import Decimal
from typing import Any, TypeAlias

from gridburst.common.units import dollars, micros
from gridburst.market.auction.outcome import Fill
from gridburst.market.simulation.agents import Agent
from gridburst.market.simulation.economy import BUYERS, SELLERS, Day, Economy
from gridburst.market.simulation.scores import Foresight, Score, foresight, score
from gridburst.market.simulation.trading import Exchange, first_come_first_served

FIXED_PRICES = [Decimal(cents) / 100 for cents in range(100, 301, 25)]
OWN_TRADERS = (BUYERS[0], SELLERS[0])

Track: TypeAlias = Callable[[Sequence[Day], str], Iterable[Day]]
"""Yields the days of one titled pass, and so can show its progress."""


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
    track: Track = lambda days, title: days,
) -> Study:
    """The baseline gets whichever fixed price turns out best. `agent` plays `OWN_TRADERS`."""
    calendar = Economy(seed, load).days(days)

    def run(title: str, trade: Callable[[Day], list[Fill]]) -> Score:
        return score(calendar, [fill for day in track(calendar, title) for fill in trade(day)])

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
