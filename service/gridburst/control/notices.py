"""What people are told, and who is told it."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from gridburst.core.settings import Budget
from gridburst.core.snapshot import PoolHealth
from gridburst.core.tasks import spell_out
from gridburst.core.units import Moment, about, time_of_day
from gridburst.store.outbox import Notice
from gridburst.store.tables import ApprovalRow, JobRow, PlanRow


def benefit(row: ApprovalRow, now: Moment) -> str:
    """Such as ``$15.00 more: done at 06:00 instead of 14:00``."""
    more, sooner, later = f"{about(row.amount)} more", row.done_if_approved, row.done_if_denied
    if not sooner or (later and later <= sooner):
        return f"{more}: {row.buys}"
    otherwise = time_of_day(later, now) if later else "being stuck"
    return f"{more}: done at {time_of_day(sooner, now)} instead of {otherwise}"


def approval(session: Session, row: ApprovalRow, budget: Budget) -> Notice:
    kind, _, name = row.scope.partition(":")
    owners = list(budget.projects[name].owners) if kind == "project" else []
    if kind == "job":
        owners += session.scalars(select(JobRow.user).filter_by(grid_id=int(name), watched=True))
    text = (
        f"{row.reason}, for job{'s' if row.jobs[1:] else ''} {spell_out(row.jobs)[:500]}. "
        f"With no answer by {time_of_day(row.expires_at, row.created_at)}, the answer is no."
    )
    title = f"Approve {benefit(row, row.created_at)}?"
    return Notice("approval.requested", title, text, "/approvals", owners, not owners)


def question(plan: PlanRow) -> Notice:
    title, text = f"{plan.name} needs a decision", plan.question or ""
    return Notice("plan.question", title, text, f"/plans/{plan.label}", [plan.user])


def job_ended(job: JobRow) -> Notice:
    text = f"Job {job.label} {job.state}{f': {job.reason}' if job.reason else ''}."
    return Notice(
        "job.finished", f"{job.name}: {job.state}", text, f"/jobs/{job.label}", [job.user]
    )


def breaker(failures: int, cause: str) -> Notice:
    text = f"The last: {cause}. Read its console, mend the cause, and run `gridburst resume`."
    title = f"Buying has stopped: {failures} nodes in a row failed to join"
    return Notice("breaker.tripped", title, text, "/nodes?all=true", to_admins=True)


def pool_stopped(pool: str, health: PoolHealth) -> Notice:
    title = f"Pool {pool} has stopped: {health.useless_nodes} nodes in a row finished no job"
    text = f"The last was {health.cause}. Mend the cause, and run `gridburst resume`."
    return Notice("breaker.tripped", title, text, "/nodes?all=true", to_admins=True)


def cut_short(job: int, owner: str, cause: str) -> Notice:
    text = (
        f"{cause}. Its output may be incomplete, so jobs that depend on it go on waiting. "
        f"`qrls {job}` runs it again from the start; `qdel {job}` gives it up, and lets them run."
    )
    return Notice("job.cut_short", f"Job {job} was cut short, and is held", text, "/", [owner])
