"""The few numbers by which a replay is judged, and their spellings for people."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from gridburst.common.units import MICROS_PER_DOLLAR, Micros, Seconds, dollars, duration
from gridburst.sim.replay import Outcome


@dataclass(frozen=True, slots=True)
class Waits:
    mean: float
    median: Seconds
    p95: Seconds
    longest: Seconds

    @classmethod
    def of(cls, waits: Sequence[Seconds]) -> Self:
        ordered, count = sorted(waits), len(waits)
        mean = round(sum(ordered) / count, 1)
        return cls(mean, ordered[count // 2], ordered[int(0.95 * count)], ordered[-1])


@dataclass(frozen=True, slots=True)
class Figures:
    cost: Micros
    waits: Waits | None  # of the jobs that finished, if any did
    stranded: int
    interruptions: int
    nodes: int

    @classmethod
    def of(cls, outcome: Outcome) -> Self:
        return cls(
            outcome.cost,
            Waits.of(outcome.waits) if outcome.runs else None,
            len(outcome.stranded),
            len(outcome.interrupted),
            len(outcome.nodes),
        )

    def as_json(self) -> dict[str, Any]:
        return {
            "cost": dollars(self.cost),
            "mean_wait": self.waits and self.waits.mean,
            "p95_wait": self.waits and self.waits.p95,
            "max_wait": self.waits and self.waits.longest,
            "stranded": self.stranded,
            "interruptions": self.interruptions,
            "nodes": self.nodes,
        }


def money(amount: Micros) -> str:
    return f"${amount / MICROS_PER_DOLLAR:,.2f}"


def span(seconds: float) -> str:
    return duration(round(seconds))
