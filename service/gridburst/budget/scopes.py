"""Budgets: their names, their caps, and the money that is left under them."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self, TypeAlias

from gridburst.common.billing import BudgetPeriod, Meter, Payer, Shares, period_end, period_start
from gridburst.common.settings import ANYONE, Budget
from gridburst.common.units import Micros, Moment, micros


class Scope(str):
    """A budget's name: ``site``, ``project:NAME``, ``user:NAME`` or ``job:GRID_ID``."""

    __slots__ = ()

    @classmethod
    def of(cls, kind: Literal["project", "user", "job"], name: object) -> Self:
        return cls(f"{kind}:{name}")

    @property
    def kind(self) -> str:
        return self.partition(":")[0]

    @property
    def name(self) -> str:
        return self.partition(":")[2]


SITE = Scope("site")
LIFETIME: Moment = 0
"""The period of a job's own budget, which does not start afresh with the calendar."""


class Account(NamedTuple):
    """One budget in one period."""

    scope: Scope
    period: Moment


Charges: TypeAlias = Counter[Account]
Amounts: TypeAlias = dict[Account, Micros]


@dataclass(frozen=True, slots=True)
class Balances:
    """The caps, and the ledger's totals against them."""

    period: BudgetPeriod
    caps: Mapping[Scope, Micros]  # ``user:*`` and ``project:*`` are those of the unnamed
    spent: Charges = field(default_factory=Counter)
    reserved: Charges = field(default_factory=Counter)
    approved: Charges = field(default_factory=Counter)
    booked: Charges = field(default_factory=Counter)  # the part of `reserved` that no node has yet
    topped_up: Charges = field(default_factory=Counter)  # the part of `approved` that is for all

    @classmethod
    def empty(cls, budget: Budget, job_caps: Mapping[int, Micros]) -> Self:
        caps = {
            SITE: micros(budget.cap),
            **{Scope.of("project", name): micros(own.cap) for name, own in budget.projects.items()},
            **{Scope.of("user", name): micros(own.cap) for name, own in budget.users.items()},
            **{Scope.of("job", job): cap for job, cap in job_caps.items()},
        }
        return cls(budget.period, caps)

    @property
    def has_inner_caps(self) -> bool:
        """Whether any project, user or job has a cap under the site's."""
        return len(self.caps) > 1

    def account(self, scope: Scope, moment: Moment) -> Account:
        period = LIFETIME if scope.startswith("job:") else period_start(self.period, moment)
        return Account(scope, period)

    def scopes_of(self, payer: Payer) -> list[Scope]:
        """Return the budgets that the payer falls under."""
        if not self.has_inner_caps:
            return [SITE]
        job, user, project = payer
        names = (("project", project), ("user", user), ("job", job))
        own = (Scope(f"{kind}:{name}") for kind, name in names if name)
        return [SITE, *(scope for scope in own if self.cap(scope) is not None)]

    def cap(self, scope: Scope) -> Micros | None:
        """Return a budget's cap in the settings, or None if it has none."""
        if scope in self.caps:
            return self.caps[scope]
        return self.caps.get(Scope(f"{scope.kind}:{ANYONE}")) if scope.name else None

    def ends(self, shares: Shares) -> dict[Scope, Moment]:
        """Return how far each budget under the site's has set a node's price aside."""
        ends: dict[Scope, Moment] = {}
        for payer, until in shares.items() if self.has_inner_caps else ():
            for scope in self.scopes_of(payer)[1:]:
                ends[scope] = max(until, ends.get(scope, 0))
        return ends

    def price(self, scope: Scope, meter: Meter, start: Moment, until: Moment) -> Amounts:
        """Return the most that a stretch of a node's time can cost a budget: all of it."""
        amounts: Amounts = {}
        if scope != SITE:
            for day, cost in meter.accrual_by_day(start, until).items():
                account = self.account(scope, day)
                amounts[account] = amounts.get(account, 0) + cost
        while scope == SITE and start < until:
            end = min(until, period_end(self.period, start))
            amounts[self.account(SITE, start)], start = meter.cost(end) - meter.cost(start), end
        return amounts

    def set_aside(self, meter: Meter, start: Moment, shares: Shares) -> Charges:
        """Return what a node's shares reserve of the budgets under the site's."""
        charges: Charges = Counter()
        for scope, until in self.ends(shares).items():
            charges.update(self.price(scope, meter, start, until))
        return charges

    def charges(self, payer: Payer, cost_by_day: Mapping[Moment, Micros]) -> Charges:
        """Charge a cost in full to every budget that the payer falls under."""
        charges: Charges = Counter()
        for scope in self.scopes_of(payer):
            for day, cost in cost_by_day.items():
                charges[self.account(scope, day)] += cost
        return charges

    def limit(self, account: Account) -> Micros:
        return (self.cap(account.scope) or 0) + self.approved[account]

    def left(self, account: Account, used: Micros, ceiling: Micros = 0) -> Micros:
        cap = self.cap(account.scope) or 0
        if not (approved := self.approved.get(account)):
            return cap - used
        topped_up = self.topped_up[account]
        return money_left(cap + topped_up, used, approved - topped_up, ceiling)


def money_left(cap: Micros, used: Micros, approved: Micros, ceiling: float = math.inf) -> Micros:
    """Return what may still be spent from a budget. It is negative if the budget is overdrawn.

    An approved overrun serves only the jobs that it was for, and only up to their `ceiling`.
    """
    return max(cap, int(min(cap + approved, ceiling))) - used
