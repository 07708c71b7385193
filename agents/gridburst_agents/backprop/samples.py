"""Samples as read from a user's file, and the schema that a model needs to read more."""

import math
from dataclasses import dataclass
from pathlib import Path

from gridburst_agents.backprop.arrays import Array, Shape
from gridburst_agents.errors import WorkloadError

MOST_VALUES = 2**31


@dataclass(frozen=True)
class Samples:
    x: Array
    y: Array | None = None
    columns: tuple[str, ...] = ()
    """The names of the feature columns, if the source is a table."""
    files: tuple[str, ...] = ()
    """The file names, if the source is images."""


@dataclass(frozen=True)
class Schema:
    shape: Shape
    """The shape of one sample."""
    classes: tuple[int | str, ...]
    columns: tuple[str, ...]
    mean: Array
    deviation: Array

    def widths(self, hidden: tuple[int, ...]) -> tuple[int, ...]:
        return math.prod(self.shape), *hidden, len(self.classes)

    def standardise(self, x: Array, precision: str) -> Array:
        standard: Array = (x - self.mean) / self.deviation
        return standard.astype(precision)


def check_values(path: Path, values: int) -> None:
    if values > MOST_VALUES:
        raise WorkloadError(
            f"{path} comes to {values:,} values, and the limit is {MOST_VALUES:,}. Use a part."
        )
