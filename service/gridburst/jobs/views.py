"""Jobs and tasks, as the API shows them."""

from datetime import datetime

from pydantic import Field

from gridburst.common.states import JobState
from gridburst.common.views import Money, View


class Job(View):
    id: str = Field(validation_alias="label", examples=["j7"])
    grid_id: int | None
    name: str
    user: str
    workdir: str
    state: JobState
    reason: str | None
    task_counts: dict[JobState, int]
    cap: Money | None
    plan: str | None = Field(validation_alias="plan_label", examples=["p3"])
    submitted_at: datetime
    finished_at: datetime | None


class Task(View):
    task: int | None
    state: JobState
    reason: str | None
    exit_status: int | None
    host: str | None
