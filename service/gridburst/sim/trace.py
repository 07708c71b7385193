"""A site's history, as the simulator needs it. Times are in the trace's own seconds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gridburst.common.units import Moment, Seconds

UNDATED: Moment = 978_307_200
"""The origin of a trace without dates: 2001-01-01, when a day, a week and a month all begin."""


@dataclass(frozen=True, slots=True, eq=False)
class Job:
    """A job as a policy sees it, which is without its run time."""

    id: str
    submit: Seconds
    slots: int
    owner: str = ""
    name: str = ""
    time_limit: Seconds | None = None


class Recorded(NamedTuple):
    job: Job
    runtime: Seconds
    wait: Seconds | None = None  # on the real cluster, if the trace says


class Skipped(NamedTuple):
    row: str  # such as "line 12" or "job 7"
    reason: str  # the same words for the same cause, so that rows can be counted by it


@dataclass(frozen=True, slots=True)
class Trace:
    records: Sequence[Recorded]  # in order of submission; no two share an id
    skipped: Sequence[Skipped] = ()
    origin: Moment = UNDATED  # when the trace's second 0 was, which places the budget periods
