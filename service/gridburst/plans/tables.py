"""Accepted plans, their jobs and their money."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ForeignKeyConstraint, Index, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from gridburst.budget.groups import home_project
from gridburst.common.billing import Payer
from gridburst.common.settings import Budget
from gridburst.plans.forecast.estimates import Estimate
from gridburst.plans.forecast.finish import Stage
from gridburst.plans.options import Quote
from gridburst.plans.replan import Remedy, Terms, Trouble
from gridburst.plans.states import PlanState
from gridburst.store.columns import Row, Value
from gridburst.store.job_tables import JobRow


class PlanRow(Row):
    """An offer, and once one of its quotes is accepted, the jobs that it runs one after another."""

    __tablename__ = "plans"
    __table_args__ = (Index(None, "user", "quoted_at"), {"sqlite_autoincrement": True})

    id: Mapped[int] = mapped_column(primary_key=True)
    state: Mapped[PlanState] = mapped_column(index=True)
    reason: Mapped[str | None]
    user: Mapped[str]
    name: Mapped[str]
    deadline: Mapped[int]
    cap: Mapped[int | None]
    stages: Mapped[list[Stage]] = mapped_column(Value(list[Stage]))
    submissions: Mapped[list[Any] | None] = mapped_column(Value(list[Any]), deferred=True)
    quoted_at: Mapped[int]
    quotes: Mapped[list[Quote]] = mapped_column(Value(list[Quote]))
    accepted: Mapped[Quote | None] = mapped_column(Value(Quote))
    terms: Mapped[Terms | None] = mapped_column(Value(Terms))
    answers: Mapped[int] = mapped_column(default=0)  # so that a tick never overwrites one

    stage: Mapped[int] = mapped_column(default=0)
    jobs_due: Mapped[int] = mapped_column(default=0)  # so many should have been submitted by now
    rerun_tasks: Mapped[str | None]  # of the job that is due, until it has been released
    task_limit: Mapped[int] = mapped_column(default=0)
    estimate: Mapped[Estimate] = mapped_column(Value(Estimate))
    forecast: Mapped[Quote | None] = mapped_column(Value(Quote))

    trouble: Mapped[Trouble | None]
    question: Mapped[str | None]
    asked_at: Mapped[int | None]
    alternatives: Mapped[list[Quote]] = mapped_column(Value(list[Quote]), default=list)
    stuck_hosts: Mapped[list[str]] = mapped_column(default=list)  # that the question is about
    on_stuck: Mapped[Remedy | None]
    on_failure: Mapped[Remedy | None]

    @property
    def label(self) -> str:
        return f"p{self.id}"

    @property
    def subject(self) -> str:
        return f"plan {self.label}"


Row.metadata.tables["jobs"].append_constraint(ForeignKeyConstraint(["plan"], ["plans.id"]))

_IS_ACTIVE = PlanRow.state == PlanState.ACTIVE
_ACTIVE = select(PlanRow).where(_IS_ACTIVE).order_by(PlanRow.id)
_RUNNING = (
    select(PlanRow, JobRow)
    .join(JobRow, JobRow.plan == PlanRow.id)
    .where(_IS_ACTIVE, JobRow.watched, JobRow.grid_id.is_not(None))
)


def active_plans(session: Session) -> Sequence[PlanRow]:
    return session.scalars(_ACTIVE).all()


def running_jobs(session: Session) -> list[tuple[PlanRow, JobRow]]:
    """Each active plan that has a job in Grid Engine, with that job."""
    return [(plan, job) for plan, job in session.execute(_RUNNING)]


def jobs_of(session: Session, plan: PlanRow) -> Sequence[JobRow]:
    return session.scalars(select(JobRow).where(JobRow.plan == plan.id).order_by(JobRow.id)).all()


def payer(plan: PlanRow, job: JobRow | None, budget: Budget) -> Payer:
    project = plan.stages[plan.stage or 0].request.project or home_project(budget, plan.user)
    return Payer((job and job.grid_id) or 0, plan.user, project)
