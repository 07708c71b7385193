"""Submit the next job of each workload that has no plan, once the one before has succeeded.

`-hold_jid` would start it after a failure too, and could not hand on what is left of a cap.
"""

from sqlalchemy import select

from gridburst.auth.tokens import Caller
from gridburst.budget import approvals
from gridburst.common.alarms import Alarms
from gridburst.common.errors import Forbidden, Invalid
from gridburst.common.states import JOB_ENDS, JobState
from gridburst.grid.script import Submission
from gridburst.jobs.submit import submit
from gridburst.plans.tables import cap_left
from gridburst.site import Site
from gridburst.store.tables import JobRow, Role
from gridburst.workloads.tables import WorkloadRow, jobs_of


def follow_chains(site: Site, alarms: Alarms) -> None:
    with site.database.read() as session:
        waiting = select(WorkloadRow).where(WorkloadRow.to_submit.is_not(None))
        workloads = session.scalars(waiting).all()
    for workload in workloads:
        with alarms.catching():
            _follow(site, workload)


def _follow(site: Site, seen: WorkloadRow) -> None:
    """The key makes this safe to repeat, wherever it is cut off."""
    assert seen.to_submit
    with site.database.read() as session:
        jobs = jobs_of(session, seen)
        cap = cap_left(session, seen.cap, jobs)
    last, (due, *later) = jobs[-1], seen.to_submit
    if last.state not in JOB_ENDS:
        return
    if last.cancelled_at or last.state is not JobState.SUCCEEDED:
        _stop(site, seen, f"job {last.label} {last.state}: {last.reason}")
        return
    key = f"job {len(jobs) + 1} of {seen.subject}"
    with site.database.read() as session:  # `submit` would refuse the key if the cap had moved
        job = session.scalar(select(JobRow).filter_by(user=seen.user, idempotency_key=key))
    try:
        job = job or submit(site, Caller(seen.user, Role.MEMBER), Submission(**due), cap, key)
    except (Invalid, Forbidden) as error:
        _stop(site, seen, f"its next job was refused: {error}")
        return
    with site.database.write() as session:
        workload = session.get_one(WorkloadRow, seen.id)
        workload.jobs, workload.to_submit = [*seen.jobs, job.label], later or None
        if last.grid_id and job.grid_id:
            approvals.pass_on(session, last.grid_id, job.grid_id)
    site.request_tick()


def _stop(site: Site, seen: WorkloadRow, reason: str) -> None:
    with site.database.write() as session:
        workload = session.get_one(WorkloadRow, seen.id)
        workload.to_submit, workload.stopped_because = None, reason
