"""Allocate the budgets' money within one decision."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from types import MappingProxyType
from typing import Any, NamedTuple

from gridburst.budget.grants import Grants
from gridburst.budget.scopes import SITE, Account, Amounts, Balances, Scope
from gridburst.common.billing import NOBODY, Meter, Payer, Shares
from gridburst.common.units import Micros, Moment

AMPLE = 0.5
"""Bets are made while less than this part of a budget is used. The rest covers their failing."""

_NONE: Mapping[Any, Moment] = MappingProxyType({})


class Funding(Enum):
    NOW = auto()
    SOON = auto()  # once nodes have given up time that they were told of, or have ended
    SHORT = auto()


class Use(Enum):
    """What money is wanted for."""

    RUNNING = auto()  # a task that has started
    RESUMING = auto()  # a task that the last tick let onto a node, and that has yet to start
    STARTING = auto()  # any other. It cannot have the money that running tasks are short of


class Claim(NamedTuple):
    """The money that is set aside for one node's time from `start` on.

    Any payer may come to have the node to itself, so each of its budgets sets the whole price
    aside. A budget that several payers share, such as the site's, does so once.
    """

    meter: Meter
    start: Moment
    shares: Shares = _NONE
    ends: Mapping[Scope, Moment] = _NONE  # how far each budget pays
    held: Mapping[Scope, Moment] = _NONE  # how far its money cannot be reused yet, needed or not

    @property
    def until(self) -> Moment:
        return self.ends.get(SITE, 0)


Extensions = Sequence[tuple[Claim, Moment]]
"""Claims, each with the moment that it is to reach."""


class Allocator:
    """One decision's money. Only `commit`, `hold`, `allocate`, `redeem` and `earmark` change it."""

    def __init__(self, balances: Balances, grants: Grants, now: Moment) -> None:
        self.balances = balances
        self.grants = grants
        self._now = now
        self._needed: Amounts = defaultdict(int, balances.spent)
        _add(self._needed, balances.booked)
        self._held: Amounts = defaultdict(int, self._needed)  # needed, or not reusable yet
        self._earmarked: Amounts = defaultdict(int)
        self._prices: dict[tuple[Scope, Meter, Moment, Moment], Amounts] = {}
        self.scopes_of = balances.scopes_of

    def commit(self, amounts: Amounts) -> None:
        """Count money as used, whether or not it is there."""
        _add(self._needed, amounts)
        _add(self._held, amounts)

    def hold(self, claim: Claim) -> None:
        """Count a claim that an earlier tick granted, whether or not the money is still there."""
        for scope in {*claim.ends, *claim.held}:
            until = claim.ends.get(scope, 0)
            _add(self._needed, self._price(scope, claim.meter, claim.start, until))
            until = max(until, claim.held.get(scope, 0))
            _add(self._held, self._price(scope, claim.meter, claim.start, until))

    def allocate(self, extensions: Extensions, payer: Payer, use: Use) -> Funding:
        """Commit the money for all of the extensions, unless it is SHORT."""
        funding, needed, held = self._assess(extensions, payer, use)
        _add(self._needed, needed)
        _add(self._held, held)
        return funding

    def funding(self, extensions: Extensions, payer: Payer, use: Use) -> Funding:
        """Return what `allocate` would."""
        return self._assess(extensions, payer, use)[0]

    def extended(self, claim: Claim, payer: Payer, until: Moment) -> Claim:
        """Return the claim as it is once the payer has set money aside up to that moment."""
        ends = {scope: max(until, claim.ends.get(scope, 0)) for scope in self.scopes_of(payer)}
        share = {} if payer == NOBODY else {payer: max(until, claim.shares.get(payer, 0))}
        return claim._replace(shares={**claim.shares, **share}, ends={**claim.ends, **ends})

    def redeem(self, meter: Meter, until: Moment, payer: Payer, hold: Mapping[int, Micros]) -> bool:
        """Commit a new node in place of money that was held for it, if the rest can be paid."""
        extra = Counter(self.extra([(Claim(meter, meter.started_at), until)], payer))
        extra.subtract(self.balances.charges(payer, hold))
        fits = all(self._held[each] + extra[each] <= self.balances.limit(each) for each in extra)
        if affordable := fits and not self.overdrawn(extra, payer.job, Use.STARTING):
            self.commit(extra)
        return affordable

    def earmark(self, amounts: Amounts) -> None:
        """Keep waiting jobs from taking money that running jobs are short of."""
        _add(self._earmarked, amounts)

    def allocated(self, account: Account) -> Micros:
        return self._needed[account]

    def left(self, account: Account, job: int, bought_at: Moment | None = None) -> Micros:
        ceiling = self.grants.ceiling(account, job, bought_at)
        return self.balances.left(account, self._needed[account], ceiling)

    def extra(self, extensions: Extensions, payer: Payer) -> Amounts:
        """Return what the extensions cost the payer's budgets, beyond what those have set aside."""
        extra: Amounts = defaultdict(int)
        for claim, until in extensions:
            for scope in self.scopes_of(payer):
                if until > (start := claim.ends.get(scope, 0)):
                    _add(extra, self._price(scope, claim.meter, max(start, claim.start), until))
        return extra

    def overdrawn(
        self, extra: Amounts, job: int, use: Use, bought_at: Moment | None = None
    ) -> list[Scope]:
        """Return the budgets that cannot pay these amounts for this job."""
        kept, short = self._earmarked if use is Use.STARTING else {}, []
        for account, amount in extra.items():
            if amount > 0 and amount + kept.get(account, 0) > self.left(account, job, bought_at):
                short.append(account)
        return _scopes(short) if short else []

    def out_of_reach(self, cost: Amounts, job: int, unspent: bool = True) -> list[Scope]:
        """Return the budgets that could not pay this even if no other job held any money.

        With `unspent` off, return those that could not pay it in a whole fresh period.
        """
        return _scopes(
            account
            for account, amount in cost.items()
            if amount
            > self.balances.left(
                account, self.balances.spent[account] * unspent, self.grants.ceiling(account, job)
            )
        )

    def is_ample(self, payer: Payer) -> bool:
        """Whether each of the payer's budgets has the money to cover a bet that fails."""
        return all(
            self._needed[account] < AMPLE * (self._needed[account] + self.left(account, payer.job))
            for account in self._accounts(payer)
        )

    def _assess(
        self, extensions: Extensions, payer: Payer, use: Use
    ) -> tuple[Funding, Amounts, Amounts]:
        """Return the answer, with how much more would be needed and how much more held."""
        bought_at = None if use is Use.STARTING else max(c.meter.started_at for c, _ in extensions)
        if self.overdrawn(needed := self.extra(extensions, payer), payer.job, use, bought_at):
            return Funding.SHORT, {}, {}
        # Time that an overrun has paid for is not free to a job that the overrun is not for.
        # The last period's overrun shows in no balance, so a refused job needs money to be left.
        for account in () if use is Use.RUNNING else self._accounts(payer):
            is_refused = self.grants.is_refused(account.scope, payer.job)
            least = 1 if is_refused else 0
            if (is_refused or use is Use.STARTING) and self.left(account, payer.job) < least:
                return Funding.SHORT, {}, {}
        is_held = any(claim.held for claim, _ in extensions)
        held = self._extra_held(extensions, payer) if is_held else needed
        for account, amount in held.items():
            if amount > 0 and self._held[account] + amount > self.balances.limit(account):
                return Funding.SOON, needed, held
        return Funding.NOW, needed, held

    def _extra_held(self, extensions: Extensions, payer: Payer) -> Amounts:
        extra: Amounts = defaultdict(int)
        for claim, until in extensions:
            for scope in self.scopes_of(payer):
                start = max(claim.start, claim.ends.get(scope, 0), claim.held.get(scope, 0))
                if until > start:
                    _add(extra, self._price(scope, claim.meter, start, until))
        return extra

    def _price(self, *stretch: *tuple[Scope, Meter, Moment, Moment]) -> Amounts:
        """Price a stretch of time. A burst asks the same for thousands of jobs."""
        if stretch not in self._prices:
            self._prices[stretch] = self.balances.price(*stretch)
        return self._prices[stretch]

    def _accounts(self, payer: Payer) -> list[Account]:
        return [self.balances.account(scope, self._now) for scope in self.scopes_of(payer)]


def _scopes(accounts: Iterable[Account]) -> list[Scope]:
    return sorted({scope for scope, _ in accounts})


def _add(total: Amounts, amounts: Mapping[Account, Micros]) -> None:
    for account, amount in amounts.items():
        total[account] += amount
