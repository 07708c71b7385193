"""Free slots, filled first-fit in the order in which their hosts were added."""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from itertools import count
from operator import attrgetter
from typing import Generic, TypeVar

from gridburst.cluster.complexes import how_many_fit
from gridburst.cluster.host_types import HostType
from gridburst.cluster.matching import Matcher
from gridburst.cluster.needs import Fit, Need
from gridburst.cluster.quotas import Draw, Limit

Place = TypeVar("Place")
_number = attrgetter("number")
_IN_USE, _TAKEN_WHOLE = Limit("in use", 1), Limit("taken whole", 1)
"""What a bin tells the others on its host."""


@dataclass(eq=False, slots=True)
class Bin(Generic[Place]):
    place: Place
    host_type: HostType
    free_slots: int
    number: int
    used: dict[Limit, float]

    def use(self, draws: Iterable[Draw], times: int = 1) -> None:
        for limit, amount in draws:
            self.used[limit] = self.used.get(limit, 0) + amount * times

    def pieces(self, need: Need, fit: Fit) -> int:
        is_in_use = self.free_slots < self.host_type.slots or _IN_USE in self.used
        if _TAKEN_WHOLE in self.used or (need.exclusive and is_in_use):
            return 0
        pieces = min(self.free_slots // need.shape.slots, fit.most)
        for limit, amount in fit.takes:
            pieces = how_many_fit(amount, limit.capacity - self.used.get(limit, 0), pieces)
        return pieces


Placement = list[tuple[Bin[Place], Fit, int]]
"""Bins, and how many of one task's pieces go into each."""


class Bins(Generic[Place]):
    def __init__(self, matcher: Matcher) -> None:
        self.matcher = matcher
        self._open: list[Bin[Place]] = []
        self._numbers = count()
        # Bins only shrink, so one that was too small for a need is never tried for it again.
        self._first_untried: dict[Hashable, int] = {}

    def add(
        self, place: Place, host_type: HostType, free_slots: int, beside: Bin[Place] | None = None
    ) -> Bin[Place]:
        """Add a bin. One that is `beside` another is on the same host, and shares its resources."""
        host = Bin(place, host_type, free_slots, next(self._numbers), beside.used if beside else {})
        self._open.append(host)
        return host

    def find(
        self,
        need: Need,
        pieces: int,
        admits: Callable[[Place], bool] = lambda place: True,
        kind: Hashable = None,
    ) -> tuple[Placement[Place], int]:
        """Return where one task's pieces would go, and how many would be left over.

        A place that does not admit a task is not tried again for tasks of the same `kind`.
        """
        hosts, untried = self._open, self._first_untried
        placement: Placement[Place] = []
        first = max(untried.get(need, 0), untried.get((need, kind), 0))
        key = need if first == untried.get(need, 0) else (need, kind)
        for index in range(bisect_left(hosts, first, key=_number), len(hosts)):
            host = hosts[index]
            fit = host.free_slots >= need.shape.slots and self.matcher.fit(need, host.host_type)
            placed = min(host.pieces(need, fit), pieces) if fit else 0
            if need.shape.one_per_host and placement and placement[-1][0].used is host.used:
                continue
            if fit and placed and admits(host.place):
                placement.append((host, fit, placed))
                if not (pieces := pieces - placed):
                    break
            elif not placement:
                key = (need, kind) if placed else key
                untried[key] = host.number + 1
        return placement, pieces

    def has_refused(self, need: Need, kind: Hashable) -> bool:
        """Whether a place with room has refused a task of this kind."""
        return (need, kind) in self._first_untried

    def fill(self, need: Need, placement: Placement[Place]) -> None:
        for host, fit, pieces in placement:
            host.free_slots -= host.free_slots if need.exclusive else pieces * need.shape.slots
            host.use(fit.takes, pieces)
            host.used[_TAKEN_WHOLE if need.exclusive else _IN_USE] = 1
            if not host.free_slots:
                del self._open[bisect_left(self._open, host.number, key=_number)]
