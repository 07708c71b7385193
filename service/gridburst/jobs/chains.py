"""Submit jobs one after another, under one cap and one set of approvals.

`-hold_jid` would start the next after a failure too, and could not hand on what is left of a cap.
"""

from collections.abc import Sequence

from sqlalchemy.orm import Session

from gridburst.auth.tokens import Caller
from gridburst.budget import approvals
from gridburst.budget.ledger import granted_to
from gridburst.budget.scopes import money_left
from gridburst.budget.totals import spent_by
from gridburst.common.units import Micros
from gridburst.grid.script import Submission
from gridburst.jobs.results import keyed_job
from gridburst.jobs.submit import Planned, submit
from gridburst.site import Site
from gridburst.store.job_tables import JobRow
from gridburst.store.tables import Role


def submit_next(
    site: Site,
    chain: str,
    user: str,
    submission: Submission,
    cap: Micros | None,
    earlier: Sequence[JobRow],
    planned: Planned | None = None,
) -> JobRow:
    """Submit the job that follows `earlier` in the chain of this name. It is safe to repeat."""
    key = f"job {len(earlier) + 1} of {chain}"
    with site.database.read() as session:  # `submit` would refuse the key if the cap had moved
        job, left = keyed_job(session, user, key), cap_left(session, cap, earlier)
    job = job or submit(site, Caller(user, Role.MEMBER), submission, left, key, planned)
    if earlier and earlier[-1].grid_id and job.grid_id:
        with site.database.write() as session:
            approvals.pass_on(session, earlier[-1].grid_id, job.grid_id)
    site.request_tick()
    return job


def cap_left(session: Session, cap: Micros | None, jobs: Sequence[JobRow]) -> Micros | None:
    """Return what a chain's own cap has left after these jobs, or None if it has no cap."""
    if cap is None:
        return None
    return max(money_left(cap, spent_by(session, jobs), granted_to(session, jobs)), 0)
