"""Contracts for cloud nodes, as the bookings that `decide` reads."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from gridburst.core.accounts import Payer
from gridburst.core.snapshot import Booking
from gridburst.core.states import BINDING, ContractState
from gridburst.core.units import Moment
from gridburst.store.ledger import Ledger
from gridburst.store.market_tables import ContractRow
from gridburst.store.tables import NodeRow


def in_force(session: Session, now: Moment) -> tuple[Booking, ...]:
    binding = (ContractRow.state.in_(BINDING), ContractRow.nodes > 0, ContractRow.end > now)
    rows = session.scalars(select(ContractRow).where(*binding).order_by(ContractRow.id))
    return tuple(map(as_booking, rows))


def as_booking(row: ContractRow) -> Booking:
    return Booking(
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
    return session.scalars(select(NodeRow).filter_by(booking=row.id).order_by(NodeRow.number)).all()


def draw(session: Session, ledger: Ledger, booking: int) -> bool:
    """Free one node's hold for its lease. False if the booking has been called off meanwhile."""
    row = session.get_one(ContractRow, booking)
    release(row, ledger, min(row.holds, 1))
    return row.state in BINDING


def release(row: ContractRow, ledger: Ledger, nodes: int) -> None:
    ledger.release(as_booking(row), nodes)
    row.holds -= nodes
