"""Nodes, as rows and as the values that `decide` reads."""

from collections.abc import Sequence

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from gridburst.common.states import NodeState
from gridburst.common.units import Moment
from gridburst.store.tables import NodeRow

LIVE = NodeRow.state.in_(sorted(set(NodeState) - {NodeState.TERMINATED}))
_LIVE_NODES = select(NodeRow).where(LIVE).order_by(NodeRow.number)


def live_nodes(session: Session) -> Sequence[NodeRow]:
    return session.scalars(_LIVE_NODES).all()


def latest_settlement(session: Session) -> Moment:
    return session.scalar(select(func.max(NodeRow.settled_until)).where(LIVE)) or 0
