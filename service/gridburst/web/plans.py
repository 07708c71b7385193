"""A plan, from its offer to its end."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any

from fastapi import Form, Response

from gridburst.api.context import Name, Offset
from gridburst.api.plans import NewPlan
from gridburst.api.turns import in_turn, in_turn_to_cancel
from gridburst.autoscaler import operations as autoscaler
from gridburst.common.deadlines import parse_deadline, parse_runtime
from gridburst.common.units import micros, utc
from gridburst.plans import operations as plans
from gridburst.plans import quotes
from gridburst.plans.replan import Remedy
from gridburst.plans.wording import LABELS, SOURCES
from gridburst.store.paging import Window
from gridburst.web.charts import Figure, local, series
from gridburst.web.filters import PAGE_SIZE, templates
from gridburst.web.frame import Posted, TheVisit, Visit, go_to
from gridburst.web.routing import page_router

router = page_router()
templates.globals.update(LABELS=LABELS, SOURCES=SOURCES)


@router.get("/plans")
def plan_list(visit: TheVisit, offset: Offset = 0) -> Response:
    found = plans.list_plans(visit.site.database, visit.caller, False, Window(PAGE_SIZE, offset))
    return visit.page("plans.html", plans=found)


@router.get("/plans/{id}")
def plan_page(visit: TheVisit, id: Name) -> Response:
    plan, figure = plans.get_plan(visit.site.database, visit.caller, id), None
    if not plan.accepted:
        plan = _as_of(plan, utc(visit.site.clock.now()))
        figure = _cost_against_finish(plan) if plan.options else None
    events = autoscaler.list_events(visit.site, visit.caller, plan.id, Window(50)).items
    return visit.page("plan.html", plan=plan, figure=figure, events=events)


@router.post("/plans/{id}/accept")
@in_turn
def accept(visit: Posted, id: Name, option: Annotated[str, Form()]) -> Response:
    return go_to(f"/jobs/{quotes.accept(visit.site, visit.caller, id, option).id}")


@router.post("/plans/{id}/answer")
def answer(
    visit: Posted,
    id: Name,
    option: Annotated[Remedy, Form()],
    cost: Annotated[Decimal, Form(ge=0, le=10**12)],
) -> Response:
    plan = plans.answer(visit.site, visit.caller, id, option, micros(cost))
    return go_to(f"/plans/{plan.id}")


@router.post("/plans/{id}/cancel")
@in_turn_to_cancel
def cancel(visit: Posted, id: Name) -> Response:
    plan = plans.get_plan(visit.site.database, visit.caller, id)
    loss = "Its running tasks are killed, and no later job is submitted."
    visit.ask_first(f"Cancel plan {plan.id} ({plan.name})? {loss}", "Cancel it")
    return go_to(f"/plans/{plans.cancel(visit.site, visit.caller, id).id}")


def offer(visit: Visit, fields: dict[str, Any], deadline: str, runtime: str) -> str:
    """Price the job of the submit form, and return the path of its offer."""
    moment = parse_deadline(deadline, visit.site.clock.now())
    seconds = parse_runtime(runtime) if runtime.strip() else None
    plan = NewPlan.model_validate(fields | {"deadline": 1, "task_runtime": seconds})
    offered = quotes.offer(visit.site, visit.caller, plan.steps(), moment, plan.cap_micros)
    return f"/plans/{offered.id}"


def page_values(visit: Visit, template: str, values: dict[str, Any]) -> dict[str, Any]:
    """Add the open questions to every page, and a job's plan to its page."""
    site, caller, name = visit.site, visit.caller, template == "job.html" and values["job"].plan
    asking = plans.list_plans(site.database, caller, True, Window(20)).items
    return {"asking": asking, "plan": plans.get_plan(site.database, caller, name) if name else None}


def _as_of(offer: plans.Plan, now: datetime) -> plans.Plan:
    """Nothing of an offer runs until it is chosen, so its finishes slip as it waits."""
    waited, options = now - offer.quoted_at, []
    for option in offer.options if now < offer.deadline else ():
        names = ("earliest_at", "finish_at", "latest_at")
        later = {name: at + waited for name in names if (at := getattr(option, name))}
        in_time = option.meets_deadline and later["latest_at"] <= offer.deadline
        options.append(option.model_copy(update=later | {"meets_deadline": in_time}))
    reason = offer.reason if now < offer.deadline else "The deadline has passed. Submit it again."
    return offer.model_copy(update={"options": options, "reason": reason})


def _cost_against_finish(plan: plans.Plan) -> Figure:
    points = [_option(option) for option in plan.options]
    dearest = max(float(option.most_cost) for option in plan.options) or 1
    deadline = [local(plan.deadline)] * 2
    return {
        "data": [*points, series("Deadline", deadline, [0, dearest], "ink", dash="dash", width=1)],
        "layout": {
            "xaxis": {"type": "date", "title": {"text": "Finish"}},
            "yaxis": {"tickprefix": "$", "title": {"text": "Cost"}},
            "hovermode": "closest",
        },
    }


def _option(option: plans.Option) -> Figure:
    assert option.earliest_at and option.finish_at and option.latest_at
    cost = float(option.cost)
    colour = {"cheapest": "--good", "fastest": "--accent", "overrun": "--warn"}.get(option.id)
    colour = colour or "--quiet"

    def bar(below: float, above: float) -> Figure:
        return {"symmetric": False, "arrayminus": [below], "array": [above], "thickness": 1}

    sooner, later = option.finish_at - option.earliest_at, option.latest_at - option.finish_at
    return {
        "name": LABELS[option.id],
        "x": [local(option.finish_at)],
        "y": [cost],
        "mode": "markers",
        "cliponaxis": False,
        "marker": {"color": colour, "size": 11},
        "error_x": bar(sooner.total_seconds() * 1000, later.total_seconds() * 1000),
        "error_y": bar(cost - float(option.least_cost), float(option.most_cost) - cost),
    }
