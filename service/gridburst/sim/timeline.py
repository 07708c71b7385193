"""A replay over time, in few enough points to draw whatever the trace's length."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from gridburst.common.billing import BudgetPeriod
from gridburst.common.units import MINUTE, Micros, Seconds, round_up
from gridburst.sim.replay import Outcome
from gridburst.sim.spending import period_ends, spent_between
from gridburst.sim.trace import Job, Trace

POINTS = 500

Stretch = tuple[Seconds, Seconds]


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
    resets = set(period_ends(period, trace.origin, start, outcome.end)[:-1])
    return Timeline(
        step,
        moments,
        _peaks(_waits(outcome), moments),
        _peaks(lives, moments),
        list(_spend(outcome, moments, resets)),
    )


def _waits(outcome: Outcome) -> Iterator[Stretch]:
    queued_again: dict[Job, Seconds] = {}
    for run in (*outcome.interrupted, *outcome.runs):
        yield queued_again.get(run.job, run.job.submit), run.start
        queued_again[run.job] = run.end
    for job in outcome.stranded:
        yield queued_again.get(job, job.submit), outcome.end + 1


def _peaks(stretches: Iterable[Stretch], moments: range) -> list[int]:
    """Peaks, because a sample or a mean would hide the short bursts that nodes are bought for."""
    changes = Counter(dict.fromkeys(moments, 0))
    for start, end in stretches:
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
    for end, amount in zip(ends, spent_between(outcome, ends), strict=True):
        total += amount
        yield end, total
        if end in resets:
            total = 0
            yield end, total
