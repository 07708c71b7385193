"""What the API, the CLI and the dashboard show: money in dollars, moments in ISO 8601."""

from datetime import datetime
from typing import Annotated, Generic, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from gridburst.core.estimates import Source
from gridburst.core.states import ApprovalState, JobState, NodeState, PlanState
from gridburst.core.steering import Trouble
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
    plan: str | None = Field(validation_alias="plan_label", examples=["p3"])
    submitted_at: datetime
    finished_at: datetime | None


class Option(View):
    id: str = Field(examples=["cheapest"])
    pool: str | None
    nodes: int
    cost: Money = Field(description="the likeliest, for the whole plan")
    least_cost: Money
    most_cost: Money
    finish_at: datetime | None = Field(description="the likeliest; null if no end is in sight")
    earliest_at: datetime | None
    latest_at: datetime | None
    meets_deadline: bool = Field(description="whether even `latest_at` does")
    needs: Money = Field(description="what must be free under the caps, with nodes' prepaid leases")
    needs_approval: bool


class Stage(View):
    tasks: int
    task_runtime: int = Field(description="seconds, on average")
    source: Source = Field(description="where `task_runtime` comes from")


class Question(View):
    kind: Trouble
    text: str
    asked_at: datetime
    alternatives: list[Option]


class Plan(View):
    id: str = Field(examples=["p3"])
    state: PlanState
    reason: str | None = Field(description="of an offer: why nothing meets the deadline")
    name: str
    user: str
    deadline: datetime
    cap: Money | None
    stages: list[Stage]
    quoted_at: datetime
    options: list[Option]
    accepted: Option | None
    forecast: Option | None
    spent: Money
    jobs: list[str]
    question: Question | None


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


class Spend(View):
    project: str | None
    user: str
    spent: Money


class Approval(View):
    id: int
    state: ApprovalState
    scope: str
    amount: Money
    buys: str
    benefit: str = Field(default="", examples=["$15.00 more: done at 06:00 instead of 14:00"])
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
    bills_again_at: datetime | None = Field(default=None, description="null if by the second")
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
    tunnels: dict[str, bool] = Field(description="whether each of the VPN's is up, by address")
    notes: list[str] = Field(description="why waiting jobs got no node")
    alarms: list[str]


class Token(View):
    id: int
    user: str
    role: Role
    created_at: datetime
    revoked_at: datetime | None


class NewToken(Token):
    token: str = Field(description="shown this once")
