"""Real ranks against serial training that shares no arithmetic with them."""

import pickle
from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import Path

import autograd
import autograd.numpy as anp
import numpy as np
import pytest

from gridburst_agents.backprop.descent import Descent
from gridburst_agents.backprop.mpiexec import running_ranks
from gridburst_agents.backprop.network import Network
from gridburst_agents.backprop.optimisers import Adam
from gridburst_agents.backprop.training import Layout, Optimiser, Training

# Some ranks own none of a layer's neurons, and the last batch has a single sample.
WIDTHS = (6, 7, 2, 5, 3)
X, Y = np.random.default_rng(1).normal(size=(21, 6)), np.arange(21) % 3
EPOCHS = 3
CASES = [
    (Training(Path(), Path(), epochs=EPOCHS, layout=layout, ranks=ranks, **way, **shape), erratic)
    for ranks in (1, 2, 3, 4)
    for way in ({"batch": 10}, {"batch": None, "optimiser": Optimiser.MOMENTUM})
    for layout, shape, erratic in [
        *((layout, {}, False) for layout in Layout),
        (Layout.DATA, {}, True),
        (Layout.DATA, {"balance": False}, False),
        (Layout.GRID, {"grid_rows": ranks}, False),
    ]
]


def summed_loss(weights, x, y):
    for layer, (below, width) in enumerate(pairwise(WIDTHS)):
        matrix, weights = weights[: width * below].reshape(width, below), weights[width * below :]
        bias, weights = weights[:width], weights[width:]
        x = (anp.maximum(x, 0) if layer else x) @ matrix.T + bias
    return anp.sum(anp.log(anp.exp(x).sum(1)) - x[np.arange(len(y)), y])


def starting_weights():
    """With no bias at 0, no ReLU sits on its kink, where conventions differ."""
    return np.random.default_rng(0).normal(0, 0.5, Network(WIDTHS).size)


@cache
def by_the_textbook(optimiser, batch):
    weights, mean, square = starting_weights(), 0, 0
    schedule = Descent(None, None, X, Y, batch or len(Y), seed=0)
    for epoch in range(EPOCHS):
        total = 0
        for step, rows in schedule.batches(epoch).items():
            loss, slope = autograd.value_and_grad(summed_loss)(weights, X[rows], Y[rows])
            total, slope = total + loss, slope / len(rows)
            if optimiser is Optimiser.MOMENTUM:
                change = mean = 0.9 * mean + slope
            else:
                mean, square = 0.9 * mean + 0.1 * slope, 0.999 * square + 0.001 * slope**2
                root = np.sqrt(square / (1 - 0.999 ** (step + 1)))
                change = mean / (1 - 0.9 ** (step + 1)) / (root + 1e-8)
            weights = weights - 0.05 * change
    return total, weights


@pytest.fixture(scope="module")
def from_ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    (folder / "cases").write_bytes(pickle.dumps((CASES, WIDTHS, X, Y)))
    program = ["-m", "mpi4py", str(Path(__file__).with_name("on_ranks.py")), str(folder)]
    with (folder / "log").open("w") as log, running_ranks(4, program, log) as mpi:
        assert mpi.wait() == 0 and (folder / "outcomes").exists(), (folder / "log").read_text()
    return pickle.loads((folder / "outcomes").read_bytes())


def test_every_layout_on_one_to_four_ranks_trains_as_serial_code_does(from_ranks):
    outcomes, _ = from_ranks
    for training, erratic in CASES:
        loss, state = outcomes[training, erratic]
        serial_loss, weights = by_the_textbook(training.optimiser, training.batch)
        np.testing.assert_allclose(state[0], weights, rtol=0, atol=1e-10, err_msg=str(training))
        assert loss == pytest.approx(serial_loss, abs=1e-10), training
        _, alone = outcomes[replace(training, ranks=1, grid_rows=None), False]
        np.testing.assert_allclose(state, alone, rtol=0, atol=1e-10, err_msg=str(training))


def test_messages_and_values_sent_are_those_that_the_model_counts(from_ranks):
    _, counts = from_ranks
    assert counts[:4] == [(18, 460), (36, 390), (20, 236), (24, 318)]
    assert counts[4:] == [(30, 1020), (60, 810), (28, 484), (24, 642)]


def test_a_batch_too_large_to_take_at_once_has_the_same_gradient():
    x, y, weights = np.tile(X, (120, 1)), np.tile(Y, 120), starting_weights()
    descent, gradient = Descent(Network(WIDTHS), Adam(1), x, y, len(y), 0), np.empty_like(weights)
    descent.gradient(weights, np.arange(len(y)), len(y), gradient)
    np.testing.assert_allclose(gradient, autograd.grad(summed_loss)(weights, X, Y) / 21, atol=1e-12)


def test_an_epoch_visits_each_sample_once_in_an_order_of_its_own():
    schedule = Descent(None, None, X, Y, 10, seed=0)
    first, second = (np.concatenate([*schedule.batches(epoch).values()]) for epoch in (0, 1))
    assert sorted(first) == sorted(second) == list(range(21)) != list(first) != list(second)
    assert list(schedule.batches(1)) == [3, 4, 5]
