"""Rows of a Grid Engine accounting file, as jobs to replay. Their seconds are Unix seconds."""

import sys

from gridburst.grid.accounting import time_limit
from gridburst.grid.accounting_formats import parse_row
from gridburst.sim.rows import Reason, checked
from gridburst.sim.trace import Job, Recorded

CLOCK_SKEW_SECONDS = 60
"""qmaster's clock dates a submission and the execution host's a start, which may so come first."""


def read_row(line: str) -> Recorded | Reason:
    if not (row := parse_row(line)):
        return Reason.DAMAGED
    if row.is_slave_task:  # the master task's row counts all of the job's slots
        return Reason.SLAVE_TASK
    if not row.started_at:
        return Reason.NEVER_STARTED
    wait = row.started_at - row.submitted_at
    if not row.submitted_at or wait < -CLOCK_SKEW_SECONDS:
        return Reason.IMPOSSIBLE_TIMES
    job = Job(
        id=f"{row.job}.{row.task}" if row.task else str(row.job),
        submit=int(row.submitted_at),
        slots=row.slots,
        owner=sys.intern(row.owner),
        name=sys.intern(row.name),
        time_limit=time_limit(row),
    )
    return checked(job, row.ended_at - row.started_at, max(0, wait))
