"""Trading agents. One sees an order at its true value or cost, and names the price to quote."""

import runpy
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from random import Random
from typing import Literal, TypeAlias, TypeVar

from gridburst.common.errors import Invalid
from gridburst.market.auction.orders import Buy, Sell

GREATEST_MARGIN = 0.2

BuyOrSell = TypeVar("BuyOrSell", Buy, Sell)
Prices: TypeAlias = Mapping[tuple[str, int], Decimal]


@dataclass(frozen=True)
class Situation:
    """What an agent sees. Prices are the mean dollars paid for a unit, by service and slot."""

    market: Literal["forward", "spot"]
    forward_prices: Prices
    spot_prices: Prices
    random: Random


Agent: TypeAlias = Callable[[Buy | Sell, Situation], Decimal | float | None]
"""Returns a bundle's `value` or a sell's `unit_price`, or None to keep the order back."""


def random_margin(order: Buy | Sell, situation: Situation) -> float:
    """The built-in agent. It learns nothing, and never trades at a loss."""
    margin = situation.random.uniform(0, GREATEST_MARGIN)
    if isinstance(order, Buy):
        return float(order.value) * (1 - margin)
    return float(order.unit_price) * (1 + margin)


def load_agent(path: Path) -> Agent:
    """Load the function `quote` from a Python file."""
    if not path.is_file():
        raise Invalid(f"{path} is not a file. Give --agent a Python file that defines quote().")
    try:
        agent: Agent | None = runpy.run_path(str(path)).get("quote")
    except Exception as error:
        raise Invalid(f"Cannot load the agent in {path}: {_describe(error)}.") from error
    if not callable(agent):
        raise Invalid(f"{path} has no function quote(order, situation). Define one.")
    return agent


def quoted(agent: Agent, order: BuyOrSell, situation: Situation) -> BuyOrSell | None:
    """Return the order at the agent's price, or None if the agent keeps it back."""
    try:
        price = agent(order, situation)
    except Exception as error:
        raise Invalid(f"The agent failed on order {order.id}: {_describe(error)}.") from error
    if price is None:
        return None
    field = "value" if isinstance(order, Buy) else "unit_price"
    try:
        return order.model_validate(dict(order) | {field: f"{price:.6f}"})
    except (TypeError, ValueError) as error:
        raise Invalid(
            f"The agent quoted {price!r:.100} for order {order.id}. "
            "Return a number of dollars from 0 to a billion, or None."
        ) from error


def _describe(error: Exception) -> str:
    if isinstance(error, SyntaxError):
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({Path(frame.filename).name}, line {frame.lineno})"
