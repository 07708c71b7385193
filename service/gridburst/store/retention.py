"""Keep the database from growing with every tick for ever. No total of money is ever touched.

A node adds a few ledger entries at each tick. Once it has been gone for a week, those of each kind,
day and payer are replaced by their sum. After `service.retention` the node itself goes, with those
sums, and what it cost stays in the balances.
"""

from collections.abc import Sequence

from sqlalchemy import bindparam, delete, func, insert, or_, select, update
from sqlalchemy.orm import Session

from gridburst.common.units import DAY, HOUR, MINUTE, Moment, Seconds
from gridburst.store.database import LIVE, Database, site_row
from gridburst.store.job_tables import InterruptionRow
from gridburst.store.tables import EventRow, LedgerRow, NodeRow, SampleRow

INTERVAL: Seconds = HOUR
SUMMED_AFTER: Seconds = 7 * DAY
THINNED_AFTER: Seconds = DAY
THINNED_TO: Seconds = 30 * MINUTE
MOST_ROWS = 20_000
MOST_NODES = 1000
"""A tick takes on about this much of each kind of work, and leaves the rest to the next."""


def prune(database: Database, retention: Seconds, now: Moment) -> None:
    with database.read() as session:
        if (site_row(session).pruned_at or 0) // INTERVAL == now // INTERVAL:
            return
    with database.write() as session:
        _thin_samples(session, now - THINNED_AFTER)
        are_done = (
            _sum_ledger(session, now - SUMMED_AFTER),
            _delete_nodes(session, now - retention),
            _delete_events(session, now - retention),
        )
        if all(are_done):
            site_row(session).pruned_at = now


def _thin_samples(session: Session, before: Moment) -> None:
    """Leave one sample for each stretch, with its highest figures. A week's chart shows no more."""
    row = SampleRow
    highest = select(*(func.max(column).label(column.name) for column in row.__table__.columns))
    crowded = highest.where(row.at < before).group_by(row.at // THINNED_TO).having(func.count() > 1)
    if kept := [dict(each) for each in session.execute(crowded).mappings()]:
        spans = [
            {"first": each["at"] // THINNED_TO * THINNED_TO, "last": each["at"]} for each in kept
        ]
        merged = delete(row).where(row.at.between(bindparam("first"), bindparam("last")))
        session.connection().execute(merged, spans)
        session.execute(insert(row), kept)


def _sum_ledger(session: Session, ended_before: Moment) -> bool:
    """Return whether no node is left to do, as the functions below do too."""
    ended = _ended(session, ended_before, is_summed=False)
    nodes, rows = list[str](), 0
    for node in ended:
        nodes.append(node)
        rows += session.scalar(select(func.count()).where(LedgerRow.node == node)) or 0
        if rows >= MOST_ROWS:
            break
    if nodes:
        row, own = LedgerRow, LedgerRow.node.in_(nodes)
        whose = (row.entry, row.day, row.node, row.job, row.user, row.project)
        query = select(*whose, func.min(row.at).label("at"), func.sum(row.amount).label("amount"))
        sums = session.execute(query.where(own).group_by(*whose)).mappings().all()
        session.execute(delete(row).where(own).execution_options(synchronize_session=False))
        if sums:
            session.execute(insert(row), [{**each, "amount": int(each["amount"])} for each in sums])
        session.execute(update(NodeRow).where(NodeRow.id.in_(nodes)).values(is_summed=True))
    return len(nodes) == len(ended) < MOST_NODES


def _delete_nodes(session: Session, ended_before: Moment) -> bool:
    if nodes := _ended(session, ended_before, is_summed=True):
        session.execute(delete(LedgerRow).where(LedgerRow.node.in_(nodes)))
        session.execute(delete(NodeRow).where(NodeRow.id.in_(nodes)))
    return len(nodes) < MOST_NODES


def _delete_events(session: Session, before: Moment) -> bool:
    oldest = select(EventRow.id, EventRow.at).order_by(EventRow.id).limit(MOST_ROWS).subquery()
    last, count = session.execute(
        select(func.max(oldest.c.id), func.count()).where(oldest.c.at < before)
    ).one()
    if count:
        session.execute(delete(EventRow).where(EventRow.id <= last, EventRow.at < before))
    return count < MOST_ROWS


def _ended(session: Session, before: Moment, is_summed: bool) -> Sequence[str]:
    """Return some nodes that ended by then, and that no tick has any more to do with."""
    row = NodeRow
    # As one expression, or SQLite would search an index under which nearly all nodes are alike.
    is_in_use = or_(
        LIVE,
        row.unshared_from.is_not(None),
        row.host_left.is_not(None),
        row.id.in_(select(InterruptionRow.node).where(InterruptionRow.closed_at.is_(None))),
    )
    ended = select(row.id).where(row.is_summed == is_summed, row.ended_at < before, ~is_in_use)
    return session.scalars(ended.limit(MOST_NODES)).all()
