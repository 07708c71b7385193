"""Update weights in place. Each weight is treated alone, so any rank can update any part."""

from typing import Protocol

import numpy as np

from gridburst_agents.backprop.arrays import Array
from gridburst_agents.backprop.training import Optimiser

MOMENTUM = 0.9
SQUARES_DECAY = 0.999
EPSILON = 1e-8
FLUSH_EVERY_STEPS = 128
NEGLIGIBLE = 1e-30


class Rule(Protocol):
    moments: int
    """The number of rows in the optimiser state after the first, which holds the weights."""
    gain: float
    """The factor for the mean gradient. Callers apply it to the output's delta, at no cost."""

    def update(self, state: Array, gradient: Array, step: int) -> None:
        """Update `state` in place. Steps count from 0, and `gradient` may be overwritten."""


def rule_for(optimiser: Optimiser, rate: float | None) -> Rule:
    return Adam(rate or 0.002) if optimiser is Optimiser.ADAM else Momentum(rate or 0.02)


def initial_state(rule: Rule, weights: Array, precision: str) -> Array:
    state = np.zeros((1 + rule.moments, len(weights)), precision)
    state[0] = weights
    return state


class Momentum:
    moments = 1

    def __init__(self, rate: float) -> None:
        self.gain = rate

    def update(self, state: Array, gradient: Array, step: int) -> None:
        weights, velocity = state
        velocity *= MOMENTUM
        velocity += gradient
        weights -= velocity
        _flush(state, step)


class Adam:
    """Adam, with its moments kept as decayed sums, so that one scalar corrects their bias."""

    moments = 2
    gain = 1.0

    def __init__(self, rate: float) -> None:
        self._rate = rate

    def update(self, state: Array, gradient: Array, step: int) -> None:
        weights, gradients, squares = state
        gradients *= MOMENTUM
        gradients += gradient
        squares *= SQUARES_DECAY
        squares += np.square(gradient, out=gradient)

        to_mean = (1 - MOMENTUM) / (1 - MOMENTUM ** (step + 1))
        to_root_mean = ((1 - SQUARES_DECAY) / (1 - SQUARES_DECAY ** (step + 1))) ** 0.5
        change = np.sqrt(squares, out=gradient)
        change += EPSILON / to_root_mean
        np.divide(gradients, change, out=change)
        change *= self._rate * to_mean / to_root_mean
        weights -= change
        _flush(state, step)


def _flush(state: Array, step: int) -> None:
    """Zero tiny moments. A dead neuron's become subnormal, which is slow on many processors."""
    if step % FLUSH_EVERY_STEPS == FLUSH_EVERY_STEPS - 1:
        moments = state[1:]
        moments[np.abs(moments) < NEGLIGIBLE] = 0
