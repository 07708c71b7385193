"""Plans, as the API shows them."""

from datetime import datetime

from pydantic import Field

from gridburst.common.views import Money, View
from gridburst.plans.forecast.estimates import Source
from gridburst.plans.replan import Trouble
from gridburst.plans.states import PlanState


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
