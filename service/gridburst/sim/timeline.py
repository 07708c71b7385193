"""A replay's queue, nodes and spend over time, in few enough points to draw for any trace."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from gridburst.common.billing import BudgetPeriod, period_end
from gridburst.common.units import MINUTE, Micros, Moment, Seconds, round_up
from gridburst.sim.replay import Outcome
from gridburst.sim.trace import Job, Trace

POINTS = 500

Interval = tuple[Seconds, Seconds]


@dataclass(frozen=True, slots=True)
class Timeline:
    step: Seconds
    moments: Sequence[Seconds]
    waiting: Sequence[int]  # the most at once in the step that begins at each moment
    nodes: Sequence[int]  # likewise
    spend: Sequence[tuple[Seconds, Micros]]  # so far in the budget period


def timeline(trace: Trace, outcome: Outcome, period: BudgetPeriod) -> Timeline:
    start = trace.records[0].job.submit
    step = round_up((outcome.end - start) // POINTS + 1, MINUTE)
    moments = range(start, outcome.end + step + 1, step)
    lives = [(node.launched, node.terminated or node.launched) for node in outcome.nodes]
    resets = set(_period_ends(period, trace.origin, start, outcome.end)[:-1])
    return Timeline(
        step,
        moments,
        _peaks(_waits(outcome), moments),
        _peaks(lives, moments),
        list(_spend(outcome, moments, resets)),
    )


def _waits(outcome: Outcome) -> Iterator[Interval]:
    queued_again: dict[Job, Seconds] = {}
    for run in (*outcome.interrupted, *outcome.runs):
        yield queued_again.get(run.job, run.job.submit), run.start
        queued_again[run.job] = run.end
    for job in outcome.stranded:
        yield queued_again.get(job, job.submit), outcome.end + 1


def _peaks(intervals: Iterable[Interval], moments: range) -> list[int]:
    """Return the most open intervals in each step. A sample or mean would hide short bursts."""
    changes = Counter(dict.fromkeys(moments, 0))
    for start, end in intervals:
        changes[start] += 1
        changes[end] -= 1
    peaks, level = [0] * len(moments), 0
    for moment, change in sorted(changes.items()):
        level += change
        place = max(moment - moments.start, 0) // moments.step
        peaks[place] = max(peaks[place], level)
    return peaks


def _spend(outcome: Outcome, moments: range, resets: set[Seconds]) -> Iterator[tuple[int, Micros]]:
    ends, total = sorted({*moments, *resets}), 0
    for end, amount in zip(ends, _spent_between(outcome, ends), strict=True):
        total += amount
        yield end, total
        if end in resets:
            total = 0
            yield end, total


def _period_ends(
    period: BudgetPeriod, origin: Moment, start: Seconds, end: Seconds
) -> list[Seconds]:
    """Return the end, in trace seconds, of each budget period that overlaps `start` to `end`."""
    ends = [period_end(period, origin + start) - origin]
    while ends[-1] < end:
        ends.append(period_end(period, origin + ends[-1]) - origin)
    return ends


def _spent_between(outcome: Outcome, ends: Sequence[Seconds]) -> list[Micros]:
    """Return the spend between successive `ends`, of which the last must follow every node."""
    amounts = [0] * len(ends)
    for node in outcome.nodes:
        assert node.pool and node.terminated is not None
        meter, charged = node.pool.meter(node.launched), 0
        for n in range(bisect_right(ends, node.launched), bisect_left(ends, node.terminated) + 1):
            cost = meter.cost(min(ends[n], node.terminated))
            amounts[n] += cost - charged
            charged = cost
    return amounts


def dearest_period(outcome: Outcome, period: BudgetPeriod, origin: Moment) -> Micros:
    start = outcome.nodes[0].launched if outcome.nodes else outcome.end
    return max(_spent_between(outcome, _period_ends(period, origin, start, outcome.end)))
