from decimal import Decimal
from typing import Annotated, Literal

from fastapi import Form, Response

from gridburst.api.context import Id, Offset
from gridburst.budget import operations as budgets
from gridburst.common.errors import Conflict, GridburstError
from gridburst.common.units import micros
from gridburst.store.paging import Window
from gridburst.web.frame import PAGE_SIZE, Posted, TheVisit, Visit, go_to, page_router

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
) -> Response:
    try:
        budgets.answer(visit.site, visit.caller, id, answer == "approve", at_most=micros(amount))
    except Conflict as error:
        return _inbox(visit, 0, error)
    return go_to("/approvals")


@router.get("/spend")
def spend(visit: TheVisit) -> Response:
    totals: dict[str, dict[str, Decimal]] = {"project": {}, "user": {}}
    for each in budgets.spend(visit.site, visit.caller):
        for kind, name in (("project", each.project or "(none)"), ("user", each.user or "(none)")):
            totals[kind][name] = totals[kind].get(name, 0) + Decimal(each.spent)
    return visit.page(
        "spend.html", budgets=budgets.budgets(visit.site, visit.caller), totals=totals
    )


def _inbox(visit: Visit, offset: int, error: GridburstError | None = None) -> Response:
    history = budgets.list_approvals(visit.site, visit.caller, None, Window(PAGE_SIZE, offset))
    return visit.page("approvals.html", error, history=history, offset=offset)
