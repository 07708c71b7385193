"""The append-only record of money: reserve, then settle or release.

A node's reservation always covers its meter from `settled_until` to the end of the longest lease
that it has or may believe in. Callers change those moments; this module books the difference.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from sqlalchemy import Select, bindparam, case, desc, func, insert, or_, select
from sqlalchemy.orm import Session

from gridburst.core.accounts import Account, Books, Charges, Payer
from gridburst.core.billing import midnight, period_start
from gridburst.core.settings import Budget
from gridburst.core.snapshot import Booking
from gridburst.core.units import Micros, Moment
from gridburst.store.tables import ApprovalRow, Entry, JobRow, LedgerRow, NodeRow

_SPENT = func.sum(case((LedgerRow.entry == Entry.SETTLE, LedgerRow.amount), else_=0))
_RESERVED = func.sum(case((LedgerRow.entry == Entry.RESERVE, 1), else_=-1) * LedgerRow.amount)

_JOB_CAPS = select(JobRow.grid_id, JobRow.cap).where(JobRow.watched, JobRow.cap.is_not(None))
_IS_CAPPED = LedgerRow.job.in_(bindparam("capped"))
_IS_CURRENT = or_(LedgerRow.day >= bindparam("start"), _IS_CAPPED)
_GRANTS = select(LedgerRow).where(_IS_CURRENT, LedgerRow.entry == Entry.GRANT)
_CAPPED_JOB = case((_IS_CAPPED, LedgerRow.job), else_=0).label("capped_job")
_BY_ACCOUNT = (LedgerRow.day, _CAPPED_JOB, LedgerRow.user, LedgerRow.project, LedgerRow.scope)
_COSTS = (
    select(*_BY_ACCOUNT, _SPENT, _RESERVED)
    .where(_IS_CURRENT, LedgerRow.entry != Entry.GRANT)
    .group_by(*_BY_ACCOUNT)
)
_BY_NODE = (LedgerRow.node, LedgerRow.day, LedgerRow.job, LedgerRow.user, LedgerRow.project)
_OUTSTANDING = (
    select(*_BY_NODE, _RESERVED)
    .where(LedgerRow.node.in_(select(NodeRow.id).where(NodeRow.ended_at.is_(None))))
    .group_by(*_BY_NODE)
)


def read_books(session: Session, budget: Budget, now: Moment) -> Books:
    """The totals of the present budget period, and of any later one that a lease reaches into."""
    job_caps = {job: cap for job, cap in session.execute(_JOB_CAPS) if job and cap is not None}
    books = Books.empty(budget, job_caps)
    current = {"start": period_start(budget.period, now), "capped": list(job_caps)}

    for day, job, user, project, booking, spent, reserved in session.execute(_COSTS, current):
        payer = Payer(job, user or "", project)
        books.spent.update(books.charges(payer, {day: int(spent)}))
        books.reserved.update(books.charges(payer, {day: int(reserved)}))
        if booking:
            books.booked.update(books.charges(payer, {day: int(reserved)}))

    for grant in session.scalars(_GRANTS, current):
        books.approved[books.account(grant.scope or "", grant.day)] += grant.amount
    return books


def costs_by_node(start: Moment, end: Moment) -> Select[*tuple[Any, ...]]:
    """What each instance cost each payer on the days from `start` up to `end`."""
    payer = (LedgerRow.project, LedgerRow.user, LedgerRow.job)
    node = (NodeRow.id, NodeRow.instance_id, NodeRow.pool, NodeRow.launched_at, NodeRow.ended_at)
    return (
        select(*node, *payer, _SPENT.label("cost"))
        .join(NodeRow)
        .where(LedgerRow.entry == Entry.SETTLE, LedgerRow.day >= start, LedgerRow.day < end)
        .group_by(*node, *payer)
        .order_by(NodeRow.number, LedgerRow.job)
    )


def costs_by_payer(start: Moment) -> Select[*tuple[Any, ...]]:
    payer, settled = (LedgerRow.project, LedgerRow.user), LedgerRow.entry == Entry.SETTLE
    costs = select(*payer, _SPENT.label("cost")).where(settled, LedgerRow.day >= start)
    return costs.group_by(*payer).order_by(desc("cost"))


def grant(session: Session, approval: ApprovalRow, now: Moment) -> None:
    kind, _, name = approval.scope.partition(":")
    for period, amount in approval.amounts.items():
        session.add(
            LedgerRow(
                at=now,
                entry=Entry.GRANT,
                amount=amount,
                day=int(period) or midnight(now),
                scope=approval.scope,
                job=int(name) if kind == "job" else None,
            )
        )


class Ledger:
    """One write transaction's entries. Call `flush` before it commits."""

    def __init__(self, session: Session, budget: Budget, now: Moment) -> None:
        self._session = session
        self._now = now
        self._books = read_books(session, budget, now)
        self._committed: Charges = self._books.spent + self._books.reserved
        self._entries: list[dict[str, Any]] = []
        self._reserved: dict[str, Counter[tuple[Payer, Moment]]] = defaultdict(Counter)
        for node, day, job, user, project, amount in session.execute(_OUTSTANDING):
            self._reserved[node or ""][Payer(job or 0, user or "", project), day] = int(amount)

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
            charges.update(self._books.charges(each, {day: change}))
        if any(self._would_overspend(account, extra) for account, extra in charges.items()):
            return False
        for (each, day), change in changes.items():
            self._reserve(node, each, day, change)
        node.lease_until = until
        node.payer_job, node.payer_user, node.payer_project = payer
        return True

    def hold(self, booking: Booking) -> bool:
        """Reserve for nodes that are yet to be launched, unless that would pass a cap."""
        costs = {day: cost * booking.holds for day, cost in booking.hold.items()}
        charges = self._books.charges(booking.payer, costs)
        if any(self._committed[at] + charges[at] > self._books.caps[at.scope] for at in charges):
            return False
        self._change_hold(booking, booking.holds)
        return True

    def release(self, booking: Booking, nodes: int) -> None:
        self._change_hold(booking, -nodes)

    def flush(self) -> None:
        self._session.flush()
        if self._entries:
            self._session.execute(insert(LedgerRow), self._entries)
        self._entries = []

    def _would_overspend(self, account: Account, extra: Micros) -> bool:
        return extra > 0 and self._committed[account] + extra > self._books.limit(account)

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
            self._committed.update(self._books.charges(payer, {day: change}))
            entry = Entry.RESERVE if change > 0 else Entry.RELEASE
            self._append(entry, node, payer, day, abs(change))

    def _change_hold(self, booking: Booking, nodes: int) -> None:
        entry = Entry.RESERVE if nodes > 0 else Entry.RELEASE
        whose = {"scope": f"booking:{booking.id}", **booking.payer._asdict()}
        for day, cost in booking.hold.items() if nodes else ():
            self._committed.update(self._books.charges(booking.payer, {day: cost * nodes}))
            fields = {"at": self._now, "entry": entry, "amount": cost * abs(nodes), "day": day}
            self._entries.append(fields | whose)

    def _append(
        self, entry: Entry, node: NodeRow, payer: Payer, day: Moment, amount: Micros
    ) -> None:
        fields = {"at": self._now, "entry": entry, "amount": amount, "day": day, "node": node.id}
        self._entries.append(fields | payer._asdict())
