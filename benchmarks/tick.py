"""Time whole ticks under load, as a part of the default interval: `python -m benchmarks.tick`.

One runs on a real Grid Engine with a long queue, and the others on the in-memory cloud and cluster
with a large fleet. The stand-ins' own time is included.
"""

import getpass
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import long_ledger
from gridburst.autoscaler.tick import Controller
from gridburst.common.settings import Scaling
from gridburst.grid.script import Submission
from gridburst.site import Site
from tests.e2e.sandbox import running_sandbox, settings_inside
from tests.world.world import POOL, World

JOBS = 10_000
NODES = 1_000


def main() -> None:
    from benchmarks.tick import long_queue  # under its own name, so that the sandbox finds it

    with TemporaryDirectory() as folder:
        ageing = long_ledger.compare(Path(folder))
        rows = large_fleet(Path(folder))
        settings = {"scaling": {"interval": "1h", "shadow": True}, "jobs": {"allow_root": True}}
        with running_sandbox(Path(folder), quiet=True, **settings) as sandbox:
            rows |= sandbox.call(long_queue)
    print("| Tick | Seconds | Part of the interval |\n|---|---:|---:|")
    for name, seconds in rows.items():
        print(f"| {name} | {seconds:.1f} | {seconds / Scaling().interval:.1%} |")
    print(
        f"\n| CPU time of | No ledger | {long_ledger.ROWS:,} rows | Ratio |\n|---|---:|---:|---:|"
    )
    for name, (new, old) in ageing.items():
        print(f"| {name} | {new * 1000:.0f} ms | {old * 1000:.0f} ms | {old / new:.2f} |")


def large_fleet(folder: Path) -> dict[str, float]:
    pool = POOL | {"max_nodes": NODES}
    world = World({"state_dir": str(folder)}, pool=[pool], budget={"cap": 10**5})
    world.grid.qsub()  # proves the image, so that launches are not held to ten
    world.run_until(world.settled)
    world.grid.qsub(2 * NODES, runtime=3000, h_rt=3600)
    launching = max(timed(world.tick) for _ in range(NODES // 100))
    world.run_until(lambda: all(job.running for job in world.grid.queued()))
    world.run(60)
    assert len(world.ec2.running()) == NODES
    world.now += 60
    return {
        f"launching 100 nodes, on the way to {NODES:,}": launching,
        f"{NODES:,} busy nodes": timed(world.tick),
    }


def long_queue() -> dict[str, float]:
    site = Site.open(settings_inside())
    user, job = getpass.getuser(), Submission("", "#$ -l h_rt=600", "/", "j", [], {})
    understood = site.grid.verify(user, job)
    for _ in range(JOBS):
        site.grid.submit(user, job, understood)
    controller = Controller(site)
    return {
        f"{JOBS:,} waiting jobs, all new": timed(controller.tick),
        f"{JOBS:,} waiting jobs, seen before": timed(controller.tick),
    }


def timed(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


if __name__ == "__main__":
    main()
