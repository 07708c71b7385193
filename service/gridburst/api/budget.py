from datetime import date
from decimal import Decimal
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from pydantic import BaseModel, Field

from gridburst.api.context import LARGEST_NUMBER, Id, Name, TheCaller, TheSite, TheWindow
from gridburst.budget import answers
from gridburst.budget import operations as budgets
from gridburst.common.states import ApprovalState
from gridburst.common.units import micros
from gridburst.store.paging import Page

router = APIRouter(tags=["money"])


class Consent(BaseModel):
    """The request as you saw it, so that your answer applies to no more."""

    amount: Decimal | None = Field(
        default=None, ge=0, le=10**12, description="refuse if the request has grown beyond this"
    )
    jobs: list[int] | None = Field(default=None, description="answer only for these")

    def shown(self) -> answers.Shown:
        amount = None if self.amount is None else micros(self.amount)
        return answers.Shown(amount, None if self.jobs is None else set(self.jobs))


class TopUp(BaseModel):
    amount: Decimal = Field(ge=0, le=10**9, decimal_places=6)


async def _days(since: date | None = None, before: date | None = None) -> budgets.Days:
    return budgets.Days(since, before)


TheDays = Annotated[budgets.Days, Depends(_days)]


@router.get("/budget")
def get_budget(site: TheSite, caller: TheCaller) -> budgets.Budget:
    """The site's budget in the present period."""
    return budgets.budgets(site, caller)[0]


@router.get("/budgets")
def list_budgets(site: TheSite, caller: TheCaller, window: TheWindow) -> Page[budgets.Budget]:
    """The site's budget, and those of projects, users and jobs."""
    return window.of_list(budgets.budgets(site, caller), lambda budget: budget)


@router.post("/budgets/{scope}/top-up")
def top_up(site: TheSite, caller: TheCaller, scope: Name, body: TopUp) -> budgets.Budget:
    """Add to a budget for this period, and undo its denials."""
    return budgets.top_up(site, caller, scope, micros(body.amount))


@router.get("/spend")
def list_spend(
    site: TheSite,
    caller: TheCaller,
    window: TheWindow,
    days: TheDays,
    by: budgets.Grouping = "user",
    job: Annotated[int | None, Query(ge=1, le=LARGEST_NUMBER)] = None,
) -> Page[budgets.Spend]:
    """By project and user, or by job too. By default the present period, or all of one `job`."""
    return budgets.spend(site, caller, window, days, by, job)


@router.get("/traffic")
def list_traffic(
    site: TheSite,
    caller: TheCaller,
    window: TheWindow,
    days: TheDays,
    by: budgets.Grouping = "user",
) -> Page[budgets.Traffic]:
    """What nodes have sent, and its likely cost, which no cap covers."""
    return budgets.list_traffic(site, caller, window, days, by)


@router.get("/approvals")
def list_approvals(
    site: TheSite, caller: TheCaller, window: TheWindow, state: ApprovalState | None = None
) -> Page[answers.Approval]:
    return answers.list_approvals(site, caller, state, window)


@router.post("/approvals/{id}/approve")
def approve(
    site: TheSite, caller: TheCaller, id: Id, consent: Consent | None = None
) -> answers.Approval:
    return answers.answer(site, caller, id, True, (consent or Consent()).shown())


@router.post("/approvals/{id}/deny")
def deny(
    site: TheSite, caller: TheCaller, id: Id, consent: Consent | None = None
) -> answers.Approval:
    return answers.answer(site, caller, id, False, (consent or Consent()).shown())


@router.get("/ledger.csv", response_class=Response)
def export_ledger(site: TheSite, caller: TheCaller, days: TheDays) -> Response:
    return Response(budgets.ledger_csv(site, caller, days), media_type="text/csv")
