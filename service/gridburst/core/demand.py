"""Which waiting jobs a node could start, and how their slots fit on hosts."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Generic, TypeVar

from gridburst.core.declines import DECLINED, Declines
from gridburst.core.queue import Activity, Queue, Work

Place = TypeVar("Place")


@dataclass(frozen=True, slots=True)
class Shape:
    """One task needs `pieces` pieces of `slots` slots, each piece on a single host."""

    pieces: int
    slots: int
    one_per_host: bool = False

    def pieces_in(self, free_slots: int) -> int:
        fitting = free_slots // self.slots
        return min(fitting, 1) if self.one_per_host else fitting


@dataclass(frozen=True, slots=True)
class Demand:
    work: Work
    shape: Shape
    task_count: int


def demands(
    queue: Queue, cloud_queues: Sequence[str], declined: Declines
) -> tuple[list[Demand], dict[int, str]]:
    """The waiting work that lacks only slots; and by job, why the rest buys nothing."""
    wanted, passed_over = [], {}
    running = {(work.job, work.tasks) for host in queue.hosts.values() for work in host.work}
    started = Counter(job for job, _ in running)
    for work in queue.pending:
        shape, count = _shape(work, queue), len(work.tasks)
        if work.job in queue.task_limits:
            count = min(count, queue.task_limits[work.job] - started[work.job])
        if work.activity is Activity.HELD:
            passed_over[work.job] = "on hold"
        elif work.activity is Activity.ERROR:
            passed_over[work.job] = "in error (Eqw)"
        elif work.job in queue.postponed:
            passed_over[work.job] = "not due to start yet (-a)"
        elif count <= 0:
            passed_over[work.job] = "running as many tasks as -tc allows"
        elif not _may_use(work, cloud_queues):
            passed_over[work.job] = "tied to a queue or host that cloud nodes are not in"
        elif shape is None:
            passed_over[work.job] = "asking for slots that no parallel environment here can give"
        elif work in declined:
            passed_over[work.job] = DECLINED
        else:
            wanted.append(Demand(work, shape, count))
            started[work.job] += count
    return wanted, passed_over


def _shape(work: Work, queue: Queue) -> Shape | None:
    if work.parallel_environment is None:
        return Shape(1, work.slots)
    for name, rule in queue.allocation_rules.items():
        if not fnmatchcase(name, work.parallel_environment):
            continue
        if rule == "$pe_slots":
            return Shape(1, work.slots)
        if not rule.isdecimal():  # $fill_up or $round_robin
            return Shape(work.slots, 1)
        if work.slots % int(rule) == 0:
            return Shape(work.slots // int(rule), int(rule), one_per_host=True)
    return None


def _may_use(work: Work, cloud_queues: Sequence[str]) -> bool:
    requests = (request.partition("@") for request in work.queues)
    return not work.queues or any(
        hosts in ("", "*") and any(fnmatchcase(name, pattern) for name in cloud_queues)
        for pattern, _, hosts in requests
    )


class Rooms(Generic[Place]):
    """Free slots, filled in the order in which their places were added."""

    def __init__(self, free_slots: Iterable[tuple[Place, int]] = ()) -> None:
        self._free = {place: slots for place, slots in free_slots if slots > 0}

    def add(self, place: Place, slots: int) -> None:
        self._free[place] = slots

    def pieces_missing(self, shape: Shape) -> int:
        return shape.pieces - sum(self._fit(shape).values())

    def take(self, shape: Shape) -> list[Place]:
        """Fill as many of one task's pieces as fit, and say where they went."""
        fit = self._fit(shape)
        for place, pieces in fit.items():
            self._free[place] -= pieces * shape.slots
            if not self._free[place]:
                del self._free[place]
        return list(fit)

    def _fit(self, shape: Shape) -> dict[Place, int]:
        fit, missing = {}, shape.pieces
        for place, free in self._free.items():
            if pieces := min(shape.pieces_in(free), missing):
                fit[place] = pieces
                missing -= pieces
                if not missing:
                    break
        return fit
