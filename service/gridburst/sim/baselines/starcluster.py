from gridburst.common.settings import Pool, Settings
from gridburst.common.units import HOUR, MINUTE, Seconds
from gridburst.sim.cluster import Cluster
from gridburst.sim.trace import Job

WAIT_THRESHOLD: Seconds = 15 * MINUTE
STABILISATION: Seconds = 3 * MINUTE
LAST_PART_OF_HOUR: Seconds = 15 * MINUTE


class StarCluster:
    """StarCluster's load balancer: one node at a time, with three calm minutes between changes.

    It adds a node when the first job has waited over 15 minutes, and the waiting slots exceed the
    free ones and would fill a node. A smaller backlog never buys one, and so may be stranded.
    With nothing waiting, it removes jobless nodes that are 45 minutes or more into their hour.

    The local hosts stand in for its master, the one node that it always keeps. The real one cannot
    outgrow its first size unless told to, and its ages wrap round after 24 hours.
    """

    def __init__(self, pool: Pool, settings: Settings) -> None:
        self._pool = pool
        # With ticks far apart, every one of them could miss the hour's last part.
        self._window = max(LAST_PART_OF_HOUR, settings.scaling.interval)
        self._boot_time = settings.simulation.boot_time
        self._stable_at = STABILISATION

    def tick(self, cluster: Cluster) -> Seconds | None:
        if cluster.booting:
            return None
        if first := cluster.first_waiting(self._pool.slots):
            return self._add(cluster, first)
        return self._remove(cluster)

    def _add(self, cluster: Cluster, first: Job) -> Seconds | None:
        if len(cluster.nodes) >= self._pool.max_nodes:
            return None
        if hosts := [*cluster.local, *cluster.nodes]:
            size = self._pool.slots
            slots = sum(s * jobs for s, jobs in cluster.waiting_counts.items() if s <= size)
            if slots < size or slots <= sum(host.free for host in hosts):
                return None
            if cluster.now < (due := max(self._stable_at, first.submit + WAIT_THRESHOLD + 1)):
                return due
        cluster.launch(self._pool)
        self._stable_at = cluster.now + self._boot_time + STABILISATION
        return None

    def _remove(self, cluster: Cluster) -> Seconds | None:
        if cluster.now >= self._stable_at:
            for node in list(cluster.idle):
                if HOUR - (cluster.now - node.launched) % HOUR <= self._window:
                    cluster.terminate(node)
                    self._stable_at = cluster.now + STABILISATION
        return cluster.now + 1 if cluster.idle else None
