"""Whose money a node spends."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self, TypeAlias

from gridburst.common.billing import BudgetPeriod, Payer, period_start
from gridburst.common.settings import Budget
from gridburst.common.units import Micros, Moment, micros

Scope: TypeAlias = str
"""A budget's name: ``site``, ``project:NAME``, ``user:NAME`` or ``job:GRID_ID``."""

SITE: Scope = "site"
LIFETIME: Moment = 0
"""The period of a job's own budget, which does not start afresh with the calendar."""


class Account(NamedTuple):
    scope: Scope
    period: Moment


Charges: TypeAlias = Counter[Account]


@dataclass(frozen=True, slots=True)
class Balances:
    """The caps, and what the ledger holds against them."""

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
            **{f"project:{name}": micros(own.cap) for name, own in budget.projects.items()},
            **{f"user:{name}": micros(own.cap) for name, own in budget.users.items()},
            **{f"job:{job}": cap for job, cap in job_caps.items()},
        }
        return cls(budget.period, caps)

    def capped_jobs(self) -> set[int]:
        return {int(scope.removeprefix("job:")) for scope in self.caps if scope.startswith("job:")}

    def account(self, scope: Scope, moment: Moment) -> Account:
        if scope.startswith("job:"):
            return Account(scope, LIFETIME)
        return Account(scope, period_start(self.period, moment))

    def charges(self, payer: Payer, cost_by_day: Mapping[Moment, Micros]) -> Charges:
        """One cost counts in full against every budget that the payer falls under."""
        charges: Charges = Counter()
        for scope in scopes_of(payer):
            if scope in self.caps:
                for day, cost in cost_by_day.items():
                    charges[self.account(scope, day)] += cost
        return charges

    def limit(self, account: Account) -> Micros:
        return self.caps[account.scope] + self.approved[account]


def scopes_of(payer: Payer) -> tuple[Scope, ...]:
    return SITE, f"project:{payer.project}", f"user:{payer.user}", f"job:{payer.job}"
