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
    """Sending it the weights, plus receiving its gradient."""


@dataclass(frozen=True)
class Shares:
    sent: dict[int, int]
    """Samples for each worker that gets any, by its index, in the order of sending."""
    kept: int
    """Samples that the coordinator computes itself."""
    seconds: float
    """Until the last gradient is in."""


def even_part(items: int, parts: int, index: int) -> slice:
    each, extra = divmod(items, parts)
    start = index * each + min(index, extra)
    return slice(start, start + each + (index < extra))


def equal_seconds(compute: float, workers: int, send: float, receive: float) -> float:
    """A round of identical workers, each computing for `compute` seconds."""
    return max(
        workers * (send + receive),
        compute + send + workers * receive,
        compute + workers * send + receive,
    )


def balance(samples: int, workers: Sequence[Worker], own_speed: float = 0) -> Shares:
    """The shares under which the coordinator's one channel is never waited for.

    It sends to each worker in turn, computes its own share, and receives in the reverse order.
    So a worker's time is the round's less every transfer up to its own, and the coordinator's
    is the round's less all of them.
    """
    # Smith's rule orders any chosen workers best, and over equal links is fastest first. But one
    # that is fast and far may then shut out several that are near.
    smith = sorted(enumerate(workers), key=lambda it: it[1].transfer_seconds / it[1].speed)
    nearest = sorted(smith, key=lambda it: it[1].transfer_seconds)
    candidates = (_worth_using(samples, order, own_speed) for order in (smith, nearest))
    chosen, horizon = min(candidates, key=lambda candidate: candidate[1])
    # Each is a speed, and the time that transfers take from it.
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
    """The workers that shorten a round, each with the transfers up to its own, and the round."""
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
    """Round down, and give each sample left over to whoever would finish it first."""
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
