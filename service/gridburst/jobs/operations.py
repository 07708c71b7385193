"""Look at and cancel jobs. To a member, another's job does not exist."""

import re
from collections.abc import Sequence
from datetime import datetime

from pydantic import Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from gridburst.auth.tokens import Caller
from gridburst.budget.totals import spent_by_each
from gridburst.cluster.tasks import SINGLE
from gridburst.common.errors import Conflict, Forbidden, Invalid, NotFound, Unavailable
from gridburst.common.states import JobState
from gridburst.common.units import dollars
from gridburst.grid.script import Understood
from gridburst.jobs.results import conclude, progress, tasks_of
from gridburst.site import Site
from gridburst.store import events
from gridburst.store.database import Database
from gridburst.store.paging import Money, Page, View, Window
from gridburst.store.tables import JobRow, ResultRow


class Job(View):
    id: str = Field(validation_alias="label", examples=["j7"])
    grid_id: int | None
    name: str
    user: str
    workdir: str
    state: JobState
    reason: str | None
    task_counts: dict[JobState, int]
    cap: Money | None
    cost: Money = Field(default="0.00", description="its share of the nodes that it has run on")
    plan: str | None = Field(validation_alias="plan_label", examples=["p3"])
    submitted_at: datetime
    finished_at: datetime | None


class Task(View):
    task: int | None
    state: JobState
    reason: str | None
    exit_status: int | None
    host: str | None


def list_jobs(
    database: Database, caller: Caller, state: JobState | None, window: Window
) -> Page[Job]:
    query = select(JobRow).order_by(JobRow.id.desc())
    if not caller.is_admin:
        query = query.where(JobRow.user == caller.user)
    if state:
        query = query.where(JobRow.state == state)
    with database.read() as session:
        rows = session.scalars(query.limit(window.limit + 1).offset(window.offset)).all()
        return window.page(views(session, rows), lambda job: job)


def get_job(database: Database, caller: Caller, job: str) -> Job:
    with database.read() as session:
        return views(session, [visible(session, caller, job)])[0]


def list_tasks(
    site: Site, caller: Caller, job: str, state: JobState | None, window: Window
) -> Page[Task]:
    with site.database.read() as session:
        row = visible(session, caller, job)
        known = progress(session, row, site.settings.grid, site.clock.now())

    def standing(task: int) -> tuple[JobState, str | None]:
        return known.of_task(task) if row.grid_id else (row.state, row.reason)

    def view(task: int) -> Task:
        (state, reason), result = standing(task), known.results.get(task)
        return Task(
            task=task or None,
            state=state,
            reason=reason,
            exit_status=result.exit_status if result else None,
            host=result.host if result else None,
        )

    return window.of_list([t for t in known.tasks if state in (None, standing(t)[0])], view)


def read_output(
    site: Site, caller: Caller, job: str, task: int | None, stream: str, offset: int
) -> bytes:
    """Read a job's output as the caller's own Unix user, with that user's rights."""
    with site.database.read() as session:
        row = visible(session, caller, job)
        result = session.get(ResultRow, (row.id, task or 0))
    tasks = tasks_of(row)
    if (task or 0) not in tasks:
        have = "is not an array" if tasks == SINGLE else f"has the tasks {tasks}; name one of them"
        raise Invalid(f"Job {job} {have}.")
    if caller.user != row.user:
        raise Forbidden(f"Only {row.user} may read the output of job {job}.")
    if not row.grid_id:
        raise NotFound(f"Job {job} has not reached Grid Engine, so it has no output.")
    host = (result and result.host) or ""
    understood = Understood(**row.understood)
    try:
        own = (row.grid_id, task or 0)
        return site.grid.read_output(row.user, understood, own, host, stream, offset)
    except NotFound as error:
        hint = " It may not have started yet." if row.watched and not result else ""
        raise NotFound(f"{error}{hint}") from error


def cancel(site: Site, caller: Caller, job: str) -> Job:
    """Cancel a job. It is `cancelling` until a tick sees that it has left Grid Engine."""
    with site.database.read() as session:
        row = visible(session, caller, job)
    if row.cancelled_at:
        return get_job(site.database, caller, job)
    if not row.watched:
        raise Conflict(f"Job {job} has already ended as {row.state}.")
    now = site.clock.now()
    try:
        if row.grid_id:
            site.grid.cancel(row.user, row.grid_id)
    except NotFound:
        raise Conflict(f"Job {job} has already left the queue.") from None
    except Unavailable:
        pass  # every tick repeats the cancellation until it has taken effect
    with site.database.write() as session:
        row = session.get_one(JobRow, row.id)
        if row.watched and not row.cancelled_at:
            known = progress(session, row, site.settings.grid, now)
            standings = {task: known.of_task(task) for task in known.in_queue}
            failed = {
                task: why for task, (state, why) in standings.items() if state is JobState.FAILED
            }
            conclude(session, row, failed)
            row.cancelled_at, row.missing_since = now, None
            events.transition(session, row, JobState.CANCELLING, f"asked for by {caller.user}", now)
    site.request_tick()
    return get_job(site.database, caller, job)


def views(session: Session, rows: Sequence[JobRow]) -> list[Job]:
    costs = spent_by_each(session, rows)
    return [
        Job.model_validate(row).model_copy(update={"cost": dollars(costs[row.id])}) for row in rows
    ]


def visible(session: Session, caller: Caller, job: str) -> JobRow:
    """Find a job of the caller's by our id, such as ``j7``, or by Grid Engine's number."""
    row = None
    if match := re.fullmatch(r"(j?)([0-9]{1,15})", job):
        column = JobRow.id if match[1] else JobRow.grid_id
        newest_first = select(JobRow).where(column == int(match[2])).order_by(JobRow.id.desc())
        row = session.scalar(newest_first)
    if not row or not (caller.is_admin or row.user == caller.user):
        raise NotFound(
            f"There is no job {job} of yours. See `gridburst jobs`; plain qsub jobs are in qstat."
        )
    return row
