"""The `star`, `complete` and `grid` layouts: each rank keeps and updates some of the neurons."""

from collections.abc import Iterator

import numpy as np

from gridburst_agents.backprop.arrays import Array
from gridburst_agents.backprop.descent import Descent, Trainer
from gridburst_agents.backprop.links import Links
from gridburst_agents.backprop.network import Network
from gridburst_agents.backprop.shares import even_part
from gridburst_agents.backprop.teams import Complete, Star


def split_neurons(
    descent: Descent, state: Array, links: Links, rows: int = 1, star: bool = False
) -> Trainer:
    """Return this rank's trainer. Each row of ranks holds the whole network and part of a batch."""
    columns = links.ranks // rows
    row, column = divmod(links.rank, columns)
    members = range(row * columns, (row + 1) * columns)
    team = Star(links) if star and links.ranks > 1 else Complete(links, members)
    twins = Complete(links, range(column, links.ranks, columns))
    return _Owner(descent, state, links, team, twins, rows)


class _Owner:
    def __init__(
        self,
        descent: Descent,
        state: Array,
        links: Links,
        team: Complete | Star,
        twins: Complete,
        rows: int,
    ) -> None:
        """`twins` are the ranks that own the same neurons in the other rows."""
        assert isinstance(descent.model, Network)
        self._descent, self._links, self._team, self._twins = descent, links, team, twins
        self._rows, self._columns = rows, links.ranks // rows
        self._whole = descent.model
        self._network = Network(descent.model.widths, team)
        self._state = np.concatenate([state[:, run] for run in self._owned_by(links.rank)], axis=1)

    def steps(self, epoch: int) -> Iterator[float]:
        descent, weights = self._descent, self._state[0]
        gradient = np.empty_like(weights)
        for step, batch in descent.batches(epoch).items():
            rows = batch[even_part(len(batch), self._rows, self._links.rank // self._columns)]
            scale = descent.rule.gain / len(batch)
            loss = self._network.gradient(weights, *descent.fetch(rows), scale, gradient)
            summed = self._twins.join(self._twins.sum_and_split(gradient), len(gradient))
            descent.rule.update(self._state, summed, step)
            yield loss

    def total(self, loss: float) -> float:
        leaders = range(self._columns, self._links.ranks, self._columns)
        if self._links.rank in leaders:
            self._links.exchange([(0, np.array([loss]))])
        elif self._links.rank == 0:
            losses = np.empty((len(leaders), 1))
            self._links.exchange(receive=zip(leaders, losses, strict=True))
            loss += float(losses.sum())
        return loss

    def collect(self, wanted: bool) -> Array | None:
        """Gather the state on rank 0 from the first row of ranks, which holds every neuron."""
        owners, wish = range(1, self._columns), np.array([wanted])
        if self._links.rank == 0:
            self._links.exchange([(rank, wish) for rank in owners])
            return self._gather() if wanted else None
        if self._links.rank in owners:
            self._links.exchange(receive=[(0, wish)])
            self._links.exchange([(0, row) for row in self._state if wish[0]])
        return None

    def _gather(self) -> Array:
        state = np.empty((len(self._state), self._whole.size), self._state.dtype)
        for rank in range(self._columns):
            places = np.r_[*self._owned_by(rank)]
            part = np.empty((len(state), len(places)), state.dtype) if rank else self._state
            self._links.exchange(receive=[(rank, row) for row in part if rank])
            state[:, places] = part
        return state

    def _owned_by(self, rank: int) -> Iterator[slice]:
        """Yield the slices of the whole network's weights that a rank owns, in order."""
        start = 0
        for neurons, each in self._whole.shapes:
            own = self._team.part(rank, neurons)
            yield slice(start + own.start * each, start + own.stop * each)
            start += neurons * each
