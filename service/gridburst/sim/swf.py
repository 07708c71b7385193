"""Rows of the Parallel Workloads Archive's Standard Workload Format: 18 numbers, -1 for unknown."""

import math
import re
import sys
from collections.abc import Container

from gridburst.common.units import Moment
from gridburst.sim.rows import Reason, checked
from gridburst.sim.trace import Job, Recorded

_FIELD_COUNT = 18
_PARTIAL_RUN = (2, 3, 4)
_CANCELLED = 5
_START_TIME = re.compile(r";\s*UnixStartTime\s*:\s*(\d{1,10})\b", re.IGNORECASE)


def origin_in(comment: str) -> Moment | None:
    found = _START_TIME.match(comment)
    return int(found[1]) if found else None


def read_row(line: str, earlier_ids: Container[str]) -> Recorded | Reason:
    fields = line.partition(";")[0].split()
    if len(fields) < _FIELD_COUNT or not fields[0].isdecimal():
        return Reason.DAMAGED
    try:
        numbers = [float(field) for field in fields[1:11]]
    except ValueError:
        return Reason.DAMAGED
    if not math.isfinite(sum(numbers)):
        return Reason.DAMAGED
    submit, wait, runtime, allocated, _, _, requested, limit, _, status = numbers
    if status in _PARTIAL_RUN and fields[0] in earlier_ids:
        # A job that was swapped out has one row for the whole and then one for each part.
        return Reason.PARTIAL_RUN
    if runtime == -1 or (runtime == 0 and status == _CANCELLED):
        return Reason.NEVER_STARTED
    slots = allocated if allocated > 0 else requested
    if not slots.is_integer():
        return Reason.IMPOSSIBLE_SLOTS
    owner, name = ("" if fields[i] == "-1" else sys.intern(fields[i]) for i in (11, 13))
    time_limit = max(1, round(limit)) if limit > 0 else None
    job = Job(fields[0], round(submit), int(slots), owner, name, time_limit)
    return checked(job, runtime, wait if wait >= 0 else None)
