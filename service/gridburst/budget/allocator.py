"""Allocate the budgets' money within one decision."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from gridburst.budget.grants import Grants
from gridburst.budget.scopes import Account, Balances, Charges, Scope, money_left
from gridburst.common.billing import Meter, Payer
from gridburst.common.units import Micros, Moment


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


Amounts = dict[Account, Micros]


class Allocator:
    """One decision's money. Only `commit`, `allocate`, `redeem` and `earmark` change it."""

    def __init__(self, balances: Balances, grants: Grants) -> None:
        self.balances = balances
        self.grants = grants
        taken = balances.spent + balances.booked
        self._needed: Amounts = defaultdict(int, taken)
        self._held: Amounts = defaultdict(int, taken)  # needed, or not reusable yet
        self._earmarked: Amounts = defaultdict(int)
        self._capped_jobs = {int(scope.name) for scope in balances.caps if scope.kind == "job"}
        self._priced: dict[tuple[object, ...], Charges] = {}

    def commit(self, claim: Claim) -> None:
        """Count a claim as allocated, whether or not the money is there."""
        self._book(*self._needed_and_held(claim))

    def allocate(
        self, *claims: Claim, replacing: Claim | None = None, running: bool = False
    ) -> Funding:
        """Commit the claims unless money is SHORT. `running` is for a job that has started."""
        needed, held = self._difference(claims, replacing)
        funding = self._funding(needed, held, claims[0], replacing, running)
        if funding is not Funding.SHORT:
            self._book(needed, held)
        return funding

    def redeem(self, claim: Claim, hold: Mapping[Moment, Micros]) -> bool:
        """Commit a claim in place of money that was held for it, if the difference can be paid."""
        extra = Counter(self._charges(claim, claim.until))
        extra.subtract(self.balances.charges(claim.payer, hold))
        fits = all(self._held[each] + extra[each] <= self.balances.limit(each) for each in extra)
        if affordable := fits and not self.overdrawn(extra, claim.payer.job, launching=True):
            self._book(extra, extra)
        return affordable

    def earmark(self, amounts: Amounts) -> None:
        """Keep launches from taking money that running jobs are short of."""
        _add(self._earmarked, amounts)

    def allocated(self, account: Account) -> Micros:
        return self._needed[account]

    def extra(self, claims: Sequence[Claim], replacing: Claim | None) -> Amounts:
        """Return what the claims cost beyond the one that they replace."""
        return self._difference(claims, replacing)[0]

    def funding(self, claim: Claim, replacing: Claim) -> Funding:
        """Return what `allocate` would."""
        return self._funding(*self._difference([claim], replacing), claim, replacing, False)

    def overdrawn(
        self, extra: Amounts, job: int, launching: bool = False, bought_at: Moment | None = None
    ) -> list[Scope]:
        """Return the budgets that cannot pay these amounts for this job."""
        scopes = set()
        for account, amount in extra.items():
            earmarked = self._earmarked[account] if launching else 0
            used, cap = self._needed[account], self.balances.caps[account.scope] - earmarked
            if amount > 0 and used + amount > cap:
                approved = self.balances.approved[account] + earmarked
                ceiling = self.grants.ceiling(account, job, bought_at)
                if amount > money_left(cap, used, approved, ceiling):
                    scopes.add(account.scope)
        return sorted(scopes)

    def _funding(
        self, needed: Amounts, held: Amounts, claim: Claim, replacing: Claim | None, running: bool
    ) -> Funding:
        bought_at = claim.meter.started_at if running else None
        if self.overdrawn(needed, claim.payer.job, replacing is None, bought_at):
            return Funding.SHORT
        for account, amount in held.items():
            if amount > 0 and self._held[account] + amount > self.balances.limit(account):
                return Funding.SOON
        return Funding.NOW

    def _book(self, needed: Amounts, held: Amounts) -> None:
        _add(self._needed, needed)
        _add(self._held, held)

    def _difference(
        self, claims: Sequence[Claim], replacing: Claim | None
    ) -> tuple[Amounts, Amounts]:
        """Return how much more would be needed, and how much more would be held."""
        if len(claims) == 1 and not replacing:
            return self._needed_and_held(claims[0])
        needed: Amounts = defaultdict(int)
        held: Amounts = defaultdict(int)
        for sign, group in ((1, claims), (-1, [replacing] if replacing else [])):
            for more_needed, more_held in map(self._needed_and_held, group):
                _add(needed, more_needed, sign)
                _add(held, more_held, sign)
        return needed, held

    def _needed_and_held(self, claim: Claim) -> tuple[Amounts, Amounts]:
        needed = self._charges(claim, claim.until)
        told_more = claim.told_until > claim.until
        return needed, self._charges(claim, claim.told_until) if told_more else needed

    def _charges(self, claim: Claim, until: Moment) -> Charges:
        """Price a claim. Cached, since a burst prices the same lease for thousands of jobs."""
        job, user, project = claim.payer
        own_budget = job in self._capped_jobs and job
        key = (claim.meter, claim.start, until, user, project, own_budget)
        if (charges := self._priced.get(key)) is None:
            costs = claim.meter.cost_by_day(claim.start, until)
            charges = self._priced[key] = self.balances.charges(claim.payer, costs)
        return charges


def _add(total: Amounts, amounts: Amounts, sign: int = 1) -> None:
    for account, amount in amounts.items():
        total[account] += sign * amount
