"""Read how tasks ended from the accounting file. See accounting(5).

The file is followed by offset, because `qacct` reads a site's whole history for each question.
"""

import os
from dataclasses import dataclass
from pathlib import Path

from gridburst.core.errors import Unavailable
from gridburst.core.outcomes import Result
from gridburst.core.resources import seconds
from gridburst.core.units import Moment, Seconds
from gridburst.grid.accounting_formats import Row, parse_row

_KILLED_AT_LIMIT = 37
_KILLED_BY_SIGNAL = 100
_RUN_AGAIN_STATUSES = (99, 100)
_FAILURES = {
    25: "Grid Engine requeued it",
    26: "its input or output file could not be opened",
    27: "its shell was not found",
    28: "its working directory was not found",
    30: "it exited with status 100, which asks for the error state",
}


@dataclass(frozen=True, slots=True)
class Record:
    job: int
    task: int
    owner: str
    name: str
    submitted_at: Moment
    result: Result


def end_of(file: Path) -> int:
    try:
        return file.stat().st_size
    except OSError:
        return 0


def read_records(file: Path, offset: int) -> tuple[list[Record], int]:
    """The whole records after `offset`, and the offset to go on from."""
    try:
        with file.open("rb") as stream:
            if os.fstat(stream.fileno()).st_size < offset:  # the file has been rotated
                offset = 0
            stream.seek(offset)
            whole, newline, _ = stream.read().rpartition(b"\n")
    except FileNotFoundError:  # a new cell has none until its first job ends
        return [], 0
    except OSError as error:
        raise Unavailable(
            f"Cannot read {file}: {error.strerror}. Until the service may read it, "
            "jobs end as `unknown`."
        ) from error
    rows = map(parse_row, whole.decode(errors="replace").split("\n"))
    records = [_record(row) for row in rows if row and not row.is_slave_task]
    return records, offset + len(whole + newline)


def time_limit(row: Row) -> Seconds | None:
    return seconds(row.limits.get("h_rt", ""))


def _record(row: Row) -> Record:
    runtime, failure = round(row.wallclock_seconds), _failure(row)
    if not (failure or row.wallclock_seconds or row.peak_memory):
        # `qdel -f` writes zero in every field, which would otherwise read as success.
        failure = "it was deleted by force, so its end was never reported"
    conclusive = row.failed in (_KILLED_AT_LIMIT, _KILLED_BY_SIGNAL) or (
        not row.failed and row.exit_status not in _RUN_AGAIN_STATUSES
    )
    status = row.exit_status if row.started_at else None
    result = Result(failure, status, row.host, conclusive, runtime)
    return Record(row.job, row.task, row.owner, row.name, int(row.submitted_at), result)


def _failure(row: Row) -> str | None:
    failed, status = row.failed, row.exit_status
    if failed in (_KILLED_AT_LIMIT, _KILLED_BY_SIGNAL):
        limits, runtime, cpu = row.limits, round(row.wallclock_seconds), round(row.cpu_seconds)
        for name, used in (("h_rt", runtime), ("s_rt", runtime), ("h_cpu", cpu), ("s_cpu", cpu)):
            if (limit := seconds(limits.get(name, ""))) and used >= limit:
                return f"killed at its limit {name}={limits[name]}"
        if failed == _KILLED_BY_SIGNAL:
            return f"killed by signal {status - 128}" if status > 128 else "killed"
        named = ", ".join(f"{name}={value}" for name, value in limits.items())
        return f"killed at a limit ({named or 'the h_rt, h_cpu or h_vmem of its queue'})"
    if failed:
        return _FAILURES.get(failed, f"Grid Engine could not run it (failed {failed})")
    return f"exit status {status}" if status else None
