"""All the replays behind one `gridburst simulate`, and what they found."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from gridburst.common.settings import Settings
from gridburst.common.units import counted
from gridburst.sim.cluster import MOST_INTERRUPTIONS
from gridburst.sim.comparison import Alternative, Result, Variant, as_configured, compare
from gridburst.sim.figures import Figures, money, span
from gridburst.sim.policies import make_policy
from gridburst.sim.realism import Realism, check_realism
from gridburst.sim.replay import Outcome, replay
from gridburst.sim.spending import dearest_period
from gridburst.sim.trace import Trace

KNOW_THE_CAP = ("gridburst", "poster")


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
        """What would mislead someone who read the headline alone."""
        warnings = []
        if not self.settings.pools:
            warnings.append("The settings have no [[pool]], so nothing can be bought.")
        elif self.policy in KNOW_THE_CAP and not self.settings.budget.cap:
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
    progress: Callable[[Variant, int], None] = lambda variant, finished_jobs: None,
) -> Study:
    # Only figures are kept, since a large trace's schedules would not all fit in memory.
    results: dict[Variant, Result] = {}

    def run(variant: Variant) -> Outcome:
        varied = variant.applied_to(settings)
        chosen = make_policy(variant.policy, varied, trace.origin)
        outcome = replay(trace, varied, chosen, partial(progress, variant))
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
