from decimal import Decimal
from typing import Annotated

from fastapi import APIRouter
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from gridburst.api.context import Name, TheCaller, TheSite, TheWindow
from gridburst.api.jobs import NewJob, Script
from gridburst.api.turns import in_turn, in_turn_to_cancel
from gridburst.common.units import DAY, Moment, micros
from gridburst.jobs.operations import Job
from gridburst.plans import operations as plans
from gridburst.plans import quotes
from gridburst.plans.operations import Plan
from gridburst.plans.quotes import Step
from gridburst.plans.replan import Remedy
from gridburst.store.paging import Page

MOST_STAGES = 10
TaskRuntime = Annotated[
    float | None,
    Field(gt=0, le=366 * DAY, description="the seconds that one task takes, on average"),
]
Deadline = Annotated[
    Annotated[float, Field(strict=True, gt=0, le=366 * DAY)] | AwareDatetime,
    Field(
        union_mode="left_to_right",
        description="a moment with its time zone, or seconds from now",
        examples=[3600],
    ),
]

router = APIRouter(prefix="/plans", tags=["plans"])


def moment_of(deadline: Deadline, now: Moment) -> Moment:
    return int(now + deadline if isinstance(deadline, float) else deadline.timestamp())


class LaterJob(Script):
    task_runtime: TaskRuntime = None


class NewPlan(NewJob):
    deadline: Deadline
    task_runtime: TaskRuntime = None
    then: list[LaterJob] = Field(
        default=[],
        max_length=MOST_STAGES - 1,
        description="each is submitted once the one before it has succeeded",
    )

    def deadline_from(self, now: Moment) -> Moment:
        return moment_of(self.deadline, now)

    def steps(self) -> list[Step]:
        jobs: list[NewPlan | LaterJob] = [self, *self.then]
        return [Step(job.submission(self), job.task_runtime) for job in jobs]


class Choice(BaseModel):
    model_config = ConfigDict(extra="forbid")

    option: str = Field(max_length=100, examples=["cheapest"])


class Answer(BaseModel):
    model_config = ConfigDict(extra="forbid")

    alternative: Remedy
    cost: Decimal | None = Field(
        default=None, ge=0, le=10**12, description="refuse if it would now cost more than this"
    )


@router.post("", status_code=201)
@in_turn
def offer_plan(site: TheSite, caller: TheCaller, plan: NewPlan) -> Plan:
    """Price the ways to meet a deadline. Nothing runs until one of them is accepted."""
    deadline = plan.deadline_from(site.clock.now())
    return quotes.offer(site, caller, plan.steps(), deadline, plan.cap_micros)


@router.get("")
def list_plans(
    site: TheSite, caller: TheCaller, window: TheWindow, asking: bool = False
) -> Page[Plan]:
    """Accepted plans; with `asking`, those that have a question open."""
    return plans.list_plans(site.database, caller, asking, window)


@router.get("/{id}")
def get_plan(site: TheSite, caller: TheCaller, id: Name) -> Plan:
    return plans.get_plan(site.database, caller, id)


@router.post("/{id}/accept", status_code=201)
@in_turn
def accept_plan(site: TheSite, caller: TheCaller, id: Name, choice: Choice) -> Job:
    """Submit its first job. 409 means that the option has got worse: read the plan again."""
    return quotes.accept(site, caller, id, choice.option)


@router.post("/{id}/answer")
def answer_question(site: TheSite, caller: TheCaller, id: Name, answer: Answer) -> Plan:
    at_most = None if answer.cost is None else micros(answer.cost)
    return plans.answer(site, caller, id, answer.alternative, at_most)


@router.post("/{id}/cancel")
@in_turn_to_cancel
def cancel_plan(site: TheSite, caller: TheCaller, id: Name) -> Plan:
    """End it, and delete its job from Grid Engine."""
    return plans.cancel(site, caller, id)
