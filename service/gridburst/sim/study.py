"""Run the replay of `gridburst simulate`, and compare other policies, caps and waits."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any, Literal, NamedTuple

from gridburst.common.settings import Settings
from gridburst.common.units import (
    HOUR,
    MICROS_PER_DOLLAR,
    MINUTE,
    Micros,
    Seconds,
    counted,
    dollars,
    duration,
    micros,
)
from gridburst.sim.cluster import MOST_INTERRUPTIONS
from gridburst.sim.figures import Figures, Realism, check_realism, money, span
from gridburst.sim.policies import POLICIES, make_policy
from gridburst.sim.replay import Outcome, replay
from gridburst.sim.timeline import dearest_period
from gridburst.sim.trace import Trace

MAX_WAITS: tuple[Seconds, ...] = (0, 15 * MINUTE, HOUR, 4 * HOUR)
CAP_PERCENTAGES = (25, 50, 75)  # of what the dearest budget period costs with no cap
NO_CAP: Micros = 10**9 * MICROS_PER_DOLLAR  # the most that the settings allow

_ROUND_TENTHS = (10, 15, 20, 25, 30, 40, 50, 60, 80)

CAPPED_POLICIES = ("gridburst", "poster", "slot-limit")


class Variant(NamedTuple):
    policy: str
    cap: Micros
    max_wait: Seconds

    def applied_to(self, settings: Settings) -> Settings:
        budget = settings.budget.model_copy(update={"cap": Decimal(dollars(self.cap))})
        scaling = settings.scaling.model_copy(update={"max_wait": self.max_wait})
        return settings.model_copy(update={"budget": budget, "scaling": scaling})


class Result(NamedTuple):
    figures: Figures
    dearest_period: Micros


@dataclass(frozen=True, slots=True)
class Alternative:
    varies: Literal["policy", "cap", "max_wait"]
    variant: Variant
    figures: Figures

    @property
    def label(self) -> str:
        policy, cap, max_wait = self.variant
        if self.varies == "cap":
            return "no cap" if cap == NO_CAP else f"cap {money(cap).removesuffix('.00')}"
        return f"max_wait {duration(max_wait)}" if self.varies == "max_wait" else policy

    def as_json(self) -> dict[str, Any]:
        policy, cap, max_wait = self.variant
        settings = {"cap": None if cap == NO_CAP else dollars(cap), "max_wait": max_wait}
        head = {"varies": self.varies, "policy": policy, "settings": settings}
        return head | self.figures.as_json()


def as_configured(policy: str, settings: Settings) -> Variant:
    return Variant(policy, micros(settings.budget.cap), settings.scaling.max_wait)


def compare(settings: Settings, run: Callable[[Variant], Result]) -> list[Alternative]:
    """Replay the alternatives, each of which changes one thing in the configured `gridburst`."""
    ours = as_configured("gridburst", settings)
    caps = {ours.cap, NO_CAP, *caps_to_try(run(ours._replace(cap=NO_CAP)).dearest_period)}
    policies = [ours._replace(policy=policy) for policy in POLICIES]
    by_cap = [ours._replace(cap=cap) for cap in sorted(caps)]
    by_wait = [ours._replace(max_wait=wait) for wait in sorted({ours.max_wait, *MAX_WAITS})]
    return [
        *(Alternative("policy", each, run(each).figures) for each in policies),
        *(Alternative("cap", each, run(each).figures) for each in by_cap),
        *(Alternative("max_wait", each, run(each).figures) for each in by_wait),
    ]


def caps_to_try(uncapped: Micros) -> set[Micros]:
    """Return round caps near some shares of the uncapped spend, and the first that covers it."""
    if not uncapped:
        return set()
    round_caps = [tenths * 10**power for power in range(4, 14) for tenths in _ROUND_TENTHS]
    shares = [uncapped * percentage // 100 for percentage in CAP_PERCENTAGES]
    nearest = {min((abs(cap - share), cap) for cap in round_caps)[1] for share in shares}
    return nearest | {next((cap for cap in round_caps if cap >= uncapped), NO_CAP)}


@dataclass(frozen=True, slots=True)
class Study:
    trace: Trace
    settings: Settings
    policy: str
    outcome: Outcome
    figures: Figures
    realism: Realism | None
    comparison: Sequence[Alternative]

    @property
    def skipped_by_reason(self) -> dict[str, int]:
        return dict(Counter(row.reason for row in self.trace.skipped).most_common())

    @property
    def headline(self) -> str:
        jobs, waits = counted(len(self.trace.records), "job"), self.figures.waits
        cost = (
            f"Under {self.policy}, {jobs} would have cost {money(self.figures.cost)} in the cloud"
        )
        if not waits:
            return f"{cost}, and none would have finished."
        return (
            f"{cost} and waited {span(waits.mean)} on average: 95% of them {span(waits.p95)} or "
            f"less, and none over {span(waits.longest)}."
        )

    @property
    def warnings(self) -> list[str]:
        """Return the caveats without which the headline would mislead."""
        warnings = []
        if not self.settings.pools:
            warnings.append("The settings have no [[pool]], so nothing can be bought.")
        elif self.policy in CAPPED_POLICIES and not self.settings.budget.cap:
            warnings.append("The cap is $0, so nothing is bought. Set budget.cap, or give --cap.")
        if stranded := self.figures.stranded:
            causes = "no node that fits was bought"
            if self.figures.interruptions >= MOST_INTERRUPTIONS:
                causes += f", or the job was given up after {MOST_INTERRUPTIONS} interruptions"
            warnings.append(
                f"{counted(stranded, 'job')} never finished (stranded): {causes}. "
                "The waits leave such jobs out."
            )
        if interruptions := self.figures.interruptions:
            warnings.append(
                f"Jobs lost their node {counted(interruptions, 'time')}. The lost time is paid "
                "for, and a job counts as waiting until its last start."
            )
        return warnings

    def as_json(self) -> dict[str, Any]:
        value = {
            "policy": self.policy,
            "jobs": len(self.trace.records),
            "skipped": len(self.trace.skipped),
            **self.figures.as_json(),
            "skipped_by_reason": self.skipped_by_reason,
            "local_only_check": self.realism and self.realism.as_json(),
        }
        comparison = [each.as_json() for each in self.comparison]
        return value | {"comparison": comparison} if comparison else value


def run_study(
    trace: Trace,
    settings: Settings,
    policy: str,
    with_comparison: bool,
    progress: Callable[..., None] = lambda **update: None,
) -> Study:
    # Only figures are kept, since a large trace's schedules would not all fit in memory.
    results: dict[Variant, Result] = {}

    def run(variant: Variant) -> Outcome:
        varied = variant.applied_to(settings)
        chosen = make_policy(variant.policy, varied, trace.origin)
        show = partial(progress, description=f"Replay {len(results) + 1}: {variant.policy}")
        outcome = replay(trace, varied, chosen, lambda finished: show(completed=finished))
        dearest = dearest_period(outcome, settings.budget.period, trace.origin)
        results[variant] = Result(Figures.of(outcome), dearest)
        return outcome

    def result(variant: Variant) -> Result:
        if variant not in results:
            run(variant)
        return results[variant]

    outcome = run(asked := as_configured(policy, settings))
    realism = None
    if any(record.wait is not None for record in trace.records):
        local_only = as_configured("local-only", settings)
        realism = check_realism(trace, outcome if asked == local_only else run(local_only))
    comparison = compare(settings, result) if with_comparison else []
    return Study(trace, settings, policy, outcome, results[asked].figures, realism, comparison)
