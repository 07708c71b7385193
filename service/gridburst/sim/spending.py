"""When a replay's money was spent."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from gridburst.common.billing import BudgetPeriod, period_end
from gridburst.common.units import Micros, Moment, Seconds
from gridburst.sim.replay import Outcome


def period_ends(
    period: BudgetPeriod, origin: Moment, start: Seconds, end: Seconds
) -> list[Seconds]:
    """In the trace's seconds, of each budget period that the time from `start` to `end` touches."""
    ends = [period_end(period, origin + start) - origin]
    while ends[-1] < end:
        ends.append(period_end(period, origin + ends[-1]) - origin)
    return ends


def spent_between(outcome: Outcome, ends: Sequence[Seconds]) -> list[Micros]:
    """For each of `ends`, what was charged since the one before. The last must follow all nodes."""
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
    return max(spent_between(outcome, period_ends(period, origin, start, outcome.end)))
