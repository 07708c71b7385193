"""How long jobs are expected to run."""

from collections.abc import Mapping
from dataclasses import dataclass

from gridburst.core.queue import Work
from gridburst.core.units import DAY, Moment, Seconds

LONGEST_PLANNED: Seconds = 60 * DAY
"""An `h_rt` beyond this is a way of saying "no limit", and tells us nothing."""
OVERDUE_AT = 0.8
"""A job that has used this much of a guessed run time is expected to outlast the guess."""
OVERDUE_GROWTH = 1.5


@dataclass(frozen=True, slots=True)
class Runtimes:
    history: Mapping[tuple[str, str], Seconds]
    assumed: Seconds

    def expected(self, work: Work) -> Seconds:
        """`h_rt`, else what jobs of the same owner and name took, else the setting."""
        return _limit(work) or self.history.get((work.owner, work.name)) or self.assumed

    def expected_end(self, work: Work, now: Moment) -> Moment:
        """A guess grows in steps and ahead of need, so that money is asked for early and seldom."""
        runtime = float(self.expected(work))
        while not _limit(work) and now - work.since >= runtime * OVERDUE_AT:
            runtime *= OVERDUE_GROWTH
        return work.since + round(runtime)


def _limit(work: Work) -> Seconds | None:
    return work.time_limit if work.time_limit and work.time_limit <= LONGEST_PLANNED else None
