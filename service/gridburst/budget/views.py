"""Budgets and approvals, as the API shows them."""

from datetime import datetime

from pydantic import Field

from gridburst.common.states import ApprovalState
from gridburst.common.views import Money, View


class Budget(View):
    scope: str
    cap: Money
    approved: Money
    spent: Money
    reserved: Money
    period_start: datetime | None = Field(description="null for a job's cap, which has no period")
    period_end: datetime | None


class Spend(View):
    project: str | None
    user: str
    spent: Money


class Approval(View):
    id: int
    state: ApprovalState
    scope: str
    amount: Money
    buys: str
    benefit: str = Field(default="", examples=["$15.00 more: done at 06:00 instead of 14:00"])
    jobs: list[int] = Field(description="Grid Engine's job numbers")
    reason: str
    created_at: datetime
    expires_at: datetime
    closed_at: datetime | None
    closed_by: str | None
    may_answer: bool = False
