"""Requests to overrun a budget. Each budget has at most one that is pending."""

from collections.abc import Collection, Sequence
from textwrap import shorten

from sqlalchemy import bindparam, or_, select
from sqlalchemy.orm import Session

from gridburst.budget.grants import Approval
from gridburst.budget.overruns import OverrunRequest
from gridburst.budget.scopes import Account, Scope
from gridburst.cluster.tasks import spell_out
from gridburst.common.billing import period_end, period_start
from gridburst.common.settings import Budget, Settings
from gridburst.common.states import ApprovalState
from gridburst.common.units import (
    Micros,
    Moment,
    about,
    few,
    round_up,
    time_of_day,
)
from gridburst.notify import outbox
from gridburst.notify.outbox import Notice
from gridburst.store import events
from gridburst.store.database import site_row
from gridburst.store.job_tables import JobRow
from gridburst.store.tables import ApprovalRow

MOST_NAMES = 10
CENT: Micros = 10_000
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
            stopping=frozenset(row.stopping or ()),
            stops_at=row.stops_at,
            ceilings={int(period): ceiling for period, ceiling in row.ceilings.items()},
        )
        for row in rows
    )


def pending_for(session: Session, scope: Scope) -> ApprovalRow | None:
    return session.scalar(select(ApprovalRow).where(PENDING, ApprovalRow.scope == scope))


def ask(session: Session, request: OverrunRequest, budget: Budget, now: Moment) -> None:
    """Open an approval for the request, or bring the one that is pending up to date."""
    row = pending_for(session, request.scope) or ApprovalRow(
        state=ApprovalState.PENDING, scope=request.scope, created_at=now
    )
    row.announced = bool(row.announced and (row.stopping or not request.stopping))
    row.jobs, row.buys = sorted(request.jobs), request.buys
    row.users = sorted({payer.user for payer in request.payers})
    row.projects = sorted({payer.project for payer in request.payers if payer.project})
    row.likely_cost, row.most_cost = request.likely_cost, request.most_cost
    row.stopping, row.stops_at = (
        sorted(request.stopping),
        min(request.stopping.values(), default=None),
    )
    patience = min(
        row.created_at + budget.approval_expiry, period_end(budget.period, row.created_at)
    )
    row.expires_at = min(patience, row.stops_at or patience)
    row.amounts = {str(period): amount for period, amount in request.amounts.items()}
    row.ceilings = {str(period): ceiling for period, ceiling in request.ceilings.items()}
    row.reason = f"{about(request.amount)} over the {request.scope} cap buys {request.buys}"
    if row not in session:
        session.add(row)
        session.flush()
        events.note(session, row.subject, row.reason, now, row.state)


def announce(session: Session, settings: Settings, now: Moment) -> None:
    """Notify the approvers of each new request. By the end of a tick it has its forecast."""
    for row in session.scalars(select(ApprovalRow).where(PENDING, ~ApprovalRow.announced)).all():
        outbox.post(session, settings, _notice(session, row, settings.budget, now), now)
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


def make_way(session: Session, account: Account, amount: Micros, budget: Budget) -> None:
    """Undo a budget's refusals after a top-up, and leave its approved jobs what they had."""
    since = period_start(budget.period, account.period) if account.period else 0
    for row in session.scalars(
        _IN_FORCE.where(ApprovalRow.scope == account.scope), {"start": since}
    ):
        if row.state in (ApprovalState.DENIED, ApprovalState.EXPIRED):
            row.left_jobs = row.jobs
        elif (
            row.state is ApprovalState.APPROVED and (period := str(account.period)) in row.ceilings
        ):
            row.ceilings = row.ceilings | {period: row.ceilings[period] + amount}


def close(session: Session, row: ApprovalRow, to: ApprovalState, reason: str, now: Moment) -> None:
    events.transition(session, row, to, reason, now)
    row.closed_at = now


def describe_benefit(row: ApprovalRow, now: Moment) -> str:
    """Say what an approval gains: ``$15.00 more: done at 06:00 instead of 14:00``."""
    shown = round_up(row.amount, CENT if row.amount >= 10 * CENT else 100)  # as `--amount` takes it
    more, sooner, later = f"{about(shown)} more", row.done_if_approved, row.done_if_denied
    if row.stopping or not sooner or (later and later <= sooner):
        return f"{more}: {row.buys}"
    otherwise = time_of_day(later, now) if later else "being stuck"
    return f"{more}: done at {time_of_day(sooner, now)} instead of {otherwise}"


def describe_terms(row: ApprovalRow, paused_because: str | None, now: Moment) -> str:
    """Say whom a request is for, what it should cost, and what follows from no."""
    whose = f" of {few(row.users, MOST_NAMES)}" if row.users else ""
    whose += f" in project {few(row.projects, MOST_NAMES)}" if row.projects else ""
    sentences = [f"It is for {_jobs(row.jobs)}{whose}."]
    if row.most_cost and row.likely_cost is not None:
        likely, most = about(row.likely_cost), about(row.most_cost)
        sentences.append(
            f"It would spend at most {most}. Past runs, or else a guess, suggest {likely}."
        )
    sentences.append(describe_refusal(row, now))
    if paused_because:
        sentences.append(f"No node is bought even if it is approved, because {paused_because}.")
    return " ".join(sentences)


def describe_refusal(row: ApprovalRow, now: Moment) -> str:
    stopping = row.stopping or []
    waits = "wait for local slots, or for money within the cap"
    if not (stopping and row.stops_at):
        return f"If not, the jobs {waits}."
    others = f", and the others {waits}" if len(row.jobs) > len(stopping) else ""
    when = time_of_day(row.stops_at, now)
    return f"If not, running {_jobs(stopping)} will be stopped at about {when}{others}."


def owners_of(session: Session, scope: Scope, budget: Budget) -> list[str]:
    """Return who may answer for a budget, beside the admins."""
    if scope.kind == "job":
        own = select(JobRow.user).filter_by(grid_id=int(scope.name), watched=True)
        return list(session.scalars(own))
    project = budget.of_project(scope.name) if scope.kind == "project" else None
    return list(project.owners) if project else []


def _notice(session: Session, row: ApprovalRow, budget: Budget, now: Moment) -> Notice:
    owners = owners_of(session, Scope(row.scope), budget)
    text = (
        f"{row.reason}. {describe_terms(row, site_row(session).paused_because, now)} "
        f"With no answer by {time_of_day(row.expires_at, now)}, the answer is no."
    )
    title = f"Approve {describe_benefit(row, now)}?"
    return Notice("approval.requested", title, text, "/approvals", owners, not owners)


def _jobs(numbers: Sequence[int]) -> str:
    return f"job{'s' if numbers[1:] else ''} {shorten(spell_out(numbers), 200, placeholder=' …')}"
