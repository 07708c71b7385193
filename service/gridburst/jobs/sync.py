"""Bring our own jobs up to date from DRMAA, the queue and the accounting file."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from sqlalchemy import select
from sqlalchemy.orm import Session

from gridburst.cluster.queue import Activity, Queue
from gridburst.cluster.reasons import Code, PendingReason
from gridburst.cluster.tasks import SINGLE, TaskId
from gridburst.common.alarms import Alarms
from gridburst.common.errors import NotFound
from gridburst.common.states import JOB_ENDS, JobState
from gridburst.common.units import HOUR, Moment, Seconds
from gridburst.grid.accounting import Record
from gridburst.grid.accounting_files import Cursor
from gridburst.grid.engine import GridEngine
from gridburst.grid.script import Understood
from gridburst.jobs import tracking
from gridburst.jobs.results import job_ended, progress, tasks_of
from gridburst.jobs.status import Progress
from gridburst.jobs.submit import recover
from gridburst.notify import outbox
from gridburst.site import Site
from gridburst.store import events
from gridburst.store.database import site_row
from gridburst.store.job_tables import JobRow, ResultRow

POLL_LIMIT = 1000
"""DRMAA answers for one task at a time, so arrays beyond this many tasks are read from qstat."""
ACCOUNTING_OUTAGE: Seconds = HOUR
"""Jobs wait so long for an accounting file that could be read before."""
REUSE_SLACK: Seconds = HOUR
"""A record of a job submitted so long before ours is of another job with the same number."""

Whereabouts = dict[int, dict[int, Activity]]
"""By our id and task. A job that is left out is one whose whereabouts are unknown."""


def sync_jobs(
    site: Site,
    queue: Queue | None,
    read_at: Moment,
    pending_reasons: Mapping[int, PendingReason],
    alarms: Alarms,
) -> None:
    """Update every unfinished job. `read_at` is a moment just before the queue was read."""
    # Whatever is recorded of a job that is submitted from now on comes after this.
    accounting_end = site.grid.accounting_end()
    with site.database.read() as session:
        rows = session.scalars(select(JobRow).where(JobRow.watched).order_by(JobRow.id)).all()
        cursor = Cursor(**site_row(session).accounting or {})
    if not rows:
        return
    accepted = [row for row in rows if row.grid_id]
    whereabouts, strangers = _from_queue(accepted, queue, read_at)
    with alarms.catching():
        whereabouts |= _from_drmaa(site.grid, [row for row in accepted if row.id not in strangers])

    # Accounting is read after the queue, so that a task cannot slip between the two.
    found = None
    with alarms.catching():
        found = _records_of(rows, site.grid.accounting_after(cursor))
    errors = {row.id: _tend(site.grid, row, whereabouts, alarms) for row in accepted}
    with_files = {row.id: row for row in accepted if row.understood.get("status_prefix")}
    statuses = {
        id_: _from_status_files(site, row, found[id_] if found else (), alarms)
        for id_, row in with_files.items()
    }

    finished, running = [], tracking.placements(queue or Queue())
    with site.database.write() as session:
        place, now = site_row(session), site.clock.now()
        if found is not None:
            place.accounting_read_at = now
            if accounting_end and len(accepted) == len(rows):  # else `recover` needs them again
                place.accounting = accounting_end._asdict()
        is_late = found is None and now < (place.accounting_read_at or 0) + ACCOUNTING_OUTAGE
        for row in session.scalars(select(JobRow).where(JobRow.id.in_(errors))).all():
            row.error = errors[row.id]
            _store_results(session, row, found[row.id] if found else ())
            _store_statuses(session, row, statuses.get(row.id, {}))
            if is_late:
                row.missing_since = None
            if row.id in whereabouts:
                tracking.note_whereabouts(row, whereabouts[row.id], now)
                known = progress(session, row, site.settings.grid, now)
                tracking.note_hosts(row, known, running)
                _update(site, session, row, known, _why_it_waits(row, queue, pending_reasons))
            if row.id in with_files and not row.watched:
                finished.append(with_files[row.id])

    for row in finished:
        with alarms.catching():
            site.grid.remove_status_files(row.user, Understood(**row.understood))
    for row in rows:
        if not row.grid_id and queue and found is not None:
            with alarms.catching():
                recover(site, row.id, queue, found[row.id], read_at)


def _records_of(rows: Sequence[JobRow], records: Iterable[Record]) -> dict[int, list[Record]]:
    """Group accounting records by our id. A job with no number yet gets all its look-alikes'."""
    wanted = defaultdict(list)
    for row in rows:
        wanted[row.user, row.grid_id or row.name].append(row)
    found: dict[int, list[Record]] = {row.id: [] for row in rows}
    for record in records:
        for key in (record.job, record.name):
            for row in wanted.get((record.owner, key), ()):
                # A job that never started has no times.
                if not 0 < record.submitted_at < row.submitted_at - REUSE_SLACK:
                    found[row.id].append(record)
    return found


def _from_queue(
    rows: Sequence[JobRow], queue: Queue | None, read_at: Moment
) -> tuple[Whereabouts, set[int]]:
    """Return where our jobs' tasks are, and the jobs whose number is now another user's."""
    if queue is None:
        return {}, set()
    listed = queue.work_by_job(row.grid_id or 0 for row in rows)
    whereabouts, strangers = {}, set()
    for row in rows:
        found = listed[row.grid_id or 0]
        # A job that was submitted while qstat ran is missing from its answer without having left.
        if row.grid_id in queue.unreadable or not (found or row.attempted_at < read_at):
            continue
        own = [work for work in found if work.request.owner == row.user]
        whereabouts[row.id] = {task: work.activity for work in own for task in work.tasks}
        if found and not own:
            strangers.add(row.id)
    return whereabouts, strangers


def _from_drmaa(grid: GridEngine, rows: Sequence[JobRow]) -> Whereabouts:
    ours: dict[int, int] = {}  # by Grid Engine's number
    asked: list[TaskId] = []
    for row in sorted(rows, key=lambda row: len(tasks_of(row))):
        if len(asked) + len(tasks_of(row)) > POLL_LIMIT:
            break
        job = row.grid_id or 0
        ours[job] = max(row.id, ours.get(job, 0))
        asked += [(job, task) for task in tasks_of(row)]
    whereabouts: Whereabouts = {id_: {} for id_ in ours.values()}
    for (job, task), activity in grid.poll(asked).items():
        whereabouts[ours[job]][task] = activity
    return whereabouts


def _from_status_files(
    site: Site, row: JobRow, records: Sequence[Record], alarms: Alarms
) -> dict[int, int]:
    """Return, by task, the exit statuses that accounting lacks and the script has written."""
    with site.database.read() as session:
        stored = select(ResultRow.task).filter_by(job=row.id, failure=None, exit_status=None)
        lacking = set(session.scalars(stored))
    is_array = tasks_of(row) != SINGLE
    for record in records:
        if not record.result.failure and record.result.exit_status is None:
            lacking.add(record.task if is_array else 0)
    understood, statuses = Understood(**row.understood), {}
    with alarms.catching():
        for task in lacking:
            if (status := site.grid.read_status_file(row.user, understood, task)) is not None:
                statuses[task] = status
    return statuses


def _tend(grid: GridEngine, row: JobRow, whereabouts: Whereabouts, alarms: Alarms) -> str | None:
    """Repeat a cancellation that has not taken effect, and return the reason for any Eqw."""
    if row.id not in whereabouts:
        return row.error
    job, in_queue = row.grid_id or 0, whereabouts[row.id]
    with alarms.catching():
        if row.cancelled_at and in_queue:
            with suppress(NotFound):
                grid.cancel(row.user, job)
        elif Activity.ERROR in in_queue.values():
            return row.error or grid.error_reason(job)
    return None


def _store_results(session: Session, row: JobRow, records: Sequence[Record]) -> None:
    if records:
        stored = session.scalars(select(ResultRow).filter_by(job=row.id))
        tracking.note_records(session, row, {each.task: each for each in stored}, records)


def _store_statuses(session: Session, row: JobRow, statuses: Mapping[int, int]) -> None:
    for task, status in statuses.items():
        if not (result := session.get_one(ResultRow, (row.id, task))).failure:
            result.exit_status, result.failure = status, f"exit status {status}" if status else None


def _update(site: Site, session: Session, row: JobRow, known: Progress, waits: str | None) -> None:
    now = site.clock.now()
    state, reason, counts = known.of_job()
    row.task_counts = {str(each): count for each, count in counts.items()}
    if state is not row.state:
        events.transition(session, row, state, reason, now)
    row.reason = reason
    if state in JOB_ENDS and not (row.finished_at or row.cancelled_at):
        outbox.post(session, site.settings, job_ended(row), now)
    row.finished_at = (row.finished_at or now) if state in JOB_ENDS else None
    row.watched = tracking.may_change(known, state, counts)
    if state is JobState.AWAITING_RESULT:
        row.reason = reason or tracking.UNRECORDED
    elif state in (JobState.QUEUED, JobState.HELD) and waits:
        row.reason = "; ".join(filter(None, [waits, reason]))


def _why_it_waits(
    row: JobRow, queue: Queue | None, said: Mapping[int, PendingReason]
) -> str | None:
    pending = said.get(job := row.grid_id or 0)
    if not pending or pending.code.has_slot:
        return None
    awaited = pending.code is Code.DEPENDENT and tracking.awaited_jobs(queue, job)
    return awaited or f"it is {pending.text}"
