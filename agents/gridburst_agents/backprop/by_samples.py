"""The `data` layout: rank 0 keeps the weights, and splits each batch among all the ranks."""

from collections.abc import Iterator
from time import perf_counter

import numpy as np

from gridburst_agents.backprop.arrays import Array
from gridburst_agents.backprop.balancer import Balancer, equal_shares
from gridburst_agents.backprop.descent import Descent, Rows, Trainer
from gridburst_agents.backprop.links import Links

END_OF_EPOCH = -1


def split_samples(descent: Descent, state: Array, links: Links, balance: bool) -> Trainer:
    if links.rank:
        return _Worker(descent, state[0], links)
    balancer = Balancer(links.ranks) if balance and links.ranks > 1 else None
    return Coordinator(descent, state, links, balancer)


class Coordinator:
    def __init__(
        self, descent: Descent, state: Array, links: Links, balancer: Balancer | None
    ) -> None:
        self._descent, self._state, self._links, self._balancer = descent, state, links, balancer
        self._weights = state[0]
        self._gradient, self._term = np.empty_like(state[0]), np.empty_like(state[0])

    def steps(self, epoch: int) -> Iterator[float]:
        for step, rows in self._descent.batches(epoch).items():
            loss = self._round(step, rows)
            self._descent.rule.update(self._state, self._gradient, step)
            yield loss
        order = np.array([END_OF_EPOCH, 0, 0])
        self._links.exchange([(rank, order) for rank in range(1, self._links.ranks)])

    def total(self, loss: float) -> float:
        return loss

    def collect(self, wanted: bool) -> Array | None:
        return self._state if wanted else None

    def _round(self, step: int, rows: Rows) -> float:
        if self._balancer:
            shares = self._balancer.shares(len(rows))
        else:
            shares = equal_shares(len(rows), self._links.ranks)
        kept = start = shares.pop(0, 0)
        sendings = {}
        for rank, share in shares.items():
            order, began = np.array([step, start, start + share]), perf_counter()
            self._links.exchange([(rank, order), (rank, self._weights)])
            sendings[rank] = began, perf_counter()
            start += share
        loss = self._compute(rows[:kept], len(rows))
        for rank in reversed(shares):
            loss += self._receive(rank, shares[rank], *sendings[rank])
        return loss

    def _compute(self, rows: Rows, batch: int) -> float:
        if not len(rows):
            self._gradient.fill(0)
            return 0.0
        began = perf_counter()
        loss = self._descent.gradient(self._weights, rows, batch, self._gradient)
        if self._balancer:
            self._balancer.observe(0, len(rows), perf_counter() - began, 0.0)
        return loss

    def _receive(self, rank: int, share: int, sending_began: float, sent: float) -> float:
        report, listening = np.empty(2), perf_counter()
        self._links.exchange(receive=[(rank, report), (rank, self._term)])
        self._gradient += self._term
        loss, seconds = map(float, report)
        if self._balancer:
            # Only the wait after the worker has finished computing counts as transfer time.
            receiving = max(0.0, perf_counter() - max(listening, sent + seconds))
            self._balancer.observe(rank, share, seconds, sent - sending_began + receiving)
        return loss


class _Worker:
    def __init__(self, descent: Descent, weights: Array, links: Links) -> None:
        self._descent, self._links = descent, links
        self._weights, self._gradient = np.empty_like(weights), np.empty_like(weights)

    def steps(self, epoch: int) -> Iterator[float]:
        batches = self._descent.batches(epoch)
        for step, start, stop in self._orders():
            self._links.exchange(receive=[(0, self._weights)])
            rows, began = batches[step], perf_counter()
            share = rows[start:stop]
            loss = self._descent.gradient(self._weights, share, len(rows), self._gradient)
            report = np.array([loss, perf_counter() - began])
            self._links.exchange([(0, report), (0, self._gradient)])
            yield 0.0

    def total(self, loss: float) -> float:
        return loss

    def collect(self, wanted: bool) -> None:
        return None

    def _orders(self) -> Iterator[list[int]]:
        order = np.empty(3, int)
        while True:
            self._links.exchange(receive=[(0, order)])
            if order[0] == END_OF_EPOCH:
                return
            yield order.tolist()
