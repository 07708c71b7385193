"""How long jobs are expected to run."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from gridburst.cluster.queue import Work
from gridburst.common.units import DAY, Moment, Seconds

LONGEST_PLANNED: Seconds = 60 * DAY
"""An `h_rt` beyond this is a way of saying "no limit", and tells us nothing."""
OVERDUE_AT = 0.8
"""A job that has used this much of a guessed run time is expected to outlast the guess."""
OVERDUE_GROWTH = 1.5
HISTORY_RUNS = 10


class Run(NamedTuple):
    """A task that started on a host and ended there."""

    job: int
    owner: str
    name: str
    submitted_at: Moment
    ended_at: Moment
    seconds: Seconds
    succeeded: bool
    bounced: bool = False  # it went back to the queue unstarted, so `ended_at` is only a bound


class History:
    """The recent successful runs of each owner's jobs of each name."""

    def __init__(self) -> None:
        self._runs: dict[tuple[str, str], deque[Seconds]] = defaultdict(
            lambda: deque(maxlen=HISTORY_RUNS)
        )

    def add(self, owner: str, name: str, runtime: Seconds) -> None:
        self._runs[owner, name].append(max(runtime, 1))

    def runs(self, owner: str, name: str) -> list[Seconds]:
        return list(self._runs.get((owner, name), ()))

    def typical(self, works: Iterable[Work]) -> dict[tuple[str, str], Seconds]:
        return self._by(lambda runs: sum(runs) // len(runs), works)

    def longest(self, works: Iterable[Work]) -> dict[tuple[str, str], Seconds]:
        """Return each job's longest recent run. A lease that is too long costs nothing."""
        return self._by(max, works)

    def _by(
        self, summary: Callable[[list[Seconds]], Seconds], works: Iterable[Work]
    ) -> dict[tuple[str, str], Seconds]:
        keys = {(work.request.owner, work.name) for work in works}
        return {key: summary(runs) for key in keys if (runs := self.runs(*key))}


@dataclass(frozen=True, slots=True)
class Runtimes:
    history: Mapping[tuple[str, str], Seconds]
    assumed: Seconds

    def expected(self, work: Work) -> Seconds:
        """Return `h_rt`, else what jobs of this owner and name took, else `assumed_runtime`."""
        return _limit(work) or self.history.get((work.request.owner, work.name)) or self.assumed

    def expected_end(self, work: Work, now: Moment) -> Moment:
        """Return when a running task should end. A guess grows in steps, ahead of need."""
        return work.since + round(self._guess(work, now))

    def holds_until(self, work: Work, now: Moment) -> Moment:
        """Return when the expected end is reached, or is next put off."""
        part = 1 if _limit(work) else OVERDUE_AT
        return work.since + int(self._guess(work, now) * part)

    def _guess(self, work: Work, now: Moment) -> float:
        runtime = float(self.expected(work))
        while not _limit(work) and now - work.since >= runtime * OVERDUE_AT:
            runtime *= OVERDUE_GROWTH
        return runtime


def _limit(work: Work) -> Seconds | None:
    limit = work.request.time_limit
    return limit if limit and limit <= LONGEST_PLANNED else None
