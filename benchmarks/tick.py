"""Time whole ticks under load: `python -m benchmarks.tick`.

Two run on the in-memory cloud and cluster, whose own time is included, at two sizes. The others run
on a real Grid Engine with a long queue.
"""

import getpass
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import fleets
from gridburst.autoscaler.tick import Controller
from gridburst.common.units import MINUTE
from gridburst.grid.script import Submission
from gridburst.site import Site
from tests.e2e.sandbox import running_sandbox, settings_inside
from tests.world.world import World

SIZES = (1000, 10_000)
WAITING_PER_NODE = 10
NEW_JOBS_PER_TICK = 10_000
TICKS = 5
REAL_JOBS = 10_000


def main() -> None:
    from benchmarks.tick import long_queue  # under its own name, so that the sandbox finds it

    with TemporaryDirectory() as folder:
        compare_sizes(Path(folder))
        settings = {"scaling": {"interval": "1h", "shadow": True}, "jobs": {"allow_root": True}}
        with running_sandbox(Path(folder), quiet=True, **settings) as sandbox:
            new, seen = sandbox.call(long_queue)
    print(f"\n{REAL_JOBS:,} waiting in a real Grid Engine: {new:.1f} s if new, then {seen:.1f} s")


def compare_sizes(folder: Path) -> None:
    print("| Busy nodes | Waiting jobs | CPU seconds | Ratio |\n|---:|---:|---:|---:|")
    means = []
    for nodes in SIZES:
        world = crowded_site(folder / str(nodes), nodes)
        means.append(statistics.mean(next_tick(world) for _ in range(TICKS)))
        assert len(world.ec2.running()) == nodes and not world.status().alarms
        figures = f"{means[-1]:.2f} | {means[-1] / means[0]:.1f}"
        print(f"| {nodes:,} | {WAITING_PER_NODE * nodes:,} | {figures} |", flush=True)
        world.close()


def crowded_site(folder: Path, nodes: int) -> World:
    world = fleets.proven_site(folder, nodes)
    fleets.submit(world, nodes)
    fleets.fill(world, nodes)
    fleets.submit(world, WAITING_PER_NODE * nodes)
    for _ in range(len(world.grid.queued()) // NEW_JOBS_PER_TICK + 1):
        next_tick(world)
    return world


def next_tick(world: World) -> float:
    world.now += MINUTE
    world.beat(*world.ec2.running())
    return fleets.cpu_seconds(world.tick)


def long_queue() -> list[float]:
    site = Site.open(settings_inside())
    user, job = getpass.getuser(), Submission("", "#$ -l h_rt=600", "/", "j", [], {})
    understood = site.grid.verify(user, job)
    for _ in range(REAL_JOBS):
        site.grid.submit(user, job, understood)
    controller, seconds = Controller(site), []
    for _ in range(2):
        began = time.perf_counter()
        controller.tick()
        seconds.append(time.perf_counter() - began)
    return seconds


if __name__ == "__main__":
    main()
