"""Fit a training to its machines by the speed-up model: layout, ranks and run time."""

import math
import os
import sys
import time
from dataclasses import dataclass, replace
from typing import Self

from gridburst.cli.workloads.submitting import require_extra
from gridburst.common.units import MINUTE, Moment, counted
from gridburst_agents.backprop.forecast import (
    Cluster,
    Forecast,
    advice,
    choose,
    fewest_in_time,
    forecast,
)
from gridburst_agents.backprop.steptime import Link, Step
from gridburst_agents.backprop.training import Layout, Optimiser, Training

USUAL_MOST_RANKS = 16
START_SECONDS = 5
"""The time to start Python and MPI, and to load the data."""
BOOT_SECONDS = 4 * MINUTE
"""The usual wait for a new node. The plan that follows uses the site's own figures."""
SLACK = 1.6
"""A plan calls an option in time only if it still is when the run takes about this much longer."""


@dataclass(frozen=True)
class Sizing:
    steps: int
    forecasts: list[Forecast]  # for each count of ranks up to the training's

    @classmethod
    def measure(
        cls, training: Training, widths: tuple[int, ...], samples: int, slots: int, vpn: Link
    ) -> Self:
        step = Step(widths, min(training.batch or samples, samples), training.precision.bytes)
        cluster = calibrated(step, training.optimiser, slots, vpn)
        steps = training.epochs * math.ceil(samples / step.batch)
        return cls(steps, forecast(step, cluster, training.ranks))

    def fitted(self, training: Training, deadline: Moment | None) -> Training:
        """Choose the fastest layout, or the fewest ranks for a deadline. Say why on stderr."""
        best, why = choose(self.forecasts), advice(self.forecasts)
        if deadline is not None:
            seconds = (deadline - time.time() - BOOT_SECONDS) / SLACK - START_SECONDS
            if not (enough := fewest_in_time(self.forecasts, seconds / self.steps)):
                why += " Even that may be late, if it has to wait for a node."
            elif enough.ranks < best.ranks:
                ranks, nodes = counted(enough.ranks, "rank"), counted(enough.nodes, "node")
                best, why = enough, f"Without the deadline: {why}"
                why = f"{ranks} on {nodes}, in the {best.layout} layout, should be in time. {why}"
        print(why, file=sys.stderr)
        return replace(training, layout=best.layout, ranks=best.ranks, grid_rows=best.grid_rows)

    def seconds(self, training: Training) -> float:
        layout, rows = training.layout, training.rows
        if layout is Layout.GRID and rows == 1:
            layout = Layout.COMPLETE
        (step_seconds,) = (
            each.step_seconds
            for each in self.forecasts
            if (each.layout, each.ranks, each.grid_rows or 1) == (layout, training.ranks, rows)
        )
        return START_SECONDS + self.steps * step_seconds


def calibrated(step: Step, optimiser: Optimiser, slots: int, vpn: Link) -> Cluster:
    require_extra("train")
    from gridburst_agents.backprop.calibrate import measure_core, measure_link

    return Cluster(measure_core(step, optimiser), slots, measure_link(step), vpn)


def cores() -> int:
    return len(os.sched_getaffinity(0))
