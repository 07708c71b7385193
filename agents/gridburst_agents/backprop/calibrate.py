"""Measure this machine's compute and link speeds, at the shapes that will be trained."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import astuple, replace
from math import ceil
from time import perf_counter, thread_time

import numpy as np
from threadpoolctl import threadpool_limits

from gridburst_agents.backprop.arrays import Array
from gridburst_agents.backprop.descent import Descent, rows_at_once
from gridburst_agents.backprop.mpiexec import running_ranks
from gridburst_agents.backprop.network import Network
from gridburst_agents.backprop.optimisers import Rule, initial_state, rule_for
from gridburst_agents.backprop.steptime import Core, Link, Step
from gridburst_agents.backprop.training import Optimiser
from gridburst_agents.errors import WorkloadError

TIMING_SECONDS = 0.2
FEWEST_TIMINGS = 3
DATA_VALUES = 2**23
"""The size of the timing data. Like real data, it does not fit in a core's cache."""
MESSAGE_BYTES = range(2**16, 2**24)
ROUND_TRIPS = 31
MOST_CROWDING = 1.5
"""The cap on `Link.crowding`. More comes from other work, which a job's own slots exclude."""
CROWDING_WIDTH, CROWDING_ROWS = 1024, 256
LINK_TIMEOUT_SECONDS = 120


def measure_core(step: Step, optimiser: Optimiser) -> Core:
    """Measure one core's speed in CPU time, since a job has its slots to itself.

    BLAS copies the inputs however few neurons a rank owns. Timing a network of half the width
    separates that cost from the arithmetic.
    """
    inputs, *layers = step.widths
    half = replace(step, widths=(inputs, *(ceil(width / 2) for width in layers)))
    with threadpool_limits(1):
        ((_, overhead, _),) = _time_parts([Step((1,) * len(step.widths), 1)], optimiser, samples=1)
        timings = _time_parts([step, half], optimiser, samples=max(1, DATA_VALUES // inputs))
    (fetching, computing, updating), (_, halved, _) = timings
    rows = min(step.batch, rows_at_once(inputs))
    # For the smallest networks these differences are all noise, and could be negative.
    work, share = max(computing - overhead, computing / 20), half.operations() / step.operations()
    copying = (halved - overhead - share * work) / (1 - share) if share < 1 else 0
    copying = min(max(copying, 0), work / 2)
    return Core(
        operations_per_second=rows * step.operations() / (work - copying),
        seconds_per_update=updating / step.weights(),
        seconds_per_input=(fetching + copying) / (rows * inputs),
        overhead_seconds=overhead,
    )


def measure_link(step: Step) -> Link:
    """Measure the link between two local ranks, with messages about as large as the weights."""
    size = min(max(step.weights() * step.value_bytes, MESSAGE_BYTES.start), MESSAGE_BYTES.stop)
    with tempfile.TemporaryFile("w+") as output:
        with (
            running_ranks(2, ["-m", __name__, json.dumps([size, *astuple(step)])], output) as mpi,
            suppress(subprocess.TimeoutExpired),
        ):
            mpi.wait(LINK_TIMEOUT_SECONDS)
        output.seek(0)
        said = output.read().strip()
    if mpi.returncode or not said.endswith("]"):
        raise WorkloadError(f"MPI could not start two ranks here: {said[-400:]}")
    small, large, alone, together = json.loads(said.splitlines()[-1])
    crowding = min(max(together / alone, 1), MOST_CROWDING)
    return Link(small, size / max(large - small, large / 2), crowding)


def _time_parts(steps: Sequence[Step], optimiser: Optimiser, samples: int) -> list[list[float]]:
    """Return each step's median seconds to fetch, compute and update. The steps take turns."""
    random, precision = np.random.default_rng(0), f"f{steps[0].value_bytes}"
    x = random.random((samples, steps[0].widths[0]), np.float32).astype(precision, copy=False)
    timers = [_timed_steps(step, rule_for(optimiser, None), x) for step in steps]
    turns: list[list[Array]] = []
    deadline = thread_time() + TIMING_SECONDS * len(steps)
    while len(turns) < FEWEST_TIMINGS or thread_time() < deadline:
        turns.append([*map(next, timers)])
    return [[*map(float, each)] for each in np.median(turns, axis=0)]


def _timed_steps(step: Step, rule: Rule, x: Array) -> Iterator[Array]:
    """Yield the fetch, compute and update times of steps on as many rows as are done at once."""
    random, network = np.random.default_rng(step.widths), Network(step.widths)
    y = random.integers(step.widths[-1], size=len(x))
    state = initial_state(rule, network.initial_weights(random), x.dtype.name)
    weights, gradient = state[0], np.empty_like(state[0])
    descent = Descent(network, rule, x, y, step.batch, seed=0)
    while True:
        rows = random.integers(len(x), size=min(step.batch, rows_at_once(step.widths[0])))
        began = thread_time()
        batch = descent.fetch(rows)
        fetched = thread_time()
        network.gradient(weights, *batch, rule.gain / len(rows), gradient)
        computed = thread_time()
        rule.update(state, gradient, 0)
        yield np.diff([began, fetched, computed, thread_time()])


def _time_exchanges(size: int, step: Step) -> None:
    """Time messages between two ranks, and print the timings as JSON.

    Small messages go through the training code, since Python takes longer over them than MPI does.
    """
    # Importing these starts MPI.
    from gridburst_agents.backprop.links import Links
    from gridburst_agents.backprop.teams import Complete

    links = Links()
    team = Complete(links, range(2))

    def message_seconds(values: Array) -> float:
        began = perf_counter()
        team.join(team.sum_and_split(values), len(values))
        return (perf_counter() - began) / 2

    def one_way_seconds(values: Array) -> float:
        began, other = perf_counter(), [(1 - links.rank, values)]
        for my_turn in (links.rank == 0, links.rank == 1):
            if my_turn:
                values += 1  # as in training, the data is fresh and in no other core's cache
                links.exchange(send=other)
            else:
                links.exchange(receive=other)
        return (perf_counter() - began) / 2

    network = Network([min(width, CROWDING_WIDTH) for width in step.widths])
    weights = network.initial_weights(np.random.default_rng(0)).astype(np.float32)
    x = np.ones((min(step.batch, CROWDING_ROWS), network.widths[0]), np.float32)
    y, gradient = np.zeros(len(x), int), np.empty_like(weights)

    def round_seconds(computing: int) -> float:
        began = perf_counter()
        if links.rank < computing:
            network.gradient(weights, x, y, 1, gradient)
        message_seconds(small)
        return perf_counter() - began

    small, large = np.zeros(2, np.float32), np.zeros(size // 4, np.float32)
    trips = [
        [message_seconds(small) for _ in range(ROUND_TRIPS)],
        [one_way_seconds(large) for _ in range(ROUND_TRIPS)],
    ]
    rounds = [[round_seconds(1), round_seconds(2)] for _ in range(ROUND_TRIPS)]
    if links.rank == 0:
        quick = np.quantile(trips, 0.2, axis=1)  # the slower trips waited for a core
        print(json.dumps([*quick, *np.median(rounds, axis=0)]))


if __name__ == "__main__":
    size, widths, *rest = json.loads(sys.argv[1])
    _time_exchanges(size, Step(tuple(widths), *rest))
