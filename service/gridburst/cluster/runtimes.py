"""How long jobs are likely to run, and how long they may run at worst."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from gridburst.cluster.batches import Siblings
from gridburst.cluster.queue import Work
from gridburst.common.settings import Scaling
from gridburst.common.units import DAY, HOUR, MINUTE, Moment, Seconds

LONGEST_PLANNED: Seconds = 60 * DAY
"""An `h_rt` beyond this is a way of saying "no limit", and tells us nothing."""
OVERDUE_AT = 0.8
"""A job that has used this much of a guessed run time is expected to outlast the guess."""
OVERDUE_GROWTH = 1.5
NOTICE: Seconds = HOUR
"""A person is asked this long before a job that has no limit would run out of money."""
KILL_DELAY: Seconds = MINUTE
"""A job that is still there so long after its `h_rt` is not being held to it."""
BATCH_MARGIN = 10
"""A task of a known batch is funded for so many times the longest of its siblings."""
SHORTEST_BET: Seconds = 15 * MINUTE
USE_OF_LIMIT = 0.5
"""The part of its `h_rt` that a job with no history is taken to need."""
HISTORY_RUNS = 10

_UNKNOWN = Siblings()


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
        """Return each job's longest recent run."""
        return self._by(max, works)

    def _by(
        self, summary: Callable[[list[Seconds]], Seconds], works: Iterable[Work]
    ) -> dict[tuple[str, str], Seconds]:
        keys = {(work.request.owner, work.name) for work in works}
        return {key: summary(runs) for key in keys if (runs := self.runs(*key))}


@dataclass(frozen=True, slots=True)
class Runtimes:
    scaling: Scaling
    history: Mapping[tuple[str, str], Seconds] = field(default_factory=dict)  # the longest runs
    batches: Mapping[int, Siblings] = field(default_factory=dict)  # by job
    planned: Mapping[int, Seconds] = field(default_factory=dict)  # by job, what its plan counts on
    queue_limits: Mapping[str, Seconds] = field(default_factory=dict)  # see `ClusterConfig`

    def siblings(self, work: Work) -> Siblings:
        return self.batches.get(work.job, _UNKNOWN)

    def limit(self, work: Work) -> Seconds | None:
        """Return the time after which Grid Engine kills a task: its `h_rt`, else its queue's."""
        limit = work.request.time_limit or self.queue_limits.get(work.queue)
        return limit if limit and limit <= LONGEST_PLANNED else None

    def evidence(self, work: Work) -> Seconds | None:
        """Return the longest run of the job's batch, else of its owner's jobs of that name."""
        if (siblings := self.siblings(work)).longest_ended:
            return siblings.longest
        return self._past(work)

    def expected(self, work: Work) -> Seconds:
        """Return the run time by which to choose a pool."""
        limit = work.request.time_limit and self.limit(work)
        return limit or self._past(work) or self.scaling.likely_runtime

    def likely(self, work: Work) -> Seconds:
        """Return the run time by which to tell people what a job will probably cost."""
        share = USE_OF_LIMIT if work.request.time_limit else 1
        return min(self.evidence(work) or round(self.expected(work) * share), self.worst(work))

    def worst(self, work: Work) -> Seconds:
        """Return the run time to set money aside for. Past runs can lengthen it, never shorten."""
        return self._outlasting(work, self.siblings(work).longest_ended)

    def bet(self, work: Work) -> Seconds | None:
        """Return a shorter time that the job's batch vouches for, if it does."""
        if not (siblings := self.siblings(work)).is_known:
            return None
        return min(max(BATCH_MARGIN * siblings.longest, SHORTEST_BET), self.worst(work))

    def worst_end(self, work: Work, now: Moment) -> Moment:
        """Return when a running task ends at worst. A guess grows in steps, ahead of need."""
        return work.since + self._outlasting(work, now - work.since)

    def is_open_ended(self, work: Work, now: Moment) -> bool:
        """Whether a running task has no limit, and has used half of the time guessed for it."""
        is_bounded = self.limit(work) or work.job in self.planned  # a plan asks for its own money
        return not is_bounded and now - work.since >= self._outlasting(work, 0) / 2

    def bet_end(self, work: Work, now: Moment) -> Moment:
        """Return how far a running task is funded on its batch's word, or else `worst_end`."""
        if not (siblings := self.siblings(work)).is_known:
            return self.worst_end(work, now)
        seconds = max(BATCH_MARGIN * siblings.longest_ended, SHORTEST_BET)
        while seconds < BATCH_MARGIN * (now - work.since):
            seconds *= 2
        return min(work.since + seconds, self.worst_end(work, now))

    def _past(self, work: Work) -> Seconds | None:
        return self.planned.get(work.job) or self.history.get((work.request.owner, work.name))

    def _outlasting(self, work: Work, elapsed: Seconds) -> Seconds:
        """Return the task's limit or a guess at one, raised until it is well past `elapsed`."""
        if (limit := self.limit(work)) and elapsed <= limit + KILL_DELAY:
            return limit
        guess = limit or self.planned.get(work.job)
        guess = guess or max(self._past(work) or 0, self.scaling.worst_runtime)
        while elapsed >= guess * OVERDUE_AT:
            guess = math.ceil(guess * OVERDUE_GROWTH)
        return guess
