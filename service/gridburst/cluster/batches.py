"""Batches: like jobs that were submitted together, and whose first runs foretell the rest.

An owner's other jobs foretell nothing, since people try a short job and then send long ones.
"""

import re
from bisect import insort
from collections import defaultdict
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from gridburst.cluster.queue import Request
from gridburst.cluster.tasks import TaskId
from gridburst.common.units import MINUTE, Moment, Seconds

LONGEST_GAP: Seconds = MINUTE
"""Each job of a batch is submitted within this time of another."""
SAMPLE = 5
"""A batch is known once the first so many of its tasks to start have all ended."""


class Siblings(NamedTuple):
    """What the tasks of a job's batch have shown."""

    longest_ended: Seconds = 0
    longest: Seconds = 0  # counting the time so far of those that run
    is_known: bool = False
    is_large: bool = False  # it has enough tasks to become known


@dataclass(eq=False, slots=True)
class Batch:
    first_submitted: Moment
    last_submitted: Moment
    size: int = 0
    running: dict[TaskId, Moment] = field(default_factory=dict)  # their starts, in that order
    _first_successes: list[tuple[Moment, TaskId]] = field(default_factory=list)
    _longest_ended: Seconds = 0
    _is_known: bool = False

    def note_end(self, task: TaskId, started_at: Moment, seconds: Seconds, succeeded: bool) -> None:
        """Note a run. One that failed shows only that a task can take so long."""
        self.running.pop(task, None)
        self._longest_ended = max(self._longest_ended, seconds, 1)
        if succeeded and (started_at, task) not in self._first_successes:
            insort(self._first_successes, (started_at, task))
            del self._first_successes[SAMPLE:]

    def siblings(self, now: Moment) -> Siblings:
        oldest = next(((start, task) for task, start in self.running.items()), None)
        # The short tasks end first, so one that started earlier and still runs may be far longer.
        if not self._is_known and len(self._first_successes) == SAMPLE:
            self._is_known = not oldest or oldest > self._first_successes[-1]
        longest = max(self._longest_ended, now - oldest[0] if oldest else 0)
        return Siblings(self._longest_ended, longest, self._is_known, self.size >= SAMPLE)


class Batches:
    def __init__(self) -> None:
        self.of_job: dict[int, Batch] = {}
        self._alike: dict[Hashable, list[Batch]] = defaultdict(list)  # oldest first

    def add(self, job: int, name: str, request: Request, submitted_at: Moment, tasks: int) -> Batch:
        """Put a job into its batch, unless it is in one, and return that batch."""
        if batch := self.of_job.get(job):
            return batch
        alike = self._alike[_likeness(name, request)]
        batch = _latest_by(alike, submitted_at)
        if not batch or submitted_at > batch.last_submitted + LONGEST_GAP:
            batch = Batch(submitted_at, submitted_at)
            insort(alike, batch, key=lambda each: each.first_submitted)
        batch.last_submitted = max(batch.last_submitted, submitted_at)
        batch.size += tasks
        self.of_job[job] = batch
        return batch

    def likeliest(self, name: str, request: Request, started_at: Moment) -> Batch | None:
        """Guess the batch of a running job. Its time of submission is not listed."""
        return _latest_by(self._alike.get(_likeness(name, request), []), started_at)

    def keep_only(self, jobs: Collection[int], since: Moment) -> None:
        """Forget the batches that have none of these jobs, and no job submitted `since`."""
        kept = {batch for job, batch in self.of_job.items() if job in jobs}
        kept.update(batch for batch in self.of_job.values() if batch.last_submitted >= since)
        self.of_job = {job: batch for job, batch in self.of_job.items() if batch in kept}
        for likeness, alike in list(self._alike.items()):
            alike[:] = [batch for batch in alike if batch in kept]
            if not alike:
                del self._alike[likeness]


def _latest_by(batches: list[Batch], moment: Moment) -> Batch | None:
    return next((b for b in reversed(batches) if b.first_submitted - LONGEST_GAP <= moment), None)


def _likeness(name: str, request: Request) -> Hashable:
    return request.owner, _without_numbers(name), request.slots, request.time_limit


@lru_cache(maxsize=1024)
def _without_numbers(name: str) -> str:
    return re.sub(r"\d+", "", name)
