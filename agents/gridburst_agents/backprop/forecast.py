"""Forecast which layout and how many ranks are fastest. It imports neither NumPy nor MPI."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil

from gridburst_agents.backprop import laws, steptime
from gridburst_agents.backprop.steptime import Core, Link, Step
from gridburst_agents.backprop.training import Layout

NEAR_ENOUGH = 1.05
"""More ranks must beat fewer by this factor, since a smaller gain is within the model's error."""


@dataclass(frozen=True)
class Cluster:
    core: Core
    slots_per_node: int
    within_node: Link
    between_nodes: Link
    """The VPN, if a job may have nodes on both sides of it."""


@dataclass(frozen=True)
class Forecast:
    layout: Layout
    ranks: int
    grid_rows: int | None
    nodes: int
    step_seconds: float
    speedup: float

    @property
    def relative_cost(self) -> float:
        """The node time to pay for, as a multiple of one rank's."""
        return self.nodes / self.speedup


def forecast(step: Step, cluster: Cluster, most_ranks: int) -> list[Forecast]:
    """Predict the step time of every layout and grid shape on each number of ranks."""
    alone = steptime.serial_seconds(step, cluster.core)
    return [
        Forecast(layout, ranks, rows, ceil(ranks / cluster.slots_per_node), time, alone / time)
        for ranks in range(1, most_ranks + 1)
        for layout, rows, time in _step_times(step, cluster, ranks)
    ]


def choose(forecasts: Sequence[Forecast]) -> Forecast:
    """Choose the fewest ranks that are nearly the fastest. Ties go to `data`, which rebalances."""
    good_enough = NEAR_ENOUGH * min(each.step_seconds for each in forecasts)
    return min(
        (each for each in forecasts if each.step_seconds <= good_enough),
        key=lambda each: (each.ranks, each.layout is not Layout.DATA, each.step_seconds),
    )


def fewest_in_time(forecasts: Sequence[Forecast], step_seconds: float) -> Forecast | None:
    """Choose the best layout on the fewest ranks whose step takes at most `step_seconds`."""
    in_time = [each for each in forecasts if each.step_seconds <= step_seconds]
    fewest = min((each.ranks for each in in_time), default=None)
    return choose([each for each in in_time if each.ranks == fewest]) if fewest else None


def advice(forecasts: Sequence[Forecast]) -> str:
    best = choose(forecasts)
    if best.ranks == 1:
        if all(each.ranks == 1 for each in forecasts):
            return "Only one rank was considered."
        return "One rank on one node is best: more would lose in transfers what they gain."
    grid = f" of {best.grid_rows} rows" if best.grid_rows else ""
    how = f"{best.ranks} ranks in the {best.layout} layout{grid}"
    gain = f"predicted to be {best.speedup:.1f} times as fast as one rank"
    if best.nodes > 1:
        cost = f"{best.relative_cost:.1f} times the cost"
        return f"{best.nodes} nodes are best: {how}, {gain}, at {cost}."
    return f"One node is best: {how}, {gain}."


def limits(step: Step, core: Core, ranks: int) -> tuple[float, float]:
    """Return two limits on data-parallel speed-up with free transfers: Amdahl's and a barrier's."""
    fixed = core.fixed_seconds(step)
    return (
        laws.network_amdahl(fixed / steptime.serial_seconds(step, core), ranks),
        laws.data_parallel(step.batch, core.sample_seconds(step), [1] * ranks, fixed),
    )


def _step_times(
    step: Step, cluster: Cluster, ranks: int
) -> Iterator[tuple[Layout, int | None, float]]:
    def link_to(rank: int) -> Link:
        return cluster.within_node if rank < cluster.slots_per_node else cluster.between_nodes

    def core_among(computing: int) -> Core:
        return cluster.core.slowed(cluster.within_node.crowding if computing > 1 else 1)

    core, farthest = core_among(ranks), link_to(ranks - 1)
    yield Layout.DATA, None, steptime.data_seconds(step, core, [*map(link_to, range(1, ranks))])
    yield Layout.COMPLETE, None, steptime.grid_seconds(step, core, farthest, 1, ranks)
    yield Layout.STAR, None, steptime.star_seconds(step, core_among(ranks - 1), farthest, ranks)
    for rows in range(2, ranks + 1):
        if ranks % rows == 0:
            time = steptime.grid_seconds(step, core, farthest, rows, ranks // rows)
            yield Layout.GRID, rows, time
