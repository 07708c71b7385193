"""Replay pipelines, each stage submitted once the last has ended: `python -m benchmarks.pipeline`.

The settings are the defaults, with no local slots, and nodes that boot in three minutes.
"""

import argparse
import random
from statistics import fmean

from gridburst.common.settings import Settings
from gridburst.common.units import MICROS_PER_DOLLAR, MINUTE, Seconds
from gridburst.config import validate
from gridburst.sim.policies import make_policy
from gridburst.sim.replay import replay
from gridburst.sim.trace import UNDATED, Job, Recorded, Trace

STAGES = 10
SITE = {
    "budget": {"cap": 1000},
    "simulation": {"boot_time": "3m", "local_hosts": 0},
    "pool": [{"name": "p", "instance_type": "c7a.large", "slots": 2, "price_per_hour": "0.10439"}],
}
ROWS = {
    "gridburst": ("gridburst", {}),
    **{
        f"  idle_time {each}": ("gridburst", {"idle_time": each})
        for each in ("0s", "1m", "3m", "5m")
    },
    "  interval 10s": ("gridburst", {"interval": "10s"}),
    "cyclecloud": ("cyclecloud", {}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pipelines", type=int, default=20)
    seeds = range(parser.parse_args().pipelines)
    for title, (policy, scaling) in ROWS.items():
        settings = validate(SITE | {"scaling": scaling}, None)
        seconds, dollars = zip(*(run(seed, policy, settings) for seed in seeds), strict=True)
        print(f"{title:16} {fmean(seconds) / MINUTE:6.1f} minutes  ${fmean(dollars):.4f}")


def run(seed: int, policy: str, settings: Settings) -> tuple[Seconds, float]:
    """Return a pipeline's time and cost. Each replay shows when the next stage is submitted."""
    rng, records, submit = random.Random(seed), list[Recorded](), 0
    width = rng.choice([2, 4, 8, 16])
    for stage in range(STAGES):
        runtime = rng.randint(2 * MINUTE, 20 * MINUTE)
        for task in range(width):
            job = Job(f"{stage}.{task}", submit, 1, "ann", f"stage{stage}", time_limit=3600)
            records.append(Recorded(job, runtime))
        outcome = replay(Trace(records), settings, make_policy(policy, settings, UNDATED))
        end = max(each.end for each in outcome.runs)
        submit = end + rng.randint(5, 90)
    return end, outcome.cost / MICROS_PER_DOLLAR


if __name__ == "__main__":
    main()
