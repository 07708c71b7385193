from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

from fastapi import Form, Response

from gridburst.api.context import NO_NUL, Id, Offset
from gridburst.budget import answers
from gridburst.budget import operations as budgets
from gridburst.cluster.tasks import Tasks
from gridburst.common.billing import period_end, period_start
from gridburst.common.errors import Invalid
from gridburst.common.units import Moment, about, micros, utc
from gridburst.store.paging import Window
from gridburst.web.filters import PAGE_SIZE
from gridburst.web.frame import Posted, TheVisit, Visit, go_to
from gridburst.web.routing import page_router

ALL_PAYERS = Window(limit=100_000)
DEAREST_JOBS = Window(limit=20)
_JOB_LIST = r"^(\d{1,15}(-\d{1,15})?(, \d{1,15}(-\d{1,15})?)*)?$"

Day = date | Literal[""]

router = page_router()


@router.get("/approvals")
def inbox(visit: TheVisit, offset: Offset = 0) -> Response:
    history = answers.list_approvals(visit.site, visit.caller, None, Window(PAGE_SIZE, offset))
    return visit.page("approvals.html", history=history)


@router.post("/approvals/{id}/{answer}")
def answer_approval(
    visit: Posted,
    id: Id,
    answer: Literal["approve", "deny"],
    amount: Annotated[Decimal, Form(ge=0, le=10**12)] = Decimal(0),
    jobs: Annotated[str, Form(pattern=_JOB_LIST)] = "",
) -> Response:
    shown = answers.Shown(micros(amount), Tasks.parse(jobs) if jobs else None)
    if answer == "deny":
        terms = "Its jobs wait for local slots, and any that have run out of money are stopped."
        visit.ask_first(f"Deny this request for {about(shown.amount or 0)}? {terms}", "Deny it")
    answers.answer(visit.site, visit.caller, id, answer == "approve", shown)
    return go_to("/approvals")


@router.get("/spend")
def spend(visit: TheVisit, since: Day = "", before: Day = "") -> Response:
    site, caller, days = visit.site, visit.caller, _days(since, before)
    totals: dict[str, dict[str, Decimal]] = {"project": {}, "user": {}}
    for each in budgets.spend(site, caller, ALL_PAYERS, days).items:
        for kind, name in (("project", each.project or "(none)"), ("user", each.user or "(site)")):
            totals[kind][name] = totals[kind].get(name, 0) + Decimal(each.spent)
    traffic: dict[str, Decimal] = {}
    for sent in budgets.list_traffic(site, caller, ALL_PAYERS, days, "user").items:
        name = sent.project or "(none)"
        traffic[name] = traffic.get(name, 0) + Decimal(sent.estimate)
    start, end = days.moments(site)
    return visit.page(
        "spend.html",
        first_day=utc(start).date(),
        end_day=utc(end).date(),
        earlier=_period_around(visit, start - 1) if start > 0 else None,
        later=_period_around(visit, end) if 0 < end <= site.clock.now() else None,
        typed=visit.typed,
        traffic=traffic,
        senders=budgets.list_traffic(site, caller, DEAREST_JOBS, days, "job").items,
        budgets=budgets.budgets(site, caller),
        totals=totals,
        jobs=budgets.spend(site, caller, DEAREST_JOBS, days, by="job").items,
    )


@router.post("/spend/top-up")
def top_up(
    visit: Posted,
    scope: Annotated[str, Form(max_length=100, pattern=NO_NUL)],
    amount: Annotated[Decimal, Form(ge=0, le=10**9)],
) -> Response:
    budget = budgets.top_up(visit.site, visit.caller, scope.strip(), micros(amount))
    return visit.done("/spend", f"The {budget.scope} budget has {about(micros(amount))} more.")


@router.get("/spend.csv")
def export(visit: TheVisit, since: Day = "", before: Day = "") -> Response:
    days = _days(since, before)
    name = "spend-{}-to-{}.csv".format(*(utc(at).date() for at in days.moments(visit.site)))
    return Response(
        budgets.ledger_csv(visit.site, visit.caller, days),
        media_type="text/csv",
        headers={"Content-Disposition": f'attachment; filename="{name}"'},
    )


def _days(since: Day, before: Day) -> budgets.Days:
    if any(day and not 1970 <= day.year < 9999 for day in (since, before)):
        raise Invalid("Give days from the years 1970 to 9998.")
    return budgets.Days(since or None, before or None)


def _period_around(visit: Visit, moment: Moment) -> dict[str, date]:
    period = visit.site.settings.budget.period
    start, end = period_start(period, moment), period_end(period, moment)
    return {"since": utc(start).date(), "before": utc(end).date()}
