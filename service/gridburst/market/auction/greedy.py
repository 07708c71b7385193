"""Choose winners one at a time: quick, and the floor under the solver's answer."""

from collections.abc import Iterable
from decimal import Decimal

from gridburst.market.auction.orders import Buy
from gridburst.market.auction.supply import Schedule, Supply


def by_density(buys: Iterable[Buy]) -> list[Buy]:
    """The highest value per unit and slot first. Of two equal bids the earlier leads."""
    return sorted(buys, key=lambda buy: -buy.value / buy.volume)


def serve_in_turn(buys: Iterable[Buy], supply: Supply) -> Schedule:
    """Give each order the cheapest slots that are left in `supply`, if it can pay for them."""
    schedule: Schedule = {}
    for buy in buys:
        total, placement = Decimal(0), []
        for item in buy.items:
            cost, slots = supply.cheapest(item)
            supply.take(item, slots)
            placement.append(slots)
            total += cost
        if total <= buy.value:
            schedule[buy.id] = placement
        else:
            supply.give_back(buy, placement)
    return schedule
