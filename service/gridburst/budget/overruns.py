"""Turn the claims that could not be paid into requests to overrun a budget."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field

from gridburst.budget.allocator import Allocator, Extensions, Use
from gridburst.budget.grants import Approval
from gridburst.budget.scopes import SITE, Account, Amounts, Scope
from gridburst.common.billing import Payer, midnight
from gridburst.common.states import ApprovalState
from gridburst.common.units import Micros, Moment, Seconds, counted

SLACK_PERCENT = 10
"""Per-second needs drift while a person decides. Without slack a second request would follow."""


@dataclass(frozen=True, slots=True)
class Shortfall:
    """What some budgets lack for one job. With no charges, it only names the job in a request."""

    payer: Payer
    scopes: Sequence[Scope]
    charges: Amounts = field(default_factory=dict)
    slack_percent: int = 0
    cost: Micros = 0  # at worst
    likely_cost: Micros = 0
    new_nodes: Mapping[str, int] = field(default_factory=dict)  # by pool
    stops_at: Moment | None = None  # if the job runs: when it is stopped without the money
    plans: int = 0


@dataclass(frozen=True, slots=True)
class OverrunRequest:
    """The one open request for more of a budget's money."""

    scope: Scope
    payers: frozenset[Payer]
    amounts: Mapping[Moment, Micros]  # by budget period
    ceilings: Mapping[Moment, Micros]  # how far the jobs may take the budget, if approved
    buys: str
    likely_cost: Micros  # of what it buys, counting the money that is left within the cap
    most_cost: Micros
    stopping: Mapping[int, Moment]  # its running jobs, and when each is stopped without it

    @property
    def amount(self) -> Micros:
        return sum(self.amounts.values())

    @property
    def jobs(self) -> frozenset[int]:
        return frozenset(payer.job for payer in self.payers)


@dataclass(frozen=True, slots=True)
class CloseApproval:
    approval: int
    to: ApprovalState
    reason: str
    only_for: frozenset[int] | None = None  # its other jobs have had no answer


def shortfall_of(
    allocator: Allocator,
    extensions: Extensions,
    payer: Payer,
    scopes: Sequence[Scope],
    likely_end: Moment,
) -> Shortfall:
    """Return what some extensions would take of these budgets, which cannot pay for them."""
    extra = allocator.extra(extensions, payer)
    likely = allocator.extra([(claim, min(likely_end, end)) for claim, end in extensions], payer)
    return Shortfall(
        payer,
        scopes,
        charges={each: cost for each, cost in extra.items() if cost > 0 and each.scope in scopes},
        slack_percent=SLACK_PERCENT if extensions[0][0].meter.per_second else 0,
        cost=_dearest(extra),
        likely_cost=_dearest(likely),
    )


def shortfall_in_all(
    allocator: Allocator, payer: Payer, total: Micros, now: Moment, earlier: Sequence[Shortfall]
) -> Shortfall | None:
    """Return what a job lacks to spend `total` more, so that one request covers all of it."""
    charges = allocator.balances.charges(payer, {midnight(now): total})
    scopes = allocator.overdrawn(charges, payer.job, Use.STARTING)
    if any(allocator.grants.is_refused(scope, payer.job) for scope in scopes):
        return None
    asked = sum(each.cost for each in earlier if each.payer.job == payer.job)
    more = max(total * (100 + SLACK_PERCENT) // 100 - asked, 0)
    lacking = {account: more for account in charges if account.scope in scopes}
    cost = max(total - asked, 0)
    return Shortfall(payer, scopes, lacking, cost=cost, likely_cost=cost, plans=1)


def requests_for(
    shortfalls: Iterable[Shortfall], allocator: Allocator
) -> tuple[OverrunRequest, ...]:
    """Gather the shortfalls into one request for each budget."""
    by_scope: dict[Scope, list[Shortfall]] = {}
    for shortfall in shortfalls:
        for scope in shortfall.scopes:
            by_scope.setdefault(scope, []).append(shortfall)
    requests = (_request(scope, own, allocator) for scope, own in by_scope.items())
    return tuple(request for request in requests if request.amounts)


def close_approvals(
    approvals: Iterable[Approval],
    requests: Iterable[OverrunRequest] | None,
    held_up: Set[int],
    now: Moment,
    slack: Seconds,
) -> tuple[CloseApproval, ...]:
    """Expire or withdraw pending approvals. `requests` is None if the need is unknown.

    A request stands while a job of it is `held_up` by something else, and so is not priced.
    Jobs may be stopped up to `slack` before the moment that was given for it.
    """
    asked, closed = {each.scope for each in requests or ()}, []
    for each in (each for each in approvals if each.state is ApprovalState.PENDING):
        is_unneeded = requests is not None and each.scope not in asked
        if each.stops_at and each.stops_at <= now + (slack if is_unneeded else 0):
            reason = "nobody answered before the money for its running jobs ran out"
            closed.append(CloseApproval(each.id, ApprovalState.EXPIRED, reason, each.stopping))
        elif each.lapses(now):
            closed.append(CloseApproval(each.id, ApprovalState.EXPIRED, "nobody answered"))
        elif is_unneeded and held_up.isdisjoint(each.jobs):
            reason = "its jobs no longer need the money"
            closed.append(CloseApproval(each.id, ApprovalState.WITHDRAWN, reason))
    return tuple(closed)


def _request(scope: Scope, shortfalls: Sequence[Shortfall], allocator: Allocator) -> OverrunRequest:
    wanted = Counter[Account]()
    for shortfall in shortfalls:
        for account, cost in shortfall.charges.items():
            if account.scope == scope:
                wanted[account] += cost + cost * shortfall.slack_percent // 100
    amounts, ceilings = {}, {}
    for account, more in wanted.items():
        # What is left of an earlier approval belongs to that approval's jobs, so it is no help.
        used = allocator.allocated(account)
        if (lacking := more - allocator.balances.left(account, used, ceiling=used)) > 0:
            amounts[account.period], ceilings[account.period] = lacking, used + more
    stops = sorted((each.stops_at, each.payer.job) for each in shortfalls if each.stops_at)
    return OverrunRequest(
        scope,
        frozenset(each.payer for each in shortfalls),
        amounts,
        ceilings,
        _purchase(shortfalls),
        likely_cost=sum(each.likely_cost for each in shortfalls),
        most_cost=sum(each.cost * (100 + each.slack_percent) // 100 for each in shortfalls),
        stopping={job: moment for moment, job in reversed(stops)},
    )


def _purchase(shortfalls: Sequence[Shortfall]) -> str:
    new_nodes = Counter[str]()
    for shortfall in shortfalls:
        new_nodes.update(shortfall.new_nodes)
    buys = [counted(count, f"new {pool} node") for pool, count in new_nodes.items()]
    waiting = {each.payer for each in shortfalls if not (each.stops_at or each.plans)}
    if waiting and not new_nodes:
        buys.append(f"slots for {counted(len(waiting), 'waiting job')}")
    if running := {each.payer for each in shortfalls if each.stops_at}:
        buys.append(f"time for {counted(len(running), 'running job')}")
    if plans := sum(each.plans for each in shortfalls):
        buys.append(f"the rest of {counted(plans, 'plan')}")
    return " and ".join(buys)


def _dearest(amounts: Amounts) -> Micros:
    """Return the most that any one budget is charged."""
    by_scope = Counter({SITE: 0})
    for account, amount in amounts.items():
        by_scope[account.scope] += amount
    return max(by_scope.values())
