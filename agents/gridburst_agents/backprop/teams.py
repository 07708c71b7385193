"""The complete and star topologies for ranks that share a layer's neurons.

Sums are taken in rank order, so that runs repeat exactly.
"""

from collections.abc import Sequence

import numpy as np

from gridburst_agents.backprop.arrays import Array
from gridburst_agents.backprop.links import Links, Message
from gridburst_agents.backprop.network import Team, softmax_loss
from gridburst_agents.backprop.shares import even_part


class Complete(Team):
    """Every member owns neurons, and talks to every other."""

    def __init__(self, links: Links, members: Sequence[int]) -> None:
        self._links, self._members = links, members
        self._others = [rank for rank in members if rank != links.rank]

    def own(self, width: int) -> slice:
        return self.part(self._links.rank, width)

    def part(self, rank: int, width: int) -> slice:
        return even_part(width, len(self._members), self._members.index(rank))

    def join(self, part: Array, width: int) -> Array:
        if not self._others:
            return part
        whole = np.empty((width, *part.shape[1:]), part.dtype)
        whole[self.own(width)] = part
        self._links.exchange([(rank, part) for rank in self._others], self._parts_of(whole))
        return whole

    def sum_and_split(self, whole: Array) -> Array:
        total = whole[self.own(len(whole))]
        terms = [(rank, np.empty_like(total)) for rank in self._others]
        self._links.exchange(self._parts_of(whole), terms)
        for _, term in terms:
            total += term
        return total

    def judge(self, scores: Array, classes: int, y: Array, scale: float) -> tuple[float, Array]:
        loss, delta = softmax_loss(self.join(scores, classes), y, scale)
        return loss if self._links.rank == self._members[0] else 0.0, delta[self.own(classes)]

    def _parts_of(self, whole: Array) -> list[Message]:
        return [(rank, whole[self.part(rank, len(whole))]) for rank in self._others]


class Star(Team):
    """Rank 0 is a hub, which owns no neurons and through which everything passes."""

    def __init__(self, links: Links) -> None:
        self._links, self._leaves = links, range(1, links.ranks)
        self._is_hub = links.rank == 0

    def own(self, width: int) -> slice:
        return self.part(self._links.rank, width)

    def part(self, rank: int, width: int) -> slice:
        return even_part(width, len(self._leaves), rank - 1) if rank else slice(0, 0)

    def join(self, part: Array, width: int) -> Array:
        whole = np.empty((width, *part.shape[1:]), part.dtype)
        if self._is_hub:
            self._links.exchange(receive=self._parts_of(whole))
            self._links.exchange([(leaf, whole) for leaf in self._leaves])
        else:
            self._links.exchange([(0, part)], [(0, whole)])
        return whole

    def sum_and_split(self, whole: Array) -> Array:
        part = np.empty_like(whole[self.own(len(whole))])
        if self._is_hub:
            term = np.empty_like(whole)
            for leaf in self._leaves:
                self._links.exchange(receive=[(leaf, term)])
                whole += term
            self._links.exchange(self._parts_of(whole))
        else:
            self._links.exchange([(0, whole)], [(0, part)])
        return part

    def judge(self, scores: Array, classes: int, y: Array, scale: float) -> tuple[float, Array]:
        loss, own_delta = 0.0, np.empty_like(scores)
        if self._is_hub:
            whole = np.empty((classes, len(y)), scores.dtype)
            self._links.exchange(receive=self._parts_of(whole))
            loss, delta = softmax_loss(whole, y, scale)
            self._links.exchange(self._parts_of(delta))
        else:
            self._links.exchange([(0, scores)], [(0, own_delta)])
        return loss, own_delta

    def _parts_of(self, whole: Array) -> list[Message]:
        return [(leaf, whole[self.part(leaf, len(whole))]) for leaf in self._leaves]
