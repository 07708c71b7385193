"""Reverse-mode differentiation of NumPy code, by tracing the operations that it carries out.

>>> x, y = Traced(3.0, "x"), Traced(4.0, "y")
>>> [float(slope) for slope in gradients(x * y + x, [x, y])]
[5.0, 3.0]

The functions here take plain arrays too, and then trace nothing.
"""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gridburst_agents.backprop.arrays import Array, Shape
from gridburst_agents.backprop.network import softmax_loss

Axis = int | tuple[int, ...] | None
Pullback = Callable[[Array], Array]
"""Maps the gradient of an operation's result to the gradient of one of its arguments."""

_births = count()


class Traced:
    """An array that remembers how it was computed."""

    __array_ufunc__ = None  # so that `array @ traced` comes to `__rmatmul__`

    def __init__(
        self,
        value: ArrayLike,
        name: str = "input",
        parents: Sequence[tuple["Traced", Pullback]] = (),
    ) -> None:
        self.value: Array = np.asarray(value)
        self._name, self._parents, self._birth = name, parents, next(_births)

    @property
    def shape(self) -> Shape:
        return self.value.shape

    @property
    def T(self) -> Any:
        return self.transpose()

    def __len__(self) -> int:
        return len(self.value)

    def __repr__(self) -> str:
        return f"Traced({self.value!r}, {self._name!r})"

    def __array__(self, *_: Any, **__: Any) -> Array:
        raise TypeError("NumPy's functions cannot be traced; use operators, or those of autodiff")

    def __bool__(self) -> bool:
        return bool(self.value)

    def __add__(self, other: Any) -> Any:
        return _node("add", self.value + _plain(other), (self, _same), (other, _same))

    def __sub__(self, other: Any) -> Any:
        return _node("subtract", self.value - _plain(other), (self, _same), (other, np.negative))

    def __mul__(self, other: Any) -> Any:
        a, b = self.value, _plain(other)
        return _node("multiply", a * b, (self, lambda g: g * b), (other, lambda g: g * a))

    def __truediv__(self, other: Any) -> Any:
        return _divide(self, other)

    def __matmul__(self, other: Any) -> Any:
        return _matmul(self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: Any) -> Any:
        return _node("subtract", other - self.value, (self, np.negative))

    def __rtruediv__(self, other: Any) -> Any:
        return _divide(other, self)

    def __rmatmul__(self, other: Any) -> Any:
        return _matmul(other, self)

    def __neg__(self) -> Any:
        return _node("negate", -self.value, (self, np.negative))

    def __pow__(self, power: float) -> Any:
        x = self.value
        return _node(
            "power", x**power, (self, lambda g: g * power * x ** (power - 1 if power else 0))
        )

    def __getitem__(self, index: Any) -> Any:
        def scatter(g: Array) -> Array:
            total = np.zeros(self.shape, g.dtype)
            np.add.at(total, index, g)  # unlike `+=`, this counts a repeated index each time
            return total

        return _node("index", self.value[index], (self, scatter))

    def reshape(self, *shape: Any) -> Any:
        return _node("reshape", self.value.reshape(*shape), (self, lambda g: g.reshape(self.shape)))

    def transpose(self, *axes: Any) -> Any:
        value = self.value.transpose(*axes)
        back = np.argsort(np.ravel(axes) % value.ndim) if axes else None
        return _node("transpose", value, (self, lambda g: g.transpose(back)))

    def sum(self, axis: Axis = None, keepdims: bool = False) -> Any:
        kept = self.value.sum(axis, keepdims=True)
        return _node(
            "sum",
            kept if keepdims else kept.squeeze(axis),
            (self, lambda g: np.broadcast_to(g.reshape(kept.shape), self.shape)),
        )

    def mean(self, axis: Axis = None, keepdims: bool = False) -> Any:
        total = self.sum(axis, keepdims)
        return total / (self.value.size // total.value.size)

    def max(self, axis: Axis = None, keepdims: bool = False) -> Any:
        kept = self.value.max(axis, keepdims=True)

        def share_among_ties(g: Array) -> Array:
            wins = self.value == kept
            return np.asarray(
                wins * (g.reshape(kept.shape) / wins.sum(axis, g.dtype, keepdims=True))
            )

        return _node("max", kept if keepdims else kept.squeeze(axis), (self, share_among_ties))


def gradients(result: Traced, inputs: Sequence[Traced]) -> list[Array]:
    """Return the gradient of a scalar result with respect to each input."""
    if result.value.size != 1:
        raise ValueError(f"a gradient is of one number, and this has the shape {result.shape}")
    wanted = set(inputs)
    slopes = {result: np.ones_like(result.value)}
    for node in reversed(_history(result)):
        slope = slopes[node] if node in wanted else slopes.pop(node)
        for parent, pullback in node._parents:
            term = _unbroadcast(np.asarray(pullback(slope)), parent.shape)
            # Never in place: a pullback may return the very array that another node holds.
            slopes[parent] = slopes[parent] + term if parent in slopes else term
    return [slopes[each] if each in slopes else np.zeros_like(each.value) for each in inputs]


def graph(result: Traced) -> str:
    """List the operations that computed a result, one a line. Constants are left out."""
    numbers = {node: f"%{number}" for number, node in enumerate(_history(result))}
    lines = []
    for node, number in numbers.items():
        arguments = ", ".join(numbers[parent] for parent, _ in node._parents)
        call = f"{node._name}({arguments})" if arguments else node._name
        lines.append(f"{number} = {call}: {node.value.dtype}{list(node.shape)}")
    return "\n".join(lines)


def relu(x: Any) -> Any:
    y = np.maximum(_plain(x), 0)
    return _node("relu", y, (x, lambda g: g * (y > 0)))


def tanh(x: Any) -> Any:
    y = np.tanh(_plain(x))
    return _node("tanh", y, (x, lambda g: g * (1 - y * y)))


def sigmoid(x: Any) -> Any:
    y = np.exp(-np.logaddexp(0, -_plain(x)))
    return _node("sigmoid", y, (x, lambda g: g * y * (1 - y)))


def exp(x: Any) -> Any:
    y = np.exp(_plain(x))
    return _node("exp", y, (x, lambda g: g * y))


def log(x: Any) -> Any:
    return _node("log", np.log(_plain(x)), (x, lambda g: g / _plain(x)))


def cross_entropy(scores: Any, labels: Array) -> Any:
    """Return the softmax cross-entropy, summed over the rows."""
    loss, delta = softmax_loss(_plain(scores).T, labels, 1.0)
    return _node("cross_entropy", delta.dtype.type(loss), (scores, lambda g: g * delta.T))


def _divide(a: Any, b: Any) -> Any:
    y = _plain(a) / _plain(b)
    return _node("divide", y, (a, lambda g: g / _plain(b)), (b, lambda g: -g * y / _plain(b)))


def _matmul(left: Any, right: Any) -> Any:
    a, b = np.asarray(_plain(left)), np.asarray(_plain(right))
    y = a @ b
    # As `@` does, treat a vector as a row on the left, and as a column on the right.
    rows, columns = np.atleast_2d(a), b[:, None] if b.ndim == 1 else b
    stack = np.broadcast_shapes(rows.shape[:-2], columns.shape[:-2])
    shape = (*stack, rows.shape[-2], columns.shape[-1])

    def to_right(g: Array) -> Array:
        return _unbroadcast(rows.mT @ g.reshape(shape), columns.shape).reshape(b.shape)

    return _node("matmul", y, (left, lambda g: g.reshape(shape) @ columns.mT), (right, to_right))


def _node(name: str, value: ArrayLike, *arguments: tuple[Any, Pullback]) -> Any:
    """Record an operation. Constants get no node, so a batch's large gradient is never computed."""
    parents = [(each, pullback) for each, pullback in arguments if isinstance(each, Traced)]
    return Traced(value, name, parents) if parents else value


def _history(result: Traced) -> list[Traced]:
    """Return the result's graph in order of creation, which puts every node after its parents."""
    found, unvisited = {result}, [result]
    while unvisited:
        parents = {parent for parent, _ in unvisited.pop()._parents} - found
        found |= parents
        unvisited += parents
    return sorted(found, key=lambda node: node._birth)


def _unbroadcast(slope: Array, shape: Shape) -> Array:
    if slope.shape == shape:
        return slope
    padded = (1,) * (slope.ndim - len(shape)) + shape
    stretched = tuple(axis for axis, length in enumerate(padded) if length == 1)
    return np.asarray(slope.sum(stretched)).reshape(shape)


def _plain(x: Any) -> Any:
    return x.value if isinstance(x, Traced) else x


def _same(slope: Array) -> Array:
    return slope
