"""Weights live in one flat array, which is what optimisers update and ranks exchange."""

import math
from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]


def views(flat: Array, shapes: Iterable[Shape]) -> list[Array]:
    parts, start = [], 0
    for shape in shapes:
        stop = start + math.prod(shape)
        parts.append(flat[start:stop].reshape(shape))
        start = stop
    return parts
