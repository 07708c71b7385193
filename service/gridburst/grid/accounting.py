"""Read how tasks ended from the accounting file. See accounting(5)."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from signal import Signals

from gridburst.cluster.complexes import seconds
from gridburst.cluster.tasks import Result
from gridburst.common.units import Moment
from gridburst.grid.accounting_files import Cursor, lines_after
from gridburst.grid.accounting_formats import Row, parse_row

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
