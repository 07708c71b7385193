"""What the API, the CLI and the dashboard show: money in dollars, moments in ISO 8601."""

from datetime import datetime
from typing import Annotated, Generic, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from gridburst.core.states import ApprovalState, JobState, NodeState
from gridburst.core.units import dollars
from gridburst.store.tables import Role

Money = Annotated[
    str,
    BeforeValidator(lambda value: dollars(value) if isinstance(value, int) else value),
    Field(description="US dollars, as an exact decimal", examples=["12.50"]),
]
Item = TypeVar("Item")


class View(BaseModel):
    model_config = ConfigDict(from_attributes=True, frozen=True)


class Page(View, Generic[Item]):
    items: list[Item]
    next_offset: int | None = None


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
    submitted_at: datetime
    finished_at: datetime | None


class Explanation(View):
    grid_id: int
    seen: bool = Field(description="false if the job is newer than the last tick; ask again soon")
    reason: str
    node_would_help: bool
    next_step: str
    as_of: datetime


class Task(View):
    task: int | None
    state: JobState
    reason: str | None
    exit_status: int | None
    host: str | None


class Budget(View):
    scope: str
    cap: Money
    approved: Money
    spent: Money
    reserved: Money
    period_start: datetime | None = Field(description="null for a job's cap, which has no period")
    period_end: datetime | None


class Approval(View):
    id: int
    state: ApprovalState
    scope: str
    amount: Money
    buys: str
    jobs: list[int] = Field(description="Grid Engine's job numbers")
    reason: str
    created_at: datetime
    expires_at: datetime
    closed_at: datetime | None
    closed_by: str | None
    may_answer: bool = False


class Node(View):
    id: str
    state: NodeState
    reason: str
    pool: str
    host: str | None
    instance_id: str | None
    slots: int
    slots_used: int = 0
    cost: Money = "0.00"
    launched_at: datetime
    lease_until: datetime
    ended_at: datetime | None


class Event(View):
    id: int
    at: datetime
    subject: str
    state: str | None
    message: str


class Status(View):
    ticked_at: datetime | None
    healthy: bool
    paused_because: str | None
    failed_boots: int
    pending_approvals: int
    tasks: dict[str, int] | None = Field(description="the whole queue; null if it is unreadable")
    nodes: dict[NodeState, int]
    notes: list[str] = Field(description="why waiting jobs got no node")
    alarms: list[str]


class Token(View):
    id: int
    user: str
    role: Role
    created_at: datetime
    revoked_at: datetime | None
