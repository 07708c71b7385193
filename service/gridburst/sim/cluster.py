"""A simulated cluster: its hosts, its queue, and the one dispatcher that every policy gets."""

import bisect
import heapq
import math
import random
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, count
from operator import attrgetter
from typing import NamedTuple

from gridburst.cluster.permits import Permit
from gridburst.common.pools import Pool
from gridburst.common.settings import Simulation
from gridburst.common.units import Micros, Seconds
from gridburst.sim.trace import Job, Trace

MOST_INTERRUPTIONS = 100
"""A job is given up after this many, or one that outlasts every spot node would never end."""


@dataclass(eq=False, slots=True)
class Host:
    """A local host, or a cloud node if it has a `pool`. Only `Cluster` changes it."""

    name: str
    rank: int  # the dispatcher's order: local hosts, then nodes, oldest first
    slots: int
    free: int
    pool: Pool | None = None
    launched: Seconds = 0
    ready: Seconds | None = None  # None while it boots
    terminated: Seconds | None = None
    idle_since: Seconds | None = None  # None while it boots or runs a job
    closed: bool = False
    longest: float = math.inf  # it takes no job with a time limit above this
    permits: Sequence[Permit] | None = None  # None leaves it open to every job
    running: dict[Job, Seconds] = field(default_factory=dict)  # each job's start

    def cost(self, until: Seconds) -> Micros:
        if not self.pool:
            return 0
        end = until if self.terminated is None else min(until, self.terminated)
        return self.pool.meter(self.launched).cost(end)


@dataclass(frozen=True, slots=True)
class Run:
    job: Job
    host: Host
    start: Seconds
    end: Seconds
    is_whole: bool = True


class Step(NamedTuple):
    """A job joins the queue; or starts, if it has a host; or ends, if it has a run too."""

    job: Job
    host: Host | None = None
    start: Seconds = 0
    run: Run | None = None


class Cluster:
    def __init__(self, trace: Trace, site: Simulation) -> None:
        size = site.local_slots_per_host
        self.now: Seconds = 0
        self.local = [
            Host(f"local{rank + 1}", rank, size, size, ready=0) for rank in range(site.local_hosts)
        ]
        self.nodes: dict[Host, None] = {}  # booting or ready, oldest first
        self.node_counts: Counter[str] = Counter()  # the same, by pool
        self.booting: dict[Host, None] = {}  # oldest first
        self.idle: dict[Host, None] = {}  # ready nodes with no job, longest idle first
        self.launched: list[Host] = []
        self.waiting_counts: Counter[int] = Counter()  # jobs, by their slots
        self.finished: list[Run] = []
        self.interrupted: list[Run] = []  # cut short, and queued again
        self.given_up: list[Job] = []  # interrupted too often to be queued again
        self.changed: dict[Host, None] = {}  # changed nodes, which a policy reads and clears
        self.story: list[Step] = []

        self._site = site
        self._runtimes = {record.job: record.runtime for record in trace.records}
        self._queue_positions = {job: place for place, job in enumerate(self._runtimes)}
        self._arrivals = deque(self._runtimes)
        # Waiting jobs by (slots, time limit). They fit the same hosts, so a bucket is tried once.
        self.buckets: dict[tuple[int, Seconds], list[tuple[int, Job]]] = {}
        self._available = list(self.local)  # open hosts with a free slot, by rank
        self._permitting: dict[Host, None] = {}  # those among the nodes that have permits
        self._unbarred: dict[Job, None] = {}  # the waiting jobs that a permit could let in
        self._running = 0
        self._interruptions: Counter[Job] = Counter()
        self._events: list[tuple[Seconds, int, Callable[[], None]]] = []
        self._order = count()
        self._random = random.Random(site.seed)

    # What a policy may see and do.

    def waiting(self) -> list[Job]:
        """Return the waiting jobs in order of submission."""
        return [job for _, job in sorted(chain.from_iterable(self.buckets.values()))]

    def in_order(self) -> Iterator[Job]:
        """Yield the same, as far as they are asked for."""
        return (job for _, job in heapq.merge(*self.buckets.values()))

    def first_waiting(self, most_slots: int) -> Job | None:
        heads = (bucket[0] for (slots, _), bucket in self.buckets.items() if slots <= most_slots)
        return min(heads, default=(0, None))[1]

    def place_of(self, job: Job) -> int:
        return self._queue_positions[job]

    def launch(self, pool: Pool, longest: float = math.inf) -> Host:
        number = len(self.launched) + 1
        rank = len(self.local) + number
        node = Host(f"node{number}", rank, pool.slots, pool.slots, pool, self.now, longest=longest)
        self.launched.append(node)
        self.nodes[node] = self.booting[node] = self.changed[node] = None
        self.node_counts[pool.name] += 1
        self._schedule(self._site.boot_time, lambda: self._join(node))
        if pool.spot:
            lifetime = math.ceil(self._random.expovariate(1 / pool.spot_lifetime))
            self._schedule(lifetime, lambda: self.terminate(node))
        return node

    def terminate(self, node: Host) -> None:
        """End a node. Its jobs return to their places in the queue, and start over."""
        if node.terminated is not None or not node.pool:
            return
        node.terminated = self.now
        del self.nodes[node]
        self.booting.pop(node, None)
        self.node_counts[node.pool.name] -= 1
        self.interrupt(node, list(node.running))

    def power_off(self, node: Host, moment: Seconds) -> None:
        """End a node at a moment between two ticks, as its own timer does."""
        self._schedule(max(moment - self.now, 0), lambda: self.terminate(node))

    def interrupt(self, node: Host, jobs: Sequence[Job]) -> None:
        for job in jobs:
            self.interrupted.append(self._end_run(job, node, is_whole=False))
            self._interruptions[job] += 1
            if self._interruptions[job] < MOST_INTERRUPTIONS:
                self._enqueue(job)
            else:
                self.given_up.append(job)
        self._reindex(node)

    def permit(self, node: Host, permits: Sequence[Permit]) -> None:
        """Close a node to all jobs but those that these permits let in."""
        if permits != node.permits:
            node.permits = permits
            self._reindex(node)

    def bar_all_but(self, jobs: Iterable[Job]) -> None:
        """Bar the other waiting jobs from every node with permits. A new job is never barred."""
        self._unbarred = dict.fromkeys(jobs)

    def close(self, node: Host, closed: bool = True) -> None:
        """Close or reopen a node. A closed node keeps its jobs and takes no more."""
        node.closed = closed
        self._reindex(node)

    # What the replay does.

    def has_work(self) -> bool:
        """Whether a job runs, or is yet to arrive."""
        return bool(self._running or self._arrivals)

    def next_event(self) -> Seconds | None:
        moments = [self._events[0][0]] if self._events and (self.nodes or self._running) else []
        if self._arrivals:
            moments.append(self._arrivals[0].submit)
        return min(moments, default=None)

    def advance_to(self, moment: Seconds) -> None:
        """Apply the events and arrivals due at `moment`. None may be due earlier."""
        self.now = moment
        while self._events and self._events[0][0] <= moment:
            heapq.heappop(self._events)[2]()
        while self._arrivals and self._arrivals[0].submit <= moment:
            self._enqueue(self._arrivals.popleft())
        self.dispatch()

    def dispatch(self) -> None:
        """Put each waiting job on the first host with room, passing over those that fit none."""
        if self.buckets and self._available:
            self._fill_open_hosts()
        if self._permitting and self._unbarred:
            self._fill_by_permit()

    def _fill_by_permit(self) -> None:
        by_owner: dict[str, list[Host]] = {}
        for node in sorted(self._permitting, key=attrgetter("rank")):
            for owner in {permit.job_class.owner for permit in node.permits or ()}:
                by_owner.setdefault(owner, []).append(node)
        for job in sorted((j for j in self._unbarred if j.owner in by_owner), key=self.place_of):
            hosts = by_owner[job.owner]
            if host := next(
                (h for h in hosts if job.slots <= h.free and self._lets_in(h, job)), None
            ):
                key = job.slots, job.time_limit or 0
                index = bisect.bisect_left(self.buckets[key], (self.place_of(job),))
                self._start(self._dequeue(key, index), host)
                if not host.free:
                    hosts.remove(host)

    def _lets_in(self, host: Host, job: Job) -> bool:
        slots = job.slots + sum(each.slots for each in host.running if each.owner == job.owner)
        return any(
            permit.job_class.owner == job.owner
            and slots <= permit.slots
            and (job.time_limit or 0) <= min(permit.time_limit or math.inf, host.longest)
            for permit in host.permits or ()
        )

    def _fill_open_hosts(self) -> None:
        hosts = self._available
        for key in self._buckets_in_order(most_slots=max(host.free for host in hosts)):
            slots, limit = key
            if host := next((h for h in hosts if slots <= h.free and limit <= h.longest), None):
                self._start(self._dequeue(key), host)
                if not hosts:
                    return

    def _buckets_in_order(self, most_slots: int) -> Iterator[tuple[int, Seconds]]:
        """Yield the buckets in their first jobs' order, dropping any whose job stays waiting."""
        heads = [(jobs[0][0], key) for key, jobs in self.buckets.items() if key[0] <= most_slots]
        heapq.heapify(heads)
        while heads:
            place, key = heapq.heappop(heads)
            yield key
            if (bucket := self.buckets.get(key)) and bucket[0][0] != place:
                heapq.heappush(heads, (bucket[0][0], key))

    def _enqueue(self, job: Job) -> None:
        bucket = self.buckets.setdefault((job.slots, job.time_limit or 0), [])
        bisect.insort(bucket, (self.place_of(job), job))
        self._unbarred[job] = None
        self.story.append(Step(job))
        self.waiting_counts[job.slots] += 1

    def _dequeue(self, key: tuple[int, Seconds], index: int = 0) -> Job:
        _, job = self.buckets[key].pop(index)
        self._unbarred.pop(job, None)
        self.waiting_counts[job.slots] -= 1
        if not self.buckets[key]:
            del self.buckets[key]
        return job

    def _start(self, job: Job, host: Host) -> None:
        host.running[job] = self.now
        host.free -= job.slots
        self._running += 1
        self.story.append(Step(job, host, self.now))
        self._reindex(host)
        self._schedule(self._runtimes[job], lambda: self._finish(job, host))

    def _finish(self, job: Job, host: Host) -> None:
        if host.running.get(job) == self.now - self._runtimes[job]:  # else it was interrupted
            self.finished.append(self._end_run(job, host))
            self._reindex(host)

    def _end_run(self, job: Job, host: Host, is_whole: bool = True) -> Run:
        run = Run(job, host, host.running.pop(job), self.now, is_whole)
        host.free += job.slots
        self._running -= 1
        self.story.append(Step(job, host, run.start, run))
        return run

    def _join(self, node: Host) -> None:
        if node.terminated is None:
            node.ready = self.now
            del self.booting[node]
            self._reindex(node)

    def _reindex(self, host: Host) -> None:
        """Update the lists of available, idle and changed hosts after a change to this one."""
        serves = host.ready is not None and host.terminated is None
        has_room = serves and host.free > 0 and not host.closed
        self._set_available(host, has_room and host.permits is None)
        if has_room and host.permits:
            self._permitting[host] = None
        else:
            self._permitting.pop(host, None)
        if not serves or host.running:
            host.idle_since = None
            self.idle.pop(host, None)
        elif host.idle_since is None:
            host.idle_since = self.now
            if host.pool:
                self.idle[host] = None
        if host.pool:
            self.changed[host] = None

    def _set_available(self, host: Host, available: bool) -> None:
        place = bisect.bisect_left(self._available, host.rank, key=attrgetter("rank"))
        listed = self._available[place : place + 1] == [host]
        if available and not listed:
            self._available.insert(place, host)
        elif listed and not available:
            del self._available[place]

    def _schedule(self, seconds: Seconds, event: Callable[[], None]) -> None:
        heapq.heappush(self._events, (self.now + seconds, next(self._order), event))
