from datetime import date
from decimal import Decimal

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from gridburst.api.context import Id, TheCaller, TheSite, TheWindow
from gridburst.budget import operations as budgets
from gridburst.common.states import ApprovalState
from gridburst.common.units import micros
from gridburst.store.paging import Page

router = APIRouter(tags=["money"])


class Consent(BaseModel):
    amount: Decimal | None = Field(
        default=None, ge=0, le=10**12, description="refuse if the request has grown beyond this"
    )


@router.get("/budget")
def get_budget(site: TheSite, caller: TheCaller) -> budgets.Budget:
    """The site's budget in the present period."""
    return budgets.budgets(site, caller)[0]


@router.get("/budgets")
def list_budgets(site: TheSite, caller: TheCaller, window: TheWindow) -> Page[budgets.Budget]:
    """The site's budget, and those of projects, users and jobs."""
    return window.of_list(budgets.budgets(site, caller), lambda budget: budget)


@router.get("/spend")
def list_spend(site: TheSite, caller: TheCaller, window: TheWindow) -> Page[budgets.Spend]:
    """By project and user, in the present period."""
    return window.of_list(budgets.spend(site, caller), lambda spend: spend)


@router.get("/approvals")
def list_approvals(
    site: TheSite, caller: TheCaller, window: TheWindow, state: ApprovalState | None = None
) -> Page[budgets.Approval]:
    return budgets.list_approvals(site, caller, state, window)


@router.post("/approvals/{id}/approve")
def approve(
    site: TheSite, caller: TheCaller, id: Id, consent: Consent | None = None
) -> budgets.Approval:
    at_most = micros(consent.amount) if consent and consent.amount is not None else None
    return budgets.answer(site, caller, id, approve=True, at_most=at_most)


@router.post("/approvals/{id}/deny")
def deny(site: TheSite, caller: TheCaller, id: Id) -> budgets.Approval:
    return budgets.answer(site, caller, id, approve=False)


@router.get("/ledger.csv", response_class=Response)
def export_ledger(
    site: TheSite, caller: TheCaller, since: date | None = None, before: date | None = None
) -> Response:
    return Response(budgets.ledger_csv(site, caller, since, before), media_type="text/csv")
