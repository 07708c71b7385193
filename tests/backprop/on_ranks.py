"""Run by four real ranks: train every case, and have rank 0 save what came out."""

import pickle
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from mpi4py import MPI

from gridburst_agents.backprop.by_samples import Coordinator
from gridburst_agents.backprop.descent import Descent
from gridburst_agents.backprop.links import Links
from gridburst_agents.backprop.network import Network
from gridburst_agents.backprop.optimisers import initial_state, rule_for
from gridburst_agents.backprop.rank import trainer_for
from gridburst_agents.backprop.training import Layout, Optimiser, Training

WORLD = MPI.COMM_WORLD


class FirstRanks(Links):
    """Links among the first few ranks, which count what they send."""

    def __init__(self, ranks):
        super().__init__()
        self.ranks, self.sent = ranks, []

    def exchange(self, send=(), receive=()):
        send = list(send)
        self.sent += [array.size for _, array in send]
        super().exchange(send, receive)


class Erratic:
    """Deals each batch out at random, in any order, and often nothing to some ranks."""

    def __init__(self, ranks):
        self.ranks, self.random = ranks, np.random.default_rng(ranks)

    def shares(self, samples):
        counts = self.random.multinomial(samples, self.random.dirichlet([0.4] * self.ranks))
        order = self.random.permutation(self.ranks).tolist()
        return {rank: int(count) for rank, count in zip(order, counts, strict=True) if count}

    def observe(self, *timing):
        pass


def start(training, widths, x, y):
    network, rule = Network(widths), rule_for(training.optimiser, 0.05)
    weights = np.random.default_rng(0).normal(0, 0.5, network.size)
    descent = Descent(network, rule, x, y, training.batch or len(y), seed=0)
    return descent, initial_state(rule, weights, "float64")


def outcome(training, widths, x, y, erratic):
    descent, state = start(training, widths, x, y)
    links = FirstRanks(training.ranks)
    trainer = trainer_for(training, descent, state, links)
    if erratic and links.rank == 0:
        trainer = Coordinator(descent, state, links, Erratic(links.ranks))
    for epoch in range(training.epochs):
        loss = trainer.total(sum(trainer.steps(epoch)))
        state = trainer.collect(wanted=epoch > 0)
    return loss, state


def traffic(training, widths, x, y):
    links = FirstRanks(WORLD.size)
    list(trainer_for(training, *start(training, widths, x[:10], y[:10]), links).steps(0))
    sizes = WORLD.allreduce(links.sent)
    return len(sizes), sum(sizes)


def main(folder):
    cases, widths, x, y = pickle.loads((folder / "cases").read_bytes())
    outcomes = {
        (training, erratic): outcome(training, widths, x, y, erratic)
        for training, erratic in cases
        if WORLD.rank < training.ranks
    }
    one_step = Training(Path(), Path(), batch=10, ranks=4, optimiser=Optimiser.MOMENTUM)
    shapes = [(Layout.STAR, None), (Layout.COMPLETE, None), (Layout.GRID, 2), (Layout.GRID, 4)]
    counts = [
        traffic(replace(one_step, layout=layout, grid_rows=rows), widths, x, y)
        for widths, (layout, rows) in product([(6, 5, 3), (6, 7, 5, 3)], shapes)
    ]
    if WORLD.rank == 0:
        (folder / "outcomes").write_bytes(pickle.dumps((outcomes, counts)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
