"""A job's stored facts, as the value that its state is worked out from."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import fields

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from gridburst.cluster.queue import Activity
from gridburst.cluster.tasks import Result, Tasks
from gridburst.common.settings import Grid
from gridburst.common.states import JOB_ENDS, JobState
from gridburst.common.units import Moment, Seconds
from gridburst.jobs.status import Progress
from gridburst.notify.outbox import Notice
from gridburst.store.job_tables import InterruptionRow, JobRow, ResultRow

_RESULTS = select(
    ResultRow.task, *(getattr(ResultRow, each.name) for each in fields(Result))
).filter_by(job=bindparam("job"))
_INTERRUPTIONS = (
    select(InterruptionRow)
    .where(InterruptionRow.grid_id.in_(bindparam("jobs", expanding=True)))
    .order_by(InterruptionRow.at)
)


def keyed_job(session: Session, user: str, key: str | None) -> JobRow | None:
    return session.scalar(select(JobRow).filter_by(user=user, idempotency_key=key)) if key else None


def tasks_of(row: JobRow) -> Tasks:
    return Tasks.parse(row.understood.get("only_tasks") or row.understood["tasks"])


def progress(session: Session, row: JobRow, grid: Grid, now: Moment) -> Progress:
    results = {each.task: Result(*each[1:]) for each in session.execute(_RESULTS, {"job": row.id})}
    return progress_from(row, results, interruptions_of(session, [row.grid_id or 0]), grid, now)


def interruptions_of(session: Session, jobs: Collection[int]) -> Sequence[InterruptionRow]:
    return session.scalars(_INTERRUPTIONS, {"jobs": list(jobs)}).all()


def progress_from(
    row: JobRow,
    recorded: Mapping[int, Result],
    interruptions: Iterable[InterruptionRow],
    grid: Grid,
    now: Moment,
) -> Progress:
    # We know better than accounting does why a task on a lost node ended.
    # After its end, its number may have been given out again.
    until = row.cancelled_at or (now if row.is_live else row.finished_at or now)
    results = dict(recorded)
    for each in interruptions:
        is_own = each.grid_id == row.grid_id and each.owner in (None, row.user)
        has_ended = each.task in recorded and recorded[each.task].conclusive
        is_outdated = has_ended and (each.requeued or each.held)
        if is_own and row.submitted_at <= each.at <= until and not is_outdated:
            results[each.task] = Result(each.cause, conclusive=not each.requeued)

    waited = now - row.missing_since if row.missing_since else 0
    return Progress(
        tasks=tasks_of(row),
        in_queue={
            task: Activity(activity)
            for activity, tasks in row.in_queue.items()
            for task in Tasks.parse(tasks)
        },
        results=results,
        cancelled=row.cancelled_at is not None,
        out_of_patience=waited >= grid.accounting_wait,
        error=row.error,
    )


def failed_tasks(session: Session, row: JobRow, grid: Grid, now: Moment) -> Tasks:
    """Return the tasks that have ended, and are not known to have succeeded."""
    if not row.grid_id:
        return tasks_of(row)
    known, unsuccessful = progress(session, row, grid, now), JOB_ENDS - {JobState.SUCCEEDED}
    return Tasks.of(task for task in known.tasks if known.of_task(task)[0] in unsuccessful)


def runtimes_by_host(session: Session, row: JobRow) -> dict[str, list[Seconds]]:
    """Return the run times of the tasks that have succeeded."""
    succeeded = select(ResultRow.host, ResultRow.runtime).filter_by(job=row.id, failure=None)
    runtimes = defaultdict(list)
    for host, runtime in session.execute(succeeded):
        runtimes[(host or "").partition(".")[0]].append(runtime)
    return runtimes


def conclude(session: Session, row: JobRow, failures: Mapping[int, str | None]) -> None:
    """Mark tasks as failed for good, whatever accounting records when they are deleted."""
    for task, failure in failures.items():
        result = session.get(ResultRow, (row.id, task)) or ResultRow(
            job=row.id, task=task, runtime=0
        )
        result.failure, result.conclusive = failure, True
        session.add(result)


def job_ended(job: JobRow) -> Notice:
    text = f"Job {job.label} {job.state}{f': {job.reason}' if job.reason else ''}."
    return Notice(
        "job.finished", f"{job.name}: {job.state}", text, f"/jobs/{job.label}", [job.user]
    )
