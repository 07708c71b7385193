"""Macro F1 and its bootstrap interval."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 1000


def macro_f1(truth: ArrayLike, predicted: ArrayLike) -> float:
    return _macro_f1(*_numbered(truth, predicted))


def resampled_macro_f1(truth: ArrayLike, predicted: ArrayLike) -> NDArray[np.float64]:
    """Bootstrap macro F1. Every call draws the same rows, so two models' scores are paired."""
    true, guessed = _numbered(truth, predicted)
    random = np.random.default_rng(0)
    draws = (random.integers(len(true), size=len(true)) for _ in range(RESAMPLES))
    return np.array([_macro_f1(true[rows], guessed[rows]) for rows in draws])


def interval(resampled: ArrayLike) -> tuple[float, float]:
    """Return the central 90% interval."""
    low, high = np.percentile(np.asarray(resampled), [5, 95])
    return float(low), float(high)


def _numbered(truth: ArrayLike, predicted: ArrayLike) -> NDArray[Any]:
    return np.unique(np.array([truth, predicted]), return_inverse=True)[1].reshape(2, -1)


def _macro_f1(true: NDArray[Any], guessed: NDArray[Any]) -> float:
    """Compute macro F1 without `sklearn.metrics`, whose input checks would dominate a bootstrap."""
    named = np.bincount(np.concatenate([true, guessed]))
    right = np.bincount(true[true == guessed], minlength=len(named))
    return float(np.mean(2 * right[named > 0] / named[named > 0]))
