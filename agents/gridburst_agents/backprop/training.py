"""A training run's options. They need no NumPy, so the service can validate them too."""

import json
import math
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path
from typing import Self

from gridburst_agents.errors import WorkloadError

MOST_RANKS = 1024
MOST_LAYERS = 100
MOST_WEIGHTS = 500_000_000
LARGEST_IMAGE_SIZE = 1024


class Layout(StrEnum):
    DATA = "data"
    STAR = "star"
    COMPLETE = "complete"
    GRID = "grid"


class Optimiser(StrEnum):
    ADAM = "adam"
    MOMENTUM = "momentum"


class DecimalMark(StrEnum):
    POINT = "point"
    COMMA = "comma"


class Precision(StrEnum):
    FLOAT32 = "float32"
    FLOAT64 = "float64"

    @property
    def bytes(self) -> int:
        return 4 if self is Precision.FLOAT32 else 8


@dataclass(frozen=True)
class Training:
    """The options of `gridburst train`. Paths must be the same on every node."""

    data: Path
    out: Path
    label: str | None = None
    ignore: tuple[str, ...] = ()
    encoding: str = "utf-8"
    decimal: DecimalMark | None = None
    image_size: int = 32
    hold_back: float = 0.2
    hidden: tuple[int, ...] = (64,)
    code: Path | None = None
    epochs: int = 30
    batch: int | None = 32
    """None means every sample in each step."""
    optimiser: Optimiser = Optimiser.ADAM
    rate: float | None = None
    """None means the optimiser's default rate."""
    precision: Precision = Precision.FLOAT32
    seed: int = 0
    layout: Layout = Layout.DATA
    ranks: int = 1
    grid_rows: int | None = None
    """None means the squarest grid."""
    balance: bool = True
    stall_seconds: int = 600

    def __post_init__(self) -> None:
        rows = self.grid_rows
        rules = {
            f"--ranks must be from 1 to {MOST_RANKS:,}": 1 <= self.ranks <= MOST_RANKS,
            "--epochs must be at least 1": self.epochs >= 1,
            "--batch must be at least 1, or full": self.batch is None or self.batch >= 1,
            "--rate must be above 0": self.rate is None or 0 < self.rate < math.inf,
            "--seed must be at least 0": self.seed >= 0,
            "--hold-back must be above 0 and below 1": 0 < self.hold_back < 1,
            "--stall-seconds must be at least 1": self.stall_seconds >= 1,
            f"--image-size must be from 1 to {LARGEST_IMAGE_SIZE:,}": (
                1 <= self.image_size <= LARGEST_IMAGE_SIZE
            ),
            f"--hidden takes up to {MOST_LAYERS} widths, each at least 1": (
                len(self.hidden) <= MOST_LAYERS and all(width >= 1 for width in self.hidden)
            ),
            "--grid-rows goes with --layout grid, and must divide --ranks": rows is None
            or (self.layout is Layout.GRID and rows >= 1 and self.ranks % rows == 0),
            "--code needs --layout data, since its neurons cannot be split": (
                self.code is None or self.layout is Layout.DATA
            ),
        }
        for rule, holds in rules.items():
            if not holds:
                raise WorkloadError(f"{rule}.")

    @property
    def rows(self) -> int:
        """The number of groups of ranks among which a neuron layout splits each batch."""
        if self.layout is not Layout.GRID:
            return 1
        divisors = (n for n in range(1, math.isqrt(self.ranks) + 1) if self.ranks % n == 0)
        return self.grid_rows or max(divisors)

    def to_json(self) -> str:
        return json.dumps(asdict(self), default=str)

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        kinds: dict[str, type] = {
            **dict.fromkeys(("data", "out", "code"), Path),
            **dict.fromkeys(("hidden", "ignore"), tuple),
            "decimal": DecimalMark,
            "layout": Layout,
            "optimiser": Optimiser,
            "precision": Precision,
        }
        typed = {name: kinds[name](fields[name]) for name in kinds if fields[name] is not None}
        return cls(**fields | typed)


def check_size(weights: int) -> None:
    if weights > MOST_WEIGHTS:
        raise WorkloadError(
            f"That network has {weights:,} weights, and the limit is {MOST_WEIGHTS:,}. "
            "Make --hidden smaller."
        )
