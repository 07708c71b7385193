"""Pick the waiting jobs that the money could reach, so that `decide` need not read a long queue.

Every cost here is a lower bound, and `decide` has the last word on each job that is picked.
"""

import heapq
import math
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from gridburst.budget.allocator import AMPLE
from gridburst.budget.scopes import SITE
from gridburst.common.billing import period_end
from gridburst.common.settings import Settings
from gridburst.common.units import HOUR, Moment, Seconds, micros
from gridburst.sim.rentals import Rentals
from gridburst.sim.trace import Job

LONG_SHOTS = 8
"""So many jobs are picked that could start only on a lease that is already paid for."""


class Line(NamedTuple):
    """Waiting jobs of one size, in order and with their places, that need the same money."""

    jobs: Sequence[tuple[int, Job]]
    seconds: Seconds
    most: float = math.inf  # that could be funded at once


class Shortlist:
    def __init__(self, settings: Settings, rentals: Rentals) -> None:
        self._settings, self._rentals = settings, rentals
        self.prices = cache(self._prices)

    def pick(self, lines: Iterable[Line], now: Moment) -> list[Job]:
        end = period_end(self._settings.budget.period, now)
        left, left_later = (float(self._rentals.money_left(moment)) for moment in (now, end))
        reach, long_shots = self._reach(now, left), LONG_SHOTS

        def costs(line: Line, price: float) -> tuple[float, float]:
            later = min(max(now + line.seconds - end, 0), period_end(period, end) - end)
            return price * min(line.seconds, end - now), price * later

        period, picked = self._settings.budget.period, {}
        heads = [(line.jobs[0][0], number, 0, line) for number, line in enumerate(lines)]
        heapq.heapify(heads)
        while heads:
            place, number, index, line = heapq.heappop(heads)
            job = line.jobs[index][1]
            whole, shared = self.prices(job.slots)
            now_part, later_part = costs(line, whole)
            if now_part <= left and later_part <= left_later:
                if place not in picked and line.most == math.inf:
                    now_part, later_part = costs(line, shared)
                    left, left_later = left - now_part, left_later - later_part
            elif long_shots and min(line.seconds, end - now) <= reach.get(job.slots, 0):
                long_shots -= 1
            else:
                continue
            picked[place] = job
            if index + 1 < min(len(line.jobs), line.most):
                heapq.heappush(heads, (line.jobs[index + 1][0], number, index + 1, line))
        return list(picked.values())

    def is_ample(self, now: Moment, freed: float = 0) -> bool:
        balances = self._rentals.balances
        limit = balances.limit(balances.account(SITE, now))
        return self._rentals.money_left(now) + freed > limit * (1 - AMPLE)

    def _reach(self, now: Moment, left: float) -> dict[int, float]:
        """Return, by slots, the longest run that could be funded on a node that exists."""
        by_size: dict[int, float] = {}
        rooms = [(each, each.host.free) for each in self._rentals.with_room.values()]
        rooms += [(each, each.host.slots) for each in self._rentals.at_hand.values()]
        for rental, slots in rooms:
            paid = rental.lease_until - now if rental.host.running else 0
            paid = max(paid, rental.meter.boundary(now) - now)
            seconds = paid + left * HOUR / rental.meter.price_per_hour
            by_size[slots] = max(seconds, by_size.get(slots, 0))
        for slots in range(max(by_size, default=0) - 1, 0, -1):
            by_size[slots] = max(by_size.get(slots, 0), by_size[slots + 1])
        return by_size

    def _prices(self, slots: int) -> tuple[float, float]:
        """Return a second's price for a job: with a node to itself, and sharing a full one."""
        pools = [pool for pool in self._settings.pools if pool.slots >= slots and pool.max_nodes]
        whole = (micros(pool.price_per_hour) / HOUR for pool in pools)
        shared = (micros(pool.price_per_hour) / HOUR / (pool.slots // slots) for pool in pools)
        return min(whole, default=math.inf), min(shared, default=math.inf)
