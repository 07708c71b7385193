"""Show the requests to overrun a budget, and take people's answers."""

from collections.abc import Container
from datetime import datetime
from typing import NamedTuple

from pydantic import Field
from sqlalchemy import ColumnElement, SQLColumnExpression, and_, false, func, or_, select
from sqlalchemy.orm import Session

from gridburst.auth.tokens import Caller
from gridburst.budget import approvals, ledger
from gridburst.budget.approvals import describe_benefit, describe_terms
from gridburst.budget.scopes import SITE, Account, Scope
from gridburst.cluster.tasks import spell_out
from gridburst.common.errors import Conflict, Forbidden, NotFound
from gridburst.common.settings import ANYONE, Budget
from gridburst.common.states import ApprovalState
from gridburst.common.units import Micros, Moment, dollars
from gridburst.site import Site
from gridburst.store.database import site_row
from gridburst.store.job_tables import JobRow
from gridburst.store.paging import Money, Page, View, Window
from gridburst.store.tables import ApprovalRow


class Approval(View):
    id: int
    state: ApprovalState
    scope: str
    amount: Money
    buys: str
    benefit: str = Field(default="", examples=["$15.00 more: done at 06:00 instead of 14:00"])
    terms: str = Field(default="", description="whom it is for, its cost, and what follows from no")
    jobs: list[int] = Field(description="Grid Engine's job numbers")
    users: list[str] | None
    projects: list[str] | None
    likely_cost: Money | None = Field(description="of the work, with the money left in the budget")
    most_cost: Money | None
    stopping: list[int] | None = Field(description="the running jobs that no would stop")
    stops_at: datetime | None
    paused_because: str | None = None
    reason: str
    created_at: datetime
    expires_at: datetime
    closed_at: datetime | None
    closed_by: str | None
    may_answer: bool = False


class Shown(NamedTuple):
    """A request as the person who answers it saw it. It changes with the queue."""

    amount: Micros | None = None
    jobs: Container[int] | None = None


AS_IT_STANDS = Shown()


class OwnedScopes:
    """The budgets for which a member may answer."""

    def __init__(self, budget: Budget, session: Session, caller: Caller) -> None:
        self._named = budget.projects.keys()
        self._projects = {
            name for name in self._named if caller.user in budget.projects[name].owners
        }
        capped = select(JobRow.grid_id).filter_by(watched=True, user=caller.user)
        jobs = session.scalars(capped.where(JobRow.cap.is_not(None)))
        self._jobs = {Scope.of("job", job) for job in jobs}

    def __contains__(self, scope: Scope) -> bool:
        name = scope.name if scope.name in self._named else ANYONE
        return scope in self._jobs or (scope.kind == "project" and name in self._projects)

    def owns(self, project: SQLColumnExpression[str]) -> ColumnElement[bool]:
        unnamed = project.not_in(["", *self._named]) if ANYONE in self._projects else false()
        return or_(project.in_(self._projects), unnamed)

    def includes(self, scope: SQLColumnExpression[str]) -> ColumnElement[bool]:
        is_owned = self.owns(func.substr(scope, len("project:") + 1))
        return or_(scope.in_(self._jobs), and_(scope.startswith("project:"), is_owned))


def list_approvals(
    site: Site, caller: Caller, state: ApprovalState | None, window: Window
) -> Page[Approval]:
    query, now = select(ApprovalRow).order_by(ApprovalRow.id.desc()), site.clock.now()
    if state:
        query = query.where(ApprovalRow.state == state)
    with site.database.read() as session:
        owned = OwnedScopes(site.settings.budget, session, caller)
        if not caller.is_admin:
            is_under = ApprovalRow.scope.in_([SITE, Scope.of("user", caller.user)])
            answered = ApprovalRow.closed_by == caller.user
            query = query.where(or_(is_under, answered, owned.includes(ApprovalRow.scope)))
        paused = site_row(session).paused_because
        return window.of_query(session, query, lambda row: _view(row, caller, owned, paused, now))


def answer(
    site: Site, caller: Caller, approval: int, approve: bool, shown: Shown = AS_IT_STANDS
) -> Approval:
    """Approve or deny, for no more than was `shown`. A repeat changes nothing."""
    to = ApprovalState.APPROVED if approve else ApprovalState.DENIED
    with site.database.write() as session:
        row, now = session.get(ApprovalRow, approval), site.clock.now()
        owned = OwnedScopes(site.settings.budget, session, caller)
        if not row:
            raise NotFound(f"There is no approval {approval}. See `gridburst approvals`.")
        if not (caller.is_admin or Scope(row.scope) in owned):
            raise Forbidden(f"Only {_approver(Scope(row.scope))} may answer approval {approval}.")
        if row.state is not to:
            if row.state is ApprovalState.PENDING:
                row.jobs = _jobs_answered(row, approve, shown, now)
            approvals.close(session, row, to, f"{row.reason}: {to} by {caller.user}", now)
            row.closed_by = caller.user
            for period, amount in row.amounts.items() if approve else ():
                ledger.grant(session, Account(Scope(row.scope), int(period)), amount, now)
        view = _view(row, caller, owned, site_row(session).paused_because, now)
    site.request_tick()
    return view


def _jobs_answered(row: ApprovalRow, approve: bool, shown: Shown, now: Moment) -> list[int]:
    """Return the jobs that an answer binds. Those that have joined since are asked about anew."""
    if row.expires_at <= now:
        raise Conflict(f"Approval {row.id} has expired, which counts as a denial.")
    may_have_grown = not approve and shown.jobs is not None
    if shown.amount is not None and row.amount > shown.amount and not may_have_grown:
        raise Conflict(
            f"Approval {row.id} now asks for ${dollars(row.amount)}, "
            f"not ${dollars(shown.amount)}. Look at it again."
        )
    if not (jobs := [job for job in row.jobs if shown.jobs is None or job in shown.jobs]):
        others = spell_out(row.jobs)[:200]
        raise Conflict(f"Approval {row.id} is now for other jobs ({others}). Look at it again.")
    return jobs


def _approver(scope: Scope) -> str:
    """It names no job or project, since the caller may not know of this request."""
    return (
        f"an owner of its {scope.kind} or an admin"
        if scope.kind in ("project", "job")
        else "an admin"
    )


def _view(
    row: ApprovalRow, caller: Caller, owned: OwnedScopes, paused: str | None, now: Moment
) -> Approval:
    is_pending = row.state is ApprovalState.PENDING
    extra: dict[str, object] = {
        "may_answer": is_pending and (caller.is_admin or Scope(row.scope) in owned),
        "benefit": describe_benefit(row, now),
        "terms": describe_terms(row, paused if is_pending else None, now),
        "paused_because": paused if is_pending or row.closed_at == now else None,
    }
    if not (caller.is_admin or Scope(row.scope) in owned or row.users == [caller.user]):
        is_theirs = caller.user in (row.users or ())
        extra |= {
            "terms": f"It is for {'some of your jobs, and ' * is_theirs}other people's jobs.",
            "jobs": [],
            "stopping": None,
            "users": [caller.user] * is_theirs,
            "projects": None,
        }
    return Approval.model_validate(row).model_copy(update=extra)
