"""Choosing winners as a mixed-integer program.

Units of a good are interchangeable, so the program only balances each good's demand against its
sales. Pairing buyers with sellers inside it would take thirty times the variables.
"""

from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from gridburst.market.auction.orders import Buy, Item
from gridburst.market.auction.outcome import Good
from gridburst.market.auction.supply import Schedule, Supply


class Column(NamedTuple):
    gain: float
    upper: float
    whole: bool


class Row(NamedTuple):
    """The weighted sum of some columns is zero, or at most zero."""

    weights: dict[int, float]
    exact: bool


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
            sales = {
                self._column(-sell.unit_price, float(sell.quantity), whole=False): -1.0
                for sell in supply.curve(*good).sells
            }
            self.rows.append(Row(demand | sales, exact=True))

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
        """The values of the whole-number columns that stand for a schedule."""
        values = {at: 0.0 for at, column in enumerate(self.columns) if column.whole}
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
            self.rows.append(Row(count, exact=True))
            if item.runs_needed > 1:
                # Whole numbers imply these, but they tighten the bound that fractions give.
                self.rows += [Row({each: 1, wins: -1}, exact=False) for each in runs.values()]
        for run, column in runs.items():
            for slot in run:
                self._demand[Good(item.service, slot)][column] += float(item.quantity)
        return runs

    def _column(self, gain: Decimal, upper: float = 1, *, whole: bool = True) -> int:
        self.columns.append(Column(float(gain), upper, whole))
        return len(self.columns) - 1
