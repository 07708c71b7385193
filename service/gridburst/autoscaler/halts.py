"""Find reasons to buy nothing: money spent now would be wasted, or wrongly counted."""

from collections.abc import Mapping
from dataclasses import asdict

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from gridburst.autoscaler.decision.health import image_of, is_stopped
from gridburst.autoscaler.decision.snapshot import PoolHealth, Snapshot
from gridburst.clock import TOLERATED_SKEW
from gridburst.cloud.ec2 import Listing
from gridburst.cluster.configuration import ClusterConfig
from gridburst.common.settings import Settings
from gridburst.common.units import MINUTE, Seconds, counted, duration
from gridburst.notify.outbox import Notice
from gridburst.store.database import site_row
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


def tripped(failed_boots: int, health: Mapping[str, PoolHealth]) -> list[str]:
    found = [_pool_stopped(pool, each) for pool, each in health.items() if is_stopped(each)]
    return [_boots_stopped(failed_boots), *found] if failed_boots >= BREAKER_FAILURES else found


def give_another_chance(session: Session) -> None:
    """Reset the breakers. Not to zero: one node must still prove itself before the rest."""
    site_row(session).failed_boots = min(site_row(session).failed_boots, 1)
    session.execute(update(PoolRow).where(PoolRow.useless_nodes > 1).values(useless_nodes=1))


def breaker_notice(failures: int, cause: str) -> Notice:
    text = f"The last: {cause}. Read its console, mend the cause, and run `gridburst resume`."
    title = _boots_stopped(failures)
    return Notice("breaker.tripped", title, text, "/nodes?all=true", to_admins=True)


def pool_notice(pool: str, health: PoolHealth) -> Notice:
    title = _pool_stopped(pool, health)
    text = f"The last was {health.cause}. Mend the cause, and run `gridburst resume`."
    return Notice("breaker.tripped", title, text, "/nodes?all=true", to_admins=True)


def _boots_stopped(failures: int) -> str:
    return f"Buying has stopped: {failures} nodes in a row failed to join"


def _pool_stopped(pool: str, health: PoolHealth) -> str:
    return f"Pool {pool} has stopped: {health.useless_nodes} nodes in a row finished no job"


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
