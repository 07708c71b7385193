"""What an instance costs, and on which days the cost falls."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

from gridburst.common.units import DAY, HOUR, Micros, Moment, Seconds, round_up, utc

BudgetPeriod: TypeAlias = Literal["day", "week", "month"]

PER_SECOND_MINIMUM: Seconds = 60
LONGEST_PERIOD_DAYS = {"day": 1, "week": 7, "month": 31}


class Payer(NamedTuple):
    """A job that is charged, and with it the job's user and project."""

    job: int
    user: str
    project: str | None = None


NOBODY = Payer(0, "")
"""The site itself. It is billed for every node, and charges what it can to the jobs."""

Shares: TypeAlias = Mapping[Payer, Moment]
"""The moment up to which each payer has set the price of a node aside."""


class Meter(NamedTuple):
    """One instance's meter: it starts at `started_at` and charges each period as it begins."""

    price_per_hour: Micros
    period_seconds: Seconds
    started_at: Moment

    @property
    def per_second(self) -> bool:
        return self.period_seconds == 1

    def boundary(self, moment: Moment) -> Moment:
        """Return the moment up to which an instance has paid if it runs until `moment`."""
        _, period, start = self
        if period == 1:
            return max(moment, start + PER_SECOND_MINIMUM)
        return start + max(round_up(moment - start, period), period)

    def cost(self, until: Moment) -> Micros:
        return self._accrued(self.boundary(until)) if until > self.started_at else 0

    def cost_by_day(self, start: Moment, end: Moment) -> dict[Moment, Micros]:
        """The cost of running from `start` to `end`, by the UTC midnight that opens each day."""
        costs = {
            day: self.cost(min(end, day + DAY)) - self.cost(max(start, day))
            for day in range(midnight(start), end, DAY)
        }
        return {day: cost for day, cost in costs.items() if cost > 0}

    def accrual_by_day(self, start: Moment, end: Moment) -> dict[Moment, Micros]:
        """The same cost spread evenly over the time, each second on the day that it is billed.

        The site pays for a period as it begins, but a job pays for it as it passes.
        """
        costs, start = {}, max(start, self.started_at)
        while start < end:
            day = midnight(self._billed_at(start))
            until = min(end, self.boundary(day + DAY))
            costs[day], start = self._accrued(until) - self._accrued(start), until
        return costs

    def _billed_at(self, moment: Moment) -> Moment:
        if moment < self.boundary(0):
            return self.started_at
        return self.boundary(moment + 1) - self.period_seconds

    def _accrued(self, until: Moment) -> Micros:
        return -(-self.price_per_hour * (until - self.started_at) // HOUR)


def split(amount: Micros, weights: Mapping[Payer, int]) -> dict[Payer, Micros]:
    """Divide an amount in proportion to the weights, so that the parts add up to it exactly."""
    parts, total, so_far = {}, sum(weights.values()), 0
    for payer, weight in weights.items():
        parts[payer] = amount * (so_far + weight) // total - amount * so_far // total
        so_far += weight
    return parts


def midnight(moment: Moment) -> Moment:
    return moment - moment % DAY


def period_start(period: BudgetPeriod, moment: Moment) -> Moment:
    """Return the start of the budget period, in UTC as on AWS's bills. Weeks start on Monday."""
    return _first_day(period, moment - moment % DAY)


def period_end(period: BudgetPeriod, moment: Moment) -> Moment:
    return _first_day(period, period_start(period, moment) + LONGEST_PERIOD_DAYS[period] * DAY)


@lru_cache(maxsize=1024)
def _first_day(period: BudgetPeriod, day: Moment) -> Moment:
    date = utc(day)
    return day - {"day": 0, "week": date.weekday(), "month": date.day - 1}[period] * DAY
