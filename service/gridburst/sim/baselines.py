"""Other programs' scaling rules, as policies to measure Gridburst against.

They share three departures from the real programs. The local hosts take jobs first, and the
maximum size is the pools' `max_nodes`. A job stays on one host, so one that is wider than a
baseline's nodes counts for nothing in its demand. A node that is given up goes at once.
"""

import math
from collections.abc import Sequence
from itertools import islice

from gridburst.common.billing import LONGEST_PERIOD_DAYS, period_end, period_start
from gridburst.common.pools import Pool
from gridburst.common.settings import Settings
from gridburst.common.units import HOUR, MINUTE, Micros, Moment, Seconds, micros, round_up
from gridburst.sim.cluster import Cluster, Host
from gridburst.sim.trace import Job


class Poster:
    """The rule of Sun and Aida's poster: add waiting jobs / cores nodes, within a cost limit.

    It counts jobs, not their slots. Every five minutes it removes the jobless nodes that are
    within five minutes of their next hour.

    The poster leaves some things open. Here the count is rounded up, booting nodes are supply,
    and the limit is each budget period's cap, against which a node counts to the end of its hour.
    Nobody answers a request for more. A busy node is never stopped, so the bill can pass the cap.
    """

    CHECK_EVERY: Seconds = 5 * MINUTE

    def __init__(self, pool: Pool, settings: Settings, origin: Moment) -> None:
        self._pool = pool
        self._origin = origin
        self._period = settings.budget.period
        self._cap = micros(settings.budget.cap)
        self._hour_cost = pool.meter(0).cost(HOUR)
        self._check_every = round_up(self.CHECK_EVERY, settings.scaling.interval)
        self._period_start: Seconds | None = None
        self._settled: Micros = 0  # spent in that period by terminated nodes
        self._unsettled: list[Host] = []

    def tick(self, cluster: Cluster) -> Seconds | None:
        if cluster.now % self._check_every == 0:
            for node in _idle_near_end_of_hour(cluster, self._check_every):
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
        """Return this period's spend, counting each live node to the end of its hour."""
        start = period_start(self._period, self._origin + now) - self._origin
        if start != self._period_start:
            self._period_start, self._settled = start, 0
        gone = [node for node in self._unsettled if node.terminated is not None]
        self._settled += sum(node.cost(now) - node.cost(start) for node in gone)
        self._unsettled = [node for node in self._unsettled if node.terminated is None]
        return self._settled + sum(
            node.cost(node.launched + round_up(now + 1 - node.launched, HOUR)) - node.cost(start)
            for node in self._unsettled
        )


class StarCluster:
    """StarCluster's load balancer: one node at a time, with three minutes between changes.

    It adds a node when the first job has waited over 15 minutes, and the waiting slots exceed the
    free ones and would fill a node. A smaller backlog never buys one, and so may be stranded.
    With nothing waiting, it removes jobless nodes that are 45 minutes or more into their hour.

    The local hosts stand in for its master, the one node that it always keeps. The real one cannot
    outgrow its first size unless told to, and its ages wrap round after 24 hours.
    """

    WAIT_THRESHOLD: Seconds = 15 * MINUTE
    STABILISATION: Seconds = 3 * MINUTE
    LAST_PART_OF_HOUR: Seconds = 15 * MINUTE

    def __init__(self, pool: Pool, settings: Settings) -> None:
        self._pool = pool
        # At least one interval, or every tick could miss the hour's last part.
        self._window = max(self.LAST_PART_OF_HOUR, settings.scaling.interval)
        self._boot_time = settings.simulation.boot_time
        self._stable_at = self.STABILISATION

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
            slots = _waiting_slots(cluster, self._pool)
            if slots < self._pool.slots or slots <= sum(host.free for host in hosts):
                return None
            if cluster.now < (due := max(self._stable_at, first.submit + self.WAIT_THRESHOLD + 1)):
                return due
        cluster.launch(self._pool)
        self._stable_at = cluster.now + self._boot_time + self.STABILISATION
        return None

    def _remove(self, cluster: Cluster) -> Seconds | None:
        if cluster.now >= self._stable_at:
            for node in _idle_near_end_of_hour(cluster, self._window):
                cluster.terminate(node)
                self._stable_at = cluster.now + self.STABILISATION
        return cluster.now + 1 if cluster.idle else None


class ParallelCluster:
    """AWS ParallelCluster 2.11 on SGE: grow to the busy nodes plus enough for all waiting slots.

    A node goes once ten checks in a row have found it jobless with nothing waiting anywhere.

    The real one lets a booted node join on a 30 s loop, gives each node its own clock, waits 15 s
    before it terminates one, and replaces a lost spot node even if no job wants it.
    """

    IDLE_LIMIT: Seconds = 9 * MINUTE  # from the first to the tenth check, a minute apart

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._quiet_since: dict[Host, Seconds] = {}

    def tick(self, cluster: Cluster) -> Seconds | None:
        if slots := _waiting_slots(cluster, self._pool):
            busy = len(cluster.nodes) - len(cluster.booting) - len(cluster.idle)
            desired = min(busy + math.ceil(slots / self._pool.slots), self._pool.max_nodes)
            for _ in range(desired - len(cluster.nodes)):
                cluster.launch(self._pool)
            self._quiet_since = {}
            return None
        seen, self._quiet_since = self._quiet_since, {}
        for node in list(cluster.idle):
            if cluster.now >= (since := seen.get(node, cluster.now)) + self.IDLE_LIMIT:
                cluster.terminate(node)
            else:
                self._quiet_since[node] = since
        return min((since + self.IDLE_LIMIT for since in self._quiet_since.values()), default=None)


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
        if self._pool_for(1, cluster):  # with every pool full, skip the scan of a long queue
            self._buy(cluster)
        return min(deadlines, default=None)

    def _buy(self, cluster: Cluster) -> None:
        free_slots = [node.slots for node in cluster.booting]
        for job in cluster.waiting():
            place = next((n for n, free in enumerate(free_slots) if job.slots <= free), None)
            if place is None:
                if not (pool := self._pool_for(job.slots, cluster)):
                    continue
                place = len(free_slots)
                free_slots.append(cluster.launch(pool).slots)
            free_slots[place] -= job.slots
            if not free_slots[place]:
                del free_slots[place]

    def _pool_for(self, slots: int, cluster: Cluster) -> Pool | None:
        for pool in self._pools:
            if slots <= pool.slots and cluster.node_counts[pool.name] < pool.max_nodes:
                return pool
        return None


class SlotLimit:
    """How an admin keeps a peer to a cap: allow only the nodes that it could pay for all period.

    It buys the smallest node that fits each job that has waited out `max_wait`, in order, and
    retires a node as soon as it is idle and would bill again.
    """

    LOOK_AHEAD = 200

    def __init__(self, pools: Sequence[Pool], settings: Settings) -> None:
        self._pools = sorted(pools, key=lambda pool: pool.slots)
        boot_time = settings.simulation.boot_time
        self._scaling = settings.scaling.model_copy(update={"boot_time": boot_time})
        hours = LONGEST_PERIOD_DAYS[settings.budget.period] * 24
        self._most_an_hour = settings.budget.cap / hours

    def tick(self, cluster: Cluster) -> Seconds | None:
        now, interval, wakes = cluster.now, self._scaling.interval, []
        for node in list(cluster.idle):
            assert node.pool
            if (due := node.pool.meter(node.launched).boundary(now) - interval) <= now:
                cluster.terminate(node)
            else:
                wakes.append(due)
        counts, booting = cluster.node_counts, [node.slots for node in cluster.booting]
        left = self._most_an_hour - sum(counts[p.name] * p.price_per_hour for p in self._pools)
        has_money = any(pool.price_per_hour <= left for pool in self._pools)
        for job in islice(cluster.in_order(), self.LOOK_AHEAD if has_money else 0):
            if (due := job.submit + self._scaling.patience_seconds) > now:
                wakes.append(due)
                break
            fitting = (
                p for p in self._pools if job.slots <= p.slots and counts[p.name] < p.max_nodes
            )
            if (
                place := next((n for n, free in enumerate(booting) if job.slots <= free), None)
            ) is not None:
                booting[place] -= job.slots
            elif (pool := next(fitting, None)) and pool.price_per_hour <= left:
                booting.append(cluster.launch(pool).slots - job.slots)
                left -= pool.price_per_hour
        return min(wakes, default=None)


def _waiting_slots(cluster: Cluster, pool: Pool) -> int:
    """Count the slots of the waiting jobs that fit one of the pool's nodes."""
    return sum(size * jobs for size, jobs in cluster.waiting_counts.items() if size <= pool.slots)


def _idle_near_end_of_hour(cluster: Cluster, within: Seconds) -> list[Host]:
    return [node for node in cluster.idle if HOUR - (cluster.now - node.launched) % HOUR <= within]
