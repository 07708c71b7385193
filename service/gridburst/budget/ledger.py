"""The record of money: reserve, then settle or release.

The site's reservation for a node always covers its meter from `settled_until` to the end of the
longest lease that it has or may believe in. Callers change those moments; this module books the
difference. What the site has spent is then charged to jobs, out of the node's `shares`.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from sqlalchemy import and_, bindparam, case, false, func, insert, or_, select
from sqlalchemy.orm import Session

from gridburst.budget import totals
from gridburst.budget.scopes import LIFETIME, SITE, Account, Balances, Charges, Scope
from gridburst.common.billing import (
    NOBODY,
    Payer,
    Shares,
    midnight,
    period_end,
    period_start,
    split,
)
from gridburst.common.settings import Budget
from gridburst.common.units import DAY, Micros, Moment
from gridburst.store.database import LIVE, live_nodes
from gridburst.store.job_tables import JobRow
from gridburst.store.tables import BalanceRow, Entry, LedgerRow, NodeBalanceRow, NodeRow

_IS_CAPPED = and_(JobRow.watched, JobRow.cap.is_not(None), JobRow.grid_id.is_not(None))
_JOB_CAPS = select(JobRow.grid_id, JobRow.cap, JobRow.submitted_at).where(_IS_CAPPED)
_JOB_TOTALS = (
    select(JobRow.grid_id, func.sum(NodeBalanceRow.spent))
    .join(NodeBalanceRow, NodeBalanceRow.job == JobRow.grid_id)
    .where(_IS_CAPPED, NodeBalanceRow.user == JobRow.user)
    .where(NodeBalanceRow.last_at >= JobRow.submitted_at)
    .group_by(JobRow.grid_id)
)
# The days of the present period come as one, and so do those of the period before.
_DAY = case(
    (BalanceRow.day < bindparam("start"), bindparam("since")),
    (BalanceRow.day < bindparam("end"), bindparam("start")),
    else_=BalanceRow.day,
)
_TOTALS = (
    select(BalanceRow.scope, _DAY.label("first_day"))
    .add_columns(*map(func.sum, (BalanceRow.spent, BalanceRow.reserved, BalanceRow.booked)))
    .where(BalanceRow.day.between(bindparam("since"), 2**62))  # or SQLite would read every day
    .group_by(BalanceRow.scope, "first_day")
)
_SITE_TOTALS = _TOTALS.where(BalanceRow.scope == SITE)
_GRANTS = select(
    LedgerRow.entry, LedgerRow.scope, LedgerRow.day, LedgerRow.at, LedgerRow.amount
).where(LedgerRow.scope.is_not(None), LedgerRow.entry.in_([Entry.GRANT, Entry.TOP_UP]))
_PERIODS_GRANTS = _GRANTS.where(LedgerRow.day >= bindparam("since"), LedgerRow.job.is_(None))
_OUTSTANDING = select(NodeBalanceRow.__table__).where(
    NodeBalanceRow.node.in_(select(NodeRow.id).where(LIVE)), NodeBalanceRow.reserved != 0
)


def read_balances(session: Session, budget: Budget, now: Moment) -> Balances:
    """Return the totals of this budget period, and of any later one that a lease reaches.

    On a period's first day, jobs may still be using time that was billed in the period before.
    """
    jobs = session.execute(_JOB_CAPS).all()
    balances = Balances.empty(budget, {job or 0: cap or 0 for job, cap, _ in jobs})
    current = {"start": period_start(budget.period, now), "end": period_end(budget.period, now)}
    current["since"] = period_start(budget.period, now - DAY)
    totals_query = _TOTALS if budget.users or budget.projects else _SITE_TOTALS
    for name, day, spent, reserved, booked in session.execute(totals_query, current):
        if balances.cap(scope := Scope(name)) is not None:
            account = balances.account(scope, day)
            balances.spent[account] += int(spent)
            balances.reserved[account] += int(reserved if scope == SITE else booked)
            balances.booked[account] += int(booked)
    submitted_at = {Scope.of("job", job): at for job, _, at in jobs}
    grants = session.execute(_PERIODS_GRANTS, current).all()
    if jobs:
        for job, spent in session.execute(_JOB_TOTALS):
            balances.spent[Account(Scope.of("job", job), LIFETIME)] = int(spent)
        grants = [*grants, *session.execute(_GRANTS.where(LedgerRow.scope.in_(submitted_at)))]
    for entry, name, day, at, amount in grants:
        if at >= submitted_at.get(Scope(name), 0):  # else it was for an older job of that number
            total = balances.approved if entry is Entry.GRANT else balances.topped_up
            total[balances.account(Scope(name), day)] += amount
    for node in live_nodes(session) if balances.has_inner_caps else ():
        balances.reserved.update(_set_aside(balances, node))
    return balances


def granted_to(session: Session, jobs: Sequence[JobRow]) -> Micros:
    """Return the overruns that were approved on top of these jobs' own caps."""
    own = (
        and_(LedgerRow.scope == Scope.of("job", job.grid_id), LedgerRow.at >= job.submitted_at)
        for job in jobs
    )
    total = select(func.sum(LedgerRow.amount)).filter_by(entry=Entry.GRANT)
    return int(session.scalar(total.where(or_(false(), *own))) or 0)


def grant(
    session: Session, account: Account, amount: Micros, now: Moment, entry: Entry = Entry.GRANT
) -> None:
    scope, day = account.scope, account.period or midnight(now)
    job = int(scope.name) if scope.kind == "job" else None
    session.add(LedgerRow(at=now, entry=entry, amount=amount, day=day, scope=scope, job=job))


class Ledger:
    """One write transaction's entries. Call `flush` before it commits.

    It checks them against the budgets from the period of `since` on, by default the present one.
    """

    def __init__(
        self, session: Session, budget: Budget, now: Moment, since: Moment | None = None
    ) -> None:
        self._session = session
        self._now = now
        self._balances = read_balances(session, budget, now if since is None else since)
        self._committed: Charges = self._balances.spent + self._balances.reserved
        self._entries: list[dict[str, Any]] = []
        self._reserved: dict[str, Counter[tuple[Payer, Moment]]] = defaultdict(Counter)
        for row in session.execute(_OUTSTANDING):
            payer = Payer(row.job, row.user, row.project or None)
            self._reserved[row.node][payer, row.day] = row.reserved

    def settle(
        self, node: NodeRow, until: Moment, ended: bool, users: Mapping[Payer, int] = {}
    ) -> None:
        """Book what has been used, and charge it to the `users`, or else to the shareholders.

        Time used beyond the reservation is booked too: it is a fact.
        """
        if node.ended_at is not None:
            return
        start, freed = node.settled_until, _set_aside(self._balances, node)
        for day, cost in node.meter.cost_by_day(start, until).items():
            self._reserve(node, NOBODY, day, max(cost - self._reserved[node.id][NOBODY, day], 0))
            self._reserved[node.id][NOBODY, day] -= cost
            self._append(Entry.SETTLE, node, NOBODY, day, cost)
        node.settled_until = end = max(start, until)
        if ended:
            node.ended_at, end = end, node.meter.boundary(end) if end > node.launched_at else end
        # A heartbeat may have handed back headroom, so this can release money for a live node too.
        held_until = node.settled_until if ended else max(node.lease_until, node.told_until)
        for (payer, day), change in self._changes(node, held_until).items():
            self._reserve(node, payer, day, change)

        freed.subtract(_set_aside(self._balances, node))
        self._committed.subtract(freed)
        for day, cost in node.meter.accrual_by_day(
            max(start, node.charged_until or 0), end
        ).items():
            for payer, part in split(cost, users or dict.fromkeys(node.shares, 1)).items():
                self.charge(node, payer, day, part, freed)

    def charge(
        self, node: NodeRow, payer: Payer, day: Moment, amount: Micros, freed: Charges | None = None
    ) -> None:
        """Move spent money from the site to a job, or back. What would pass a cap stays.

        Money that had been set aside, and is now `freed`, can be charged under a lowered cap too.
        """
        freed, scopes = freed or Counter(), self._balances.scopes_of(payer)[1:]
        accounts = [self._balances.account(scope, day) for scope in scopes]
        for each in accounts:
            room = self._balances.limit(each) - self._committed[each]
            amount = min(amount, max(room, freed[each], 0))
        if amount and payer != NOBODY:
            self._committed.update(dict.fromkeys(accounts, amount))
            freed.subtract(dict.fromkeys(accounts, amount))
            self._append(Entry.CHARGE, node, payer, day, amount)

    def refund(self, node: NodeRow, day: Moment, amount: Micros) -> None:
        node.refunded = (node.refunded or 0) + amount
        self._append(Entry.REFUND, node, NOBODY, day, amount)

    def lease(self, node: NodeRow, until: Moment, shares: Shares) -> bool:
        """Reserve for a lease and grant it, unless that would pass a cap and its approvals."""
        changes = self._changes(node, max(until, node.told_until))
        set_aside = self._balances.set_aside(node.meter, node.uncharged_from, shares)
        set_aside.subtract(_set_aside(self._balances, node))
        charges = set_aside.copy()
        for (_, day), change in changes.items():
            charges[self._balances.account(SITE, day)] += change
        if any(self._would_overspend(account, extra) for account, extra in charges.items()):
            return False
        for (payer, day), change in changes.items():
            self._reserve(node, payer, day, change)
        self._committed.update(set_aside)
        node.lease_until, node.shares = until, shares
        return True

    def hold(self, reservation: int, payer: Payer, cost_by_day: Mapping[Moment, Micros]) -> bool:
        """Reserve for nodes that are yet to be launched, unless that would pass a cap."""
        charges = self._balances.charges(payer, cost_by_day)
        if any(charges[at] > self._balances.left(at, self._committed[at]) for at in charges):
            return False
        self._change_hold(reservation, payer, cost_by_day, Entry.RESERVE)
        return True

    def release(self, reservation: int, payer: Payer, cost_by_day: Mapping[Moment, Micros]) -> None:
        self._change_hold(reservation, payer, cost_by_day, Entry.RELEASE)

    def flush(self) -> None:
        self._session.flush()
        if self._entries:
            self._session.execute(insert(LedgerRow), self._entries)
            totals.post(self._session, chain.from_iterable(map(_postings, self._entries)))
        self._entries = []

    def _would_overspend(self, account: Account, extra: Micros) -> bool:
        return extra > 0 and self._committed[account] + extra > self._balances.limit(account)

    def _changes(self, node: NodeRow, until: Moment) -> Mapping[tuple[Payer, Moment], Micros]:
        costs = node.meter.cost_by_day(node.settled_until, until)
        changes = Counter({(NOBODY, day): cost for day, cost in costs.items()})
        changes.subtract(self._reserved[node.id])
        return changes

    def _reserve(self, node: NodeRow, payer: Payer, day: Moment, change: Micros) -> None:
        if change:
            self._reserved[node.id][payer, day] += change
            self._committed[self._balances.account(SITE, day)] += change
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


def _set_aside(balances: Balances, node: NodeRow) -> Charges:
    shares = node.shares if node.ended_at is None else {}
    return balances.set_aside(node.meter, node.uncharged_from, shares)


def _postings(entry: Mapping[str, Any]) -> list[totals.Posting]:
    payer, at = Payer(entry["job"], entry["user"], entry["project"]), entry["at"]
    place = (entry.get("node"), entry["day"], payer)
    return totals.postings_of(entry["entry"], *place, entry["amount"], at, at)
