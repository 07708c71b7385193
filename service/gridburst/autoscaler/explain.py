"""Keep what the last tick said of every job in the queue, and answer for one of them."""

import re
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from pydantic import Field

from gridburst.auth.tokens import Caller
from gridburst.cluster.queue import Queue
from gridburst.cluster.reasons import Code, PendingReason, because
from gridburst.cluster.tasks import Tasks
from gridburst.common.errors import Conflict, NotFound, Unavailable
from gridburst.common.units import Moment, Seconds, utc
from gridburst.jobs import operations as jobs
from gridburst.site import Site
from gridburst.store.database import Database, site_row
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


def digest(queue: Queue, said: Mapping[int, PendingReason], read_at: Moment) -> dict[str, Any]:
    """Group the jobs by owner and reason, as ranges, so that a long queue takes little room."""
    groups: dict[tuple[str, PendingReason], set[int]] = defaultdict(set)
    for work in queue.all_work():
        groups[work.request.owner, said.get(work.job, because(Code.RUNNING))].add(work.job)
    return {
        "at": read_at,
        "newest": max(map(max, groups.values()), default=0),
        "groups": [[owner, _told(v), str(Tasks.of(each))] for (owner, v), each in groups.items()],
    }


def explain(site: Site, caller: Caller, job: str) -> Explanation:
    """Say why a job waits. It is named by our id, or by Grid Engine's number."""
    number = int(job) if re.fullmatch(r"[0-9]{1,15}", job) else _grid_id(site.database, caller, job)
    with site.database.read() as session:
        last = site_row(session).pending_reasons
    if last is None:
        raise Unavailable("The last tick could not read the queue. See `gridburst status`.")
    for owner, pending, numbers in last["groups"]:
        if (caller.is_admin or owner == caller.user) and number in Tasks.parse(numbers):
            return _view(number, pending, last["at"], seen=True)
    if number <= last["newest"]:
        raise NotFound(f"No job {job} of yours is in the queue. `qacct -j {number}` may know it.")
    if site.clock.now() - last["at"] >= FRESH_ENOUGH:
        site.request_tick()
    return _view(number, _told(because(Code.UNSEEN)), last["at"], seen=False)


def _grid_id(database: Database, caller: Caller, job: str) -> int:
    own = jobs.get_job(database, caller, job)
    if not own.grid_id:
        raise Conflict(f"Job {job} has not reached Grid Engine. See `gridburst status {job}`.")
    return own.grid_id


def _told(reason: PendingReason) -> list[Any]:
    """Return a reason as it is stored. The code is left out, so that codes may be renamed."""
    return [reason.text, reason.next_step, reason.code.node_helps, reason.code.has_slot]


def _view(job: int, told: list[Any], at: Moment, seen: bool) -> Explanation:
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
