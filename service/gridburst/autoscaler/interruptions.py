"""Tasks whose node ended under them. A row is open until its task has left the queue."""

from collections.abc import Collection, Sequence

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from gridburst.store.tables import InterruptionRow

_IS_OPEN = InterruptionRow.closed_at.is_(None)
_OPEN = select(InterruptionRow).where(_IS_OPEN).order_by(InterruptionRow.at)
_HELD = select(InterruptionRow.grid_id, InterruptionRow.cause).where(_IS_OPEN, InterruptionRow.held)


def still_open(session: Session) -> Sequence[InterruptionRow]:
    """Oldest first."""
    return session.scalars(_OPEN).all()


def of_jobs(session: Session, jobs: Collection[int]) -> Sequence[InterruptionRow]:
    return session.scalars(_OPEN.where(InterruptionRow.grid_id.in_(jobs))).all()


def held_jobs(session: Session) -> dict[int, str]:
    """Each with its cause."""
    return {row.grid_id: row.cause for row in session.execute(_HELD)}


def worn_out_jobs(session: Session, most: int) -> set[int]:
    """Those with a task that has been interrupted so many times."""
    tasks = select(InterruptionRow.grid_id).group_by(InterruptionRow.grid_id, InterruptionRow.task)
    return set(session.scalars(tasks.where(_IS_OPEN).having(func.count() >= most)))
