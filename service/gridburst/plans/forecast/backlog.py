"""When slots will come free, once the jobs that run and the jobs ahead have had theirs.

Waiting tasks are taken in Grid Engine's order, and each gets the earliest slots, local or bought.
"""

import heapq
import math
from collections import Counter
from collections.abc import Collection, Iterable
from statistics import NormalDist

from gridburst.autoscaler.decision.snapshot import CapacityReservation, Node, Snapshot
from gridburst.cluster.matching import Matcher
from gridburst.cluster.queue import Activity, Queue, Work
from gridburst.cluster.reasons import PendingReason
from gridburst.cluster.runtimes import USE_OF_LIMIT
from gridburst.common.settings import Scaling
from gridburst.common.units import HOUR, Moment, micros

MOST_STEPS = 2000
"""A larger array is played through in batches of tasks."""
SCATTER = 0.5
"""The standard deviation of the logarithm of other people's run times, about what we expect."""
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples spread evenly over 0 to 1


class Backlog:
    def __init__(
        self,
        snapshot: Snapshot,
        scaling: Scaling,
        matcher: Matcher,
        money: float,
        apart_from: int | None = None,
    ) -> None:
        """Start from the running jobs, leaving out the slots of the job `apart_from`."""
        self._now = now = snapshot.now
        self._queue = queue = snapshot.queue or Queue()
        self._scaling = scaling
        self._matcher = matcher
        self._typical = snapshot.typical
        self._runtimes = snapshot.runtimes_under(scaling)
        self._turns = _turns_in_a_slot(queue)
        self._running = queue.running_tasks()
        self.money = money
        self.ends: dict[int, float] = {}  # by job; infinite if it has nowhere to run
        self.local: list[tuple[float, str]] = []  # a heap, with each slot's host
        self.cloud: list[tuple[float, str]] = []  # the same, for the busy slots of nodes
        nodes = [node for node in snapshot.nodes if not node.ended_at]
        cloud_hosts = {node.host for node in nodes}
        booked = _booked(nodes, snapshot.reservations)
        self.cloud += [(end, node.host or "") for node, end in booked for _ in range(node.slots)]
        booked_hosts = {node.host for node, _ in booked}
        for name, host in queue.hosts.items():
            slots = self.cloud if name in cloud_hosts else self.local
            slots += [(now, name)] * (0 if name in cloud_hosts else host.free_slots)
            for work in host.work if host.reachable else ():
                self.ends[work.job] = max(end := self.end_of(work), self.ends.get(work.job, 0))
                is_shared = work.queue in matcher.queues or not work.queue
                if is_shared and work.job != apart_from and name not in booked_hosts:
                    slots += [(end, name)] * work.request.slots
        heapq.heapify(self.local)
        heapq.heapify(self.cloud)
        most = sum(each.slots * each.pool.max_nodes for each in matcher.pools)
        self.unbought_slots = max(most - len(self.cloud), 0)

    def serve(self, waiting: Iterable[Work], unfunded: Collection[int] = ()) -> None:
        for work in waiting:
            if work.activity is not Activity.QUEUED or work.job in self._queue.postponed:
                continue
            tasks, turns = len(work.tasks), self._turns.get(work.job, 1)
            if work.job in self._turns:
                tasks = min(tasks, self._queue.task_limits[work.job] - self._running[work.job])
            batch = max(math.ceil(tasks / MOST_STEPS), 1)
            stays = work.job in unfunded or work.job in self._queue.off_mounts
            price = math.inf if stays else self._price_of_a_slot(work)
            seconds = self.runtime_of(work) * turns * batch
            for _ in range(0, tasks, batch):
                end = self._start(work, seconds, price) + seconds
                self.ends[work.job] = max(end, self.ends.get(work.job, 0))

    def runtime_of(self, work: Work) -> float:
        """Return a task's likeliest run time. Leases are sized by the longest instead."""
        expected = self._runtimes.expected(work)
        guess = expected * USE_OF_LIMIT if work.request.time_limit else expected
        return max(min(self._typical.get((work.request.owner, work.name), guess), expected), 1)

    def end_of(self, running: Work) -> float:
        """Draw an end for a running task. Draws show the early slots that a mean would hide."""
        runtime, elapsed = self.runtime_of(running), max(self._now - running.since, 1)
        logs = NormalDist(math.log(runtime) - SCATTER**2 / 2, SCATTER)
        luck = (running.job + running.tasks.ranges[0].start) * _GOLDEN % 1
        survived = logs.cdf(math.log(elapsed))
        drawn = math.exp(logs.inv_cdf(min(max(survived + (1 - survived) * luck, 0.01), 0.999)))
        end = running.since + min(max(drawn, 1.1 * elapsed), running.request.time_limit or math.inf)
        return max(end, self._now) + runtime * (self._turns.get(running.job, 1) - 1)

    def _start(self, work: Work, seconds: float, price: float) -> float:
        count, cost = work.request.slots, price * work.request.slots * seconds / HOUR
        due = max(work.since + self._scaling.patience_seconds, self._now)
        local, reused = _nth(self.local, count), _nth(self.cloud, count)
        bought = due + self._scaling.boot_time if self.unbought_slots >= count else math.inf
        if cost > self.money or math.isinf(cost) or local <= min(reused, bought):
            return _occupy(self.local, count, local, seconds)
        self.money -= cost
        if bought < reused:
            self.unbought_slots -= count
            for _ in range(count):
                heapq.heappush(self.cloud, (bought + seconds, ""))
            return bought
        return _occupy(self.cloud, count, reused, seconds)

    def _price_of_a_slot(self, work: Work) -> float:
        needs = self._matcher.needs(work.request, local_too=True)
        pools = () if isinstance(needs, PendingReason) else (each.pool for each in needs[0].pools)
        prices = (micros(pool.price_per_hour) / pool.slots for pool in pools if pool.price_per_hour)
        return min(prices, default=math.inf)


def _booked(
    nodes: Iterable[Node], reservations: Iterable[CapacityReservation]
) -> list[tuple[Node, Moment]]:
    """Return the reserved nodes, each with the moment when others may use it."""
    ends = {reservation.id: reservation.end for reservation in reservations}
    return [(node, ends[node.reservation]) for node in nodes if node.reservation in ends]


def _turns_in_a_slot(queue: Queue) -> dict[int, float]:
    """Return, for each array with a `-tc`, how many tasks in a row each of its slots runs."""
    waiting = Counter[int]()
    for work in queue.pending:
        if work.job in queue.task_limits and work.activity is Activity.QUEUED:
            waiting[work.job] += len(work.tasks)
    running = queue.running_tasks()
    return {
        job: max((count + running[job]) / queue.task_limits[job], 1)
        for job, count in waiting.items()
    }


def _nth(slots: list[tuple[float, str]], count: int) -> float:
    if len(slots) < count:
        return math.inf
    first = [heapq.heappop(slots) for _ in range(count - 1)]
    moment = slots[0][0]
    for slot in first:
        heapq.heappush(slots, slot)
    return moment


def _occupy(slots: list[tuple[float, str]], count: int, start: float, seconds: float) -> float:
    if math.isfinite(start):
        for _, host in [heapq.heappop(slots) for _ in range(count)]:
            heapq.heappush(slots, (start + seconds, host))
    return start
