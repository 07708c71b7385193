"""Contracts for cloud nodes, as capacity reservations and as money held in the ledger."""

from collections.abc import Sequence

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from gridburst.autoscaler.decision.snapshot import CapacityReservation
from gridburst.budget.ledger import Ledger
from gridburst.common.billing import Payer
from gridburst.common.units import Micros, Moment
from gridburst.market.tables import BINDING, ContractRow, ContractState
from gridburst.store.tables import NodeRow

_IN_FORCE = (
    select(ContractRow)
    .where(
        ContractRow.state.in_(BINDING), ContractRow.nodes > 0, ContractRow.end > bindparam("now")
    )
    .order_by(ContractRow.id)
)


def in_force(session: Session, now: Moment) -> tuple[CapacityReservation, ...]:
    return tuple(
        CapacityReservation(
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
        for row in session.scalars(_IN_FORCE, {"now": now})
    )


def hold(row: ContractRow, ledger: Ledger) -> bool:
    """Hold the money for all of a contract's nodes, unless that would pass a cap."""
    return ledger.hold(row.id, payer(row.project), _cost(row, row.holds))


def release(row: ContractRow, ledger: Ledger, nodes: int) -> None:
    ledger.release(row.id, payer(row.project), _cost(row, nodes))
    row.holds -= nodes


def payer(project: str) -> Payer:
    return Payer(job=0, user="", project=project)


def nodes_of(session: Session, row: ContractRow) -> Sequence[NodeRow]:
    """Return the nodes that were launched for a contract, ended ones too."""
    if not row.nodes:
        return ()
    return session.scalars(
        select(NodeRow).filter_by(reservation=row.id).order_by(NodeRow.number)
    ).all()


def _cost(row: ContractRow, nodes: int) -> dict[Moment, Micros]:
    return {day: cost * nodes for day, cost in row.hold.items() if nodes}
