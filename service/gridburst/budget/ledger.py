"""The append-only record of money: reserve, then settle or release.

A node's reservation always covers its meter from `settled_until` to the end of the longest lease
that it has or may believe in. Callers change those moments; this module books the difference.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import and_, bindparam, case, false, func, insert, or_, select
from sqlalchemy.orm import Session

from gridburst.budget import totals
from gridburst.budget.scopes import LIFETIME, Account, Balances, Charges, Scope
from gridburst.common.billing import Payer, midnight, period_end, period_start
from gridburst.common.settings import Budget
from gridburst.common.units import Micros, Moment
from gridburst.store.database import LIVE
from gridburst.store.tables import (
    ApprovalRow,
    BalanceRow,
    Entry,
    JobRow,
    LedgerRow,
    NodeBalanceRow,
    NodeRow,
)

_IS_CAPPED = and_(JobRow.watched, JobRow.cap.is_not(None), JobRow.grid_id.is_not(None))
_JOB_CAPS = select(JobRow.grid_id, JobRow.cap, JobRow.submitted_at).where(_IS_CAPPED)
_JOB_TOTALS = (
    select(JobRow.grid_id, func.sum(NodeBalanceRow.spent), func.sum(NodeBalanceRow.reserved))
    .join(NodeBalanceRow, NodeBalanceRow.job == JobRow.grid_id)
    .where(_IS_CAPPED, NodeBalanceRow.user == JobRow.user)
    .where(NodeBalanceRow.last_at >= JobRow.submitted_at)
    .group_by(JobRow.grid_id)
)
# The days of the present period come as one.
_DAY = case((BalanceRow.day < bindparam("end"), bindparam("start")), else_=BalanceRow.day)
_TOTALS = (
    select(BalanceRow.scope, _DAY.label("first_day"))
    .add_columns(*map(func.sum, (BalanceRow.spent, BalanceRow.reserved, BalanceRow.booked)))
    .where(BalanceRow.scope.in_(bindparam("scopes")), BalanceRow.day >= bindparam("start"))
    .group_by(BalanceRow.scope, "first_day")
)
_GRANTS = select(LedgerRow.scope, LedgerRow.day, LedgerRow.at, LedgerRow.amount).where(
    LedgerRow.scope.in_(bindparam("scopes")), LedgerRow.day >= bindparam("start")
)
_OUTSTANDING = select(NodeBalanceRow.__table__).where(
    NodeBalanceRow.node.in_(select(NodeRow.id).where(LIVE)), NodeBalanceRow.reserved != 0
)


def read_balances(session: Session, budget: Budget, now: Moment) -> Balances:
    """Return the totals of this budget period, and of any later one that a lease reaches."""
    jobs = session.execute(_JOB_CAPS).all()
    balances = Balances.empty(budget, {job or 0: cap or 0 for job, cap, _ in jobs})
    submitted_at = {Scope.of("job", job): at for job, _, at in jobs}
    current = {
        "scopes": [scope for scope in balances.caps if scope not in submitted_at],
        "start": period_start(budget.period, now),
        "end": period_end(budget.period, now),
    }
    for scope, day, spent, reserved, booked in session.execute(_TOTALS, current):
        account = balances.account(Scope(scope), day)
        balances.spent[account] += int(spent)
        balances.reserved[account] += int(reserved)
        balances.booked[account] += int(booked)
    for scope, day, _, amount in session.execute(_GRANTS, current):
        balances.approved[balances.account(Scope(scope), day)] += amount
    if not jobs:
        return balances

    for job, spent, reserved in session.execute(_JOB_TOTALS):
        account = Account(Scope.of("job", job), LIFETIME)
        balances.spent[account], balances.reserved[account] = int(spent), int(reserved)
    for scope, _, at, amount in session.execute(_GRANTS, {"scopes": [*submitted_at], "start": 0}):
        if at >= submitted_at[Scope(scope)]:  # else it was for an older job of that number
            balances.approved[Account(Scope(scope), LIFETIME)] += amount
    return balances


def granted_to(session: Session, jobs: Sequence[JobRow]) -> Micros:
    """Return the overruns that were approved on top of these jobs' own caps."""
    own = (
        and_(LedgerRow.scope == Scope.of("job", job.grid_id), LedgerRow.at >= job.submitted_at)
        for job in jobs
    )
    return int(session.scalar(select(func.sum(LedgerRow.amount)).where(or_(false(), *own))) or 0)


def grant(session: Session, approval: ApprovalRow, now: Moment) -> None:
    scope = Scope(approval.scope)
    for period, amount in approval.amounts.items():
        session.add(
            LedgerRow(
                at=now,
                entry=Entry.GRANT,
                amount=amount,
                day=int(period) or midnight(now),
                scope=approval.scope,
                job=int(scope.name) if scope.kind == "job" else None,
            )
        )


class Ledger:
    """One write transaction's entries. Call `flush` before it commits."""

    def __init__(self, session: Session, budget: Budget, now: Moment) -> None:
        self._session = session
        self._now = now
        self._balances = read_balances(session, budget, now)
        self._committed: Charges = self._balances.spent + self._balances.reserved
        self._entries: list[dict[str, Any]] = []
        self._reserved: dict[str, Counter[tuple[Payer, Moment]]] = defaultdict(Counter)
        for row in session.execute(_OUTSTANDING):
            payer = Payer(row.job, row.user, row.project or None)
            self._reserved[row.node][payer, row.day] = row.reserved

    def settle(self, node: NodeRow, until: Moment, ended: bool) -> None:
        """Book what has been used. Time used beyond the reservation is booked too: it is a fact."""
        if node.ended_at is not None:
            return
        for day, cost in node.meter.cost_by_day(node.settled_until, until).items():
            uncovered = cost - self._reserved[node.id][node.payer, day]
            self._reserve(node, node.payer, day, max(uncovered, 0))
            self._reserved[node.id][node.payer, day] -= cost
            self._append(Entry.SETTLE, node, node.payer, day, cost)
        node.settled_until = max(node.settled_until, until)
        if ended:
            node.ended_at = node.settled_until
        # A heartbeat may have handed back headroom, so this can release money for a live node too.
        held_until = node.settled_until if ended else max(node.lease_until, node.told_until)
        for (payer, day), change in self._changes(node, node.payer, held_until).items():
            self._reserve(node, payer, day, min(change, 0))

    def lease(self, node: NodeRow, until: Moment, payer: Payer) -> bool:
        """Reserve for a lease and grant it, unless that would pass a cap and its approvals."""
        changes = self._changes(node, payer, max(until, node.told_until))
        charges: Charges = Counter()
        for (each, day), change in changes.items():
            charges.update(self._balances.charges(each, {day: change}))
        if any(self._would_overspend(account, extra) for account, extra in charges.items()):
            return False
        for (each, day), change in changes.items():
            self._reserve(node, each, day, change)
        node.lease_until = until
        node.payer_job, node.payer_user, node.payer_project = payer
        return True

    def hold(self, reservation: int, payer: Payer, cost_by_day: Mapping[Moment, Micros]) -> bool:
        """Reserve for nodes that are yet to be launched, unless that would pass a cap."""
        charges = self._balances.charges(payer, cost_by_day)
        if any(self._committed[at] + charges[at] > self._balances.caps[at.scope] for at in charges):
            return False
        self._change_hold(reservation, payer, cost_by_day, Entry.RESERVE)
        return True

    def release(self, reservation: int, payer: Payer, cost_by_day: Mapping[Moment, Micros]) -> None:
        self._change_hold(reservation, payer, cost_by_day, Entry.RELEASE)

    def flush(self) -> None:
        self._session.flush()
        if self._entries:
            self._session.execute(insert(LedgerRow), self._entries)
            totals.post(self._session, map(_posting, self._entries))
        self._entries = []

    def _would_overspend(self, account: Account, extra: Micros) -> bool:
        return extra > 0 and self._committed[account] + extra > self._balances.limit(account)

    def _changes(
        self, node: NodeRow, payer: Payer, until: Moment
    ) -> Mapping[tuple[Payer, Moment], Micros]:
        costs = node.meter.cost_by_day(node.settled_until, until)
        changes = Counter({(payer, day): cost for day, cost in costs.items()})
        changes.subtract(self._reserved[node.id])
        return changes

    def _reserve(self, node: NodeRow, payer: Payer, day: Moment, change: Micros) -> None:
        if change:
            self._reserved[node.id][payer, day] += change
            self._committed.update(self._balances.charges(payer, {day: change}))
            entry = Entry.RESERVE if change > 0 else Entry.RELEASE
            self._append(entry, node, payer, day, abs(change))

    def _change_hold(
        self, reservation: int, payer: Payer, cost_by_day: Mapping[Moment, Micros], entry: Entry
    ) -> None:
        sign = 1 if entry is Entry.RESERVE else -1
        for day, cost in cost_by_day.items():
            self._committed.update(self._balances.charges(payer, {day: sign * cost}))
            fields = {"at": self._now, "entry": entry, "amount": cost, "day": day}
            self._entries.append(fields | {"scope": f"booking:{reservation}", **payer._asdict()})

    def _append(
        self, entry: Entry, node: NodeRow, payer: Payer, day: Moment, amount: Micros
    ) -> None:
        fields = {"at": self._now, "entry": entry, "amount": amount, "day": day, "node": node.id}
        self._entries.append(fields | payer._asdict())


def _posting(entry: Mapping[str, Any]) -> totals.Posting:
    kind, amount, at = entry["entry"], entry["amount"], entry["at"]
    spent = amount if kind is Entry.SETTLE else 0
    reserved = amount if kind is Entry.RESERVE else -amount
    payer = Payer(entry["job"], entry["user"], entry["project"])
    return totals.Posting(entry.get("node"), entry["day"], payer, spent, reserved, at, at)
