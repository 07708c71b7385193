"""When a chain of jobs would finish and what it would cost, with so many tasks in the cloud.

A *place* holds one task at a time. Tasks of one length fill places in turn, so the finish follows
from when each place opens. It is worked out for a fast, a likely and a slow mean run time.
"""

import math
import sys
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gridburst.cluster.complexes import how_many_fit
from gridburst.cluster.host_types import PoolHostType
from gridburst.cluster.needs import Need
from gridburst.cluster.queue import Request
from gridburst.common.billing import Meter
from gridburst.common.states import ARRIVING
from gridburst.common.units import Micros, Seconds
from gridburst.plans.forecast.estimates import Estimate
from gridburst.plans.forecast.outlook import Outlook

CONFIDENCE = 0.9
"""The chance allowed for the slowest task, on top of the slow mean."""
COST_MARGIN = 1.1
"""Even with sure run times, a node may boot late or have to be replaced."""
ACCOUNTING_DELAY: Seconds = 15
"""Grid Engine's default `flush_time`. Only after it is a job known to have succeeded."""
SHARED_TAIL = 0.4
"""The part of the wait for a node's slowest task that is paid for, if other jobs move in."""
_LOCAL_WAIT = {"fast": 0.7, "seconds": 1, "slow": 1.5}


@dataclass(frozen=True, slots=True)
class Stage:
    request: Request
    tasks: int  # that have yet to start
    estimate: Estimate
    most_at_once: int | None = None  # its own -tc
    reruns: bool = False  # whether Grid Engine may requeue its tasks
    running: Mapping[str, Sequence[int]] = field(default_factory=dict)  # tasks' starts, by host
    stuck_until: Mapping[str, float] = field(default_factory=dict)  # on slow and lost hosts

    @property
    def lost_hosts(self) -> list[str]:
        return [host for host, until in self.stuck_until.items() if math.isinf(until)]

    @property
    def slow_hosts(self) -> list[str]:
        return [host for host, until in self.stuck_until.items() if math.isfinite(until)]


class Forecast(NamedTuple):
    """A finish and a cost from now, with ranges. The finish is infinite if a task cannot run."""

    earliest: float
    finish: float
    latest: float
    least_cost: Micros
    cost: Micros
    most_cost: Micros
    needs: Micros  # what a budget must hold: `most_cost`, and the leases of the last tasks
    nodes: int


class Layout(NamedTuple):
    """The group in which nodes are bought: one node for several tasks, or several for one."""

    host_type: PoolHostType
    nodes: int
    tasks: int

    @classmethod
    def of(cls, need: Need, pool: str | None) -> "Layout":
        host_type = min(need.pools, key=lambda each: each.pool.name != pool)
        most, pieces = 1 if need.exclusive else need.pools[host_type].most, need.shape.pieces
        return cls(host_type, math.ceil(pieces / most), max(most // pieces, 1))


@dataclass(frozen=True, slots=True)
class _Group:
    """Nodes that open their places together, in so many copies."""

    meter: Meter
    places: Sequence[float]
    nodes: int = 1
    copies: int = 1
    busy_until: float = 0  # 0 for nodes that have no task yet


def forecast(outlook: Outlook, stages: Sequence[Stage], pool: str | None, width: int) -> Forecast:
    fast, likely, slow = (
        _Run(outlook, pool, width).through(stages, pace) for pace in ("fast", "seconds", "slow")
    )
    costs = sorted(each.cost() for each in (fast, likely, slow))
    most_cost = max(costs[-1], round(likely.cost() * COST_MARGIN))
    return Forecast(
        earliest=min(fast.finish, likely.finish),
        finish=likely.finish,
        latest=max(slow.finish, likely.finish),
        least_cost=costs[0],
        cost=likely.cost(),
        most_cost=most_cost,
        needs=max(most_cost, slow.cost(funded=True)),
        nodes=likely.nodes,
    )


def most_at_once(outlook: Outlook, stage: Stage) -> float:
    """Return how many tasks `-tc`, licences and quotas let run at once."""
    need = outlook.need(stage.request)
    draws = need.draws if isinstance(need, Need) else ()
    limits = (stage.most_at_once, outlook.queue.config.tasks_per_array)
    drawn = (how_many_fit(each, of.capacity, sys.maxsize) for of, each in draws)
    return min([math.inf, *filter(None, limits), *drawn])


class _Run:
    def __init__(self, outlook: Outlook, pool: str | None, width: int) -> None:
        self._outlook = outlook
        self._scaling = outlook.scaling
        self._pool = pool
        self._width = width
        self._groups: list[_Group] = []  # of the last stage
        self._ended: list[_Group] = []
        self._unused_lease: float = 0
        self.finish: float = outlook.now
        self.nodes = 0

    def through(self, stages: Sequence[Stage], pace: str) -> "_Run":
        for number, stage in enumerate(stages):
            if math.isfinite(self.finish):
                handover = ACCOUNTING_DELAY + self._scaling.interval if number else 0
                self._run(stage, self.finish + handover, pace)
        return self

    def cost(self, funded: bool = False) -> Micros:
        """Return the nodes' cost from now, up to the tick that finds each of them idle."""
        extra = self._scaling.interval / 2 + (self._unused_lease if funded else 0)
        return sum(
            group.nodes * group.copies * max(cost - group.meter.cost(self._outlook.now), 0)
            for group in (*self._ended, *self._groups)
            if group.busy_until and (cost := group.meter.cost(math.ceil(group.busy_until + extra)))
        )

    def _run(self, stage: Stage, start: float, pace: str) -> None:
        estimate, limit = stage.estimate, stage.request.time_limit or math.inf
        runtime = min(getattr(estimate, pace), limit)
        step = runtime + self._outlook.queue.config.dispatch_seconds
        ends = self._running_ends(stage, runtime)
        most = min(most_at_once(self._outlook, stage), stage.tasks + sum(map(len, ends.values())))
        groups = _at_most(self._cloud_groups(stage, ends, start, int(min(self._width, most))), most)
        places = Counter[float]()
        for group in groups:
            for place in group.places:
                places[place] += group.copies
        places.update(
            self._local_places(stage, ends, start, pace)[: max(int(most) - places.total(), 0)]
        )

        finish = _finish(places, stage.tasks, step) if stage.tasks else start
        if math.isfinite(finish):
            part = SHARED_TAIL if self._outlook.is_crowded and pace != "slow" else 1
            self._groups = _fill(groups, places, stage, finish if stage.tasks else 0, step, part)
        self.nodes = max(self.nodes, sum(g.nodes * g.copies for g in self._groups if g.busy_until))
        funded = (stage.request.time_limit or estimate.funded) + self._scaling.closing_seconds
        self._unused_lease = max(self._unused_lease, funded - runtime)

        last = max([finish, *stage.stuck_until.values(), *(e for v in ends.values() for e in v)])
        chance = {"fast": 1 - CONFIDENCE, "seconds": 0.5, "slow": CONFIDENCE}[pace]
        together = min(places.total(), int(most))
        self.finish = last + min(estimate.straggle(together, chance), limit - runtime)

    def _running_ends(self, stage: Stage, runtime: float) -> dict[str, list[float]]:
        now = self._outlook.now
        return {
            host: [max(since + runtime, now) for since in starts]
            for host, starts in stage.running.items()
            if host not in stage.stuck_until
        }

    def _local_places(
        self, stage: Stage, ends: dict[str, list[float]], start: float, pace: str
    ) -> list[float]:
        in_cloud = self._outlook.cloud_hosts()
        own = (end for host in ends if host not in in_cloud for end in ends[host])
        if not stage.running:  # an earlier stage's tasks have given these back
            running = self._outlook.running()
            own = (start for host in running if host not in in_cloud for _ in running[host])
        now, stretch = self._outlook.now, _LOCAL_WAIT[pace]
        waits = (each - now for each in self._outlook.local_places(stage.request))
        return [*own, *(max(now + wait * stretch, start) for wait in waits)]

    def _cloud_groups(
        self, stage: Stage, ends: dict[str, list[float]], start: float, width: int
    ) -> list[_Group]:
        need = self._outlook.need(stage.request)
        if not isinstance(need, Need):
            self._ended, self._groups = self._ended + self._groups, []
            return []
        layout = Layout.of(need, self._pool)
        boot_time = self._outlook.boot_time(layout.host_type.pool.name)
        is_first = start == self._outlook.now
        groups = self._own_groups(layout, ends) if is_first else self._kept_groups(layout, start)
        room, kept = width, []
        for group in groups:  # those beyond the width only see their tasks out
            kept.append(replace(group, places=group.places if room > 0 else ()))
            room -= len(group.places) * group.copies
        wanted = math.ceil(max(room, 0) / layout.tasks) * layout.nodes
        opening = self._outlook.new_nodes(layout.host_type, wanted, start + boot_time)
        ready = sorted(opening.elements())[layout.nodes - 1 :: layout.nodes]
        pool = layout.host_type.pool
        return kept + [
            _Group(pool.meter(int(at) - boot_time), [at] * layout.tasks, layout.nodes, copies)
            for at, copies in Counter(ready).items()
        ]

    def _own_groups(self, layout: Layout, ends: dict[str, list[float]]) -> list[_Group]:
        groups, now = [], self._outlook.now
        nodes = self._outlook.own_nodes()
        if layout.nodes > 1:  # a task's first node stands for them all
            nodes = [node for node in nodes if node.host in ends] or nodes[:: layout.nodes]
        for node in nodes:
            busy = ends.get(node.host or "", [])
            booted = node.meter.started_at + self._outlook.boot_time(node.pool)
            ready = booted if node.state in ARRIVING else 0
            others = len(self._outlook.queue.work_on(node.host)) - len(busy)
            places = [*busy, *[max(ready, now)] * (layout.tasks - len(busy) - max(others, 0))]
            open_places = () if node.cordoned_because else places
            groups.append(_Group(node.meter, open_places, layout.nodes, 1, max([now, *busy])))
        return groups

    def _kept_groups(self, layout: Layout, start: float) -> list[_Group]:
        """Return the nodes that are still there for the next stage, being paid by the hour."""
        kept = []
        for group in self._groups:
            goes_at = (
                group.meter.boundary(math.ceil(group.busy_until)) - self._scaling.retire_margin
            )
            if group.busy_until and goes_at > start and group.nodes == layout.nodes:
                kept.append(replace(group, places=[start] * layout.tasks))
            else:
                self._ended.append(group)
        return kept


def _at_most(groups: list[_Group], places: float) -> list[_Group]:
    """Cut the groups down to so many places, which may leave the last node partly empty."""
    kept = []
    for group in groups:
        whole = int(min(group.copies, places // max(len(group.places), 1)))
        places -= whole * len(group.places)
        kept += [replace(group, copies=whole)] if whole else []
        if whole < group.copies:
            part = group.places[: int(places)]
            kept.append(replace(group, copies=group.copies - whole, places=part))
            places = 0
    return kept


def _finish(places: Counter[float], tasks: int, step: float) -> float:
    """Return the first whole second by which the places have had time for every task."""
    if not places:
        return math.inf
    first = math.floor(min(places))
    moments = range(first, first + math.ceil(tasks * step) + 2)
    return moments[bisect_left(moments, tasks, key=lambda at: _done_by(at, places, step))]


def _done_by(moment: float, places: Counter[float], step: float) -> int:
    return sum(int((moment - at) // step) * count for at, count in places.items() if at < moment)


def _fill(
    groups: list[_Group],
    places: Counter[float],
    stage: Stage,
    finish: float,
    step: float,
    part: float,
) -> list[_Group]:
    """Work out how long each group is busy. The last nodes get no task in the last round."""
    surplus, filled = _done_by(finish, places, step) - stage.tasks, []
    for group in reversed(groups):
        turns = [(at, int((finish - at) // step)) for at in group.places if at + step <= finish]
        spared = min(surplus // len(turns), group.copies) if turns else 0
        surplus -= spared * len(turns)
        # A node is paid for until the slowest of its tasks ends.
        straggle = part * stage.estimate.straggle(len(turns))
        for copies, fewer in ((spared, 1), (group.copies - spared, 0)):
            ends = [at + (count - fewer) * step + straggle for at, count in turns if count > fewer]
            if copies:
                busy_until = max([group.busy_until, *ends])
                filled.append(replace(group, copies=copies, busy_until=busy_until))
    return filled
