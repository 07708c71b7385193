from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

from fastapi import Form, Response

from gridburst.api.context import NO_NUL, Id, Offset
from gridburst.budget import answers
from gridburst.budget import operations as budgets
from gridburst.cluster.tasks import Tasks
from gridburst.common.errors import Conflict, GridburstError
from gridburst.common.units import micros
from gridburst.store.paging import Window
from gridburst.web.frame import PAGE_SIZE, Posted, TheVisit, Visit, go_to, page_router

ALL_PAYERS = Window(limit=100_000)
DEAREST_JOBS = Window(limit=20)
_JOB_LIST = r"^(\d{1,15}(-\d{1,15})?(, |$))*$"

router = page_router()


@router.get("/approvals")
def inbox(visit: TheVisit, offset: Offset = 0) -> Response:
    return _inbox(visit, offset)


@router.post("/approvals/{id}/{answer}")
def answer_approval(
    visit: Posted,
    id: Id,
    answer: Literal["approve", "deny"],
    amount: Annotated[Decimal, Form(ge=0, le=10**12)] = Decimal(0),
    jobs: Annotated[str, Form(pattern=_JOB_LIST)] = "",
) -> Response:
    shown = answers.Shown(micros(amount), Tasks.parse(jobs) if jobs else None)
    try:
        answers.answer(visit.site, visit.caller, id, answer == "approve", shown)
    except Conflict as error:
        return _inbox(visit, 0, error)
    return go_to("/approvals")


@router.get("/spend")
def spend(
    visit: TheVisit, since: date | Literal[""] = "", before: date | Literal[""] = ""
) -> Response:
    site, caller, days = visit.site, visit.caller, budgets.Days(since or None, before or None)
    totals: dict[str, dict[str, Decimal]] = {"project": {}, "user": {}}
    for each in budgets.spend(site, caller, ALL_PAYERS, days).items:
        for kind, name in (("project", each.project or "(none)"), ("user", each.user or "(site)")):
            totals[kind][name] = totals[kind].get(name, 0) + Decimal(each.spent)
    traffic: dict[str, Decimal] = {}
    for sent in budgets.list_traffic(site, caller, ALL_PAYERS, days, "user").items:
        name = sent.project or "(none)"
        traffic[name] = traffic.get(name, 0) + Decimal(sent.estimate)
    return visit.page(
        "spend.html",
        traffic=traffic,
        senders=budgets.list_traffic(site, caller, DEAREST_JOBS, days, "job").items,
        budgets=budgets.budgets(site, caller),
        totals=totals,
        jobs=budgets.spend(site, caller, DEAREST_JOBS, days, by="job").items,
        days=days,
    )


@router.post("/spend/top-up")
def top_up(
    visit: Posted,
    scope: Annotated[str, Form(max_length=100, pattern=NO_NUL)],
    amount: Annotated[Decimal, Form(ge=0, le=10**9)],
) -> Response:
    budgets.top_up(visit.site, visit.caller, scope.strip(), micros(amount))
    return go_to("/spend")


def _inbox(visit: Visit, offset: int, error: GridburstError | None = None) -> Response:
    history = answers.list_approvals(visit.site, visit.caller, None, Window(PAGE_SIZE, offset))
    return visit.page("approvals.html", error, history=history, offset=offset)
