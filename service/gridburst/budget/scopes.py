"""Budgets: their names, their caps, and the money that is left under them."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self, TypeAlias

from gridburst.common.billing import BudgetPeriod, Payer, period_start
from gridburst.common.settings import Budget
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


@dataclass(frozen=True, slots=True)
class Balances:
    """The caps, and the ledger's totals against them."""

    period: BudgetPeriod
    caps: Mapping[Scope, Micros]
    spent: Charges = field(default_factory=Counter)
    reserved: Charges = field(default_factory=Counter)
    approved: Charges = field(default_factory=Counter)
    booked: Charges = field(default_factory=Counter)  # the part of `reserved` that no node has yet

    @classmethod
    def empty(cls, budget: Budget, job_caps: Mapping[int, Micros]) -> Self:
        caps = {
            SITE: micros(budget.cap),
            **{Scope.of("project", name): micros(own.cap) for name, own in budget.projects.items()},
            **{Scope.of("user", name): micros(own.cap) for name, own in budget.users.items()},
            **{Scope.of("job", job): cap for job, cap in job_caps.items()},
        }
        return cls(budget.period, caps)

    def account(self, scope: Scope, moment: Moment) -> Account:
        period = LIFETIME if scope.kind == "job" else period_start(self.period, moment)
        return Account(scope, period)

    def scopes_of(self, payer: Payer) -> list[Scope]:
        """Return the budgets that the payer falls under."""
        job, user, project = payer
        scopes = SITE, Scope.of("project", project), Scope.of("user", user), Scope.of("job", job)
        return [scope for scope in scopes if scope in self.caps]

    def charges(self, payer: Payer, cost_by_day: Mapping[Moment, Micros]) -> Charges:
        """Charge a cost in full to every budget that the payer falls under."""
        charges: Charges = Counter()
        for scope in self.scopes_of(payer):
            for day, cost in cost_by_day.items():
                charges[self.account(scope, day)] += cost
        return charges

    def limit(self, account: Account) -> Micros:
        return self.caps[account.scope] + self.approved[account]

    def left(self, account: Account, used: Micros, ceiling: Micros = 0) -> Micros:
        return money_left(self.caps[account.scope], used, self.approved[account], ceiling)


def money_left(cap: Micros, used: Micros, approved: Micros, ceiling: float = math.inf) -> Micros:
    """Return what may still be spent from a budget. It is negative if the budget is overdrawn.

    An approved overrun serves only the jobs that it was for, and only up to their `ceiling`.
    """
    return max(cap, int(min(cap + approved, ceiling))) - used
