"""Batches and gradients for every layout, and the `Trainer` protocol that each implements."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from gridburst_agents.backprop.arrays import Array, Scratch
from gridburst_agents.backprop.network import Model
from gridburst_agents.backprop.optimisers import Rule

MOST_ROWS_AT_ONCE = 1024
MOST_VALUES_AT_ONCE = 2**24

Rows = Array | range


@dataclass(frozen=True)
class Descent:
    model: Model
    rule: Rule
    x: Array
    y: Array
    batch: int
    seed: int
    _fetched: Scratch = field(default_factory=Scratch)

    def batches(self, epoch: int) -> dict[int, Rows]:
        """Return each step's rows, by step number. The seed fixes them, so no rank sends them."""
        if self.batch >= len(self.y):
            return {epoch: range(len(self.y))}
        order = np.random.default_rng([self.seed, epoch]).permutation(len(self.y))
        starts = range(0, len(order), self.batch)
        first = epoch * len(starts)
        return {step: order[start : start + self.batch] for step, start in enumerate(starts, first)}

    def fetch(self, rows: Rows) -> tuple[Array, Array]:
        """Return these rows' samples and labels. The next call overwrites the samples."""
        if isinstance(rows, range):
            return self.x[rows.start : rows.stop], self.y[rows.start : rows.stop]
        x = self._fetched((len(rows), *self.x.shape[1:]), self.x.dtype)
        # In its default mode, `take` would copy them twice.
        return self.x.take(rows, axis=0, out=x, mode="clip"), self.y[rows]

    def gradient(self, weights: Array, rows: Rows, batch: int, out: Array) -> float:
        """Write these rows' part of a batch's gradient to `out`, and return their summed loss.

        The rows are taken in chunks, to bound memory.
        """
        scale, size = self.rule.gain / batch, rows_at_once(self.x[0].size)
        loss = 0.0
        for start in range(0, len(rows), size):
            x, y = self.fetch(rows[start : start + size])
            term = np.empty_like(out) if start else out
            loss += self.model.gradient(weights, x, y, scale, term)
            if start:
                out += term
        return loss


class Trainer(Protocol):
    """One rank's side of a layout. Every rank makes the same calls, in the same order."""

    def steps(self, epoch: int) -> Iterator[float]:
        """Train, and after each step yield the part of its summed loss that this rank reports."""

    def total(self, loss: float) -> float:
        """On rank 0, return the sum of the losses that all ranks report."""

    def collect(self, wanted: bool) -> Array | None:
        """Return the whole optimiser state on rank 0, if rank 0 passes `wanted`. Otherwise None."""


def rows_at_once(inputs: int) -> int:
    return max(1, min(MOST_ROWS_AT_ONCE, MOST_VALUES_AT_ONCE // inputs))
