"""Track each rank's speed and transfer time, and choose its share of the next batch."""

from collections import deque
from statistics import median

from gridburst_agents.backprop.shares import Worker, balance, even_part

MEMORY_STEPS = 5
"""A median of this many ignores two stray timings, and follows a real change in three steps."""
SURVEY_STEPS = 3
RESURVEY_AFTER = 20
"""Ranks without a share are timed again after this many times what the last survey took."""


class Balancer:
    """Chooses shares on rank 0. A survey is a few steps at equal shares, to time every rank."""

    def __init__(self, ranks: int) -> None:
        self._speeds = [deque[float](maxlen=MEMORY_STEPS) for _ in range(ranks)]
        self._transfers = [deque[float](maxlen=MEMORY_STEPS) for _ in range(ranks)]
        self._survey_steps_left = SURVEY_STEPS
        self._unsurveyed_seconds = 0.0

    def shares(self, samples: int) -> dict[int, int]:
        """Return the number of samples for each rank that gets any, in the order of sending."""
        if self._survey_steps_left:
            self._survey_steps_left -= 1
            return equal_shares(samples, len(self._speeds))
        own, *workers = (
            Worker(median(speeds), median(transfers))
            for speeds, transfers in zip(self._speeds, self._transfers, strict=True)
            if speeds  # with fewer samples than ranks, the last ranks are never timed
        )
        plan = balance(samples, workers, own.speed)
        shares = {index + 1: count for index, count in plan.sent.items()}
        if plan.kept:
            shares[0] = plan.kept
        if len(shares) <= len(workers):
            self._consider_survey(samples, [own, *workers], plan.seconds)
        return shares

    def observe(self, rank: int, samples: int, seconds: float, transfer_seconds: float) -> None:
        self._speeds[rank].append(samples / seconds)
        self._transfers[rank].append(transfer_seconds)

    def _consider_survey(self, samples: int, ranks: list[Worker], step_seconds: float) -> None:
        slowest = samples / len(ranks) / min(rank.speed for rank in ranks)
        survey_seconds = SURVEY_STEPS * (slowest + sum(rank.transfer_seconds for rank in ranks))
        self._unsurveyed_seconds += step_seconds
        if self._unsurveyed_seconds > RESURVEY_AFTER * survey_seconds:
            self._survey_steps_left, self._unsurveyed_seconds = SURVEY_STEPS, 0.0


def equal_shares(samples: int, ranks: int) -> dict[int, int]:
    parts = (even_part(samples, ranks, rank) for rank in range(min(ranks, samples)))
    return {rank: part.stop - part.start for rank, part in enumerate(parts)}
