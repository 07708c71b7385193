"""Choose winners with a mixed-integer program, solved by HiGHS, which is imported only if needed.

Units of a good are interchangeable, so the program only balances each good's demand against its
sales. Pairing buyers with sellers inside it would take thirty times the variables.
"""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

from gridburst.common.errors import GridburstError
from gridburst.market.auction.orders import Buy, Item
from gridburst.market.auction.outcome import Good
from gridburst.market.auction.supply import Schedule, Supply

if TYPE_CHECKING:
    from highspy import Highs

_LEAST_TOP_GAIN = 1000
"""HiGHS's tolerances are near a millionth, so a book of tiny values is scaled up to this."""


class Column(NamedTuple):
    gain: float
    upper: float
    is_integer: bool


class Row(NamedTuple):
    """A constraint: the weighted sum of some columns is zero, or at most zero."""

    weights: dict[int, float]
    is_equality: bool


class Program:
    def __init__(self, buys: Sequence[Buy], supply: Supply) -> None:
        self.columns: list[Column] = []
        self.rows: list[Row] = []
        self._wins: dict[str, int] = {}
        self._runs: dict[str, list[dict[range, int]]] = {}
        self._demand: dict[Good, dict[int, float]] = defaultdict(lambda: defaultdict(float))
        for buy in buys:
            wins = self._wins[buy.id] = self._column(buy.value)
            self._runs[buy.id] = [self._place(item, wins) for item in buy.items]
        for good, demand in self._demand.items():
            offered: dict[Decimal, float] = defaultdict(float)  # by ask, as far as demand reaches
            for sell, quantity in supply.curve(*good).parts(Decimal(sum(demand.values())) + 1):
                offered[sell.unit_price] += float(quantity)
            sales = {
                self._column(-ask, quantity, is_integer=False): -1.0
                for ask, quantity in offered.items()
            }
            self.rows.append(Row(demand | sales, is_equality=True))

    def schedule(self, values: Sequence[float]) -> Schedule:
        return {
            buyer: [
                [slot for run, column in runs.items() if values[column] > 0.5 for slot in run]
                for runs in self._runs[buyer]
            ]
            for buyer, wins in self._wins.items()
            if values[wins] > 0.5
        }

    def choices(self, schedule: Schedule) -> dict[int, float]:
        """Return the values of the integer columns that stand for a schedule."""
        values = {at: 0.0 for at, column in enumerate(self.columns) if column.is_integer}
        for buyer, placement in schedule.items():
            values[self._wins[buyer]] = 1.0
            for runs, slots in zip(self._runs[buyer], map(set, placement), strict=True):
                values |= {column: 1.0 for run, column in runs.items() if slots.issuperset(run)}
        return values

    def _place(self, item: Item, wins: int) -> dict[range, int]:
        if item.length == len(item.slots):
            runs = {item.slots: wins}
        else:
            runs = {run: self._column(Decimal(0)) for run in item.runs}
            count = dict.fromkeys(runs.values(), 1.0) | {wins: -item.runs_needed}
            self.rows.append(Row(count, is_equality=True))
            if item.runs_needed > 1:
                # Redundant for integers, but these rows tighten the LP relaxation's bound.
                self.rows += [Row({each: 1, wins: -1}, is_equality=False) for each in runs.values()]
        for run, column in runs.items():
            for slot in run:
                self._demand[Good(item.service, slot)][column] += float(item.quantity)
        return runs

    def _column(self, gain: Decimal, upper: float = 1, *, is_integer: bool = True) -> int:
        self.columns.append(Column(float(gain), upper, is_integer))
        return len(self.columns) - 1


@dataclass(frozen=True, kw_only=True)
class Effort:
    """The search stops at the first of these limits."""

    seconds: float = 10
    gap: float = 0
    nodes: int | None = None  # of the search tree: unlike time, the same on every run


class Solution(NamedTuple):
    schedule: Schedule
    bound: float  # in dollars; infinite if none was proved in time


def require_solver() -> None:
    try:
        import highspy  # noqa: F401
    except ImportError as error:
        raise GridburstError(
            "Clearing needs the HiGHS solver. In Gridburst's checkout: pip install '.[market]'"
        ) from error


def solve(program: Program, start: Schedule, effort: Effort, until: float) -> Solution:
    """Improve on `start`, until a time on the monotonic clock."""
    scale = max(1, _LEAST_TOP_GAIN / (max(column.gain for column in program.columns) or 1))
    highs = _load(program, scale)
    choices = program.choices(start)
    highs.setSolution(len(choices), list(choices), list(choices.values()))
    highs.setOptionValue("mip_rel_gap", float(effort.gap))
    if effort.nodes is not None:
        highs.setOptionValue("mip_max_nodes", effort.nodes)
    highs.setOptionValue("time_limit", max(until - time.monotonic(), 0.0))
    highs.run()
    found, info = highs.getSolution(), highs.getInfo()
    proved = info.valid and found.value_valid and math.isfinite(info.mip_dual_bound)
    return Solution(
        program.schedule(found.col_value) if found.value_valid else start,
        info.mip_dual_bound / scale if proved else math.inf,
    )


def _load(program: Program, scale: float) -> "Highs":
    import highspy

    columns, rows, kinds = program.columns, program.rows, highspy.HighsVarType
    model = highspy.HighsLp()
    model.sense_ = highspy.ObjSense.kMaximize
    model.num_col_, model.num_row_ = len(columns), len(rows)
    model.col_cost_ = [column.gain * scale for column in columns]
    model.col_lower_ = [0.0] * len(columns)
    model.col_upper_ = [column.upper for column in columns]
    model.integrality_ = [
        kinds.kInteger if each.is_integer else kinds.kContinuous for each in columns
    ]
    model.row_lower_ = [0.0 if row.is_equality else -math.inf for row in rows]
    model.row_upper_ = [0.0] * len(rows)
    model.a_matrix_.format_ = highspy.MatrixFormat.kRowwise
    model.a_matrix_.start_ = list(accumulate((len(row.weights) for row in rows), initial=0))
    model.a_matrix_.index_ = [column for row in rows for column in row.weights]
    model.a_matrix_.value_ = [weight for row in rows for weight in row.weights.values()]
    highs = highspy.Highs()  # type: ignore[no-untyped-call]
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("threads", 1)
    highs.passModel(model)
    return highs
