"""The money that one decision has to give out, and the requests for what it lacks."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from gridburst.core.accounts import Account, Books, Charges, Payer, Scope
from gridburst.core.actions import Ask
from gridburst.core.billing import Meter
from gridburst.core.snapshot import Approval
from gridburst.core.states import ApprovalState
from gridburst.core.units import Micros, Moment, counted

ASKING_SLACK_PERCENT = 10
"""Per-second needs drift while a person decides. Without slack a second request would follow."""


class Funding(Enum):
    NOW = auto()
    SOON = auto()  # once nodes have given up headroom that they were told of, or have ended
    SHORT = auto()


@dataclass(frozen=True, slots=True)
class Claim:
    """A node's running time from `start` to `until`, at a payer's expense."""

    meter: Meter
    payer: Payer
    start: Moment
    until: Moment
    told_until: Moment = 0  # money up to here cannot be reused yet, even if it is not needed


@dataclass
class _Shortfall:
    charges: Charges = field(default_factory=Counter)
    jobs: set[int] = field(default_factory=set)
    new_nodes: Counter[str] = field(default_factory=Counter)
    renewals: int = 0


class Purse:
    def __init__(self, books: Books, approvals: Sequence[Approval]) -> None:
        self._books = books
        self._approvals = approvals
        self._needed: Charges = Counter(books.spent)
        self._held: Charges = Counter(books.spent)  # needed, plus what cannot be reused yet
        self._earmarked: Charges = Counter()  # for running jobs, which come before launches
        self._promised: Charges = Counter()
        self._shortfalls: dict[Scope, _Shortfall] = defaultdict(_Shortfall)

    def commit(self, *claims: Claim, replacing: Claim | None = None) -> None:
        """Count money as given out, whether or not it is there."""
        needed, held = self._difference(claims, replacing)
        self._needed.update(needed)
        self._held.update(held)

    def funding(
        self, *claims: Claim, replacing: Claim | None = None, running: bool = False
    ) -> Funding:
        """`running` is for the needs of a job that has already started."""
        needed, held = self._difference(claims, replacing)
        job = claims[0].payer.job
        bought_at = claims[0].meter.started_at if running else None
        if self._overdrawn(needed, job, replacing is None, bought_at):
            return Funding.SHORT
        if any(
            amount > 0 and self._held[account] + amount > self._books.limit(account)
            for account, amount in held.items()
        ):
            return Funding.SOON
        return Funding.NOW

    def promise(self, claim: Claim, replacing: Claim) -> bool:
        """Whether a claim could be met later, on top of all those that were promised before it."""
        needed, _ = self._difference([claim], replacing)
        together = Counter({a: needed[a] + self._promised[a] for a in +needed})
        if affordable := not self._overdrawn(together, claim.payer.job, launching=False):
            self._promised.update(+needed)
        return affordable

    def spare(self, claim: Claim, replacing: Claim, parts: int) -> bool:
        """Whether the change costs at most one of `parts` equal parts of what is left."""
        needed, _ = self._difference([claim], replacing)
        scaled = Counter({account: amount * parts for account, amount in needed.items()})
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
        slack_percent = ASKING_SLACK_PERCENT if claims[0].meter.per_second else 0
        for account, amount in (+needed).items():
            if account.scope in scopes:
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

    def share_want(self, scopes: Iterable[Scope], job: int) -> None:
        """Name one more job in the requests, since it would run on what they buy."""
        for scope in scopes:
            if not self.refused(scope, job):
                self._shortfalls[scope].jobs.add(job)

    def refused(self, scope: Scope, job: int) -> bool:
        return any(
            approval.scope == scope
            and approval.state in (ApprovalState.DENIED, ApprovalState.EXPIRED)
            and job in approval.jobs
            for approval in self._approvals
        )

    def asks(self) -> tuple[Ask, ...]:
        asks = [self._ask(scope, shortfall) for scope, shortfall in self._shortfalls.items()]
        return tuple(ask for ask in asks if ask.amounts)

    def _ask(self, scope: Scope, shortfall: _Shortfall) -> Ask:
        amounts, ceilings = {}, {}
        for account, wanted in shortfall.charges.items():
            needed = self._needed[account]
            # What is left of an earlier grant belongs to that grant's jobs, so it is no help.
            covered = max(self._books.caps[scope], min(needed, self._books.limit(account)))
            if needed + wanted > covered:
                ceilings[account.period] = needed + wanted
                amounts[account.period] = needed + wanted - covered
        buys = [counted(count, f"new {pool} node") for pool, count in shortfall.new_nodes.items()]
        if shortfall.renewals:
            buys.append(f"time for the running jobs on {counted(shortfall.renewals, 'node')}")
        return Ask(scope, frozenset(shortfall.jobs), amounts, ceilings, " and ".join(buys))

    def _overdrawn(
        self, extra: Charges, job: int, launching: bool, bought_at: Moment | None = None
    ) -> list[Scope]:
        scopes = {
            account.scope
            for account, amount in extra.items()
            if amount > 0
            and self._needed[account] + amount > self._limit(account, job, launching, bought_at)
        }
        return sorted(scopes)

    def _limit(
        self, account: Account, job: int, launching: bool, bought_at: Moment | None
    ) -> Micros:
        """How far this job may take an account: the cap, or the ceiling of a grant made for it.

        A grant takes the account over its cap, so it must also serve jobs that run on nodes which
        were bought before it. Otherwise they could not be given one more second.
        """
        cap = self._books.caps[account.scope] - (self._earmarked[account] if launching else 0)
        ceilings = (
            approval.ceilings.get(account.period, 0)
            for approval in self._approvals
            if approval.state is ApprovalState.APPROVED
            and approval.scope == account.scope
            and (job in approval.jobs or self._predates(bought_at, approval, job))
        )
        return min(max([cap, *ceilings]), self._books.limit(account))

    def _predates(self, bought_at: Moment | None, approval: Approval, job: int) -> bool:
        earlier = bought_at is not None and bought_at <= (approval.closed_at or 0)
        return earlier and not self.refused(approval.scope, job)

    def _difference(
        self, claims: Iterable[Claim], replacing: Claim | None
    ) -> tuple[Charges, Charges]:
        needed: Charges = Counter()
        held: Charges = Counter()
        for claim in claims:
            needed.update(self._charges(claim, claim.until))
            held.update(self._charges(claim, max(claim.until, claim.told_until)))
        if replacing:
            needed.subtract(self._charges(replacing, replacing.until))
            held.subtract(self._charges(replacing, max(replacing.until, replacing.told_until)))
        return needed, held

    def _charges(self, claim: Claim, until: Moment) -> Charges:
        return self._books.charges(claim.payer, claim.meter.cost_by_day(claim.start, until))
