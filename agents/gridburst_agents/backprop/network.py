"""A multilayer network of ReLUs under a softmax, with its back-propagation written out.

Activations have a row for each neuron and a column for each sample, so that one rank's neurons
are contiguous, as MPI needs.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Protocol

import numpy as np

from gridburst_agents.backprop.arrays import Array, Scratch, Shape, views


class Model(Protocol):
    size: int
    """The number of weights."""

    def initial_weights(self, random: np.random.Generator) -> Array: ...

    def scores(self, weights: Array, x: Array) -> Array:
        """Return scores with a row for each sample and a column for each class."""

    def gradient(self, weights: Array, x: Array, y: Array, scale: float, out: Array) -> float:
        """Return the summed loss, and write its gradient times `scale` to `out`."""


class Team:
    """The ranks among which each layer's neurons are split. This base class is a single rank."""

    def own(self, width: int) -> slice:
        return slice(0, width)

    def join(self, part: Array, width: int) -> Array:
        """All-gather: return the rows of all members, given this rank's."""
        return part

    def sum_and_split(self, whole: Array) -> Array:
        """Reduce-scatter: sum the members' arrays, and return this rank's rows."""
        return whole

    def judge(self, scores: Array, classes: int, y: Array, scale: float) -> tuple[float, Array]:
        """Return the loss, which only one member reports, and this rank's rows of its delta."""
        return softmax_loss(scores, y, scale)


class Network:
    """This rank's part of the network. Without a team, that is the whole network."""

    def __init__(self, widths: Sequence[int], team: Team | None = None) -> None:
        self.widths = tuple(widths)
        self._team = team or Team()
        self.shapes: list[Shape] = []
        for below, width in pairwise(widths):
            neurons = len(range(width)[self._team.own(width)])
            self.shapes += [(neurons, below), (neurons, 1)]
        self.size = sum(rows * columns for rows, columns in self.shapes)
        self._outputs, self._deltas = ([Scratch() for _ in widths] for _ in range(2))
        self._weight_layers, self._slope_layers = _Layers(self.shapes), _Layers(self.shapes)

    def initial_weights(self, random: np.random.Generator) -> Array:
        """He's initialisation."""
        weights = np.zeros(self.size)
        for matrix in views(weights, self.shapes)[::2]:
            random.standard_normal(out=matrix)
            matrix *= np.sqrt(2 / matrix.shape[1])
        return weights

    def scores(self, weights: Array, x: Array) -> Array:
        return self._forward(self._weight_layers(weights), x)[-1].T.copy()

    def gradient(self, weights: Array, x: Array, y: Array, scale: float, out: Array) -> float:
        team, layers, slopes = self._team, self._weight_layers(weights), self._slope_layers(out)
        *inputs, scores = self._forward(layers, x)
        loss, delta = team.judge(scores, self.widths[-1], y, scale)
        ones = np.ones((len(x), 1), out.dtype)  # a product with these is faster than a sum
        for layer in reversed(range(len(layers))):
            below, (matrix, _) = inputs[layer], layers[layer]
            matrix_slope, bias_slope = slopes[layer]
            np.matmul(delta, ones, out=bias_slope)
            np.matmul(delta, below.T, out=matrix_slope)
            if layer:
                back = np.matmul(matrix.T, delta, out=self._deltas[layer](below.shape, out.dtype))
                delta = team.sum_and_split(back)
                delta *= below[team.own(len(below))] > 0
        return loss

    def _forward(self, layers: Sequence[tuple[Array, Array]], x: Array) -> list[Array]:
        """Return each layer's whole input, followed by this rank's rows of the scores."""
        values = [x.reshape(len(x), self.widths[0]).T]
        for layer, (matrix, bias) in enumerate(layers, 1):
            output = self._outputs[layer]((len(matrix), len(x)), matrix.dtype)
            np.matmul(matrix, values[-1], out=output)
            output += bias
            if layer < len(layers):
                # NumPy's `maximum` is twice as fast with a row of zeros as with a scalar.
                np.maximum(output, np.zeros(len(x), output.dtype), out=output)
                output = self._team.join(output, self.widths[layer])
            values.append(output)
        return values


class _Layers:
    """Views a flat array as each layer's matrix and bias. Cached, as the array seldom changes."""

    def __init__(self, shapes: Sequence[Shape]) -> None:
        self._shapes, self._flat = shapes, np.empty(0)

    def __call__(self, flat: Array) -> list[tuple[Array, Array]]:
        if flat is not self._flat:
            parts = views(flat, self._shapes)
            self._flat, self._layers = flat, list(zip(parts[::2], parts[1::2], strict=True))
        return self._layers


def softmax_loss(scores: Array, y: Array, scale: float) -> tuple[float, Array]:
    """Return the summed cross-entropy, and its gradient times `scale`. Samples are columns."""
    right = y, np.arange(len(y))
    shifted = scores - scores.max(axis=0)
    delta = np.exp(shifted)
    totals = delta.sum(axis=0)
    loss = (np.log(totals) - shifted[right]).sum(dtype=np.float64)
    delta *= scale / totals
    delta[right] -= scale
    return float(loss), delta
