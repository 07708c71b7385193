"""Accepted plans, their jobs and their money."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from gridburst.core.accounts import Payer
from gridburst.core.snapshot import Pledge
from gridburst.core.states import PlanState
from gridburst.core.units import Micros
from gridburst.store.balances import spent_by
from gridburst.store.ledger import granted_to
from gridburst.store.tables import JobRow, PlanRow

_IS_ACTIVE = PlanRow.state == PlanState.ACTIVE
_ACTIVE = select(PlanRow).where(_IS_ACTIVE).order_by(PlanRow.id)
_RUNNING = (
    select(PlanRow, JobRow)
    .join(JobRow)
    .where(_IS_ACTIVE, JobRow.watched, JobRow.grid_id.is_not(None))
)


def active_plans(session: Session) -> Sequence[PlanRow]:
    return session.scalars(_ACTIVE).all()


def running_jobs(session: Session) -> list[tuple[PlanRow, JobRow]]:
    """Each active plan that has a job in Grid Engine, with that job."""
    return [(plan, job) for plan, job in session.execute(_RUNNING)]


def jobs_of(session: Session, plan: PlanRow) -> Sequence[JobRow]:
    return session.scalars(select(JobRow).where(JobRow.plan == plan.id).order_by(JobRow.id)).all()


def payer(plan: PlanRow, job: JobRow | None = None) -> Payer:
    return Payer((job and job.grid_id) or 0, plan.user, plan.stages[plan.stage].request.project)


def pledge(plan: PlanRow, job: JobRow) -> Pledge:
    assert plan.terms and plan.forecast
    terms, ahead = plan.terms, plan.forecast
    return Pledge(payer(plan, job), terms.pool, terms.width, ahead.needs, ahead.finish_at)


def cap_left(session: Session, cap: Micros | None, jobs: Sequence[JobRow]) -> Micros | None:
    if cap is None:
        return None
    return max(cap + granted_to(session, jobs) - spent_by(session, jobs), 0)
