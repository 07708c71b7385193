"""Solve a program with HiGHS, which is imported only when a book needs it."""

import math
import time
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

from gridburst.common.errors import GridburstError
from gridburst.market.auction.program import Program
from gridburst.market.auction.supply import Schedule

if TYPE_CHECKING:
    from highspy import Highs

_LEAST_TOP_GAIN = 1000
"""HiGHS's tolerances are near a millionth, so a book of tiny values is scaled up to this."""


@dataclass(frozen=True, kw_only=True)
class Effort:
    """The search stops at the first of these limits."""

    seconds: float = 10
    gap: float = 0
    nodes: int | None = None  # of the search tree: unlike time, the same on every run


class Solution(NamedTuple):
    schedule: Schedule
    bound: float  # in dollars; infinite if none was proved in time


def solve(program: Program, start: Schedule, effort: Effort, began: float) -> Solution:
    """Improve on `start`. Time counts from `began`, on the monotonic clock."""
    scale = max(1, _LEAST_TOP_GAIN / max(column.gain for column in program.columns))
    highs = _load(program, scale)
    choices = program.choices(start)
    highs.setSolution(len(choices), list(choices), list(choices.values()))
    highs.setOptionValue("mip_rel_gap", float(effort.gap))
    if effort.nodes is not None:
        highs.setOptionValue("mip_max_nodes", effort.nodes)
    highs.setOptionValue("time_limit", max(began + effort.seconds - time.monotonic(), 0.0))
    highs.run()
    found, info = highs.getSolution(), highs.getInfo()
    proved = info.valid and found.value_valid and math.isfinite(info.mip_dual_bound)
    return Solution(
        program.schedule(found.col_value) if found.value_valid else start,
        info.mip_dual_bound / scale if proved else math.inf,
    )


def _load(program: Program, scale: float) -> "Highs":
    try:
        import highspy
    except ImportError as error:
        raise GridburstError(
            "Clearing needs the HiGHS solver. In Gridburst's checkout: pip install '.[market]'"
        ) from error

    columns, rows, kinds = program.columns, program.rows, highspy.HighsVarType
    model = highspy.HighsLp()
    model.sense_ = highspy.ObjSense.kMaximize
    model.num_col_, model.num_row_ = len(columns), len(rows)
    model.col_cost_ = [column.gain * scale for column in columns]
    model.col_lower_ = [0.0] * len(columns)
    model.col_upper_ = [column.upper for column in columns]
    model.integrality_ = [kinds.kInteger if each.whole else kinds.kContinuous for each in columns]
    model.row_lower_ = [0.0 if row.exact else -math.inf for row in rows]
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
