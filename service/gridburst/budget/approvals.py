"""Requests to overrun a budget. Each budget has at most one that is pending."""

from collections.abc import Collection

from sqlalchemy import bindparam, or_, select
from sqlalchemy.orm import Session

from gridburst.budget.grants import Approval
from gridburst.budget.overruns import OverrunRequest
from gridburst.budget.scopes import Scope
from gridburst.cluster.tasks import spell_out
from gridburst.common.billing import period_end, period_start
from gridburst.common.settings import Budget, Settings
from gridburst.common.states import ApprovalState
from gridburst.common.units import Moment, about, dollars, time_of_day
from gridburst.notify import outbox
from gridburst.notify.outbox import Notice
from gridburst.store import events
from gridburst.store.tables import ApprovalRow, JobRow

PENDING = ApprovalRow.state == ApprovalState.PENDING
_IN_FORCE = select(ApprovalRow).where(
    or_(
        PENDING,
        ApprovalRow.created_at >= bindparam("start"),
        ApprovalRow.state == ApprovalState.APPROVED,
    )
)


def in_force(session: Session, budget: Budget, now: Moment) -> tuple[Approval, ...]:
    """Return the pending approvals and the answers that still bind. A refusal lasts a period."""
    rows = session.scalars(_IN_FORCE, {"start": period_start(budget.period, now)})
    return tuple(
        Approval(
            id=row.id,
            scope=Scope(row.scope),
            state=row.state,
            jobs=frozenset(row.jobs).difference(row.left_jobs or ()),
            expires_at=row.expires_at,
            closed_at=row.closed_at,
            ceilings={int(period): ceiling for period, ceiling in row.ceilings.items()},
        )
        for row in rows
    )


def pending_for(session: Session, scope: Scope) -> ApprovalRow | None:
    return session.scalar(select(ApprovalRow).where(PENDING, ApprovalRow.scope == scope))


def ask(session: Session, request: OverrunRequest, budget: Budget, now: Moment) -> None:
    """Open an approval for the request, or bring the one that is pending up to date."""
    row = pending_for(session, request.scope) or ApprovalRow(
        state=ApprovalState.PENDING,
        scope=request.scope,
        created_at=now,
        expires_at=min(now + budget.approval_expiry, period_end(budget.period, now)),
    )
    row.jobs, row.buys = sorted(request.jobs), request.buys
    row.amounts = {str(period): amount for period, amount in request.amounts.items()}
    row.ceilings = {str(period): ceiling for period, ceiling in request.ceilings.items()}
    row.reason = f"${dollars(request.amount)} over the {request.scope} cap buys {request.buys}"
    if row not in session:
        session.add(row)
        session.flush()
        events.note(session, row.subject, row.reason, now, row.state)


def announce(session: Session, settings: Settings, now: Moment) -> None:
    """Notify the approvers of each new request. By the end of a tick it has its forecast."""
    for row in session.scalars(select(ApprovalRow).where(PENDING, ~ApprovalRow.announced)).all():
        outbox.post(session, settings, _notice(session, row, settings.budget), now)
        row.announced = True


def pass_on(session: Session, job: int, successor: int) -> None:
    """Extend the answers given for one job of a chain to its successor."""
    answered = ApprovalRow.state.in_([ApprovalState.APPROVED, ApprovalState.DENIED])
    for row in session.scalars(select(ApprovalRow).where(answered)):
        if job in row.jobs and successor not in row.jobs:
            row.jobs = [*row.jobs, successor]


def forget(session: Session, approval: int, jobs: Collection[int]) -> None:
    """Drop departed jobs from an answer, so that it binds no later job with the same number."""
    row = session.get_one(ApprovalRow, approval)
    row.left_jobs = sorted({*(row.left_jobs or ()), *jobs})


def close(session: Session, row: ApprovalRow, to: ApprovalState, reason: str, now: Moment) -> None:
    events.transition(session, row, to, reason, now)
    row.closed_at = now


def describe_benefit(row: ApprovalRow, now: Moment) -> str:
    """Say what an approval gains: ``$15.00 more: done at 06:00 instead of 14:00``."""
    more, sooner, later = f"{about(row.amount)} more", row.done_if_approved, row.done_if_denied
    if not sooner or (later and later <= sooner):
        return f"{more}: {row.buys}"
    otherwise = time_of_day(later, now) if later else "being stuck"
    return f"{more}: done at {time_of_day(sooner, now)} instead of {otherwise}"


def _notice(session: Session, row: ApprovalRow, budget: Budget) -> Notice:
    scope = Scope(row.scope)
    owners = list(budget.projects[scope.name].owners) if scope.kind == "project" else []
    if scope.kind == "job":
        owners += session.scalars(
            select(JobRow.user).filter_by(grid_id=int(scope.name), watched=True)
        )
    text = (
        f"{row.reason}, for job{'s' if row.jobs[1:] else ''} {spell_out(row.jobs)[:500]}. "
        f"With no answer by {time_of_day(row.expires_at, row.created_at)}, the answer is no."
    )
    title = f"Approve {describe_benefit(row, row.created_at)}?"
    return Notice("approval.requested", title, text, "/approvals", owners, not owners)
