"""How long one task of a planned job takes, and how sure we are of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from statistics import NormalDist, fmean

from gridburst.common.units import Seconds

DOUBT = 0.15
"""The part by which a mean that a person gave, or that past runs show, may be wrong."""
SCATTER = 0.25
"""The standard deviation of the logarithm of tasks' run times, until some have been seen."""
PRIOR_TASKS = 3
"""What was believed beforehand counts for as much as this many finished tasks."""


class Source(StrEnum):
    GIVEN = "given"
    HISTORY = "history"
    H_RT = "h_rt"
    ASSUMED = "assumed"
    MEASURED = "measured"
    REPORTED = "reported"


@dataclass(frozen=True, slots=True)
class Estimate:
    seconds: float  # the mean
    source: Source
    doubt: float = DOUBT
    scatter: float = SCATTER

    def __post_init__(self) -> None:
        # Accounting rounds a short task down to 0 s, and forecasts divide by this.
        object.__setattr__(self, "seconds", max(self.seconds, 1))

    @property
    def fast(self) -> float:
        return self.seconds / (2 if self.source is Source.H_RT else 1 + self.doubt)

    @property
    def slow(self) -> float:
        return self.seconds * (1 + self.doubt)

    @property
    def funded(self) -> Seconds:
        """The run time to fund: long enough that few tasks outlast their first lease."""
        return math.ceil(self.slow * (1 + self.scatter))

    def straggle(self, tasks: int, chance: float = 0.5) -> float:
        """Return by how much, with this chance, the slowest task at most passes the mean."""
        deviations = NormalDist().inv_cdf(chance ** (1 / max(tasks, 1)))
        return self.seconds * max(math.expm1(self.scatter * (deviations - self.scatter / 2)), 0)

    def refined(self, finished: Sequence[Seconds], elapsed: Sequence[Seconds]) -> "Estimate":
        """Update the estimate. Running tasks count too, since the short ones finish first."""
        weight = 0 if self.source in (Source.H_RT, Source.ASSUMED) else PRIOR_TASKS
        if not finished:
            overdue = fmean([self.seconds, *(max(each, self.seconds) for each in elapsed)])
            return replace(self, seconds=overdue)
        seen = fmean([*[self.seconds] * weight, *finished])
        floor = self.seconds if weight and len(finished) < len(elapsed) else 0
        running = [max(each, floor) for each in elapsed if max(each, floor) > seen]
        certainty = math.sqrt(1 + len(finished) / PRIOR_TASKS)
        return Estimate(
            seconds=fmean([*[self.seconds] * weight, *finished, *running]),
            source=Source.MEASURED,
            doubt=2 * DOUBT / (1 + certainty),
            scatter=_scatter(finished),
        )


def first_estimate(
    given: float | None, history: Sequence[Seconds], limit: Seconds | None, assumed: Seconds
) -> Estimate:
    if given:
        return Estimate(given, Source.GIVEN)
    if history:
        mean = min(fmean(history), limit or math.inf)
        return Estimate(mean, Source.HISTORY, scatter=_scatter(history))
    if limit:
        return Estimate(limit, Source.H_RT, doubt=0, scatter=0)
    return Estimate(assumed, Source.ASSUMED, doubt=1)


def reported_estimate(elapsed: float, left: float) -> Estimate:
    """Return the estimate for a task that reports its own pace. Only what is left is in doubt."""
    seconds = max(elapsed + left, 1)
    return Estimate(seconds, Source.REPORTED, DOUBT * left / seconds, SCATTER * left / seconds)


def _scatter(runs: Sequence[Seconds]) -> float:
    logs = [math.log(max(each, 1)) for each in runs]
    mean = fmean(logs)
    squares = sum((each - mean) ** 2 for each in logs) + PRIOR_TASKS * SCATTER**2
    return math.sqrt(squares / (len(logs) - 1 + PRIOR_TASKS))
