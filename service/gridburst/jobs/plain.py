"""Keep a row for each plain `qsub` job, from what the queue and the accounting file show.

A row's `listed_as` sums up how the queue last showed the job, and only rows for which that has
changed are touched. So a long queue that stands still costs one comparison for each job. Plain
jobs leave no events, and their owners get no notices, since `qsub -m` does that.
"""

import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cache, partial
from typing import Any

from sqlalchemy import ColumnElement, delete, select
from sqlalchemy.orm import Session

from gridburst.budget.groups import home_project
from gridburst.cluster.queue import Activity, Queue, Work
from gridburst.cluster.tasks import SINGLE, Result, Tasks
from gridburst.common.alarms import Alarms
from gridburst.common.states import JOB_ENDS, JobState
from gridburst.common.units import Moment
from gridburst.grid.accounting import Record
from gridburst.grid.accounting_files import Cursor
from gridburst.jobs import tracking
from gridburst.jobs.results import interruptions_of, progress_from, tasks_of
from gridburst.jobs.tracking import CLOCK_SLACK
from gridburst.site import Site
from gridburst.store.database import site_row
from gridburst.store.job_tables import InterruptionRow, JobRow, ResultRow

MOST_CHANGES = 10_000
"""In one tick, beside the jobs that accounting tells of. `qsub` sends fewer in a minute."""
MOST_ERRORS = 10
"""The cause of each `Eqw` takes a call to qmaster, so the rest wait for later ticks."""
BATCH = 500
"""Jobs in one transaction, so that other writers get their turns."""
LOOK_AGAIN = ""
"""No listing is summed up so, and so the next tick looks at the job again."""
LEFT_AT = "left at "
"""With a moment, it marks a job that only a record, or the end of the wait for one, can change."""
PARTLY_SEEN = "the tasks that were seen succeeded, but others may have ended before Gridburst began"

Key = tuple[int, str]
"""A job's number and its owner."""

_FOLLOWED = select(JobRow.grid_id, JobRow.user, JobRow.listed_as).where(
    JobRow.listed_as.is_not(None)
)
_OWN = select(JobRow.grid_id, JobRow.user).where(JobRow.watched)


@dataclass(frozen=True, slots=True)
class _Sighting:
    """What one tick has seen of one job."""

    work: Sequence[Work]
    records: Sequence[Record]
    error: str | None

    @property
    def since(self) -> Moment:
        """The earliest sign of it, or 0. A job that never started is recorded with no times."""
        moments = (*(w.since for w in self.work), *(r.submitted_at for r in self.records))
        return min(filter(None, moments), default=0)

    @property
    def may_have_begun(self) -> bool:
        """Whether it is an array of which some task may have ended."""
        has_begun = any(work.activity is Activity.RUNNING for work in self.work)
        is_from_one = any(1 in work.tasks for work in self.work)
        return self.work[0].tasks != SINGLE and (has_begun or not is_from_one)


def follow_plain_jobs(site: Site, queue: Queue, alarms: Alarms) -> None:
    with site.database.read() as session:
        cursor = site_row(session).plain_cursor
        rows = session.connection().execute(_FOLLOWED)
        followed = {(job or 0, user): listed_as for job, user, listed_as in rows}
        own = {(job, user) for job, user in session.execute(_OWN)}
    # Accounting is read after the queue, so that a task cannot slip between the two.
    is_first_look = not cursor
    records, cursor = _records_after(site, cursor, alarms)

    listed: dict[Key, list[Work]] = {}
    for work in queue.all_work():
        key = work.job, work.request.owner
        if followed.get(key) == work.name and _simply_waits(work) and key not in records:
            del followed[key]  # as is most of a long queue
        else:
            listed.setdefault(key, []).append(work)
    changed = [key for key, work in listed.items() if _summary(queue, work) != followed.get(key)]
    recorded_by = site.clock.now() - site.settings.grid.accounting_wait
    changed += [k for k in followed if k not in listed and _left_at(followed[k]) <= recorded_by]
    # An unreadable job would read as held, and as having lost its name.
    changed = [key for key in changed if key not in own and key[0] not in queue.unreadable]
    running = tracking.placements(queue)
    changed.sort(key=lambda key: (key not in running, key in followed, key))
    due = sorted({*changed[:MOST_CHANGES], *records.keys() - own})

    errors = _errors(site, {key: listed[key] for key in due if key in listed}, alarms)
    update = _Update(site, queue, running, is_first_look)
    for first in range(0, len(due), BATCH):
        update.batch(
            {
                key: _Sighting(listed.get(key, ()), records.get(key, ()), errors.get(key))
                for key in due[first : first + BATCH]
            }
        )
    _finish(site, cursor)


def forget(session: Session, *conditions: ColumnElement[bool]) -> None:
    """Delete such plain jobs, with their results."""
    plain = select(JobRow.id).where(JobRow.number.is_(None), *conditions)
    if ids := session.scalars(plain.limit(MOST_CHANGES)).all():
        session.execute(delete(ResultRow).where(ResultRow.job.in_(ids)))
        session.execute(delete(JobRow).where(JobRow.id.in_(ids)))


def _finish(site: Site, cursor: dict[str, Any] | None) -> None:
    """Store the cursor, and forget old jobs. On a quiet cluster this takes no write lock."""
    ended = JobRow.finished_at < site.clock.now() - site.settings.jobs.qsub_retention
    old = (ended, JobRow.listed_as.is_(None))
    with site.database.read() as session:
        has_old = session.scalar(select(JobRow.id).where(JobRow.number.is_(None), *old).limit(1))
        if not has_old and site_row(session).plain_cursor == cursor:
            return
    with site.database.write() as session:
        site_row(session).plain_cursor = cursor
        forget(session, *old)


def _records_after(
    site: Site, stored: dict[str, Any] | None, alarms: Alarms
) -> tuple[Mapping[Key, list[Record]], dict[str, Any] | None]:
    """Return the new records, and the next cursor. The first call begins at the file's end."""
    end, found = site.grid.accounting_end(), defaultdict(list)
    if not stored:
        return {}, (end or Cursor())._asdict()
    oldest = site.clock.now() - site.settings.jobs.qsub_retention - CLOCK_SLACK
    with alarms.catching():
        for record in site.grid.accounting_after(Cursor(**stored)):
            if not 0 < record.ended_at < oldest:
                found[record.job, record.owner].append(record)
        return found, end._asdict() if end else stored
    return {}, stored


def _simply_waits(work: Work) -> bool:
    return work.tasks is SINGLE and work.activity is Activity.QUEUED


def _summary(queue: Queue, listed: Sequence[Work]) -> str:
    first = listed[0]
    if _simply_waits(first):
        return first.name
    parts = (f"{work.activity} {work.tasks} {work.since}" for work in listed)
    return str(zlib.crc32(f"{first.name} {queue.predecessors.get(first.job)} {[*parts]}".encode()))


def _left_at(listed_as: str | None) -> Moment:
    _, is_marked, moment = (listed_as or "").partition(LEFT_AT)
    return int(moment) if is_marked and moment.isdecimal() else 0


def _errors(site: Site, listed: Mapping[Key, Sequence[Work]], alarms: Alarms) -> dict[Key, str]:
    found = {}
    in_error = [key for key in listed if any(w.activity is Activity.ERROR for w in listed[key])]
    with alarms.catching():
        for key in in_error[:MOST_ERRORS]:
            found[key] = site.grid.error_reason(key[0]) or "see qstat -j"
    return found


class _Update:
    def __init__(
        self, site: Site, queue: Queue, running: tracking.Placements, is_first_look: bool
    ) -> None:
        self._is_first_look = is_first_look
        self._site = site
        self._queue = queue
        self._running = running
        self._now = site.clock.now()
        self._home_project = cache(partial(home_project, site.settings.budget))

    def batch(self, sightings: Mapping[Key, _Sighting]) -> None:
        numbers = {job for job, _ in sightings}
        with self._site.database.write() as session:
            stored = select(JobRow).where(JobRow.grid_id.in_(numbers)).order_by(JobRow.id)
            latest = {(row.grid_id, row.user): row for row in session.scalars(stored)}
            results: dict[int, dict[int, ResultRow]] = defaultdict(dict)
            plain = ResultRow.job.in_([row.id for row in latest.values() if row.is_plain])
            for result in session.scalars(select(ResultRow).where(plain)):
                results[result.job][result.task] = result
            interruptions = defaultdict(list)
            for each in interruptions_of(session, numbers):
                interruptions[each.grid_id].append(each)

            for key, seen in sightings.items():
                row = latest.get(key)
                if not (row and _is_the_same_job(row, seen)):
                    session.add(row := self._new_row(key, seen))
                    if seen.records:
                        session.flush()  # its results need its id
                if row.is_plain:
                    own = results.get(row.id, {})
                    self._note_sighting(session, row, seen, own)
                    self._conclude(row, seen, own, interruptions[key[0]])

    def _new_row(self, key: Key, seen: _Sighting) -> JobRow:
        return JobRow(
            grid_id=key[0],
            user=key[1],
            state=JobState.QUEUED,
            name="",
            understood={"tasks": "", "is_partial": self._is_first_look and seen.may_have_begun},
            watched=False,
            in_queue={},
            task_counts={},
            submitted_at=seen.since or self._now,
            attempted_at=self._now,
        )

    def _note_sighting(
        self, session: Session, row: JobRow, seen: _Sighting, results: dict[int, ResultRow]
    ) -> None:
        in_queue = {task: work.activity for work in seen.work for task in work.tasks}
        tasks = {*tasks_of(row), *in_queue, *(record.task for record in seen.records)}
        row.understood = row.understood | {"tasks": str(SINGLE if 0 in tasks else Tasks.of(tasks))}
        row.submitted_at = min(row.submitted_at, seen.since or row.submitted_at)
        if seen.work:
            self._describe(row, seen.work[0].name, seen.work[0].request.project)
        elif seen.records:
            self._describe(row, seen.records[0].name, seen.records[0].project)
        row.error, row.listed_as = seen.error, LOOK_AGAIN
        tracking.note_records(session, row, results, seen.records)
        tracking.note_whereabouts(row, in_queue, self._now)

    def _describe(self, row: JobRow, name: str, project: str | None) -> None:
        row.name, row.name_key = name, name.lower()
        row.project = project or self._home_project(row.user)

    def _conclude(
        self,
        row: JobRow,
        seen: _Sighting,
        results: Mapping[int, ResultRow],
        interruptions: Sequence[InterruptionRow],
    ) -> None:
        grid, now = self._site.settings.grid, self._now
        recorded = {
            task: Result(*(getattr(result, each.name) for each in fields(Result)))
            for task, result in results.items()
        }
        known = progress_from(row, recorded, interruptions, grid, now)
        state, reason, counts = known.of_job()
        # Tasks that ended before an array was first seen show only in records, which come late.
        is_whole = known.tasks == SINGLE or now >= row.attempted_at + grid.accounting_wait
        if state is JobState.SUCCEEDED and not is_whole:
            state = JobState.AWAITING_RESULT
        elif state is JobState.SUCCEEDED and row.understood["is_partial"]:
            state, reason = JobState.UNKNOWN, PARTLY_SEEN
        if state is JobState.AWAITING_RESULT:
            reason = reason or tracking.UNRECORDED
        elif state is JobState.HELD:
            reason = reason or tracking.awaited_jobs(self._queue, row.grid_id or 0)
        row.state, row.reason = state, reason
        row.task_counts = {str(each): count for each, count in counts.items()}
        ended_at = max((record.ended_at for record in seen.records), default=0)
        row.finished_at = (row.finished_at or ended_at or now) if state in JOB_ENDS else None
        tracking.note_hosts(row, known, self._running)

        is_unexplained = Activity.ERROR in known.in_queue.values() and not row.error
        is_waiting = JobState.AWAITING_RESULT in counts and row.missing_since
        if not tracking.may_change(known, state, counts):
            row.listed_as = None
        elif not seen.work:
            row.listed_as = f"{LEFT_AT}{row.missing_since}"
        elif not (is_unexplained or is_waiting):
            row.listed_as = _summary(self._queue, seen.work)


def _is_the_same_job(row: JobRow, seen: _Sighting) -> bool:
    """Grid Engine gives its numbers out again, but not while the earlier job is there."""
    return row.is_live or seen.since <= (row.finished_at or 0) + CLOCK_SLACK
