"""Divide work among ranks: evenly, or so that unequal ones never wait (Zhao and Cheng, 2006)."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Worker:
    speed: float
    """Samples a second."""
    transfer_seconds: float
    """The time to send it the weights, plus the time to receive its gradient."""


@dataclass(frozen=True)
class Shares:
    sent: dict[int, int]
    """Samples for each worker that gets any, by its index, in the order of sending."""
    kept: int
    """Samples that the coordinator computes itself."""
    seconds: float
    """The length of the round, until the last gradient has arrived."""


def even_part(items: int, parts: int, index: int) -> slice:
    each, extra = divmod(items, parts)
    start = index * each + min(index, extra)
    return slice(start, start + each + (index < extra))


def equal_seconds(compute: float, workers: int, send: float, receive: float) -> float:
    """Return the length of a round of identical workers that each compute for `compute` seconds."""
    return max(
        workers * (send + receive),
        compute + send + workers * receive,
        compute + workers * send + receive,
    )


def balance(samples: int, workers: Sequence[Worker], own_speed: float = 0) -> Shares:
    """Choose shares so that no worker waits for the coordinator's single channel.

    The coordinator sends to each worker in turn, computes its own share, and receives in reverse
    order. So a worker computes for the round's length less every transfer up to its own, and the
    coordinator for the round's length less all transfers.
    """
    # Smith's rule gives the best order for a fixed set of workers: over equal links, fastest first.
    # But a fast worker on a slow link may then exclude several on fast links, so try both orders.
    smith = sorted(enumerate(workers), key=lambda it: it[1].transfer_seconds / it[1].speed)
    nearest = sorted(smith, key=lambda it: it[1].transfer_seconds)
    candidates = (_worth_using(samples, order, own_speed) for order in (smith, nearest))
    chosen, horizon = min(candidates, key=lambda candidate: candidate[1])
    # For each rank: its speed, and the seconds of the round that it loses to transfers.
    computers = [(workers[index].speed, lost) for index, lost in chosen.items()]
    if own_speed:
        computers.append((own_speed, max(chosen.values(), default=0)))
    counts = _whole_samples(samples, computers, horizon)
    return Shares(
        sent={index: count for index, count in zip(chosen, counts, strict=False) if count},
        kept=counts[-1] if own_speed else 0,
        seconds=max(n / speed + lost for n, (speed, lost) in zip(counts, computers, strict=True)),
    )


def _worth_using(
    samples: int, order: Sequence[tuple[int, Worker]], own_speed: float
) -> tuple[dict[int, float], float]:
    """Pick the workers that shorten the round, and return them with the round's length.

    Each worker's index maps to the total time of the transfers up to and including its own.
    """
    chosen: dict[int, float] = {}
    horizon = samples / own_speed if own_speed else math.inf
    speed, lost, forgone = own_speed, 0.0, 0.0
    for index, worker in order:
        lost_with = lost + worker.transfer_seconds
        forgone_with = forgone + worker.speed * lost_with + own_speed * worker.transfer_seconds
        horizon_with = (samples + forgone_with) / (speed + worker.speed)
        if horizon_with < horizon:
            speed, lost, forgone = speed + worker.speed, lost_with, forgone_with
            chosen[index], horizon = lost, horizon_with
    return chosen, horizon


def _whole_samples(
    samples: int, computers: Sequence[tuple[float, float]], horizon: float
) -> list[int]:
    """Round shares down, and give each leftover sample to the rank that would finish it first."""
    counts = [max(0, math.floor(speed * (horizon - lost))) for speed, lost in computers]

    def bid(index: int) -> tuple[float, int]:
        speed, lost = computers[index]
        return (counts[index] + 1) / speed + lost, index

    bids = sorted(map(bid, range(len(counts))))
    for _ in range(samples - sum(counts)):
        _, first = bids[0]
        counts[first] += 1
        heapq.heapreplace(bids, bid(first))
    return counts
