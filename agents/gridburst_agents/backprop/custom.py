"""A user's own network or loss: a Python file, differentiated by tracing.

It defines `loss(scores, labels)`, or `initial_weights(random, shape, classes)` together with
`scores(weights, x)`, or all three.
"""

import runpy
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gridburst_agents.backprop import autodiff
from gridburst_agents.backprop.arrays import Array, Shape, views
from gridburst_agents.backprop.autodiff import Traced
from gridburst_agents.backprop.network import Network
from gridburst_agents.errors import WorkloadError


class CustomModel:
    def __init__(self, code: Path, shape: Shape, standard: Network) -> None:
        """`standard` is the network to train, if the file defines only a loss."""
        self._code, self._shape, self._standard = code, shape, standard
        with self._blamed():
            defined = runpy.run_path(str(code))
        self.has_own_network = "scores" in defined
        if self.has_own_network != ("initial_weights" in defined) or not (
            self.has_own_network or "loss" in defined
        ):
            raise WorkloadError(f"{code} must define loss, or both initial_weights and scores.")
        self._initial: Callable[..., Any] = defined.get("initial_weights", self._standard_weights)
        self._scores: Callable[..., Any] = defined.get("scores", _standard_scores)
        self._loss: Callable[..., Any] = defined.get("loss", autodiff.cross_entropy)
        first = self._named_initial_weights(np.random.default_rng(0))
        self._shapes = {name: array.shape for name, array in first.items()}
        self.size = sum(array.size for array in first.values())

    def initial_weights(self, random: np.random.Generator) -> Array:
        return np.concatenate([w.ravel() for w in self._named_initial_weights(random).values()])

    def scores(self, weights: Array, x: Array) -> Array:
        with self._blamed():
            return np.asarray(self._checked_scores(self._named(weights), x))

    def gradient(self, weights: Array, x: Array, y: Array, scale: float, out: Array) -> float:
        inputs = {name: Traced(array, name) for name, array in self._named(weights).items()}
        with self._blamed():
            loss = self._loss(self._checked_scores(inputs, x), y)
            if not isinstance(loss, Traced):
                raise TypeError("the loss does not depend on the weights")
            slopes = autodiff.gradients(loss, list(inputs.values()))
        for place, slope in zip(self._named(out).values(), slopes, strict=True):
            np.multiply(slope, scale, out=place)
        return float(loss.value.item())

    def check(self, weights: Array, x: Array, y: Array) -> None:
        """Refuse a loss that is not a sum over samples: it would vary with how a batch is split."""
        out = np.empty_like(weights)
        once = self.gradient(weights, x[:1], y[:1], 1.0, out)
        twice = self.gradient(weights, x[[0, 0]], y[[0, 0]], 1.0, out)
        if np.isfinite(once) and not np.isclose(twice, 2 * once, rtol=1e-3):
            raise WorkloadError(
                f"{self._code}: the loss of one sample is {once:.4g}, and of that sample twice "
                f"{twice:.4g}. It must be a sum over the samples, not a mean."
            )

    def _named(self, flat: Array) -> dict[str, Array]:
        return dict(zip(self._shapes, views(flat, self._shapes.values()), strict=True))

    def _named_initial_weights(self, random: np.random.Generator) -> dict[str, Array]:
        with self._blamed():
            weights = self._initial(random, self._shape, self._standard.widths[-1])
            if not isinstance(weights, Mapping) or not weights:
                raise TypeError("initial_weights must return a dict of arrays")
            return {name: np.asarray(array, float) for name, array in weights.items()}

    def _checked_scores(self, weights: Mapping[str, Any], x: Array) -> Any:
        scores, wanted = self._scores(weights, x), (len(x), self._standard.widths[-1])
        if scores.shape != wanted:
            raise ValueError(
                f"scores has the shape {scores.shape}, not samples by classes, {wanted}"
            )
        return scores

    def _standard_weights(self, random: np.random.Generator, *_: Any) -> dict[str, Array]:
        parts = views(self._standard.initial_weights(random), self._standard.shapes)
        return {f"{'bias' if n % 2 else 'matrix'}{n // 2}": part for n, part in enumerate(parts)}

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == str(self._code)]
            place = f"{self._code}, line {lines[-1]}" if lines else self._code
            raise WorkloadError(f"{place}: {type(error).__name__}: {error}") from error


def _standard_scores(weights: Mapping[str, Any], x: Array) -> Any:
    values = x.reshape(len(x), -1).T
    for layer in range(len(weights) // 2):
        below = autodiff.relu(values) if layer else values
        values = weights[f"matrix{layer}"] @ below + weights[f"bias{layer}"]
    return values.T
