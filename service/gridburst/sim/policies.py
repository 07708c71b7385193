"""Build a scaling policy from its command-line name."""

from gridburst.common.errors import Invalid
from gridburst.common.pools import Pool
from gridburst.common.settings import Settings
from gridburst.common.units import MINUTE, Moment
from gridburst.sim.baselines import CycleCloud, ParallelCluster, Poster, SlotLimit, StarCluster
from gridburst.sim.cluster import Cluster
from gridburst.sim.ours import Gridburst
from gridburst.sim.replay import Policy
from gridburst.sim.scenario import TWIN_SUFFIX

POLICIES = (
    "gridburst",
    "poster",
    "starcluster",
    "parallelcluster",
    "cyclecloud",
    "cyclecloud-tuned",
    "slot-limit",
    "local-only",
)


class LocalOnly:
    """Buys nothing."""

    def tick(self, cluster: Cluster) -> None:
        return None


def make_policy(name: str, settings: Settings, origin: Moment) -> Policy:
    check_policy(name)
    pools = _baseline_pools(settings)
    match name:
        case "gridburst":
            return Gridburst(settings, origin)
        case "poster" if pools:
            return Poster(pools[0], settings, origin)
        case "starcluster" if pools:
            return StarCluster(pools[0], settings)
        case "parallelcluster" if pools:
            return ParallelCluster(pools[0])
        case "cyclecloud":
            return CycleCloud(pools, idle_limit=5 * MINUTE)
        case "cyclecloud-tuned":
            return CycleCloud(sorted(pools, key=lambda pool: pool.slots), idle_limit=MINUTE)
        case "slot-limit":
            return SlotLimit(pools, settings)
    return LocalOnly()


def check_policy(name: str) -> None:
    if name not in POLICIES:
        raise Invalid(f"There is no policy {name!r}. Choose one of {', '.join(POLICIES)}.")


def _baseline_pools(settings: Settings) -> list[Pool]:
    """Return the baselines' pools. They cannot choose spot by job, so a twin replaces its pool."""
    pools = [pool for pool in settings.pools if pool.max_nodes]
    spot = {pool.name for pool in pools if pool.spot}
    return [pool for pool in pools if pool.name + TWIN_SUFFIX not in spot]
