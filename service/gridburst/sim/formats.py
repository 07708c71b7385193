"""Parse one row of a trace, in SWF or as Grid Engine accounting, into a job or a skip reason."""

import math
import re
import sys
from collections.abc import Container
from enum import StrEnum

from gridburst.common.units import DAY, Moment
from gridburst.grid.accounting import parse_row
from gridburst.sim.trace import Job, Recorded

LATEST_SUBMISSION = 4_102_444_800
"""The year 2100 in Unix seconds. A replay would have to cover all the time up to a later value."""
LONGEST_RUN_SECONDS = 366 * DAY
MOST_SLOTS = 10_000_000

_SWF_FIELDS = 18
_SWF_PARTIAL_RUN = (2, 3, 4)
_SWF_CANCELLED = 5
_SWF_START_TIME = re.compile(r";\s*UnixStartTime\s*:\s*(\d{1,10})\b", re.IGNORECASE)

CLOCK_SKEW_SECONDS = 60
"""A start may precede its submission by this much, since two hosts' clocks record them."""


class SkipReason(StrEnum):
    DAMAGED = "damaged row"
    NEVER_STARTED = "never started"
    SLAVE_TASK = "slave task of a parallel job"
    PARTIAL_RUN = "part of a run that another row sums up"
    IMPOSSIBLE_TIMES = "impossible times"
    IMPOSSIBLE_SLOTS = "impossible slots"


def swf_start_time(comment: str) -> Moment | None:
    """Return the time in a `; UnixStartTime:` comment, or None for any other line."""
    found = _SWF_START_TIME.match(comment)
    return int(found[1]) if found else None


def parse_swf(line: str, earlier_ids: Container[str] = ()) -> Recorded | SkipReason:
    """Parse a row of the Parallel Workloads Archive's SWF: 18 numbers, with -1 for unknown."""
    fields = line.partition(";")[0].split()
    if len(fields) < _SWF_FIELDS or not fields[0].isdecimal():
        return SkipReason.DAMAGED
    try:
        numbers = [float(field) for field in fields[1:11]]
    except ValueError:
        return SkipReason.DAMAGED
    if not math.isfinite(sum(numbers)):
        return SkipReason.DAMAGED
    submit, wait, runtime, allocated, _, _, requested, limit, _, status = numbers
    if status in _SWF_PARTIAL_RUN and fields[0] in earlier_ids:
        # A job that was swapped out has one row for the whole and then one for each part.
        return SkipReason.PARTIAL_RUN
    if runtime == -1 or (runtime == 0 and status == _SWF_CANCELLED):
        return SkipReason.NEVER_STARTED
    slots = allocated if allocated > 0 else requested
    if not slots.is_integer():
        return SkipReason.IMPOSSIBLE_SLOTS
    owner, name = ("" if fields[i] == "-1" else sys.intern(fields[i]) for i in (11, 13))
    time_limit = max(1, round(limit)) if limit > 0 else None
    job = Job(fields[0], round(submit), int(slots), owner, name, time_limit)
    return _validated(job, runtime, wait if wait >= 0 else None)


def parse_accounting(line: str) -> Recorded | SkipReason:
    """Parse a row of a Grid Engine accounting file, whose times are Unix seconds."""
    if not (row := parse_row(line + "\n")):  # the line's end marks a row of 43 fields as whole
        return SkipReason.DAMAGED
    if row.is_slave_task:  # the master task's row counts all of the job's slots
        return SkipReason.SLAVE_TASK
    if not row.started_at:
        return SkipReason.NEVER_STARTED
    wait = row.started_at - row.submitted_at
    if not row.submitted_at or wait < -CLOCK_SKEW_SECONDS:
        return SkipReason.IMPOSSIBLE_TIMES
    job = Job(
        id=f"{row.job}.{row.task}" if row.task else str(row.job),
        submit=int(row.submitted_at),
        slots=row.slots,
        owner=sys.intern(row.owner),
        name=sys.intern(row.name),
        time_limit=row.time_limit,
    )
    return _validated(job, row.ended_at - row.started_at, max(0, wait))


def _validated(job: Job, runtime: float, wait: float | None) -> Recorded | SkipReason:
    """Check a job's times and slots. One that started held slots, so it runs at least a second."""
    if not (0 <= job.submit <= LATEST_SUBMISSION and 0 <= runtime <= LONGEST_RUN_SECONDS):
        return SkipReason.IMPOSSIBLE_TIMES
    if wait is not None and not 0 <= wait <= LATEST_SUBMISSION:
        return SkipReason.IMPOSSIBLE_TIMES
    if not 1 <= job.slots <= MOST_SLOTS:
        return SkipReason.IMPOSSIBLE_SLOTS
    return Recorded(job, max(1, round(runtime)), None if wait is None else round(wait))
