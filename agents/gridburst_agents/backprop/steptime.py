"""How long one training step takes in each layout. Plain arithmetic: no NumPy and no MPI."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil

from gridburst_agents.backprop.shares import Worker, balance

OPERATIONS_PER_UPDATE = 2


@dataclass(frozen=True)
class Step:
    widths: tuple[int, ...]
    """The width of every layer, from the inputs to the classes."""
    batch: int
    value_bytes: int = 4

    def weights(self, owners: int = 1) -> int:
        """Count the weights on the busiest of the `owners` ranks that share the neurons."""
        return sum(ceil(width / owners) * (below + 1) for below, width in pairwise(self.widths))

    def operations(self, owners: int = 1) -> int:
        """Count the operations for one sample's gradient on the busiest of `owners` ranks.

        The first layer costs less, since no delta is propagated back through it.
        """
        return sum(
            ceil(width / owners) * ((6 if layer else 4) * below + 8)
            for layer, (below, width) in enumerate(pairwise(self.widths))
        )


@dataclass(frozen=True)
class Core:
    """One core's speed. The optional fields are calibrated costs of memory access and Python."""

    operations_per_second: float
    seconds_per_update: float | None = None
    """The time to update one weight. None means the time of two operations."""
    seconds_per_input: float = 0
    """The time to fetch one value of a sample, with BLAS's copies of it."""
    overhead_seconds: float = 0

    def sample_seconds(self, step: Step, owners: int = 1) -> float:
        fetching = step.widths[0] * self.seconds_per_input
        return fetching + step.operations(owners) / self.operations_per_second

    def fixed_seconds(self, step: Step, owners: int = 1) -> float:
        each = self.seconds_per_update or OPERATIONS_PER_UPDATE / self.operations_per_second
        return self.overhead_seconds + step.weights(owners) * each

    def slowed(self, factor: float) -> "Core":
        return Core(
            operations_per_second=self.operations_per_second / factor,
            seconds_per_update=self.seconds_per_update and self.seconds_per_update * factor,
            seconds_per_input=self.seconds_per_input * factor,
            overhead_seconds=self.overhead_seconds * factor,
        )


@dataclass(frozen=True)
class Link:
    latency_seconds: float
    bytes_per_second: float
    crowding: float = 1
    """The factor by which computing slows when both ends compute and wait for the slower."""

    def seconds(self, size_bytes: float, messages: int = 1) -> float:
        return messages * self.latency_seconds + size_bytes / self.bytes_per_second


def serial_seconds(step: Step, core: Core) -> float:
    return _compute_seconds(step, core, step.batch, owners=1)


def data_seconds(step: Step, core: Core, links: Sequence[Link]) -> float:
    """The `data` layout's step time, with balanced shares and a link from rank 0 to each rank."""
    speed = 1 / core.sample_seconds(step)
    size = step.weights() * step.value_bytes
    workers = [Worker(speed, 2 * link.seconds(size)) for link in links]
    return balance(step.batch, workers, speed).seconds + core.fixed_seconds(step)


def star_seconds(step: Step, core: Core, link: Link, ranks: int) -> float:
    if ranks == 1:
        return serial_seconds(step, core)
    messages = 2 * len(_exchanged_widths(step)) * (ranks - 1)
    values = 2 * step.batch * (ranks * sum(step.widths[1:-1]) + step.widths[-1])
    talking = link.seconds(values * step.value_bytes, messages)
    return _compute_seconds(step, core, step.batch, ranks - 1) + talking


def grid_seconds(step: Step, core: Core, link: Link, rows: int, columns: int) -> float:
    """The `grid` layout's step time. A grid of one row is the `complete` layout."""
    samples = ceil(step.batch / rows)
    along_row = sum(
        link.seconds(samples * ceil(width / columns) * step.value_bytes)
        for width in _exchanged_widths(step)
    )
    along_column = 2 * link.seconds(ceil(step.weights(columns) / rows) * step.value_bytes)
    talking = (columns - 1) * along_row + (rows - 1) * along_column
    return _compute_seconds(step, core, samples, columns) + talking


def _compute_seconds(step: Step, core: Core, samples: int, owners: int) -> float:
    return samples * core.sample_seconds(step, owners) + core.fixed_seconds(step, owners)


def _exchanged_widths(step: Step) -> tuple[int, ...]:
    """Return the widths that ranks exchange: all layers' outputs, then hidden layers' deltas."""
    return step.widths[1:] + step.widths[1:-1]
