"""Find reasons to buy nothing: money spent now would be wasted, or wrongly counted."""

from dataclasses import asdict

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from gridburst.autoscaler.decision.health import image_of
from gridburst.autoscaler.decision.snapshot import PoolHealth, Snapshot
from gridburst.clock import TOLERATED_SKEW
from gridburst.cloud.ec2 import Listing
from gridburst.cluster.configuration import ClusterConfig
from gridburst.common.settings import Settings
from gridburst.common.units import MINUTE, Seconds, counted, duration
from gridburst.notify.outbox import Notice
from gridburst.store.tables import PoolRow

BREAKER_FAILURES = 3


def why_halt(
    settings: Settings, snapshot: Snapshot, listing: Listing | None, skew: Seconds
) -> str | None:
    if skew > TOLERATED_SKEW:
        return f"the system clock is about {duration(skew // MINUTE * MINUTE)} off; set it right"
    if listing and listing.foreign:
        return (
            f"another database has {counted(listing.foreign, 'instance')} running under this "
            "cloud.cluster; give each installation its own name, or let them end"
        )
    if listing and settings.cloud.vpn_connection and not any(t.up for t in snapshot.tunnels):
        return "no tunnel of the VPN is known to be up"
    if snapshot.failed_boots >= BREAKER_FAILURES:
        return (
            f"{snapshot.failed_boots} nodes in a row failed to join; see `gridburst nodes --all` "
            "and `gridburst console NODE`, mend the cause, then `gridburst resume`"
        )
    return _misfit(settings, snapshot.queue.config) if snapshot.queue else None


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
    """Restart the stopped pools. One node must still prove itself before the rest are bought."""
    session.execute(update(PoolRow).where(PoolRow.useless_nodes > 1).values(useless_nodes=1))


def breaker_notice(failures: int, cause: str) -> Notice:
    text = f"The last: {cause}. Read its console, mend the cause, and run `gridburst resume`."
    title = f"Buying has stopped: {failures} nodes in a row failed to join"
    return Notice("breaker.tripped", title, text, "/nodes?all=true", to_admins=True)


def pool_notice(pool: str, health: PoolHealth) -> Notice:
    title = f"Pool {pool} has stopped: {health.useless_nodes} nodes in a row finished no job"
    text = f"The last was {health.cause}. Mend the cause, and run `gridburst resume`."
    return Notice("breaker.tripped", title, text, "/nodes?all=true", to_admins=True)


def _misfit(settings: Settings, config: ClusterConfig) -> str | None:
    """Find a setting for which Grid Engine would refuse a new host, which would bill in vain."""
    if config.projects is None:
        return None
    if unknown := sorted(set(settings.local_only.projects) - config.projects):
        return f"local_only.projects names {unknown[0]}, which `qconf -sprjl` does not list"
    for pool in settings.pools:
        if unknown := sorted(pool.resources.keys() - config.complexes.keys()):
            return (
                f"pool {pool.name} has the resource {unknown[0]}, which `qconf -sc` does not list"
            )
    return None
