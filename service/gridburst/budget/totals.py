"""Running totals of the ledger, so that reading them costs the same however long it grows.

They are written in the transaction that writes the entries. The ledger remains the truth, and
`audit` checks them against it.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, and_, case, delete, desc, false, func, or_, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import Session

from gridburst.budget.scopes import SITE, Scope
from gridburst.clock import Clock
from gridburst.common.alarms import Alarms
from gridburst.common.billing import NOBODY, Payer, period_start
from gridburst.common.settings import Settings
from gridburst.common.units import DAY, HOUR, Micros, Moment, Seconds, utc
from gridburst.store.database import Database, site_row
from gridburst.store.job_tables import JobRow
from gridburst.store.tables import BalanceRow, Entry, LedgerRow, NodeBalanceRow, NodeRow

_Table = type[BalanceRow] | type[NodeBalanceRow]
_Totals = dict[tuple[Any, ...], dict[str, int]]
"""A table's other columns, by its primary key."""

_AMOUNTS = ("spent", "reserved", "booked")
_EFFECTS = {  # on what is spent, and on what is reserved
    Entry.RESERVE: (0, 1),
    Entry.RELEASE: (0, -1),
    Entry.SETTLE: (1, -1),
    Entry.CHARGE: (1, 0),
    Entry.REFUND: (-1, 0),
}
AUDIT_INTERVAL: Seconds = 3 * HOUR
"""A day of 100 nodes takes most of a second to sum."""


class Posting(NamedTuple):
    """What some entries of one payer add to a day."""

    node: str | None  # None for a booking's hold
    day: Moment
    payer: Payer
    spent: Micros
    reserved: Micros
    first_at: Moment
    last_at: Moment


def postings_of(
    entry: Entry, node: str | None, day: Moment, payer: Payer, amount: Micros, *at: Moment
) -> list[Posting]:
    """Return what entries of one kind add. `at` is the moment of the first, and of the last."""
    spent, reserved = (amount * sign for sign in _EFFECTS[entry])
    own = Posting(node, day, payer, spent, reserved, *at)
    return [own, own._replace(payer=NOBODY, spent=-spent)] if entry is Entry.CHARGE else [own]


def post(session: Session, postings: Iterable[Posting]) -> None:
    dialect = sqlite if session.get_bind().dialect.name == "sqlite" else postgresql
    for table, totals in _totals(postings).items():
        if not totals:
            continue
        columns, keys = table.__table__.columns, _keys(table)
        insert = dialect.insert(table.__table__)
        changes = {n: columns[n] + insert.excluded[n] for n in _AMOUNTS if n in columns}
        if "last_at" in columns:
            changes["last_at"] = insert.excluded["last_at"]
        rows = [dict(zip(keys, key, strict=True)) | values for key, values in totals.items()]
        session.execute(insert.on_conflict_do_update(index_elements=keys, set_=changes), rows)


def agree_with_ledger(session: Session, day: Moment) -> bool:
    expected = _totals(_from_ledger(session, day))
    return all(
        _amounts(expected[table]) == _amounts(_stored(session, table, day)) for table in expected
    )


def rebuild(session: Session, day: Moment) -> None:
    for table in (BalanceRow, NodeBalanceRow):
        session.execute(delete(table).where(table.day == day))
    post(session, _from_ledger(session, day))


def spent_by(session: Session, jobs: Sequence[JobRow]) -> Micros:
    own = or_(false(), *(_charged_to(job) for job in jobs if job.grid_id))
    return int(session.scalar(select(func.sum(NodeBalanceRow.spent)).where(own)) or 0)


def spent_by_each(session: Session, jobs: Sequence[JobRow]) -> Counter[int]:
    """Return what each job has cost, by its id."""
    row, by_id = NodeBalanceRow, Counter[int]()
    if own := [(_charged_to(job), job.id) for job in jobs if job.grid_id]:
        numbers = row.job.in_([job.grid_id for job in jobs])
        for id_, spent in session.execute(select(case(*own), row.spent).where(numbers)):
            by_id[id_] += spent
    return by_id


def audit(database: Database, clock: Clock, settings: Settings, alarms: Alarms) -> None:
    """Check one day's totals every few hours. The period's days take turns, up to tomorrow."""
    now = clock.now()
    days = range(period_start(settings.budget.period, now), now + DAY + 1, DAY)
    day = days[now // AUDIT_INTERVAL % len(days)]
    with database.read() as session:
        if (site_row(session).audited_at or 0) // AUDIT_INTERVAL == now // AUDIT_INTERVAL:
            return
        agreed = agree_with_ledger(session, day)
    with database.write() as session:
        site_row(session).audited_at = now
        # Without the lock, a writer may have come between the two sums.
        if not (agreed or agree_with_ledger(session, day)):
            rebuild(session, day)
            alarms.raise_(
                f"The balances of {utc(day):%Y-%m-%d} differed from the ledger, and were summed "
                "from it again. Compare `gridburst budget` with AWS's bill."
            )


def _charged_to(job: JobRow) -> ColumnElement[bool]:
    """Select a job's rows by owner and time too, since Grid Engine reuses job numbers."""
    row = NodeBalanceRow
    own = and_(row.job == job.grid_id, row.user == job.user, row.last_at >= job.submitted_at)
    shared_by = (job.finished_at or 0) + DAY + HOUR
    return own if job.is_live else and_(own, row.first_at <= shared_by)


def costs_by_node(start: Moment, end: Moment) -> Select[*tuple[Any, ...]]:
    """What each instance cost each payer on the days from `start` up to `end`.

    Of a node that is past its retention, only the id is known.
    """
    row = NodeBalanceRow
    payer = (row.project, row.user, row.job)
    node = (row.node, NodeRow.instance_id, NodeRow.pool, NodeRow.launched_at, NodeRow.ended_at)
    return (
        select(*node, *payer, func.sum(row.spent).label("cost"))
        .outerjoin(NodeRow, NodeRow.id == row.node)
        .where(row.spent != 0, row.day >= start, row.day < end)
        .group_by(*node, NodeRow.number, *payer)
        .order_by(NodeRow.number.nulls_first(), row.node, row.job)
    )


def costs_by_payer(start: Moment, end: Moment) -> Select[*tuple[Any, ...]]:
    """What each project and user cost on those days, highest first."""
    row, user = BalanceRow, func.substr(BalanceRow.scope, len("user:") + 1)
    return (
        select(row.project, user.label("user"), func.sum(row.spent).label("spent"))
        .where(row.scope.startswith("user:"), row.spent != 0, row.day >= start, row.day < end)
        .group_by(row.project, row.scope)
        .order_by(desc("spent"), row.scope, row.project)
    )


def costs_by_job(start: Moment, end: Moment) -> Select[*tuple[Any, ...]]:
    """The same for each job."""
    row = NodeBalanceRow
    return (
        select(row.project, row.user, row.job, func.sum(row.spent).label("spent"))
        .where(row.spent != 0, row.day >= start, row.day < end)
        .group_by(row.project, row.user, row.job)
        .order_by(desc("spent"), row.job, row.user, row.project)
    )


def _totals(postings: Iterable[Posting]) -> Mapping[_Table, _Totals]:
    by_scope: _Totals = {}
    by_node: _Totals = {}
    for node, day, (job, user, project), spent, reserved, first_at, last_at in postings:
        scopes = [(SITE, ""), (Scope.of("user", user), project or "")]
        for scope, part in [*scopes, (Scope.of("project", project), "")] if project else scopes:
            total = by_scope.setdefault((scope, day, part), dict.fromkeys(_AMOUNTS, 0))
            total["spent"] += spent
            total["reserved"] += reserved
            total["booked"] += 0 if node else reserved
        if node:
            fresh = {"spent": 0, "reserved": 0, "first_at": first_at, "last_at": last_at}
            total = by_node.setdefault((node, day, job, user, project or ""), fresh)
            total["spent"] += spent
            total["reserved"] += reserved
            total["last_at"] = max(total["last_at"], last_at)
    return {BalanceRow: by_scope, NodeBalanceRow: by_node}


def _from_ledger(session: Session, day: Moment) -> list[Posting]:
    row = LedgerRow
    whose = (row.entry, row.node, row.job, row.user, row.project)
    sums = (
        select(*whose, func.sum(row.amount), func.min(row.at), func.max(row.at))
        .where(row.day == day, row.entry.in_(_EFFECTS))
        .group_by(*whose)
        .order_by(func.min(row.at))
    )
    return [
        posting
        for entry, node, job, user, project, *figures in session.execute(sums)
        for posting in postings_of(
            entry, node, day, Payer(job or 0, user or "", project), *map(int, figures)
        )
    ]


def _stored(session: Session, table: _Table, day: Moment) -> _Totals:
    keys, rows = _keys(table), session.execute(select(table.__table__).where(table.day == day))
    return {tuple(row[key] for key in keys): dict(row) for row in rows.mappings()}


def _amounts(totals: _Totals) -> dict[tuple[Any, ...], list[int]]:
    amounts = {key: [total.get(name, 0) for name in _AMOUNTS] for key, total in totals.items()}
    return {key: each for key, each in amounts.items() if any(each)}


def _keys(table: _Table) -> list[str]:
    return [column.name for column in table.__table__.primary_key]
