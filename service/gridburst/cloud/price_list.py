"""Keep a fresh price for each pool that has none in the settings."""

import threading
from collections.abc import Sequence
from decimal import ROUND_UP, Decimal

from gridburst.cloud.ec2 import EC2
from gridburst.common.alarms import Alarms
from gridburst.common.errors import Unavailable
from gridburst.common.pools import Pool
from gridburst.common.units import DAY, HOUR, MINUTE, Moment

REFRESH_AFTER = HOUR
RETRY_AFTER = 5 * MINUTE
STALE_AFTER = DAY
SPOT_MARGIN = Decimal("1.1")
"""The price is also the bid, and a bid too near the market would lose nodes."""


class PriceList:
    def __init__(self, cloud: EC2, pools: Sequence[Pool]) -> None:
        self._cloud = cloud
        self._pools = pools
        self._lock = threading.Lock()
        self._known: dict[str, tuple[Decimal, Moment]] = {}
        self._ask_at: dict[str, Moment] = {}
        self._failures: dict[str, str] = {}

    def current(self, now: Moment, alarms: Alarms) -> dict[str, Decimal]:
        with self._lock:
            return self._current(now, alarms)

    def _current(self, now: Moment, alarms: Alarms) -> dict[str, Decimal]:
        for pool in self._pools:
            if not pool.price_per_hour and now >= self._ask_at.get(pool.name, now):
                self._refresh(pool, now)
        fresh = {name: price for name, (price, at) in self._known.items() if now - at < STALE_AFTER}
        for name in self._failures.keys() - fresh.keys():
            alarms.raise_(
                f"Pool {name} has no price, so it launches nothing. Set its price_per_hour, or "
                f"mend this: {self._failures[name]}"
            )
        return fresh

    def _refresh(self, pool: Pool, now: Moment) -> None:
        cloud = self._cloud
        try:
            price = max(self._price_of(each, pool.spot, now) for each in pool.instance_types)
            price += cloud.surcharge(pool, cloud.root_volume(pool))
        except Unavailable as error:
            self._failures[pool.name], self._ask_at[pool.name] = str(error), now + RETRY_AFTER
        else:
            self._known[pool.name] = price.quantize(Decimal("0.000001"), ROUND_UP), now
            self._ask_at[pool.name] = now + REFRESH_AFTER
            self._failures.pop(pool.name, None)

    def _price_of(self, instance_type: str, spot: bool, now: Moment) -> Decimal:
        prices = self._cloud.prices
        price = prices.on_demand(instance_type)
        return min(price, prices.highest_spot(instance_type, now) * SPOT_MARGIN) if spot else price
