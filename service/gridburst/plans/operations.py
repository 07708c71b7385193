"""Look at plans, and answer their questions. To a member, another's plan does not exist."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from pydantic import Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from gridburst.auth.tokens import Caller
from gridburst.budget.totals import spent_by
from gridburst.common.errors import Conflict, Forbidden, NotFound
from gridburst.common.units import Micros, about
from gridburst.jobs import operations as jobs
from gridburst.plans.forecast.estimates import Estimate, Source
from gridburst.plans.options import Quote
from gridburst.plans.replan import Remedy, Terms, Trouble
from gridburst.plans.states import PlanState
from gridburst.plans.tables import PlanRow, jobs_of
from gridburst.site import Site
from gridburst.store import events
from gridburst.store.database import Database
from gridburst.store.paging import Money, Page, View, Window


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
    allowance: Money | None = Field(description="the most that its owner has agreed to, by now")
    late: bool = Field(description="whether one of its jobs ended after the deadline")
    forecast: Option | None
    spent: Money
    jobs: list[str]
    question: Question | None


def get_plan(database: Database, caller: Caller, name: str) -> Plan:
    with database.read() as session:
        return _view(session, visible(session, caller, name))


def list_plans(database: Database, caller: Caller, asking: bool, window: Window) -> Page[Plan]:
    """List accepted plans, newest first; with `asking`, only those with an open question."""
    query = select(PlanRow).where(PlanRow.state != PlanState.OFFERED).order_by(PlanRow.id.desc())
    if asking:
        query = query.where(PlanRow.state == PlanState.ACTIVE, PlanRow.trouble.is_not(None))
    if not caller.is_admin:
        query = query.where(PlanRow.user == caller.user)
    with database.read() as session:
        return window.of_query(session, query, lambda plan: _view(session, plan))


def answer(site: Site, caller: Caller, name: str, alternative: str, at_most: Micros | None) -> Plan:
    """Note the choice, which the next tick carries out. `at_most` is the price that was seen."""
    with site.database.write() as session:
        plan = visible(session, caller, name)
        if plan.user != caller.user:
            raise Forbidden(f"Only {plan.user} may answer for plan {plan.label}.")
        if not (quote := next((q for q in plan.alternatives if q.id == alternative), None)):
            open_ones = ", ".join(each.id for each in plan.alternatives)
            offered = f"now offers {open_ones}" if open_ones else "has no question open"
            raise Conflict(f"Plan {plan.label} {offered}.")
        if at_most is not None and quote.cost > at_most:
            raise Conflict(f"That would now cost {about(quote.cost)} in all. Look at it again.")
        _choose(plan, Remedy(alternative), quote)
        message = f"{caller.user} chose {alternative}, for about {about(quote.cost)} in all"
        events.note(session, plan.subject, message, site.clock.now())
        view = _view(session, plan)
    site.request_tick()
    return view


def cancel(site: Site, caller: Caller, name: str) -> Plan:
    """End a plan, and delete its job from Grid Engine. A repeat changes nothing."""
    with site.database.read() as session:
        plan = visible(session, caller, name)
    if plan.state not in (PlanState.ACTIVE, PlanState.CANCELLED):
        raise Conflict(f"Plan {plan.label} is {plan.state}, so there is nothing to cancel.")
    # Its jobs go first, since a tick would end the plan then, but not the other way round.
    cancel_jobs(site, caller, plan)
    end(site, plan, PlanState.CANCELLED, f"asked for by {caller.user}")
    cancel_jobs(site, caller, plan)  # a tick may have submitted the next meanwhile
    return get_plan(site.database, caller, name)


def cancel_jobs(site: Site, caller: Caller, plan: PlanRow) -> None:
    with site.database.read() as session:
        live = [job.label for job in jobs_of(session, plan) if job.watched]
    for job in live:
        with suppress(Conflict):  # it has just ended
            jobs.cancel(site, caller, job)


def end(site: Site, seen: PlanRow, state: PlanState, reason: str) -> None:
    """End a plan, unless that has been done."""
    with site.database.write() as session:
        plan = session.get_one(PlanRow, seen.id)
        if plan.state is PlanState.ACTIVE:
            events.transition(session, plan, state, reason, site.clock.now())
            plan.submissions = None
            close_question(plan)


def correct_estimate(database: Database, seen: PlanRow, estimate: Estimate) -> None:
    """Replace the run time of the stage that is running. The next tick forecasts from it."""
    with database.write() as session:
        plan = session.get_one(PlanRow, seen.id)
        stages = [*plan.stages]
        stages[seen.stage] = replace(stages[seen.stage], estimate=estimate)
        plan.stages = stages


def visible(session: Session, caller: Caller, name: str) -> PlanRow:
    match = re.fullmatch(r"p([0-9]{1,15})", name)
    plan = session.get(PlanRow, int(match[1])) if match else None
    if not plan or not (caller.is_admin or plan.user == caller.user):
        raise NotFound(f"There is no plan {name} of yours. An offer is kept for a day.")
    return plan


def close_question(plan: PlanRow) -> None:
    plan.trouble = plan.question = plan.asked_at = None
    plan.alternatives = []


def _choose(plan: PlanRow, remedy: Remedy, quote: Quote) -> None:
    assert plan.terms
    if plan.trouble is Trouble.FAILED:
        plan.on_failure = remedy
    elif remedy in (Remedy.RESTART, Remedy.REPLACE, Remedy.WAIT):
        plan.on_stuck = remedy
    if remedy in (Remedy.RESTART, Remedy.REPLACE) and not plan.stages[plan.stage].reruns:
        plan.on_failure = Remedy.RERUN
    if remedy is Remedy.BE_LATE:
        allowance = max(plan.terms.allowance, quote.most_cost)
        plan.terms = replace(plan.terms, allowance=allowance, keeps_deadline=False)
    elif remedy not in (Remedy.WAIT, Remedy.LEAVE):
        plan.terms = Terms(quote.pool, quote.width, quote.most_cost, quote.meets_deadline)
    plan.forecast, plan.answers = quote, plan.answers + 1
    close_question(plan)


def _view(session: Session, plan: PlanRow) -> Plan:
    own = jobs_of(session, plan)
    distinct = {(quote.pool, quote.width): quote for quote in reversed(plan.quotes)}
    question = plan.trouble and {
        "kind": plan.trouble,
        "text": plan.question,
        "asked_at": plan.asked_at,
        "alternatives": plan.alternatives,
    }
    estimates = [stage.estimate for stage in plan.stages]
    estimates[plan.stage] = plan.estimate
    return Plan.model_validate(
        {
            **{name: getattr(plan, name) for name in ("state", "reason", "name", "user", "cap")},
            "id": plan.label,
            "deadline": plan.deadline,
            "quoted_at": plan.quoted_at,
            "stages": [
                {"tasks": stage.tasks, "task_runtime": round(each.seconds), "source": each.source}
                for stage, each in zip(plan.stages, estimates, strict=True)
            ],
            "options": [quote for quote in plan.quotes if quote in distinct.values()],
            "accepted": plan.accepted,
            "allowance": plan.terms and plan.terms.allowance,
            "late": any((job.finished_at or 0) > plan.deadline for job in own),
            "forecast": plan.forecast if plan.state is PlanState.ACTIVE else None,
            "spent": spent_by(session, own),
            "jobs": [job.label for job in own],
            "question": question,
        }
    )
