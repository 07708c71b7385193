"""An agent of your own: `gridburst market simulate --agent examples/market_agent.py`.

A winner pays more for bidding more, so it bids no more than the going rate. As a seller it asks at
least 60% of that rate, however low its cost.
"""

from decimal import Decimal
from statistics import median

from gridburst.market import Buy, Sell
from gridburst.market.simulation.agents import Situation

RECENT_PRICES = 48


def quote(order: Buy | Sell, situation: Situation) -> Decimal:
    prices = situation.forward_prices if situation.market == "forward" else situation.spot_prices
    recent = list(prices.values())[-RECENT_PRICES:]
    if isinstance(order, Sell):
        return max(order.unit_price, median(recent or [0]) * Decimal("0.6"))
    return min(order.value, median(recent) * order.volume) if recent else order.value
