"""Parse the accounting file's rows, and tell from them how tasks ended. See accounting(5).

Sun's and Son of Grid Engine write 45 fields between colons, or 43 before 6.2. Univa adds fields
and counts milliseconds. Open Cluster Scheduler 9 writes JSON in microseconds. An upgraded site's
file holds more than one of these, so each line's format is detected separately.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from signal import Signals
from typing import Annotated, NamedTuple

from pydantic import AliasChoices, AliasPath, BaseModel, Field, ValidationError

from gridburst.cluster.complexes import seconds
from gridburst.cluster.tasks import Result
from gridburst.common.units import Moment, Seconds
from gridburst.grid.accounting_files import Cursor, lines_after

# Colons are not escaped, so the fields that people write are found by the numbers around them.
# The bounds keep two rows that a crash has run together from reading as one, and the search short.
_COLON_ROW = re.compile(
    r"""
    [^:]*+ : (?P<host>[^:]*+) : [^:]*+ : (?P<owner>[^:]*+) :
    (?P<name>[^:]*+ (?::[^:]*+){0,8}?) : (?P<job>\d{1,18}) : [^:]*+ : -?\d++ :
    (?P<times>-?\d{1,18} : -?\d{1,18} : -?\d{1,18}) :
    (?P<failed>-?\d{1,9}) : (?P<status>-?\d{1,10}) : (?P<wallclock>NUMBER) :
    (?:[^:]*+:){2} (?P<memory>NUMBER) : (?:[^:]*+:){14} (?P<project>[^:]*+) : (?:[^:]*+:){2}
    (?P<slots>-?\d{1,18}) : (?P<task>\d{1,18}) : (?P<cpu>NUMBER) : (?:[^:]*+:){2}
    (?P<requests>[^:]*+ (?::[^:]*+){0,24}?) : [^:]*+ :
    (?P<pe_task>NONE | \d++\.(?!\d*+:)[^:=,\ ]++) : NUMBER (?: : \d++ : \d | \r?\n )
    """.replace("NUMBER", r"-?\d{1,24}+ (?:\.\d*+)? (?:[eE][-+]?\d\d?)?"),
    re.VERBOSE | re.ASCII,
)
_MILLISECONDS_FROM = 10**11  # 1973 in milliseconds, and the year 5138 in seconds
_MICROSECONDS_FROM = 10**14
_LIMIT = re.compile(r"(?<![^\s,])([hs]_\w+)=([^,\s]+)")

_REQUEUED = 25
_KILLED_AT_LIMIT = 37
_KILLED_BY_SIGNAL = 100
_NOT_STARTED = (26, 27, 28)
_RUN_AGAIN_STATUSES = (99, 100)
# `qdel` warns with SIGUSR2 under -notify, and a queue's terminate_method may name another.
_DELETING = (Signals.SIGKILL, Signals.SIGTERM, Signals.SIGINT, Signals.SIGHUP, Signals.SIGUSR2)
_FAILURES = {
    _REQUEUED: "Grid Engine requeued it",
    26: "its input or output file could not be opened",
    27: "its shell was not found",
    28: "its working directory was not found",
    30: "it exited with status 100, which asks for the error state",
}


class Row(NamedTuple):
    """One run of one task. Moments are Unix seconds with their fractions, and 0 for never."""

    job: int
    task: int  # 0 outside an array, though Open Cluster Scheduler may write 1
    owner: str
    name: str
    host: str
    slots: int
    submitted_at: float
    started_at: float
    ended_at: float
    failed: int
    exit_status: int
    wallclock_seconds: float
    cpu_seconds: float
    peak_memory: float
    requests: str  # the category: the job's `-l`, `-q` and `-pe`, as on a command line
    is_slave_task: bool
    project: str | None

    @property
    def limits(self) -> dict[str, str]:
        """Return the hard requests' limits, as in ``{"h_rt": "3600"}``. Soft ones limit nothing."""
        return dict(_LIMIT.findall(self.requests.partition("-soft ")[0]))

    @property
    def time_limit(self) -> Seconds | None:
        return seconds(self.limits.get("h_rt", ""))


def parse_row(line: str) -> Row | None:
    """Parse one line, or return None for a comment or a damaged line."""
    if line.startswith("#"):
        return None
    return _json_row(line) if line.startswith("{") else _colon_row(line)


def _colon_row(line: str) -> Row | None:
    if not (found := _COLON_ROW.match(line)):
        return None
    submitted_at, started_at, ended_at = (_seconds(int(each)) for each in found["times"].split(":"))
    return Row(
        job=int(found["job"]),
        task=int(found["task"]),
        owner=found["owner"],
        name=found["name"],
        host=found["host"],
        slots=int(found["slots"]),
        submitted_at=submitted_at,
        started_at=started_at,
        ended_at=ended_at,
        failed=int(found["failed"]),
        exit_status=int(found["status"]),
        wallclock_seconds=float(found["wallclock"]),
        cpu_seconds=float(found["cpu"]),
        peak_memory=float(found["memory"]),
        requests=found["requests"],
        is_slave_task=found["pe_task"] != "NONE",
        project=_named(found["project"]),
    )


def _seconds(moment: int) -> float:
    """Convert a timestamp to seconds. Its size tells its unit; the field count does not."""
    if moment >= _MICROSECONDS_FROM:
        return moment / 1e6
    return moment / 1e3 if moment >= _MILLISECONDS_FROM else moment


_Integer = Annotated[int, Field(gt=-(10**18), lt=10**18)]


class _JsonRow(BaseModel, allow_inf_nan=False):
    job_number: _Integer
    task_number: _Integer = 0
    owner: str
    job_name: str
    hostname: str | None = None
    slots: _Integer
    submission_time: _Integer = 0
    start_time: _Integer = 0
    end_time: _Integer = 0
    failed: _Integer
    exit_status: _Integer
    category: str | None = None
    project: str | None = None
    pe_taskid: str | None = None
    peak_memory: float = Field(0, validation_alias=AliasPath("usage", "rusage", "ru_maxrss"))
    cpu: float = Field(
        0,
        # Later releases renamed the inner "usage".
        validation_alias=AliasChoices(
            AliasPath("usage", "eusage", "cpu"), AliasPath("usage", "usage", "cpu")
        ),
    )


def _json_row(line: str) -> Row | None:
    try:
        found = _JsonRow.model_validate_json(line)
    except ValidationError:
        return None
    return Row(
        job=found.job_number,
        task=found.task_number,
        owner=found.owner,
        name=found.job_name,
        host=found.hostname or "",
        slots=found.slots,
        submitted_at=_seconds(found.submission_time),
        started_at=_seconds(found.start_time),
        ended_at=_seconds(found.end_time),
        failed=found.failed,
        exit_status=found.exit_status,
        wallclock_seconds=(
            max(0, _seconds(found.end_time) - _seconds(found.start_time)) if found.start_time else 0
        ),
        cpu_seconds=found.cpu,
        peak_memory=found.peak_memory,
        requests=found.category or "",
        is_slave_task=bool(_named(found.pe_taskid)),
        project=_named(found.project),
    )


def _named(text: str | None) -> str | None:
    return None if text in ("", "NONE") else text


@dataclass(frozen=True, slots=True)
class Record:
    job: int
    task: int
    owner: str
    name: str
    submitted_at: Moment
    result: Result
    ended_at: Moment = 0  # 0 if it never started
    may_be_deletion: bool = False  # it ended as `qdel` ends a task
    is_in_error: bool = False  # its host could not start it, and it is now in Eqw
    is_bounced: bool = False  # it was requeued before it started, as by a prolog that exits 99
    project: str | None = None
    slots: int = 1
    time_limit: Seconds | None = None
    environment: str | None = None  # the parallel one that it asked for, which may be a pattern

    @property
    def started_at(self) -> Moment:
        return self.ended_at - self.result.runtime


def records_after(file: Path, cursor: Cursor) -> Iterator[Record]:
    rows = (parse_row(line.decode(errors="replace")) for line in lines_after(file, cursor))
    return (_record(row) for row in rows if row and not row.is_slave_task)


def _record(row: Row) -> Record:
    runtime, failure = round(row.wallclock_seconds), _failure(row)
    if is_forced := not (failure or row.wallclock_seconds or row.peak_memory):
        # `qdel -f` writes zero in every field, which would otherwise read as success.
        failure = "it was deleted by force, so its end was never reported"
    conclusive = row.failed in (_KILLED_AT_LIMIT, _KILLED_BY_SIGNAL) or (
        not row.failed and row.exit_status not in _RUN_AGAIN_STATUSES
    )
    status = row.exit_status if row.started_at else None
    result = Result(failure, status, row.host, conclusive, runtime)
    signalled = row.exit_status - 128 in _DELETING or row.exit_status <= 128
    is_killed = row.failed == _KILLED_BY_SIGNAL and signalled and not _limit_reached(row)
    return Record(
        job=row.job,
        task=row.task,
        owner=row.owner,
        name=row.name,
        submitted_at=int(row.submitted_at),
        result=result,
        ended_at=int(row.ended_at) if row.started_at else 0,
        may_be_deletion=is_forced or is_killed,
        is_in_error=row.failed in _NOT_STARTED,
        is_bounced=row.failed == _REQUEUED and not row.started_at,
        project=row.project,
        slots=row.slots,
        time_limit=row.time_limit,
        environment=found[1] if (found := re.search(r"(?:^| )-pe (\S+)", row.requests)) else None,
    )


def _failure(row: Row) -> str | None:
    failed, status = row.failed, row.exit_status
    if failed in (_KILLED_AT_LIMIT, _KILLED_BY_SIGNAL):
        if limit := _limit_reached(row):
            return f"killed at its limit {limit}"
        if failed == _KILLED_BY_SIGNAL:
            return f"killed by signal {status - 128}" if status > 128 else "killed"
        named = ", ".join(f"{name}={value}" for name, value in row.limits.items())
        return f"killed at a limit ({named or 'the h_rt, h_cpu or h_vmem of its queue'})"
    if failed:
        return _FAILURES.get(failed, f"Grid Engine could not run it (failed {failed})")
    return f"exit status {status}" if status else None


def _limit_reached(row: Row) -> str | None:
    limits, runtime, cpu = row.limits, round(row.wallclock_seconds), round(row.cpu_seconds)
    for name, used in (("h_rt", runtime), ("s_rt", runtime), ("h_cpu", cpu), ("s_cpu", cpu)):
        if (limit := seconds(limits.get(name, ""))) and used >= limit:
            return f"{name}={limits[name]}"
    return None
