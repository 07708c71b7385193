"""Budgets, and the answers to requests to overrun them."""

import csv
import io
from datetime import UTC, date, datetime, time

from pydantic import Field
from sqlalchemy import ColumnElement, or_, select, true
from sqlalchemy.orm import Session

from gridburst.auth.tokens import Caller
from gridburst.budget import approvals, ledger, totals
from gridburst.budget.approvals import describe_benefit
from gridburst.budget.scopes import SITE, Scope
from gridburst.clock import Clock
from gridburst.common.billing import period_end, period_start
from gridburst.common.errors import Conflict, Forbidden, NotFound
from gridburst.common.settings import Settings
from gridburst.common.states import ApprovalState
from gridburst.common.units import Micros, dollars, utc
from gridburst.site import Site
from gridburst.store.paging import Money, Page, View, Window
from gridburst.store.tables import ApprovalRow, JobRow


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


def budgets(site: Site, caller: Caller) -> list[Budget]:
    """List the site's budget first, then the others that the caller owns or falls under."""
    settings, now = site.settings.budget, site.clock.now()
    with site.database.read() as session:
        balances = ledger.read_balances(session, settings, now)
        concerning = {
            SITE,
            Scope.of("user", caller.user),
            *_owned_scopes(site.settings, session, caller),
        }
    return [
        Budget.model_validate(
            {
                "scope": scope,
                "cap": cap,
                "approved": balances.approved[account := balances.account(scope, now)],
                "spent": balances.spent[account],
                "reserved": balances.reserved[account],
                "period_start": account.period or None,
                "period_end": period_end(settings.period, now) if account.period else None,
            }
        )
        for scope, cap in balances.caps.items()
        if caller.is_admin or scope in concerning
    ]


def spend(site: Site, caller: Caller) -> list[Spend]:
    """List this period's spending, highest first. A member sees their own and their projects'."""
    budget = site.settings.budget
    owned = [name for name, each in budget.projects.items() if caller.user in each.owners]
    with site.database.read() as session:
        rows = totals.costs_by_payer(session, period_start(budget.period, site.clock.now()))
        return [
            Spend.model_validate({"project": project, "user": user, "spent": cost})
            for project, user, cost in rows
            if caller.is_admin or user == caller.user or project in owned
        ]


def list_approvals(
    site: Site, caller: Caller, state: ApprovalState | None, window: Window
) -> Page[Approval]:
    query = select(ApprovalRow).order_by(ApprovalRow.id.desc())
    if state:
        query = query.where(ApprovalRow.state == state)
    with site.database.read() as session:
        owned = _owned_scopes(site.settings, session, caller)
        query = query.where(_concerning(caller, owned))
        return window.of_query(session, query, lambda row: _view(site.clock, row, caller, owned))


def answer(
    site: Site, caller: Caller, approval: int, approve: bool, at_most: Micros | None = None
) -> Approval:
    """Approve or deny; a repeat changes nothing. `at_most` is the amount that the caller saw."""
    to = ApprovalState.APPROVED if approve else ApprovalState.DENIED
    with site.database.write() as session:
        row, now = session.get(ApprovalRow, approval), site.clock.now()
        owned = _owned_scopes(site.settings, session, caller)
        if not row:
            raise NotFound(f"There is no approval {approval}. See `gridburst approvals`.")
        if not _may_answer(row, caller, owned):
            raise Forbidden(f"Only {_approver(Scope(row.scope))} may answer approval {approval}.")
        if row.state is to:
            return _view(site.clock, row, caller, owned)
        if row.state is ApprovalState.PENDING and row.expires_at <= now:
            raise Conflict(f"Approval {approval} has expired, which counts as a denial.")
        if approve and at_most is not None and row.amount > at_most:
            raise Conflict(
                f"Approval {approval} now asks for ${dollars(row.amount)}, "
                f"not ${dollars(at_most)}. Look at it again."
            )
        approvals.close(session, row, to, f"{row.reason}: {to} by {caller.user}", now)
        row.closed_by = caller.user
        if approve:
            ledger.grant(session, row, now)
    site.request_tick()
    return _view(site.clock, row, caller, owned)


def ledger_csv(site: Site, caller: Caller, since: date | None, before: date | None) -> str:
    """Export the spending by instance and payer, by default for the present budget period."""
    caller.require_admin("export the ledger")
    period, now = site.settings.budget.period, site.clock.now()
    start = _moment(since) if since else period_start(period, now)
    end = _moment(before) if before else period_end(period, now)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(
        ("node", "instance_id", "pool", "launched_at", "ended_at", "project", "user", "job", "cost")
    )
    with site.database.read() as session:
        for row in session.execute(totals.costs_by_node(start, end)):
            moments = (utc(at).isoformat() if at else "" for at in (row.launched_at, row.ended_at))
            payer = (_as_text(row.project), _as_text(row.user), row.job or "")
            cost = dollars(int(row.cost))
            writer.writerow((row.id, row.instance_id, _as_text(row.pool), *moments, *payer, cost))
    return text.getvalue()


def _owned_scopes(settings: Settings, session: Session, caller: Caller) -> set[Scope]:
    projects = settings.budget.projects
    capped = select(JobRow.user, JobRow.grid_id).where(JobRow.watched, JobRow.cap.is_not(None))
    return {
        *(Scope.of("project", name) for name in projects if caller.user in projects[name].owners),
        *(Scope.of("job", job) for user, job in session.execute(capped) if user == caller.user),
    }


def _concerning(caller: Caller, owned: set[Scope]) -> ColumnElement[bool]:
    if caller.is_admin:
        return true()
    scopes = owned | {SITE, Scope.of("user", caller.user)}
    return or_(ApprovalRow.scope.in_(scopes), ApprovalRow.closed_by == caller.user)


def _may_answer(row: ApprovalRow, caller: Caller, owned: set[Scope]) -> bool:
    return caller.is_admin or row.scope in owned


def _approver(scope: Scope) -> str:
    owner = {"project": "an owner", "job": "the owner"}.get(scope.kind)
    return f"{owner} of {scope.kind} {scope.name} or an admin" if owner else "an admin"


def _view(clock: Clock, row: ApprovalRow, caller: Caller, owned: set[Scope]) -> Approval:
    may_answer = row.state is ApprovalState.PENDING and _may_answer(row, caller, owned)
    extra = {"may_answer": may_answer, "benefit": describe_benefit(row, clock.now())}
    return Approval.model_validate(row).model_copy(update=extra)


def _moment(day: date) -> int:
    return int(datetime.combine(day, time(), UTC).timestamp())


def _as_text(name: str | None) -> str:
    """Escape a cell that a spreadsheet would run as a formula."""
    return f"'{name}" if name and name[0] in "=+-@\t\r" else name or ""
