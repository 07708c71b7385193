import math

from gridburst.common.settings import Pool
from gridburst.common.units import MINUTE, Seconds
from gridburst.sim.cluster import Cluster, Host

IDLE_LIMIT: Seconds = 9 * MINUTE
"""From the first to the tenth of the checks that a node makes, a minute apart."""


class ParallelCluster:
    """AWS ParallelCluster 2.11 on SGE: grow to the busy nodes plus enough for all waiting slots.

    A node goes once ten checks in a row have found it jobless with nothing waiting anywhere.

    The real one lets a booted node join on a 30 s loop, gives each node its own clock, waits 15 s
    before it terminates one, and replaces a lost spot node even if no job wants it.
    """

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._quiet_since: dict[Host, Seconds] = {}

    def tick(self, cluster: Cluster) -> Seconds | None:
        size = self._pool.slots
        if slots := sum(s * jobs for s, jobs in cluster.waiting_counts.items() if s <= size):
            busy = len(cluster.nodes) - len(cluster.booting) - len(cluster.idle)
            desired = min(busy + math.ceil(slots / size), self._pool.max_nodes)
            for _ in range(desired - len(cluster.nodes)):
                cluster.launch(self._pool)
            self._quiet_since = {}
            return None
        seen, self._quiet_since = self._quiet_since, {}
        for node in list(cluster.idle):
            if cluster.now >= (since := seen.get(node, cluster.now)) + IDLE_LIMIT:
                cluster.terminate(node)
            else:
                self._quiet_since[node] = since
        return min((since + IDLE_LIMIT for since in self._quiet_since.values()), default=None)
