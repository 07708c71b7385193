"""Take each accepted plan one step on: submit its next job, end it, or steer the job that runs.

Every step can be repeated, so a tick that dies anywhere is finished by the one after it.
"""

from collections.abc import Sequence

from sqlalchemy import delete

from gridburst.auth.tokens import Caller
from gridburst.autoscaler.decision.snapshot import Snapshot
from gridburst.common.alarms import Alarms
from gridburst.common.errors import Conflict, Forbidden, Invalid
from gridburst.common.pools import LOCAL_ONLY
from gridburst.common.states import JOB_ENDS, JobState
from gridburst.common.units import DAY, Seconds
from gridburst.grid.script import Submission
from gridburst.jobs.chains import submit_next
from gridburst.jobs.results import failed_tasks
from gridburst.jobs.submit import Planned
from gridburst.plans.operations import cancel_jobs, close_question, end
from gridburst.plans.replan import Remedy
from gridburst.plans.stage_controller import StageController
from gridburst.plans.states import PlanState
from gridburst.plans.tables import PlanRow, active_plans, jobs_of
from gridburst.site import Site
from gridburst.store.job_tables import JobRow
from gridburst.store.tables import Role

OFFERS_KEPT: Seconds = DAY
"""They hold scripts and their environments."""


def advance_plans(site: Site, snapshot: Snapshot, alarms: Alarms) -> None:
    old = (PlanRow.state == PlanState.OFFERED, PlanRow.quoted_at < snapshot.now - OFFERS_KEPT)
    with site.database.write() as session:
        session.execute(delete(PlanRow).where(*old))
        active = [(plan, jobs_of(session, plan)) for plan in active_plans(session)]
    for plan, jobs in active:
        with alarms.catching():
            _advance(site, plan, jobs, snapshot)


def start_job(site: Site, plan_id: int, number: int) -> JobRow:
    """Submit the plan's job of this number, unless that has been done."""
    with site.database.read() as session:
        plan = session.get_one(PlanRow, plan_id)
        jobs = jobs_of(session, plan)
        if len(jobs) >= number:
            return jobs[number - 1]
        if not (plan.terms and plan.submissions):
            raise Conflict(f"Plan {plan.label} has ended: {plan.reason}.")
        submission = Submission(**plan.submissions[plan.stage])
    options = [
        f"-tc {plan.task_limit}" if plan.task_limit and plan.stages[plan.stage].tasks > 1 else "",
        f"-l {LOCAL_ONLY}=true" if site.settings.pools and not plan.terms.width else "",
        "-h" if plan.rerun_tasks else "",  # until the tasks that need no rerun are deleted
    ]
    planned = Planned(plan.id, " ".join(options), plan.rerun_tasks)
    try:
        job = submit_next(site, plan.subject, plan.user, submission, plan.cap, jobs, planned)
    except (Invalid, Forbidden) as error:
        end(site, plan, PlanState.FAILED, f"its job was refused: {error}")
        raise
    with site.database.read() as session:
        is_cancelled = session.get_one(PlanRow, plan_id).state is PlanState.CANCELLED
    if is_cancelled:  # while its job was being submitted
        cancel_jobs(site, Caller(plan.user, Role.MEMBER), plan)
    return job


def _advance(site: Site, plan: PlanRow, jobs: Sequence[JobRow], snapshot: Snapshot) -> None:
    if len(jobs) < plan.jobs_due:
        start_job(site, plan.id, plan.jobs_due)
        return
    job = jobs[-1]
    patience = site.settings.budget.approval_expiry
    if job.cancelled_at:
        end(site, plan, PlanState.CANCELLED, f"job {job.label} was cancelled")
    elif job.finished_at and (job.state is JobState.UNKNOWN or JobState.UNKNOWN in job.task_counts):
        # They may have run, so it is not safe to offer to run them again.
        reason = f"tasks of job {job.label} left no result, as after a qdel"
        end(site, plan, PlanState.FAILED, reason)
    elif job.state is JobState.SUCCEEDED and plan.stage + 1 == len(plan.stages):
        late = (job.finished_at or 0) > plan.deadline
        end(site, plan, PlanState.SUCCEEDED, f"it ended {'after' if late else 'by'} its deadline")
    elif job.state is JobState.SUCCEEDED:
        _start_stage(site, plan, plan.stage + 1, None)
    elif job.state in JOB_ENDS and plan.on_failure is Remedy.RERUN:
        _rerun(site, plan, job)
    elif job.finished_at and (plan.on_failure or snapshot.now - job.finished_at >= patience):
        end(site, plan, PlanState.FAILED, f"job {job.label} {job.state}: {job.reason}")
    elif snapshot.queue and (job.grid_id or job.finished_at):
        StageController(site, plan, jobs, snapshot).steer()


def _rerun(site: Site, plan: PlanRow, job: JobRow) -> None:
    with site.database.read() as session:
        failed = failed_tasks(session, job, site.settings.grid, site.clock.now())
    if job.watched and job.grid_id:  # its failed tasks could otherwise be released, and run twice
        site.grid.delete([(job.grid_id, 0)])
    is_part = len(failed) < plan.stages[plan.stage].tasks
    _start_stage(site, plan, plan.stage, str(failed) if is_part else None)


def _start_stage(site: Site, seen: PlanRow, stage: int, rerun_tasks: str | None) -> None:
    with site.database.write() as session:
        plan = session.get_one(PlanRow, seen.id)
        assert plan.terms
        if stage != plan.stage:
            plan.estimate = plan.stages[stage].estimate
        plan.stage, plan.rerun_tasks, plan.jobs_due = stage, rerun_tasks, seen.jobs_due + 1
        # The next tick raises this by the local slots that are free.
        own_limit = plan.stages[stage].most_at_once
        plan.task_limit = min(plan.terms.width, own_limit or plan.terms.width)
        plan.on_failure = plan.on_stuck = None
        close_question(plan)
    start_job(site, plan.id, plan.jobs_due)
