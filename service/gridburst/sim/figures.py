"""A replay's cost and waits, and how closely a local-only replay matches the recorded waits."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

from gridburst.common.units import MICROS_PER_DOLLAR, MINUTE, Micros, Seconds, dollars, duration
from gridburst.sim.replay import Outcome
from gridburst.sim.trace import Trace

CLOSE_FACTOR = 1.5
CLOSE_SECONDS = MINUTE  # a real scheduler's own delay, which the model leaves out

Verdict = Literal["close", "shorter", "longer", "mixed"]

_ADVICE: dict[Verdict, str] = {
    "close": (
        "Without the cloud, the model's waits are close to the recorded ones (within a factor of "
        f"{CLOSE_FACTOR}, or a minute), so its figures are a fair guide."
    ),
    "shorter": (
        "Without the cloud, the model's waits are much shorter than the recorded ones. The real "
        "cluster was smaller than the one set here, or held jobs back for what the model leaves "
        "out: memory, licences, quotas, holds, or jobs missing from the trace. The real bill may "
        "be higher. Use the figures to rank the choices, not as a forecast."
    ),
    "longer": (
        "Without the cloud, the model's waits are much longer than the recorded ones. The real "
        "cluster was probably larger than the one set here. Unless you meant to try a smaller "
        "one, raise --local-hosts, or the bill is overstated."
    ),
    "mixed": (
        "Without the cloud, some of the model's waits are much longer than the recorded ones and "
        "some much shorter. The real scheduler probably ran jobs in another order, by priority or "
        "fair share. Trust the costs more than the waits."
    ),
}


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


@dataclass(frozen=True, slots=True)
class Realism:
    jobs: int
    recorded: Waits
    replayed: Waits

    @property
    def verdict(self) -> Verdict:
        real, model = self.recorded, self.replayed
        pairs = [(real.mean, model.mean), (real.median, model.median), (real.p95, model.p95)]
        longer = any(_far_above(replayed, recorded) for recorded, replayed in pairs)
        shorter = any(_far_above(recorded, replayed) for recorded, replayed in pairs)
        if longer:
            return "mixed" if shorter else "longer"
        return "shorter" if shorter else "close"

    @property
    def advice(self) -> str:
        return _ADVICE[self.verdict]

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"verdict": self.verdict}


def check_realism(trace: Trace, local_only: Outcome) -> Realism | None:
    """Compare recorded and local-only waits, over the jobs that have both. None if no job has."""
    recorded = {job: wait for job, _, wait in trace.records if wait is not None}
    if not (runs := [run for run in local_only.runs if run.job in recorded]):
        return None
    return Realism(
        len(runs),
        Waits.of([recorded[run.job] for run in runs]),
        Waits.of([run.start - run.job.submit for run in runs]),
    )


def _far_above(wait: float, other: float) -> bool:
    return wait > max(other * CLOSE_FACTOR, other + CLOSE_SECONDS)
