"""Training speed on 784-256-10 in float32, each figure beside what it is compared with.

    python benchmarks/train.py [RANKS]    # 1 or 2, and by default both

Rivals take turns, and a ratio is the median over the turns. One rank is timed by CPU time. Two
are timed by the clock, so they need two idle cores.
"""

import json
import sys
import tempfile
from collections import defaultdict
from dataclasses import astuple, replace
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from statistics import median
from time import perf_counter, thread_time

import numpy as np

from gridburst_agents.backprop import steptime
from gridburst_agents.backprop.calibrate import measure_core, measure_link
from gridburst_agents.backprop.descent import Descent
from gridburst_agents.backprop.forecast import Cluster, forecast
from gridburst_agents.backprop.mpiexec import running_ranks
from gridburst_agents.backprop.network import Network
from gridburst_agents.backprop.optimisers import initial_state, rule_for
from gridburst_agents.backprop.training import Layout, Optimiser, Training

WIDTHS = (784, 256, 10)
BATCH, LARGE_BATCH, SAMPLES = 256, 8192, 16384
TURNS, MODEL_TURNS = 11, 3
RATE = 0.001
SLOWDOWN = 3
RUN = Training(Path(), Path(), optimiser=Optimiser.MOMENTUM, batch=BATCH)
LARGE = replace(RUN, batch=LARGE_BATCH)

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((SAMPLES, WIDTHS[0]), np.float32)
Y = RANDOM.integers(WIDTHS[-1], size=SAMPLES)


def main(rank_counts):
    print(f"{'':58}{'figure':>8}  target")
    for ranks in rank_counts:
        for name, figure, target in on_ranks(ranks):
            print(f"{name:58}{figure:>8}  {target}")
    if not find_spec("torch"):
        print("PyTorch is not installed, so it is left out.")


def on_ranks(ranks):
    step = steptime.Step(WIDTHS, BATCH)
    link = measure_link(step)
    arguments = ["-m", "mpi4py", __file__, *map(repr, astuple(link))]
    with tempfile.TemporaryFile("w+") as output:
        with running_ranks(ranks, arguments, output) as mpi:
            mpi.wait()
        output.seek(0)
        said = output.read()
    return sys.exit(said) if mpi.returncode else json.loads(said.splitlines()[-1])


def one_rank(batch):
    run = replace(RUN, batch=batch)
    rivals = {
        "ours": epochs_of(run),
        "products": bare_products(batch, "C"),
        "products, transposed": bare_products(batch, "F"),
        "sklearn": scikit_learn(batch, "sgd"),
        "ours, adam": epochs_of(replace(run, optimiser=Optimiser.ADAM)),
        "sklearn, adam": scikit_learn(batch, "adam"),
    } | ({"torch": pytorch(batch)} if find_spec("torch") else {})
    times = in_turns(rivals, thread_time)
    ours = times["ours"]
    products = min(times["products"], times["products, transposed"], key=median)
    with_adam = ratio(times["sklearn, adam"], times["ours, adam"])
    yield f"One rank, batch {batch}: samples a second", f"{SAMPLES / median(ours):,.0f}", ""
    yield "  of the bare matrix products' rate", f"{ratio(products, ours):.0%}", "85%"
    yield "  times MLPClassifier", f"{ratio(times['sklearn'], ours):.2f}", "1.2"
    yield "  times MLPClassifier, both with Adam", f"{with_adam:.2f}", "1.2"
    if "torch" in times:
        yield "  times PyTorch", f"{ratio(times['torch'], ours):.2f}", ""


def two_ranks():
    pair = replace(LARGE, ranks=2)
    rivals = {
        "one": epochs_of(LARGE),
        "two": epochs_of(pair),
        "equal": epochs_of(replace(pair, balance=False), slow_rank=1),
        "balanced": epochs_of(pair, slow_rank=1),
    }
    times = in_turns(rivals, perf_counter)
    speedup, gain = ratio(times["one"], times["two"]), ratio(times["equal"], times["balanced"])
    yield f"Two ranks, batch {LARGE_BATCH}: times one rank", f"{speedup:.2f}", "1.7"
    yield f"  one {SLOWDOWN} times slower: balanced, times equal shares", f"{gain:.2f}", "1.6"


def model_errors(run, link):
    """What `gridburst speedup` predicts, just after calibrating, against the clock."""
    from mpi4py import MPI

    step, errors = steptime.Step(WIDTHS, run.batch), defaultdict(list)
    runs = [run, *(replace(run, layout=each, ranks=2) for each in Layout if each != Layout.GRID)]
    runs.append(replace(run, layout=Layout.GRID, ranks=2, grid_rows=2))
    rivals = {(each.layout, each.ranks): epochs_of(each) for each in runs}
    for _ in range(MODEL_TURNS + 1):
        core = measure_core(step, run.optimiser) if MPI.COMM_WORLD.rank == 0 else steptime.Core(1)
        forecasts = forecast(step, Cluster(core, 2, link, link), most_ranks=2)
        predicted = {(each.layout, each.ranks): each.step_seconds for each in forecasts}
        for key, epoch in rivals.items():
            measured = timed(epoch, perf_counter) / (SAMPLES / run.batch)
            errors[key].append(predicted[key] / measured - 1)
    for (layout, ranks), each in errors.items():
        name = f"Error in predicted step time: batch {run.batch}, {layout} on {ranks}"
        yield name, f"{median(each[1:]):+.0%}", "within 20%"


def in_turns(rivals, clock):
    turns = [{name: timed(each, clock) for name, each in rivals.items()} for _ in range(TURNS + 2)]
    return {name: [turn[name] for turn in turns[2:]] for name in rivals}


def timed(epoch, clock):
    from gridburst_agents.backprop.links import Links

    links = Links()  # a barrier, at which an idle rank sleeps
    others = [rank for rank in range(links.ranks) if rank != links.rank]
    links.exchange(
        [(each, np.zeros(1)) for each in others], [(each, np.zeros(1)) for each in others]
    )
    began = clock()
    epoch()
    return clock() - began


def ratio(slower, faster):
    return median(a / b for a, b in zip(slower, faster, strict=True))


class SlowDescent(Descent):
    """As on a slower machine, the same share takes longer."""

    def gradient(self, *arguments):
        for _ in range(SLOWDOWN):
            loss = super().gradient(*arguments)
        return loss


def epochs_of(run, slow_rank=None):
    """The trainer that `gridburst train` runs, with its shuffling, loss and updates."""
    from gridburst_agents.backprop.links import Links
    from gridburst_agents.backprop.rank import trainer_for

    links, network, rule = Links(), Network(WIDTHS), rule_for(run.optimiser, RATE)
    links.ranks = run.ranks
    if links.rank >= run.ranks:
        return lambda: None
    kind = SlowDescent if links.rank == slow_rank else Descent
    state = initial_state(rule, network.initial_weights(np.random.default_rng(0)), "float32")
    trainer = trainer_for(run, kind(network, rule, X, Y, run.batch, seed=0), state, links)
    numbers = count()
    return lambda: trainer.total(sum(trainer.steps(next(numbers))))


def bare_products(batch, order):
    """The five products of a step and nothing else, over the same data in stored order."""
    inputs, hidden, classes = WIDTHS

    def array(*shape):
        return np.asarray(RANDOM.standard_normal(shape, np.float32), order=order)

    w1, w2, g1, g2 = (array(*shape) for shape in [(inputs, hidden), (hidden, classes)] * 2)
    h, back, scores = array(batch, hidden), array(batch, hidden), array(batch, classes)

    def epoch():
        for x in X.reshape(-1, batch, inputs):
            np.matmul(x, w1, out=h)
            np.matmul(h, w2, out=scores)
            np.matmul(h.T, scores, out=g2)
            np.matmul(scores, w2.T, out=back)
            np.matmul(x.T, back, out=g1)

    return epoch


def scikit_learn(batch, solver):
    from sklearn import config_context
    from sklearn.neural_network import MLPClassifier

    model = MLPClassifier(
        WIDTHS[1:-1],
        solver=solver,
        batch_size=batch,
        learning_rate_init=RATE,
        nesterovs_momentum=False,
        alpha=0,
    )

    def epoch():
        with config_context(assume_finite=True):  # or it would check all the data in every turn
            model.partial_fit(X, Y, classes=range(WIDTHS[-1]))

    return epoch


def pytorch(batch):
    import torch

    torch.set_num_threads(1)
    x, y, layer = torch.from_numpy(X), torch.from_numpy(Y), torch.nn.Linear
    model = torch.nn.Sequential(layer(*WIDTHS[:2]), torch.nn.ReLU(), layer(*WIDTHS[1:]))
    optimiser = torch.optim.SGD(model.parameters(), RATE, momentum=0.9)

    def epoch():
        for rows in torch.randperm(SAMPLES).split(batch):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
            optimiser.step()

    return epoch


def as_a_rank(*constants):
    from mpi4py import MPI

    link = steptime.Link(*map(float, constants))
    if MPI.COMM_WORLD.size == 1:
        figures = [*one_rank(BATCH), *one_rank(4 * BATCH)]
    else:
        figures = [*two_ranks(), *model_errors(RUN, link), *model_errors(LARGE, link)]
    if MPI.COMM_WORLD.rank == 0:
        print(json.dumps(figures))


if __name__ == "__main__":
    as_a_rank(*sys.argv[1:]) if sys.argv[2:] else main([*map(int, sys.argv[1:])] or (1, 2))
