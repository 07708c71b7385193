"""Turn the claims that could not be paid into requests to overrun a budget."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from gridburst.budget.allocator import Allocator, Amounts, Claim
from gridburst.budget.grants import Approval
from gridburst.budget.scopes import SITE, Account, Scope
from gridburst.common.billing import Payer, midnight
from gridburst.common.states import ApprovalState
from gridburst.common.units import Micros, Moment, counted

SLACK_PERCENT = 10
"""Per-second needs drift while a person decides. Without slack a second request would follow."""


@dataclass(frozen=True, slots=True)
class Shortfall:
    """What some budgets lack for one job. With no charges, it only names the job in a request."""

    job: int
    scopes: Sequence[Scope]
    charges: Amounts = field(default_factory=dict)
    slack_percent: int = 0
    cost: Micros = 0  # to the site, whether or not its budget is among the scopes
    new_nodes: Mapping[str, int] = field(default_factory=dict)  # by pool
    renewals: int = 0
    plans: int = 0


@dataclass(frozen=True, slots=True)
class OverrunRequest:
    """The one open request for more of a budget's money."""

    scope: Scope
    jobs: frozenset[int]
    amounts: Mapping[Moment, Micros]  # by budget period
    ceilings: Mapping[Moment, Micros]  # how far the jobs may take the budget, if approved
    buys: str

    @property
    def amount(self) -> Micros:
        return sum(self.amounts.values())


@dataclass(frozen=True, slots=True)
class CloseApproval:
    approval: int
    to: ApprovalState
    reason: str


def shortfall_of(
    allocator: Allocator, claims: Sequence[Claim], pool: str = "", replacing: Claim | None = None
) -> Shortfall | None:
    """Return what new nodes of a pool, or a renewal, lack. None if a budget has refused the job."""
    extra, job = allocator.extra(claims, replacing), claims[0].payer.job
    scopes = allocator.overdrawn(extra, job, launching=replacing is None)
    if any(allocator.grants.is_refused(scope, job) for scope in scopes):
        return None
    return Shortfall(
        job,
        scopes,
        charges={each: cost for each, cost in extra.items() if cost > 0 and each.scope in scopes},
        slack_percent=SLACK_PERCENT if claims[0].meter.per_second else 0,
        cost=sum(cost for each, cost in extra.items() if each.scope == SITE),
        new_nodes={} if replacing else {pool: len(claims)},
        renewals=bool(replacing),
    )


def shortfall_in_all(
    allocator: Allocator, payer: Payer, total: Micros, now: Moment, earlier: Sequence[Shortfall]
) -> Shortfall | None:
    """Return what a job lacks to spend `total` more, so that one request covers all of it."""
    charges = allocator.balances.charges(payer, {midnight(now): total})
    scopes = allocator.overdrawn(charges, payer.job, launching=True)
    if any(allocator.grants.is_refused(scope, payer.job) for scope in scopes):
        return None
    asked = sum(each.cost for each in earlier if each.job == payer.job)
    more = max(total * (100 + SLACK_PERCENT) // 100 - asked, 0)
    lacking = {account: more for account in charges if account.scope in scopes}
    return Shortfall(payer.job, scopes, lacking, plans=1)


def requests_for(
    shortfalls: Iterable[Shortfall], allocator: Allocator
) -> tuple[OverrunRequest, ...]:
    """Gather the shortfalls into one request for each budget."""
    by_scope: dict[Scope, list[Shortfall]] = {}
    for shortfall in shortfalls:
        for scope in dict.fromkeys(
            [*(each.scope for each in shortfall.charges), *shortfall.scopes]
        ):
            by_scope.setdefault(scope, []).append(shortfall)
    requests = (_request(scope, own, allocator) for scope, own in by_scope.items())
    return tuple(request for request in requests if request.amounts)


def close_approvals(
    approvals: Iterable[Approval], requests: Iterable[OverrunRequest] | None, now: Moment
) -> tuple[CloseApproval, ...]:
    """Expire or withdraw pending approvals. `requests` is None if the need is unknown."""
    asked, closed = {each.scope for each in requests or ()}, []
    for approval in (each for each in approvals if each.state is ApprovalState.PENDING):
        if approval.lapses(now):
            closed.append(CloseApproval(approval.id, ApprovalState.EXPIRED, "nobody answered"))
        elif requests is not None and approval.scope not in asked:
            reason = "its jobs no longer need the money"
            closed.append(CloseApproval(approval.id, ApprovalState.WITHDRAWN, reason))
    return tuple(closed)


def _request(scope: Scope, shortfalls: Sequence[Shortfall], allocator: Allocator) -> OverrunRequest:
    wanted, new_nodes = Counter[Account](), Counter[str]()
    for shortfall in shortfalls:
        new_nodes.update(shortfall.new_nodes)
        for account, cost in shortfall.charges.items():
            if account.scope == scope:
                wanted[account] += cost + cost * shortfall.slack_percent // 100
    amounts, ceilings = {}, {}
    for account, more in wanted.items():
        # What is left of an earlier approval belongs to that approval's jobs, so it is no help.
        used = allocator.allocated(account)
        if (lacking := more - allocator.balances.left(account, used, ceiling=used)) > 0:
            amounts[account.period], ceilings[account.period] = lacking, used + more
    buys = [counted(count, f"new {pool} node") for pool, count in new_nodes.items()]
    if renewals := sum(each.renewals for each in shortfalls):
        buys.append(f"time for the running jobs on {counted(renewals, 'node')}")
    if plans := sum(each.plans for each in shortfalls):
        buys.append(f"the rest of {counted(plans, 'plan')}")
    jobs = frozenset(each.job for each in shortfalls)
    return OverrunRequest(scope, jobs, amounts, ceilings, " and ".join(buys))
