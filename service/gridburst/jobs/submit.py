"""Submit a script exactly once, wherever the attempt is cut off."""

import json
import secrets
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import NamedTuple

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from gridburst.auth.tokens import Caller
from gridburst.budget.groups import home_project
from gridburst.cluster.queue import Queue
from gridburst.cluster.tasks import spell_out
from gridburst.common.errors import Conflict, Forbidden, Invalid, Unavailable
from gridburst.common.settings import Settings
from gridburst.common.states import JobState
from gridburst.common.units import Micros, Moment
from gridburst.grid.accounting import Record
from gridburst.grid.helpers import unix_account
from gridburst.grid.script import Submission, Understood
from gridburst.jobs.plain import forget
from gridburst.jobs.results import job_ended, keyed_job, tasks_of
from gridburst.jobs.tracking import CLOCK_SLACK
from gridburst.notify import outbox
from gridburst.site import Site
from gridburst.store import events
from gridburst.store.database import site_row
from gridburst.store.job_tables import JobRow
from gridburst.store.secrets import digest

MOST_RESUBMISSIONS = 10

_IS_OURS = JobRow.number.is_not(None)
_LAST_NUMBER = select(func.max(JobRow.number)).where(_IS_OURS)


class Planned(NamedTuple):
    """What a plan adds to one of its jobs."""

    plan: int
    options: str
    only_tasks: str | None


def submit(
    site: Site,
    caller: Caller,
    submission: Submission,
    cap: Micros | None,
    key: str | None,
    planned: Planned | None = None,
) -> JobRow:
    """Submit a job. If Grid Engine does not answer, it stays `submitting` for `recover`."""
    refuse_root(site.settings, caller.user)
    # The environment is left out: a retry from another shell is still the same request.
    request = [asdict(replace(submission, key="", env={})), cap]
    fingerprint = digest(json.dumps(planned.plan if planned else request))
    with site.database.read() as session:
        if earlier := _earlier(session, caller.user, key, fingerprint):
            return earlier

    submission = replace(submission, key=secrets.token_hex(8))
    understood = site.grid.verify(caller.user, submission)
    if planned:
        options = f"{understood.native_options} {planned.options}"
        understood = replace(understood, native_options=options, only_tasks=planned.only_tasks)
    project = understood.placement.get("project") or home_project(site.settings.budget, caller.user)
    accounting_end, now = site.grid.accounting_end(), site.clock.now()
    with site.database.write() as session:
        if earlier := _earlier(session, caller.user, key, fingerprint):
            return earlier
        if accounting_end and not session.scalar(select(JobRow.id).where(JobRow.watched).limit(1)):
            site_row(session).accounting = accounting_end._asdict()  # nothing before it is wanted
        row = JobRow(
            number=(session.scalar(_LAST_NUMBER) or 0) + 1,
            state=JobState.SUBMITTING,
            user=caller.user,
            project=project,
            name=understood.name,
            name_key=understood.name.lower(),
            workdir=submission.workdir,
            cap=cap,
            plan=planned.plan if planned else None,
            idempotency_key=key,
            fingerprint=fingerprint,
            submission=asdict(submission),
            understood=asdict(understood),
            watched=True,
            in_queue={},
            task_counts={},
            submitted_at=now,
            attempted_at=now,
        )
        session.add(row)

    try:
        grid_id = site.grid.submit(caller.user, submission, understood)
    except Invalid:
        with site.database.write() as session:
            session.delete(session.get_one(JobRow, row.id))
        raise
    except Unavailable as error:
        with site.database.write() as session:
            row = session.get_one(JobRow, row.id)
            row.reason = f"Grid Engine may or may not have it, and it will be looked for. {error}"
        return row
    row = _accept(site, row.id, grid_id)
    site.request_tick()
    return row


def recover(site: Site, job: int, queue: Queue, records: Sequence[Record], now: Moment) -> None:
    """Look for a job whose submission had no answer, and submit again only if it is nowhere."""
    with site.database.read() as session:
        row = session.get(JobRow, job)
        grid = site.settings.grid
        if not row or not row.submission:
            return
        submission, understood = Submission(**row.submission), Understood(**row.understood)
        recent = select(JobRow.grid_id).where(JobRow.submitted_at >= row.submitted_at - CLOCK_SLACK)
        claimed = set(session.scalars(recent.where(_IS_OURS)))

    listed = {w.job for w in queue.all_work() if (w.request.owner, w.name) == (row.user, row.name)}
    marked = [id_ for id_ in listed - claimed if site.grid.carries_key(id_, submission.key)]
    # Accounting does not keep the mark, so a job that has already ended can only be guessed at.
    alike = (
        {
            record.job
            for record in records
            if (record.owner, record.name) == (row.user, row.name)
            and record.submitted_at >= row.submitted_at - CLOCK_SLACK
        }
        - claimed
        - listed
    )
    if marked:
        _accept(site, job, marked[0])
    elif now < row.attempted_at + 2 * grid.timeout:
        return  # the first attempt may still be under way
    elif alike:
        guess = f"it may have run as Grid Engine job {spell_out(alike)}; see qacct -j"
        _give_up(site, job, JobState.UNKNOWN, f"its submission had no answer, and {guess}")
    elif row.missing_since is None or now < row.missing_since + grid.accounting_wait:
        with site.database.write() as session:
            session.get_one(JobRow, job).missing_since = row.missing_since or now
    elif row.cancelled_at:
        _give_up(site, job, JobState.CANCELLED, "it never reached Grid Engine")
    elif row.resubmissions >= MOST_RESUBMISSIONS:
        _give_up(site, job, JobState.FAILED, "Grid Engine answers, but has never taken it")
    else:
        _submit_again(site, row, submission, understood)


def _submit_again(site: Site, seen: JobRow, submission: Submission, understood: Understood) -> None:
    with site.database.write() as session:
        row = session.get_one(JobRow, seen.id)
        row.attempted_at, row.missing_since = site.clock.now(), None
        row.resubmissions += 1
    try:
        _accept(site, row.id, site.grid.submit(row.user, submission, understood))
    except Invalid as error:
        _give_up(site, row.id, JobState.FAILED, f"Grid Engine refused it: {error}")


def _accept(site: Site, job: int, grid_id: int) -> JobRow:
    with site.database.write() as session:
        row = session.get_one(JobRow, job)
        if row.watched and not row.grid_id:
            # A tick may have seen it first, and taken it for a plain job.
            is_new = JobRow.attempted_at >= row.submitted_at
            forget(session, JobRow.grid_id == grid_id, JobRow.user == row.user, is_new)
            tasks = tasks_of(row)
            row.grid_id, row.submission, row.missing_since = grid_id, None, None
            row.attempted_at = site.clock.now()
            row.in_queue = {JobState.QUEUED: str(tasks)}
            row.task_counts = {JobState.QUEUED: len(tasks)}
            if not row.cancelled_at:
                events.transition(session, row, JobState.QUEUED, None, row.attempted_at)
    return row


def _give_up(site: Site, job: int, state: JobState, reason: str) -> None:
    with site.database.write() as session:
        row = session.get_one(JobRow, job)
        row.watched, row.submission, row.finished_at = False, None, site.clock.now()
        events.transition(session, row, state, reason, row.finished_at)
        if not row.cancelled_at:
            outbox.post(session, site.settings, job_ended(row), row.finished_at)


def _earlier(session: Session, user: str, key: str | None, fingerprint: str) -> JobRow | None:
    row = keyed_job(session, user, key)
    if row and row.fingerprint != fingerprint:
        raise Conflict(
            f"That Idempotency-Key was used for a different job, {row.label}. Use a new one."
        )
    return row


def refuse_root(settings: Settings, user: str) -> None:
    if unix_account(user).pw_uid == 0 and not settings.jobs.allow_root:
        raise Forbidden(
            "You are root here, and jobs do not run as root. Submit as an ordinary user, or set "
            "jobs.allow_root."
        )
