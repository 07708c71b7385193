"""Read how tasks ended from the accounting file. See accounting(5).

The file is followed by offset, because `qacct` reads a site's whole history for each question.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from gridburst.core.errors import Unavailable
from gridburst.core.outcomes import Result
from gridburst.core.units import Moment, Seconds
from gridburst.grid.qstat import parse_time

_FIELD_COUNT = 45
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
    runtime: Seconds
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
    records = map(_record, whole.decode(errors="replace").split("\n"))
    return [record for record in records if record], offset + len(whole + newline)


def _record(line: str) -> Record | None:
    """None for comments, damaged lines, and the records of a parallel job's slave tasks."""
    fields = line.split(":")
    if len(fields) < _FIELD_COUNT or fields[41] != "NONE":
        return None
    try:
        job, submitted_at, failed, status, task = (int(fields[i]) for i in (5, 8, 11, 12, 35))
        runtime, memory, cpu_seconds = (round(float(fields[i])) for i in (13, 16, 36))
    except ValueError:
        return None
    failure = _failure(failed, status, runtime, cpu_seconds, requests=fields[39])
    if not (failure or runtime or memory):
        # `qdel -f` writes zero in every field, which would otherwise read as success.
        failure = "it was deleted by force, so its end was never reported"
    conclusive = failed in (_KILLED_AT_LIMIT, _KILLED_BY_SIGNAL) or (
        not failed and status not in _RUN_AGAIN_STATUSES
    )
    started = fields[9] != "0"
    result = Result(failure, status if started else None, fields[1], conclusive)
    return Record(job, task, fields[3], fields[4], submitted_at, runtime, result)


def _failure(failed: int, status: int, runtime: int, cpu: int, requests: str) -> str | None:
    if failed in (_KILLED_AT_LIMIT, _KILLED_BY_SIGNAL):
        limits = dict(re.findall(r"\b([hs]_\w+)=([^,\s]+)", requests))
        for name, used in (("h_rt", runtime), ("s_rt", runtime), ("h_cpu", cpu), ("s_cpu", cpu)):
            if (limit := parse_time(limits.get(name, ""))) and used >= limit:
                return f"killed at its limit {name}={limits[name]}"
        if failed == _KILLED_BY_SIGNAL:
            return f"killed by signal {status - 128}" if status > 128 else "killed"
        named = ", ".join(f"{name}={value}" for name, value in limits.items())
        return f"killed at a limit ({named or 'the h_rt, h_cpu or h_vmem of its queue'})"
    if failed:
        return _FAILURES.get(failed, f"Grid Engine could not run it (failed {failed})")
    return f"exit status {status}" if status else None
