from collections.abc import Sequence

from gridburst.common.settings import Pool
from gridburst.common.units import Seconds
from gridburst.sim.cluster import Cluster


class CycleCloud:
    """Azure CycleCloud's Grid Engine autoscaler: fit each waiting job, buying at once if need be.

    A job goes into the first booting or planned node with room, or else a new node of the first
    pool that fits it. A node goes when it has been idle for `idle_limit`, whatever waits.

    The real one tries pool by pool, and so may buy while a later pool's node has room. It counts
    idle time from the last of its own runs that saw the node in use, not from the job's end.
    """

    def __init__(self, pools: Sequence[Pool], idle_limit: Seconds) -> None:
        self._pools = pools
        self._idle_limit = idle_limit

    def tick(self, cluster: Cluster) -> Seconds | None:
        deadlines = []
        for node in list(cluster.idle):
            assert node.idle_since is not None
            if cluster.now >= (deadline := node.idle_since + self._idle_limit):
                cluster.terminate(node)
            else:
                deadlines.append(deadline)
        if self._pool_for(1, cluster):  # which spares a full fleet the walk down a long queue
            self._buy(cluster)
        return min(deadlines, default=None)

    def _buy(self, cluster: Cluster) -> None:
        rooms = [node.slots for node in cluster.booting]
        for job in cluster.waiting():
            place = next((n for n, free in enumerate(rooms) if job.slots <= free), None)
            if place is None:
                if not (pool := self._pool_for(job.slots, cluster)):
                    continue
                place = len(rooms)
                rooms.append(cluster.launch(pool).slots)
            rooms[place] -= job.slots
            if not rooms[place]:
                del rooms[place]

    def _pool_for(self, slots: int, cluster: Cluster) -> Pool | None:
        for pool in self._pools:
            if slots <= pool.slots and cluster.node_counts[pool.name] < pool.max_nodes:
                return pool
        return None
