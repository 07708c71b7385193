"""What a row of any kind of trace must satisfy to be replayed, and why one is left out."""

from enum import StrEnum

from gridburst.common.units import DAY
from gridburst.sim.trace import Job, Recorded

LATEST_SUBMISSION = 4_102_444_800
"""The year 2100 in Unix seconds. A replay would have to cover all the time up to a wild value."""
LONGEST_RUN_SECONDS = 366 * DAY
MOST_SLOTS = 10_000_000


class Reason(StrEnum):
    DAMAGED = "damaged row"
    NEVER_STARTED = "never started"
    SLAVE_TASK = "slave task of a parallel job"
    PARTIAL_RUN = "part of a run that another row sums up"
    IMPOSSIBLE_TIMES = "impossible times"
    IMPOSSIBLE_SLOTS = "impossible slots"


def checked(job: Job, runtime: float, wait: float | None) -> Recorded | Reason:
    """A job that started held its slots, so it counts for at least a second."""
    if not (0 <= job.submit <= LATEST_SUBMISSION and 0 <= runtime <= LONGEST_RUN_SECONDS):
        return Reason.IMPOSSIBLE_TIMES
    if wait is not None and not 0 <= wait <= LATEST_SUBMISSION:
        return Reason.IMPOSSIBLE_TIMES
    if not 1 <= job.slots <= MOST_SLOTS:
        return Reason.IMPOSSIBLE_SLOTS
    return Recorded(job, max(1, round(runtime)), None if wait is None else round(wait))
