"""Find a schedule with much welfare, and prove a bound on what any other could have.

HiGHS solves a small book whole. On a large one it would spend all its time on the first linear
program. There, prices give the bound and a first schedule, and HiGHS decides ever more of the bids
again, the most doubtful first, while the rest stay as they are.
"""

import math
import time
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import accumulate

from gridburst.market.auction.orders import Buy
from gridburst.market.auction.solver import Effort, Program, Solution, require_solver, solve
from gridburst.market.auction.supply import Prices, Schedule, Supply

# Sizes count the time slots that orders may choose from.
SMALL = 1000
"""A book of this size goes straight to HiGHS. It is also the size of a large one's first part."""
MEDIUM = 4000
"""A book of this size is priced, and then goes to HiGHS whole."""
COLUMNS_PER_SECOND = 3000
"""HiGHS looks at the clock too seldom in a program with more, for each second that is left."""
PART_EFFORT = Effort(gap=0.02, nodes=1)
"""A larger part gains more than a proof for this one would."""


def schedule_greedily(
    buys: Iterable[Buy], supply: Supply, prices: Prices | None = None
) -> Schedule:
    """Give each order in turn the cheapest slots left in `supply`, if it can pay for them."""
    schedule: Schedule = {}
    for buy in buys:
        total, placement = Decimal(0), []
        for item in buy.items:
            cost, slots = supply.cheapest(item, prices)
            supply.take(item, slots)
            placement.append(slots)
            total += cost
        if total <= buy.value:
            schedule[buy.id] = placement
        else:
            supply.give_back(buy, placement)
    return schedule


def search(
    buys: Sequence[Buy], supply: Supply, start: Schedule, effort: Effort, until: float
) -> Solution:
    """Improve on `start`, until a time on the monotonic clock."""
    require_solver()
    best = _Best(buys, supply, start)
    size = sum(map(_size, buys))
    if size + supply.size <= SMALL:
        bound = best.solve_again(buys, effort, until)
        return Solution(best.schedule, bound)

    from gridburst.market.auction.relaxation import relax  # NumPy comes with the solver

    halfway = (time.monotonic() + until) / 2
    bound, prices, margins = relax(buys, supply, best.welfare, halfway)
    if time.monotonic() < until:
        keenest = sorted(buys, key=lambda buy: -margins[buy.id])
        best.consider(schedule_greedily(keenest, supply.left_by(), prices))

    most = size if size <= MEDIUM else SMALL
    while (now := time.monotonic()) < until and min(most, size) <= _most_columns(until):
        if best.welfare >= bound * (1 - effort.gap):
            break
        if most >= size:
            bound = min(bound, best.solve_again(buys, effort, until))
            break
        if part := _most_doubtful(buys, margins, best.schedule, most):
            best.solve_again(part, PART_EFFORT, (now + until) / 2)
        most *= 2
    return Solution(best.schedule, bound)


class _Best:
    """The best schedule so far, and its welfare in dollars."""

    def __init__(self, buys: Sequence[Buy], supply: Supply, start: Schedule) -> None:
        self._buys, self._supply = buys, supply
        self.schedule, self.welfare = start, -math.inf
        self.consider(start)

    def consider(self, schedule: Schedule) -> None:
        value = sum(buy.value for buy in self._buys if buy.id in schedule)
        cost = self._supply.left_by(self._buys, schedule).cost_of_sales()
        if (welfare := float(value - cost)) > self.welfare:
            self.schedule, self.welfare = schedule, welfare

    def solve_again(self, buys: Sequence[Buy], effort: Effort, until: float) -> float:
        """Have HiGHS decide these bids afresh, and return its bound on what they can add."""
        kept = dict(self.schedule)
        start = {buy.id: kept.pop(buy.id) for buy in buys if buy.id in kept}
        program = Program(buys, self._supply.left_by(self._buys, kept))
        if len(program.columns) > _most_columns(until):
            return math.inf
        solution = solve(program, start, effort, until)
        self.consider(kept | solution.schedule)
        return solution.bound


def _most_doubtful(
    buys: Sequence[Buy], margins: Mapping[str, float], schedule: Schedule, most: int
) -> list[Buy]:
    """Return the winners that gain least at the prices, and the losers that would gain most."""
    ranked = sorted(buys, key=lambda buy: margins[buy.id] * (1 if buy.id in schedule else -1))
    sizes = accumulate(map(_size, ranked))
    return [buy for buy, size in zip(ranked, sizes, strict=True) if size <= most]


def _most_columns(until: float) -> float:
    return 2 * SMALL + COLUMNS_PER_SECOND * (until - time.monotonic())


def _size(buy: Buy) -> int:
    return sum(item.choices for item in buy.items)
