"""Replay traces under caps that bind: `python -m benchmarks.capped SITE.toml TRACE:CAP …`.

Each trace is replayed with its requested times as `h_rt` (never below the run time), and with
none, beside a peer that is held to the cap by a limit on its slots. Nobody approves anything.
"""

import argparse
import sys
import time
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean

from benchmarks.cost import hosts_for_mean_load, table
from gridburst.common.errors import GridburstError
from gridburst.common.settings import Settings
from gridburst.common.units import micros
from gridburst.sim.figures import Figures, money
from gridburst.sim.policies import make_policy
from gridburst.sim.reading import read_trace
from gridburst.sim.replay import replay
from gridburst.sim.scenario import load_scenario, runnable
from gridburst.sim.timeline import dearest_period
from gridburst.sim.trace import Trace

HEADER = ("Trace", "Cap", "Peer's wait", "Wait", "Ratio", "Cut short", "Cost", "CPU seconds")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", type=Path)
    parser.add_argument("cases", nargs="+", metavar="TRACE:CAP")
    options = parser.parse_args()
    slots = load_scenario(options.site).simulation.local_slots_per_host
    rows, ratios = {True: [], False: []}, {True: [], False: []}
    for path, _, cap in (case.rpartition(":") for case in options.cases):
        trace = read_trace(Path(path))
        settings = load_scenario(
            options.site, local_hosts=hosts_for_mean_load(trace, slots), cap=cap
        )
        trace = runnable(trace, settings)
        peer, _ = measure("slot-limit", trace, settings)
        for has_limits in (True, False):
            ours, seconds = measure("gridburst", with_limits(trace, has_limits), settings)
            ratios[has_limits].append(ratio := ours.waits.mean / peer.waits.mean)
            waits = [f"{each.waits.mean:,.0f} s" for each in (peer, ours)]
            figures = [f"{ratio:.3f}", str(ours.interruptions), money(ours.cost), f"{seconds:.0f}"]
            rows[has_limits].append(
                [Path(path).name.partition(".")[0], f"${cap}", *waits, *figures]
            )
    for has_limits, title in ((True, "With h_rt"), (False, "With none")):
        mean = [
            "Geometric mean",
            "",
            "",
            "",
            f"{geometric_mean(ratios[has_limits]):.3f}",
            "",
            "",
            "",
        ]
        table(title, HEADER, [*rows[has_limits], mean])


def with_limits(trace: Trace, has_limits: bool) -> Trace:
    def limit(record):
        asked = record.job.time_limit
        return max(asked, record.runtime) if asked and has_limits else None

    jobs = (each._replace(job=replace(each.job, time_limit=limit(each))) for each in trace.records)
    return replace(trace, records=list(jobs))


def measure(policy: str, trace: Trace, settings: Settings) -> tuple[Figures, float]:
    """Replay a trace. Exit if a job never finished or the cap was passed: waits would mislead."""
    began = time.process_time()
    outcome = replay(trace, settings, make_policy(policy, settings, trace.origin))
    seconds = time.process_time() - began
    dearest = dearest_period(outcome, settings.budget.period, trace.origin)
    if outcome.stranded or dearest > micros(settings.budget.cap):
        sys.exit(
            f"{policy} stranded {len(outcome.stranded)} jobs, and a period cost {money(dearest)}."
        )
    return Figures.of(outcome), seconds


if __name__ == "__main__":
    try:
        main()
    except GridburstError as error:
        sys.exit(str(error))
