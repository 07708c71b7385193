"""The money that one decision has to give out, and the requests for what it lacks."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from gridburst.autoscaler.decision.actions import OverrunRequest
from gridburst.autoscaler.decision.snapshot import Approval
from gridburst.budget.scopes import SITE, Account, Balances, Charges, Scope
from gridburst.common.billing import Meter, Payer, midnight
from gridburst.common.states import ApprovalState
from gridburst.common.units import Micros, Moment, counted

ASKING_SLACK_PERCENT = 10
"""Per-second needs drift while a person decides. Without slack a second request would follow."""


class Funding(Enum):
    NOW = auto()
    SOON = auto()  # once nodes have given up headroom that they were told of, or have ended
    SHORT = auto()


class Claim(NamedTuple):
    """A node's running time from `start` to `until`, at a payer's expense."""

    meter: Meter
    payer: Payer
    start: Moment
    until: Moment
    told_until: Moment = 0  # money up to here cannot be reused yet, even if it is not needed


_Amounts = dict[Account, Micros]


@dataclass
class _Shortfall:
    charges: Charges = field(default_factory=Counter)
    jobs: set[int] = field(default_factory=set)
    new_nodes: Counter[str] = field(default_factory=Counter)
    renewals: int = 0
    plans: int = 0


class Allocator:
    def __init__(self, balances: Balances, approvals: Sequence[Approval]) -> None:
        self._balances = balances
        self._approvals = approvals
        taken = balances.spent + balances.booked
        self._needed: _Amounts = defaultdict(int, taken)
        self._held: _Amounts = defaultdict(int, taken)  # needed, or not reusable yet
        self._earmarked: _Amounts = defaultdict(int)  # for running jobs, which come before launches
        self._promised: _Amounts = defaultdict(int)
        self._capped_jobs = balances.capped_jobs()
        self._priced: dict[tuple[object, ...], Charges] = {}
        self._wanted: dict[int, Micros] = defaultdict(int)  # by job
        self._shortfalls: dict[Scope, _Shortfall] = defaultdict(_Shortfall)

    def commit(self, *claims: Claim, replacing: Claim | None = None) -> None:
        """Count money as given out, whether or not it is there."""
        needed, held = self._difference(claims, replacing)
        _add(self._needed, needed)
        _add(self._held, held)

    def funding(
        self, *claims: Claim, replacing: Claim | None = None, running: bool = False
    ) -> Funding:
        """`running` is for the needs of a job that has already started."""
        return self._funding(*self._difference(claims, replacing), claims[0], replacing, running)

    def take(
        self, *claims: Claim, replacing: Claim | None = None, running: bool = False
    ) -> Funding:
        """Commit the claims unless money is SHORT. Money on its way back counts as there."""
        needed, held = self._difference(claims, replacing)
        if (
            funding := self._funding(needed, held, claims[0], replacing, running)
        ) is not Funding.SHORT:
            _add(self._needed, needed)
            _add(self._held, held)
        return funding

    def redeem(self, claim: Claim, hold: Mapping[Moment, Micros]) -> bool:
        """Give out a claim in place of a booking's hold, if the two differ by what can be paid."""
        extra = Counter(self._charges(claim, claim.until))
        extra.subtract(self._balances.charges(claim.payer, hold))
        fits = all(self._held[each] + extra[each] <= self._balances.limit(each) for each in extra)
        if affordable := fits and not self._overdrawn(extra, claim.payer.job, launching=True):
            _add(self._needed, extra)
            _add(self._held, extra)
        return affordable

    def promise(self, claim: Claim, replacing: Claim) -> bool:
        """Whether a claim could be met later, on top of all those that were promised before it."""
        needed, _ = self._difference([claim], replacing)
        more = {account: amount for account, amount in needed.items() if amount > 0}
        together = {account: amount + self._promised[account] for account, amount in more.items()}
        if affordable := not self._overdrawn(together, claim.payer.job, launching=False):
            _add(self._promised, more)
        return affordable

    def spare(self, claim: Claim, replacing: Claim, parts: int) -> bool:
        """Whether the change costs at most one of `parts` equal parts of what is left."""
        needed, _ = self._difference([claim], replacing)
        scaled = {account: amount * parts for account, amount in needed.items()}
        return not self._overdrawn(scaled, claim.payer.job, launching=False)

    def want(self, *claims: Claim, pool: str = "", replacing: Claim | None = None) -> list[Scope]:
        """Note claims that were SHORT, and name the budgets that will be asked for them.

        No budget is asked once one of them has refused this job.
        """
        needed, _ = self._difference(claims, replacing)
        job = claims[0].payer.job
        scopes = self._overdrawn(needed, job, launching=replacing is None)
        if any(self.refused(scope, job) for scope in scopes):
            return []
        self._wanted[job] += sum(amount for each, amount in needed.items() if each.scope == SITE)
        slack_percent = ASKING_SLACK_PERCENT if claims[0].meter.per_second else 0
        for account, amount in needed.items():
            if amount > 0 and account.scope in scopes:
                self._earmarked[account] += amount if replacing else 0
                slack = amount * slack_percent // 100
                self._shortfalls[account.scope].charges[account] += amount + slack
        for scope in scopes:
            shortfall = self._shortfalls[scope]
            shortfall.jobs.add(job)
            if replacing:
                shortfall.renewals += 1
            else:
                shortfall.new_nodes[pool] += len(claims)
        return scopes

    def want_in_all(self, payer: Payer, now: Moment, total: Micros, claims: list[Claim]) -> None:
        """Ask at once for all that a plan lacks, so that nobody is asked again and again."""
        own = (claim for claim in claims if claim.payer.job == payer.job)
        total -= sum(claim.meter.cost(claim.until) - claim.meter.cost(now) for claim in own)
        charges = self._balances.charges(payer, {midnight(now): total})
        scopes = self._overdrawn(charges, payer.job, launching=True)
        if any(self.refused(scope, payer.job) for scope in scopes):
            return
        more = total * (100 + ASKING_SLACK_PERCENT) // 100 - self._wanted[payer.job]
        for account in (each for each in charges if each.scope in scopes):
            shortfall = self._shortfalls[account.scope]
            shortfall.charges[account] += max(more, 0)
            shortfall.jobs.add(payer.job)
            shortfall.plans += 1

    def share_want(self, scopes: Iterable[Scope], job: int) -> None:
        """Name one more job in the requests, since it would run on what they buy."""
        for scope in scopes:
            if not self.refused(scope, job):
                self._shortfalls[scope].jobs.add(job)

    def is_asking_for(self, job: int) -> bool:
        return any(job in shortfall.jobs for shortfall in self._shortfalls.values())

    def refused(self, scope: Scope, job: int) -> bool:
        return any(
            approval.scope == scope
            and approval.state in (ApprovalState.DENIED, ApprovalState.EXPIRED)
            and job in approval.jobs
            for approval in self._approvals
        )

    def asks(self) -> tuple[OverrunRequest, ...]:
        asks = [self._ask(scope, shortfall) for scope, shortfall in self._shortfalls.items()]
        return tuple(ask for ask in asks if ask.amounts)

    def _funding(
        self, needed: _Amounts, held: _Amounts, claim: Claim, replacing: Claim | None, running: bool
    ) -> Funding:
        bought_at = claim.meter.started_at if running else None
        if self._overdrawn(needed, claim.payer.job, replacing is None, bought_at):
            return Funding.SHORT
        for account, amount in held.items():
            if amount > 0 and self._held[account] + amount > self._balances.limit(account):
                return Funding.SOON
        return Funding.NOW

    def _ask(self, scope: Scope, shortfall: _Shortfall) -> OverrunRequest:
        amounts, ceilings = {}, {}
        for account, wanted in shortfall.charges.items():
            needed = self._needed[account]
            # What is left of an earlier grant belongs to that grant's jobs, so it is no help.
            covered = max(self._balances.caps[scope], min(needed, self._balances.limit(account)))
            if needed + wanted > covered:
                ceilings[account.period] = needed + wanted
                amounts[account.period] = needed + wanted - covered
        buys = [counted(count, f"new {pool} node") for pool, count in shortfall.new_nodes.items()]
        if shortfall.renewals:
            buys.append(f"time for the running jobs on {counted(shortfall.renewals, 'node')}")
        if shortfall.plans:
            buys.append(f"the rest of {counted(shortfall.plans, 'plan')}")
        return OverrunRequest(
            scope, frozenset(shortfall.jobs), amounts, ceilings, " and ".join(buys)
        )

    def _overdrawn(
        self, extra: _Amounts, job: int, launching: bool, bought_at: Moment | None = None
    ) -> list[Scope]:
        scopes = set()
        for account, amount in extra.items():
            total = self._needed[account] + amount
            cap = self._balances.caps[account.scope] - (
                self._earmarked[account] if launching else 0
            )
            if amount > 0 and total > cap and total > self._ceiling(account, job, bought_at):
                scopes.add(account.scope)
        return sorted(scopes)

    def _ceiling(self, account: Account, job: int, bought_at: Moment | None) -> Micros:
        """How far the grants that were made for this job let it take an account.

        A grant takes the account over its cap, so it must also serve jobs that run on nodes which
        were bought before it. Otherwise they could not be given one more second.
        """
        ceilings = (
            approval.ceilings.get(account.period, 0)
            for approval in self._approvals
            if approval.state is ApprovalState.APPROVED
            and approval.scope == account.scope
            and (job in approval.jobs or self._predates(bought_at, approval, job))
        )
        return min(max(ceilings, default=0), self._balances.limit(account))

    def _predates(self, bought_at: Moment | None, approval: Approval, job: int) -> bool:
        earlier = bought_at is not None and bought_at <= (approval.closed_at or 0)
        return earlier and not self.refused(approval.scope, job)

    def _difference(
        self, claims: Sequence[Claim], replacing: Claim | None
    ) -> tuple[_Amounts, _Amounts]:
        """How much more would be needed, and how much more would be held."""
        if len(claims) == 1 and not replacing:
            return self._needed_and_held(claims[0])
        needed: _Amounts = defaultdict(int)
        held: _Amounts = defaultdict(int)
        for sign, group in ((1, claims), (-1, [replacing] if replacing else [])):
            for more_needed, more_held in map(self._needed_and_held, group):
                _add(needed, more_needed, sign)
                _add(held, more_held, sign)
        return needed, held

    def _needed_and_held(self, claim: Claim) -> tuple[_Amounts, _Amounts]:
        needed = self._charges(claim, claim.until)
        told_more = claim.told_until > claim.until
        return needed, self._charges(claim, claim.told_until) if told_more else needed

    def _charges(self, claim: Claim, until: Moment) -> Charges:
        """Remembered, since a burst prices the same lease for thousands of jobs."""
        job, user, project = claim.payer
        own_budget = job in self._capped_jobs and job
        key = (claim.meter, claim.start, until, user, project, own_budget)
        if (charges := self._priced.get(key)) is None:
            costs = claim.meter.cost_by_day(claim.start, until)
            charges = self._priced[key] = self._balances.charges(claim.payer, costs)
        return charges


def _add(total: _Amounts, amounts: _Amounts, sign: int = 1) -> None:
    for account, amount in amounts.items():
        total[account] += sign * amount
