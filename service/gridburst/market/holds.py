"""Contracts for cloud nodes, as the bookings that `decide` reads."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from gridburst.autoscaler.decision.snapshot import CapacityReservation
from gridburst.budget.ledger import Ledger
from gridburst.common.billing import Payer
from gridburst.common.states import BINDING, ContractState
from gridburst.common.units import Moment
from gridburst.market.tables import ContractRow
from gridburst.store.tables import NodeRow


def in_force(session: Session, now: Moment) -> tuple[CapacityReservation, ...]:
    binding = (ContractRow.state.in_(BINDING), ContractRow.nodes > 0, ContractRow.end > now)
    rows = session.scalars(select(ContractRow).where(*binding).order_by(ContractRow.id))
    return tuple(map(as_reservation, rows))


def as_reservation(row: ContractRow) -> CapacityReservation:
    return CapacityReservation(
        id=row.id,
        pool=row.service,
        nodes=row.nodes,
        start=row.start,
        end=row.end,
        payer=payer(row.project),
        hold=row.hold,
        holds=row.holds,
        is_reserved=row.state is ContractState.DELIVERED,
    )


def payer(project: str) -> Payer:
    return Payer(job=0, user="", project=project)


def nodes_of(session: Session, row: ContractRow) -> Sequence[NodeRow]:
    """All that were launched for it, the ended ones too."""
    if not row.nodes:
        return ()
    return session.scalars(
        select(NodeRow).filter_by(reservation=row.id).order_by(NodeRow.number)
    ).all()


def draw(session: Session, ledger: Ledger, reservation: int) -> bool:
    """Free one node's hold for its lease. False if the booking has been called off meanwhile."""
    row = session.get_one(ContractRow, reservation)
    release(row, ledger, min(row.holds, 1))
    return row.state in BINDING


def release(row: ContractRow, ledger: Ledger, nodes: int) -> None:
    ledger.release(as_reservation(row), nodes)
    row.holds -= nodes
