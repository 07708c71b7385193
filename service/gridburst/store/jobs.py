"""A job's stored facts, as the value that its state is worked out from."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from gridburst.core.outcomes import Progress, Result
from gridburst.core.queue import Activity
from gridburst.core.settings import Grid
from gridburst.core.tasks import Tasks
from gridburst.core.units import Moment
from gridburst.store.tables import InterruptionRow, JobRow, ResultRow


def tasks_of(row: JobRow) -> Tasks:
    return Tasks.parse(row.understood["tasks"])


def progress(session: Session, row: JobRow, grid: Grid, now: Moment) -> Progress:
    columns = (ResultRow.failure, ResultRow.exit_status, ResultRow.host, ResultRow.conclusive)
    stored = session.execute(select(ResultRow.task, *columns).where(ResultRow.job == row.id))
    results = {each.task: Result(*each[1:]) for each in stored}

    # We know better than accounting does why a task on a lost node ended.
    interruptions = select(InterruptionRow).where(
        InterruptionRow.grid_id == row.grid_id, InterruptionRow.at >= row.submitted_at
    )
    for each in session.scalars(interruptions.order_by(InterruptionRow.at)):
        later = results.get(each.task)
        if not (each.requeued and later and later.conclusive):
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
