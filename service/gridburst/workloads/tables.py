"""Surveys and trainings. Their results stay in their owners' folders."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any

from sqlalchemy import ForeignKey, Text, cast, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from gridburst.plans import tables as plans
from gridburst.plans.tables import PlanRow
from gridburst.store.columns import Row, Value
from gridburst.store.job_tables import JobRow


class Kind(StrEnum):
    SURVEY = "survey"
    TRAINING = "training"


class WorkloadRow(Row):
    """A survey or training. Either a plan runs its jobs, or the columns after `plan` do."""

    __tablename__ = "workloads"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    kind: Mapped[Kind]
    user: Mapped[str] = mapped_column(index=True)
    out: Mapped[str]
    epochs: Mapped[int | None]  # that a training is to run, if that was recorded
    plan: Mapped[int | None] = mapped_column(ForeignKey("plans.id", ondelete="CASCADE"), index=True)

    cap: Mapped[int | None]
    jobs: Mapped[list[str]] = mapped_column(default=list)  # their labels
    to_submit: Mapped[list[Any] | None] = mapped_column(Value(list[Any]))
    stopped_because: Mapped[str | None]

    @property
    def label(self) -> str:
        return f"{self.kind[0]}{self.id}"

    @property
    def subject(self) -> str:
        return f"{self.kind} {self.label}"


def jobs_of(session: Session, workload: WorkloadRow) -> Sequence[JobRow]:
    if workload.plan:
        return plans.jobs_of(session, session.get_one(PlanRow, workload.plan))
    numbered = JobRow.number.in_([int(label[1:]) for label in workload.jobs])
    return session.scalars(select(JobRow).where(numbered).order_by(JobRow.id)).all()


def workload_of(session: Session, job: JobRow) -> WorkloadRow | None:
    listed = cast(WorkloadRow.jobs, Text).contains(f'"{job.label}"')
    has_it = WorkloadRow.plan == job.plan if job.plan else listed
    return session.scalar(select(WorkloadRow).where(WorkloadRow.user == job.user, has_it))
