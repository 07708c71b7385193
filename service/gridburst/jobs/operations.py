"""Look at and cancel jobs. To a member, another's job does not exist."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any

from pydantic import BeforeValidator, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from gridburst.auth.tokens import Caller
from gridburst.budget.totals import spent_by_each
from gridburst.cluster.tasks import Tasks
from gridburst.common.errors import Conflict, NotFound, Unavailable
from gridburst.common.states import JobState
from gridburst.common.units import dollars
from gridburst.jobs.pending import Digest
from gridburst.jobs.results import conclude, progress
from gridburst.site import Site
from gridburst.store import events
from gridburst.store.database import Database
from gridburst.store.job_tables import JobRow
from gridburst.store.paging import Money, Page, View, Window

_NEWEST = JobRow.id.desc()
_WAITING = (JobState.QUEUED, JobState.HELD)


class Job(View):
    id: str = Field(
        validation_alias="label",
        examples=["j7"],
        description="Grid Engine's number, for a plain `qsub` job",
    )
    grid_id: int | None
    plain: bool = Field(validation_alias="is_plain", description="whether it came by `qsub`")
    name: str
    user: str
    project: str | None
    workdir: str = Field(description="where it was submitted from; empty for a plain job")
    directory: str | None = Field(default=None, description="where it runs; null for a plain job")
    state: JobState
    reason: str | None
    task_counts: dict[JobState, int]
    hosts: Annotated[list[str], BeforeValidator(lambda hosts: hosts or [])] = Field(
        description="where it runs or ran, up to 100"
    )
    cancellable: bool = Field(default=False, description="true for a failed job in `Eqw`, too")
    cap: Money | None
    cost: Money = Field(default="0.00", description="its share of the nodes that it has run on")
    plan: str | None = Field(validation_alias="plan_label", examples=["p3"])
    submitted_at: datetime
    finished_at: datetime | None

    @classmethod
    def of(cls, row: JobRow, **known: Any) -> "Job":
        is_there = row.is_live and bool(row.in_queue or not row.grid_id)
        own = {
            "directory": row.understood.get("directory"),
            "cancellable": is_there and not row.cancelled_at,
        }
        return cls.model_validate(row).model_copy(update=own | known)


class Task(View):
    task: int | None
    state: JobState
    reason: str | None
    exit_status: int | None
    host: str | None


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
        hosts = hosts_of(row, task)
        return Task(
            task=task or None,
            state=state,
            reason=reason,
            exit_status=result.exit_status if result else None,
            host=hosts[0] if hosts else result.host if result else None,
        )

    return window.of_list([t for t in known.tasks if state in (None, standing(t)[0])], view)


def cancel(site: Site, caller: Caller, job: str) -> Job:
    """Cancel a job. It is `cancelling` until a tick sees that it has left Grid Engine."""
    with site.database.read() as session:
        row = visible(session, caller, job)
    if row.cancelled_at:
        return get_job(site.database, caller, job)
    if not row.is_live:
        raise Conflict(f"Job {job} has already ended as {row.state}.")
    now = site.clock.now()
    _delete_from_grid(site, row)
    with site.database.write() as session:
        fresh = session.get(JobRow, row.id)
        if fresh and fresh.is_live and not fresh.cancelled_at:
            known = progress(session, fresh, site.settings.grid, now)
            standings = {task: known.of_task(task) for task in known.in_queue}
            failed = {
                task: why for task, (state, why) in standings.items() if state is JobState.FAILED
            }
            conclude(session, fresh, failed)
            fresh.cancelled_at, fresh.missing_since = now, None
            reason = f"asked for by {caller.user}"
            if fresh.is_plain:
                fresh.state, fresh.reason = JobState.CANCELLING, reason
            else:
                events.transition(session, fresh, JobState.CANCELLING, reason, now)
    site.request_tick()
    return get_job(site.database, caller, job)


def views(session: Session, rows: Sequence[JobRow]) -> list[Job]:
    costs, reasons = spent_by_each(session, rows), _reasons(session, rows)
    return [Job.of(row, cost=dollars(costs[row.id]), reason=reasons[row.id]) for row in rows]


def hosts_of(row: JobRow, task: int) -> list[str]:
    """Return where a task is running. A parallel one may be on several hosts."""
    return [host for host, tasks in (row.running_on or {}).items() if task in Tasks.parse(tasks)]


def visible(session: Session, caller: Caller, job: str) -> JobRow:
    """Find a job of the caller's by our id, such as ``j7``, or by Grid Engine's number."""
    if match := re.fullmatch(r"(j?)([0-9]{1,15})", job):
        column = JobRow.number if match[1] else JobRow.grid_id
        for row in session.scalars(select(JobRow).where(column == int(match[2])).order_by(_NEWEST)):
            if caller.is_admin or row.user == caller.user:
                return row
    hint = (
        "A new `qsub` job shows after the next tick" if job.isdecimal() else "See `gridburst jobs`"
    )
    raise NotFound(f"There is no job {job} of yours. {hint}.")


def _delete_from_grid(site: Site, row: JobRow) -> None:
    if not row.grid_id:
        return
    if not row.in_queue:
        raise Conflict(f"Job {row.label} has already left the queue.")
    try:
        if row.is_plain:  # its owner may be one whom the service cannot act as
            site.grid.delete_job(row.grid_id)
        else:
            with suppress(Unavailable):  # every tick repeats this until it has taken effect
                site.grid.cancel(row.user, row.grid_id)
    except NotFound:
        raise Conflict(f"Job {row.label} has already left the queue.") from None


def _reasons(session: Session, rows: Sequence[JobRow]) -> dict[int, str | None]:
    """Add why plain jobs wait. Their rows lack that, as one tick can change it for all of them."""
    reasons = {row.id: row.reason for row in rows}
    waiting = [r for r in rows if r.is_plain and r.state in _WAITING and not r.reason]
    if waiting and (last := Digest.read(session)):
        said = {user: list(last.of_owner(user)) for user in {row.user for row in waiting}}
        for row in waiting:
            for told, numbers in said[row.user]:
                if row.grid_id in numbers and not told.has_slot:
                    reasons[row.id] = f"it is {told.text}"
    return reasons
