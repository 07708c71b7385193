"""Bring our own jobs up to date from DRMAA, the queue and the accounting file."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict

from sqlalchemy import select
from sqlalchemy.orm import Session

from gridburst.control import notices
from gridburst.control.alarms import Alarms
from gridburst.control.site import Site
from gridburst.control.submit import recover
from gridburst.core.errors import NotFound
from gridburst.core.queue import Activity, Queue
from gridburst.core.states import JOB_ENDS, JobState
from gridburst.core.tasks import SINGLE, Tasks
from gridburst.core.units import Moment
from gridburst.core.verdicts import Verdict
from gridburst.grid.accounting import Record
from gridburst.store import events, outbox
from gridburst.store.jobs import progress, tasks_of
from gridburst.store.tables import JobRow, ResultRow

POLL_LIMIT = 1000
"""DRMAA answers for one task at a time, so arrays beyond this many tasks are read from qstat."""

Whereabouts = dict[int, dict[int, Activity]]
"""By Grid Engine job and task. A job that is left out is one whose whereabouts are unknown."""


def watch_jobs(
    site: Site,
    queue: Queue | None,
    read_at: Moment,
    verdicts: Mapping[int, Verdict],
    alarms: Alarms,
) -> None:
    """`read_at` is a moment just before the queue was read."""
    with site.database.read() as session:
        rows = session.scalars(select(JobRow).where(JobRow.watched).order_by(JobRow.id)).all()
    if not rows:
        return
    accepted = [row for row in rows if row.grid_id]
    whereabouts = _from_queue(accepted, queue, read_at)
    with alarms.catching():
        whereabouts |= _from_drmaa(site, accepted)

    # Accounting is read after the queue, so that a task cannot slip between the two.
    records: list[Record] = []
    offset = None
    with alarms.catching():
        records, offset = site.grid.accounting_after(min(row.accounting_offset for row in rows))
    errors = {row.id: _tend(site, row, whereabouts, alarms) for row in accepted}

    records_by_job = defaultdict(list)
    for record in records:
        records_by_job[record.job].append(record)
    with site.database.write() as session:
        for row in session.scalars(select(JobRow).where(JobRow.id.in_(errors))).all():
            row.error = errors[row.id]
            _store_results(session, row, records_by_job[row.grid_id or 0])
            if offset is not None:
                row.accounting_offset = offset
            if row.grid_id in whereabouts:
                _update(site, session, row, whereabouts[row.grid_id], verdicts.get(row.grid_id))

    for row in rows:
        if not row.grid_id and queue and offset is not None:
            with alarms.catching():
                own, _ = site.grid.accounting_after(row.accounting_offset)
                recover(site, row.id, queue, own, read_at)


def _from_queue(rows: Sequence[JobRow], queue: Queue | None, read_at: Moment) -> Whereabouts:
    if queue is None:
        return {}
    # A job that was submitted while qstat ran is missing from its answer without having left.
    listed = queue.all_work()
    seen = {work.job for work in listed}
    whereabouts: Whereabouts = {
        row.grid_id: {}
        for row in rows
        if row.grid_id and (row.grid_id in seen or row.attempted_at < read_at)
    }
    for work in listed:
        if work.job in whereabouts:
            whereabouts[work.job] |= dict.fromkeys(work.tasks, work.activity)
    return whereabouts


def _from_drmaa(site: Site, rows: Sequence[JobRow]) -> Whereabouts:
    asked: list[tuple[int, int]] = []
    for row in sorted(rows, key=lambda row: len(tasks_of(row))):
        if len(asked) + len(tasks_of(row)) > POLL_LIMIT:
            break
        asked += [(row.grid_id or 0, task) for task in tasks_of(row)]
    whereabouts: Whereabouts = {job: {} for job, _ in asked}
    for (job, task), activity in site.grid.poll(asked).items():
        whereabouts[job][task] = activity
    return whereabouts


def _tend(site: Site, row: JobRow, whereabouts: Whereabouts, alarms: Alarms) -> str | None:
    """Repeat a cancellation that has not taken effect, and return the reason for any Eqw."""
    job = row.grid_id or 0
    if job not in whereabouts:
        return row.error
    with alarms.catching():
        if row.cancelled_at and whereabouts[job]:
            with suppress(NotFound):
                site.grid.cancel(row.user, job)
        elif Activity.ERROR in whereabouts[job].values():
            return row.error or site.grid.error_reason(job)
    return None


def _store_results(session: Session, row: JobRow, records: list[Record]) -> None:
    is_array = tasks_of(row) != SINGLE  # Open Cluster Scheduler gives other jobs the task 1
    latest = {
        each.task if is_array else 0: each.result for each in records if each.owner == row.user
    }
    if not latest:
        return
    stored = {r.task: r for r in session.scalars(select(ResultRow).where(ResultRow.job == row.id))}
    for task, result in latest.items():
        fresh = ResultRow(job=row.id, task=task, **asdict(result))
        if task in stored:
            session.merge(fresh)
        else:
            session.add(fresh)


def _update(
    site: Site,
    session: Session,
    row: JobRow,
    in_queue: dict[int, Activity],
    verdict: Verdict | None,
) -> None:
    now = site.clock.now()
    row.in_queue = {
        activity: str(Tasks.of(task for task in in_queue if in_queue[task] is activity))
        for activity in sorted(set(in_queue.values()))
    }
    # Tasks in error may stay for ever, so the wait for the others' records does not wait for them.
    active = set(in_queue.values()) - {Activity.ERROR}
    row.missing_since = None if active else row.missing_since or now
    state, reason, counts = progress(session, row, site.settings.grid, now).of_job()
    row.task_counts = {str(each): count for each, count in counts.items()}
    if state is not row.state:
        events.move(session, row, state, reason, now)
    row.reason = reason
    if state in JOB_ENDS and not (row.finished_at or row.cancelled_at):
        outbox.post(session, site.settings, notices.job_ended(row), now)
    row.finished_at = (row.finished_at or now) if state in JOB_ENDS else None
    row.watched = state not in JOB_ENDS or bool(in_queue)
    if state is JobState.AWAITING_RESULT:
        row.reason = reason or "it has left the queue, and Grid Engine has yet to record how"
    elif state is JobState.QUEUED and verdict and not verdict.has_slot:
        row.reason = "; ".join(filter(None, [f"it is {verdict.reason}", reason]))
