"""What is known of each pool's image. See `autoscaler.decision.health`."""

from dataclasses import asdict

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from gridburst.autoscaler.decision.health import image_of
from gridburst.autoscaler.decision.snapshot import PoolHealth
from gridburst.common.settings import Settings
from gridburst.store.tables import PoolRow


def read_health(session: Session, settings: Settings) -> dict[str, PoolHealth]:
    known = {
        (row.name, row.image): PoolHealth(
            row.image, row.proven, row.useless_nodes, row.cause, row.incident
        )
        for row in session.scalars(select(PoolRow))
    }
    images = {pool.name: image_of(pool, settings.cloud) for pool in settings.pools}
    return {pool: known.get((pool, image), PoolHealth(image)) for pool, image in images.items()}


def write_health(session: Session, pool: str, health: PoolHealth) -> None:
    session.merge(PoolRow(name=pool, **asdict(health)))


def give_another_chance(session: Session) -> None:
    """Not from zero: one node must still prove itself before the rest."""
    session.execute(update(PoolRow).where(PoolRow.useless_nodes > 1).values(useless_nodes=1))
