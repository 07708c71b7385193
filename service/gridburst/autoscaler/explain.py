"""Say why a job waits, from what the last tick made of it."""

import re
from contextlib import suppress
from datetime import datetime

from pydantic import Field

from gridburst.auth.tokens import Caller
from gridburst.cluster.reasons import Code, because
from gridburst.common.errors import Conflict, NotFound, Unavailable
from gridburst.common.units import Moment, Seconds, utc
from gridburst.jobs import operations as jobs
from gridburst.jobs.pending import Digest, Told
from gridburst.site import Site
from gridburst.store.database import Database
from gridburst.store.paging import View

FRESH_ENOUGH: Seconds = 5
"""Asking about a new job brings a tick forward, but no one can make qmaster answer more often."""


class Explanation(View):
    grid_id: int
    seen: bool = Field(description="false if the job is newer than the last tick; ask again soon")
    reason: str
    node_would_help: bool
    next_step: str
    as_of: datetime


def explain(site: Site, caller: Caller, job: str) -> Explanation:
    """Say why a job waits. It is named by our id, or by Grid Engine's number."""
    number = int(job) if re.fullmatch(r"[0-9]{1,15}", job) else _grid_id(site.database, caller, job)
    with site.database.read() as session:
        last = Digest.read(session)
    if last is None:
        raise Unavailable("The last tick could not read the queue. See `gridburst status`.")
    for told, numbers in last.of_owner(None if caller.is_admin else caller.user):
        if number in numbers:
            return _view(number, told, last.at, seen=True)
    if ended := _how_it_ended(site.database, caller, job):
        return _view(number, ended, last.at, seen=True)
    if number <= last.newest:
        raise NotFound(f"No job {job} of yours is in the queue. `qacct -j {number}` may know it.")
    if site.clock.now() - last.at >= FRESH_ENOUGH:
        site.request_tick()
    return _view(number, Told.of(because(Code.UNSEEN)), last.at, seen=False)


def _how_it_ended(database: Database, caller: Caller, job: str) -> Told | None:
    with suppress(NotFound), database.read() as session:
        row = jobs.visible(session, caller, job)
        if not row.in_queue:
            state, cause = row.state.replace("_", " "), f" ({row.reason})" if row.reason else ""
            return Told(f"no longer in the queue: {state}{cause}", "Nothing waits.", False, True)
    return None


def _grid_id(database: Database, caller: Caller, job: str) -> int:
    own = jobs.get_job(database, caller, job)
    if not own.grid_id:
        raise Conflict(f"Job {job} has not reached Grid Engine. See `gridburst status {job}`.")
    return own.grid_id


def _view(job: int, told: Told, at: Moment, seen: bool) -> Explanation:
    text, next_step, node_helps, has_slot = told
    is_futile = seen and not (node_helps or has_slot)
    return Explanation(
        grid_id=job,
        seen=seen,
        reason=f"Job {job} is {text}{', so more nodes would not help' if is_futile else ''}.",
        node_would_help=node_helps,
        next_step=next_step,
        as_of=utc(at),
    )
