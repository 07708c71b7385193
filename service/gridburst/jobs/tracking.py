"""Note on a job's row what the queue and accounting show of it, for our own and plain jobs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields

from sqlalchemy.orm import Session

from gridburst.cluster.queue import Activity, Queue
from gridburst.cluster.tasks import SINGLE, Result, Tasks, spell_out
from gridburst.common.states import JOB_ENDS, JobState
from gridburst.common.units import Moment, Seconds
from gridburst.grid.accounting import Record
from gridburst.jobs.results import tasks_of
from gridburst.jobs.status import Progress
from gridburst.store.job_tables import JobRow, ResultRow

CLOCK_SLACK: Seconds = 120
"""By which qmaster's clock, which stamps submissions, may differ from ours."""
DELETION_SLACK: Seconds = 5
"""For the clock of the host that stamped a task's end."""
MOST_HOSTS = 100
UNRECORDED = "it has left the queue, and Grid Engine has yet to record how"

Placements = Mapping[tuple[int, str], Mapping[str, Sequence[int]]]
"""The running tasks, by their job's number and owner, and then by host."""


def placements(queue: Queue) -> Placements:
    found: dict[tuple[int, str], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for name, host in queue.hosts.items():
        for work in host.work:
            found[work.job, work.request.owner][name] += work.tasks
    return dict(found)


def note_records(
    session: Session, row: JobRow, stored: dict[int, ResultRow], records: Iterable[Record]
) -> None:
    """Store each task's result. A record may come twice, and a final result is kept."""
    is_array = tasks_of(row) != SINGLE  # Open Cluster Scheduler may give other jobs the task 1
    for record in records:
        task = record.task if is_array else 0
        if task not in stored:
            stored[task] = ResultRow(job=row.id, task=task)
            session.add(stored[task])
        elif stored[task].conclusive:
            continue
        for each in fields(Result):
            setattr(stored[task], each.name, getattr(record.result, each.name))
        stored[task].conclusive &= not _is_our_deletion(record, row)


def note_whereabouts(row: JobRow, in_queue: Mapping[int, Activity], now: Moment) -> None:
    had = sum(len(Tasks.parse(tasks)) for tasks in row.in_queue.values())
    row.in_queue = {
        activity: str(Tasks.of(task for task in in_queue if in_queue[task] is activity))
        for activity in sorted(set(in_queue.values()))
    }
    # Tasks in error or on hold may stay for ever, so the wait for others' records is not put off.
    if {Activity.QUEUED, Activity.RUNNING} & set(in_queue.values()):
        row.missing_since = None
    elif len(in_queue) < had or not row.missing_since:
        row.missing_since = now


def note_hosts(row: JobRow, known: Progress, running: Placements) -> None:
    by_host = running.get((row.grid_id or 0, row.user), {}) if known.in_queue else {}
    row.running_on = {host: str(Tasks.of(set(tasks))) for host, tasks in by_host.items()} or None
    ended_on = {each.host for each in known.results.values() if each.exit_status is not None}
    hosts = {*(row.hosts or ()), *by_host, *(host.partition(".")[0] for host in ended_on if host)}
    row.hosts = sorted(hosts)[:MOST_HOSTS]


def may_change(known: Progress, state: JobState, counts: Mapping[JobState, int]) -> bool:
    """A task that seems cancelled may have ended by itself, with its record still on the way."""
    is_doubtful = JobState.CANCELLED in counts and not known.out_of_patience
    return state not in JOB_ENDS or bool(known.in_queue) or is_doubtful


def awaited_jobs(queue: Queue | None, job: int) -> str | None:
    """Say which jobs a held one depends on, if any."""
    if not (jobs := queue.predecessors.get(job) if queue else None):
        return None
    return f"it waits for job{'s' if jobs[1:] else ''} {spell_out(set(jobs))[:200]} to end"


def _is_our_deletion(record: Record, row: JobRow) -> bool:
    if not (row.cancelled_at and record.may_be_deletion):
        return False
    return not 0 < record.ended_at < row.cancelled_at - DELETION_SLACK
