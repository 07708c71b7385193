"""Point-to-point MPI messages, the only kind that training uses. Long waits sleep, not spin."""

import os
import time
from collections.abc import Iterable

from mpi4py import MPI

from gridburst_agents.backprop.arrays import Array

Message = tuple[int, Array]
"""The other rank, and a contiguous array."""

SPIN_SECONDS = 0.001
NAP_FRACTION = 1 / 32
"""A sleep lasts this fraction of the wait so far, which bounds the delay that it adds."""
LONGEST_NAP_SECONDS = 0.002


class Links:
    def __init__(self, communicator: MPI.Intracomm = MPI.COMM_WORLD) -> None:
        self._communicator = communicator
        self.rank, self.ranks = communicator.rank, communicator.size
        on_this_host = int(os.environ.get("MPI_LOCALNRANKS", self.ranks))
        # With more ranks than cores, one that spins holds up the one that it is waiting for.
        self._spin_seconds = SPIN_SECONDS if on_this_host <= len(os.sched_getaffinity(0)) else 0

    def exchange(self, send: Iterable[Message] = (), receive: Iterable[Message] = ()) -> None:
        """Send and receive until all are done. Between two ranks, messages keep their order."""
        requests = [self._communicator.Irecv(array, rank) for rank, array in receive]
        requests += [self._communicator.Isend(array, rank) for rank, array in send]
        began = time.perf_counter()
        while not MPI.Request.Testall(requests):
            if (waited := time.perf_counter() - began) > self._spin_seconds:
                time.sleep(min(waited * NAP_FRACTION, LONGEST_NAP_SECONDS))
            else:
                os.sched_yield()
