"""Array types, scratch buffers, and views of the one flat array that holds all the weights.

Optimisers update that array, and ranks exchange it.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]

CACHE_LINE_BYTES = 64


class Scratch:
    """A reusable buffer, aligned to a cache line. A new array would be uncached and unaligned."""

    def __init__(self) -> None:
        self._memory = self._array = np.empty(0, np.uint8)

    def __call__(self, shape: Shape, dtype: np.dtype[Any]) -> Array:
        if self._array.shape != shape or self._array.dtype != dtype:
            size = math.prod(shape) * dtype.itemsize
            if size > len(self._memory):
                spare = np.empty(size + CACHE_LINE_BYTES, np.uint8)
                self._memory = spare[-spare.ctypes.data % CACHE_LINE_BYTES :]
            self._array = self._memory[:size].view(dtype).reshape(shape)
        return self._array


def views(flat: Array, shapes: Iterable[Shape]) -> list[Array]:
    parts, start = [], 0
    for shape in shapes:
        stop = start + math.prod(shape)
        parts.append(flat[start:stop].reshape(shape))
        start = stop
    return parts
