"""Find reasons to buy nothing: money spent now would be wasted, or wrongly counted."""

from gridburst.autoscaler.decision.snapshot import Snapshot
from gridburst.clock import TOLERATED_SKEW
from gridburst.cloud.ec2 import Listing
from gridburst.cluster.configuration import ClusterConfig
from gridburst.common.settings import Settings
from gridburst.common.units import MINUTE, Seconds, counted, duration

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
