"""Nodes, as rows and as the values that `decide` reads."""

from collections.abc import Sequence

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from gridburst.core.snapshot import Node
from gridburst.core.states import NodeState
from gridburst.core.units import Moment
from gridburst.store.tables import NodeRow

LIVE = NodeRow.state.in_(sorted(set(NodeState) - {NodeState.TERMINATED}))
_LIVE_NODES = select(NodeRow).where(LIVE).order_by(NodeRow.number)


def live_nodes(session: Session) -> Sequence[NodeRow]:
    return session.scalars(_LIVE_NODES).all()


def latest_settlement(session: Session) -> Moment:
    return session.scalar(select(func.max(NodeRow.settled_until)).where(LIVE)) or 0


def as_node(row: NodeRow) -> Node:
    return Node(
        id=row.id,
        pool=row.pool,
        subnet=row.subnet,
        slots=row.slots,
        state=row.state,
        meter=row.meter,
        payer=row.payer,
        lease_until=row.lease_until,
        told_until=row.told_until,
        settled_until=row.settled_until,
        called_at=row.called_at,
        instance_id=row.instance_id,
        host=row.host,
        ended_at=row.ended_at,
        heard_at=row.heard_at,
        reports_busy=row.reports_busy,
        fault=row.fault,
        closed_because=row.closed_because,
        booking=row.booking,
        image=row.image,
        worth=row.worth,
        retire_margin=row.retire_margin,
    )
