"""The submit form, and a plan from its offer to its end."""

import uuid
from decimal import Decimal
from typing import Annotated

from fastapi import Form, Response
from pydantic import BaseModel, Field, ValidationError

from gridburst.api.bodies import NewJob, NewPlan
from gridburst.api.context import Name
from gridburst.api.problems import describe
from gridburst.api.turns import in_turn
from gridburst.autoscaler import operations as autoscaler
from gridburst.common.deadlines import parse_deadline, parse_runtime
from gridburst.common.errors import Conflict, GridburstError, Invalid
from gridburst.common.units import micros
from gridburst.grid.helpers import unix_account
from gridburst.jobs.submit import submit
from gridburst.plans import operations as plans
from gridburst.plans import quotes
from gridburst.plans.replan import Remedy
from gridburst.store.paging import Window
from gridburst.web import charts
from gridburst.web.frame import Posted, TheVisit, Visit, go_to, page_router

router = page_router()


class Typed(BaseModel):
    """The form as it was typed, so that it can be shown again."""

    script: str = ""
    name: str = "job.sh"
    workdir: str = ""
    deadline: str = ""
    runtime: str = ""
    cap: str = ""
    key: str = Field(default_factory=lambda: uuid.uuid4().hex, pattern=r"^\w{1,64}$")


@router.get("/submit")
def form(visit: TheVisit) -> Response:
    return visit.page("submit.html", typed=Typed(workdir=unix_account(visit.caller.user).pw_dir))


@router.post("/submit")
@in_turn
def send(visit: Posted, typed: Annotated[Typed, Form()]) -> Response:
    try:
        return go_to(_send(visit, typed))
    except ValidationError as error:
        return visit.page("submit.html", Invalid(describe(error.errors())), typed=typed)
    except GridburstError as error:
        return visit.page("submit.html", error, typed=typed)


@router.get("/plans/{id}")
def plan_page(visit: TheVisit, id: Name) -> Response:
    return _plan_page(visit, id)


@router.post("/plans/{id}/accept")
@in_turn
def accept(visit: Posted, id: Name, option: Annotated[str, Form()]) -> Response:
    try:
        return go_to(f"/jobs/{quotes.accept(visit.site, visit.caller, id, option).id}")
    except Conflict as error:
        return _plan_page(visit, id, error)


@router.post("/plans/{id}/answer")
def answer(
    visit: Posted,
    id: Name,
    option: Annotated[Remedy, Form()],
    cost: Annotated[Decimal, Form(ge=0, le=10**12)],
) -> Response:
    try:
        plan = plans.answer(visit.site, visit.caller, id, option, micros(cost))
    except Conflict as error:
        return _plan_page(visit, id, error)
    return go_to(f"/plans/{plan.id}")


def _send(visit: Visit, typed: Typed) -> str:
    site, caller = visit.site, visit.caller
    fields = {
        "script": typed.script.replace("\r\n", "\n"),  # which is how browsers send every line
        "name": typed.name.strip(),
        "workdir": typed.workdir.strip(),
        "cap": typed.cap.strip().removeprefix("$") or None,
    }
    if not typed.deadline.strip():
        job = NewJob.model_validate(fields)
        return f"/jobs/{submit(site, caller, job.submission(job), job.cap_micros, typed.key).label}"
    deadline = parse_deadline(typed.deadline, site.clock.now())
    runtime = parse_runtime(typed.runtime) if typed.runtime.strip() else None
    plan = NewPlan.model_validate(fields | {"deadline": 1, "task_runtime": runtime})
    return f"/plans/{quotes.offer(site, caller, plan.steps(), deadline, plan.cap_micros).id}"


def _plan_page(visit: Visit, name: str, error: GridburstError | None = None) -> Response:
    plan = plans.get_plan(visit.site, visit.caller, name)
    figure = charts.cost_against_finish(plan) if plan.options and not plan.accepted else None
    events = autoscaler.list_events(visit.site, visit.caller, plan.id, Window(50)).items
    return visit.page("plan.html", error, plan=plan, figure=figure, events=events)
