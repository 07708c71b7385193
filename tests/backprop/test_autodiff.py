import math
from types import SimpleNamespace

import autograd
import autograd.numpy as anp
import numpy as np
import pytest

from gridburst_agents.backprop import autodiff
from gridburst_agents.backprop.autodiff import Traced, cross_entropy, gradients, graph

LABELS = np.array([0, 3, 1])
CONSTANT = np.arange(6.0).reshape(2, 3)
REFERENCE = SimpleNamespace(
    relu=lambda x: anp.maximum(x, 0),
    sigmoid=lambda x: 1 / (1 + anp.exp(-x)),
    cross_entropy=lambda x, y: anp.sum(anp.log(anp.exp(x).sum(1)) - x[np.arange(len(y)), y]),
    tanh=anp.tanh,
    exp=anp.exp,
    log=anp.log,
)
# `a` has the shape (3, 4), and `b` (4,).
EXPRESSIONS = {
    "arithmetic": lambda f, a, b: (a + b) * (a - b) / (3 + b * b) - (1 - a) + 2 / (1 + a**2) + -b,
    "broadcasts": lambda f, a, b: a[:, :1] * b + b.reshape(4, 1, 1) / (2 + f.exp(a)),
    "products": lambda f, a, b: (CONSTANT @ a) @ (a.T @ a),
    "vectors": lambda f, a, b: a @ b + b @ a.T + b @ b,
    "stacks": lambda f, a, b: (
        a.reshape(3, 2, 2) @ b.reshape(2, 2) + a.reshape(3, 2, 2) @ b[:2, None]
    ),
    "functions": lambda f, a, b: f.relu(a) + f.tanh(a * b) + f.sigmoid(b) + f.log(1 + f.exp(a)),
    "sums": lambda f, a, b: a.sum(0) * b + a.mean(axis=1, keepdims=True) * a.mean() + b.sum(),
    "maxima": lambda f, a, b: (a * b).reshape(3, 2, 2).max(axis=(0, 2)) + a.max(),
    "axes": lambda f, a, b: (a * b).reshape(3, 2, 2).transpose((2, 0, 1))[0],
    "indexes": lambda f, a, b: a[[0, 0, 2], [1, 1, 3]] * b[1:] + a[-1, ::2].sum(),
    "softmax": lambda f, a, b: f.cross_entropy(a * b, LABELS),
}


def slopes(function, *values):
    inputs = [Traced(value) for value in values]
    return gradients(function(*inputs), inputs)


@pytest.mark.parametrize("expression", EXPRESSIONS.values(), ids=EXPRESSIONS)
def test_gradients_agree_with_autograd_and_with_finite_differences(expression):
    random = np.random.default_rng(0)
    values = [random.normal(size=(3, 4)), random.normal(size=4)]

    def loss(*values, functions=autodiff):
        return (expression(functions, *values) ** 2).sum()

    for index, ours in enumerate(slopes(loss, *values)):
        theirs = autograd.grad(lambda both: loss(*both, functions=REFERENCE))(values)[index]
        np.testing.assert_allclose(ours, theirs, rtol=1e-10, atol=1e-12)
        for place in np.ndindex(ours.shape):
            above, below = ([value.copy() for value in values] for _ in range(2))
            above[index][place] += 1e-6
            below[index][place] -= 1e-6
            difference = (loss(*above) - loss(*below)) / 2e-6
            assert ours[place] == pytest.approx(difference, rel=1e-5, abs=1e-6)


def test_worked_values():
    assert slopes(lambda x, y: x * y + x, 3.0, 4.0) == [5, 3]
    assert slopes(lambda x: x[[0, 0, 2]].sum(), np.ones(3))[0].tolist() == [2, 0, 1]
    scores = Traced(np.zeros((1, 2)))
    loss = cross_entropy(scores, np.array([0]))
    assert loss.value == pytest.approx(math.log(2))
    assert gradients(loss, [scores])[0].tolist() == [[-0.5, 0.5]]


def test_float32_does_not_widen():
    def loss(x):
        return cross_entropy(autodiff.sigmoid(2.0 * x) ** 2 / 3, LABELS) + x.max(0).mean()

    assert slopes(loss, np.ones((3, 4), np.float32))[0].dtype == np.float32


def test_a_graph_deeper_than_the_recursion_limit():
    assert slopes(lambda x: sum([x] * 5000), 1.0) == [5000]


def test_the_graph_prints_without_its_constants():
    result = autodiff.relu(CONSTANT @ Traced(np.ones(3), "w")).sum()
    assert graph(result).splitlines() == [
        "%0 = w: float64[3]",
        "%1 = matmul(%0): float64[2]",
        "%2 = relu(%1): float64[2]",
        "%3 = sum(%2): float64[]",
    ]


@pytest.mark.parametrize("function", [np.exp, np.asarray, lambda x: np.concatenate([x, x])])
def test_a_numpy_function_never_silently_drops_the_trace(function):
    with pytest.raises(TypeError):
        function(Traced(np.ones(2)))
