import math

from gridburst.common.billing import period_end, period_start
from gridburst.common.settings import Pool, Settings
from gridburst.common.units import HOUR, MINUTE, Micros, Moment, Seconds, micros, round_up
from gridburst.sim.cluster import Cluster, Host

CHECK_EVERY: Seconds = 5 * MINUTE


class Poster:
    """The rule of Sun and Aida's poster: add waiting jobs / cores nodes, within a cost limit.

    It counts jobs, not their slots. Every five minutes it removes the jobless nodes that are
    within five minutes of their next hour.

    The poster leaves some things open. Here the count is rounded up, booting nodes are supply,
    and the limit is each budget period's cap, against which a node counts to the end of its hour.
    Nobody answers a request for more. A busy node is never stopped, so the bill can pass the cap.
    """

    def __init__(self, pool: Pool, settings: Settings, origin: Moment) -> None:
        self._pool = pool
        self._origin = origin
        self._period = settings.budget.period
        self._cap = micros(settings.budget.cap)
        self._hour_cost = pool.meter(0).cost(HOUR)
        self._check_every = round_up(CHECK_EVERY, settings.scaling.interval)
        self._opened: Seconds | None = None
        self._settled: Micros = 0  # in the period that began at `_opened`, by nodes that are gone
        self._unsettled: list[Host] = []

    def tick(self, cluster: Cluster) -> Seconds | None:
        if cluster.now % self._check_every == 0:
            for node in list(cluster.idle):
                if HOUR - (cluster.now - node.launched) % HOUR <= self._check_every:
                    cluster.terminate(node)
        wakes = [round_up(cluster.now + 1, self._check_every)] if cluster.idle else []
        if (wanted := self._wanted(cluster)) > 0 and self._cap >= self._hour_cost:
            affordable = (self._cap - self._committed(cluster.now)) // self._hour_cost
            self._unsettled += [cluster.launch(self._pool) for _ in range(min(wanted, affordable))]
            if affordable < wanted:
                wakes.append(period_end(self._period, self._origin + cluster.now) - self._origin)
        return min(wakes, default=None)

    def _wanted(self, cluster: Cluster) -> int:
        size = self._pool.slots
        jobs = sum(count for slots, count in cluster.waiting_counts.items() if slots <= size)
        room = self._pool.max_nodes - len(cluster.nodes)
        return min(math.ceil(jobs / size) - len(cluster.booting), room)

    def _committed(self, now: Seconds) -> Micros:
        opened = period_start(self._period, self._origin + now) - self._origin
        if opened != self._opened:
            self._opened, self._settled = opened, 0
        gone = [node for node in self._unsettled if node.terminated is not None]
        self._settled += sum(node.cost(now) - node.cost(opened) for node in gone)
        self._unsettled = [node for node in self._unsettled if node.terminated is None]
        return self._settled + sum(
            node.cost(node.launched + round_up(now + 1 - node.launched, HOUR)) - node.cost(opened)
            for node in self._unsettled
        )
