"""The queue, the fleet and the spend over time."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Row, bindparam, delete, func, select
from sqlalchemy.orm import Session

from gridburst.autoscaler.decision.snapshot import Snapshot
from gridburst.budget.scopes import SITE
from gridburst.cluster.queue import Activity
from gridburst.common.units import DAY, Moment, Seconds
from gridburst.store.tables import SampleRow

KEPT: Seconds = 31 * DAY
POINTS = 360
_OUTDATED = delete(SampleRow).where(
    (SampleRow.at < bindparam("oldest")) | (SampleRow.at == bindparam("now"))
)


def take(session: Session, snapshot: Snapshot, tasks: Mapping[str, int]) -> None:
    balances, now = snapshot.balances, snapshot.now
    site = balances.account(SITE, now)
    session.execute(_OUTDATED, {"oldest": now - KEPT, "now": now})
    session.add(
        SampleRow(
            at=now,
            waiting=tasks.get(Activity.QUEUED),
            running=tasks.get(Activity.RUNNING),
            nodes=sum(not node.ended_at for node in snapshot.nodes),
            spent=balances.spent[site],
            committed=balances.spent[site] + balances.reserved[site],
            limit=balances.limit(site),
        )
    )


def peaks(session: Session, span: Seconds, now: Moment) -> Sequence[Row[*tuple[Any, ...]]]:
    """Divide the span into a few hundred parts, and return each figure's highest in each."""
    oldest = session.scalar(select(func.min(SampleRow.at))) or now
    highest = (func.max(column).label(column.name) for column in SampleRow.__table__.columns)
    part = SampleRow.at // max(min(span, now - oldest) // POINTS, 1)
    recent = select(*highest).where(SampleRow.at > now - span).group_by(part)
    return session.execute(recent.order_by("at")).all()
