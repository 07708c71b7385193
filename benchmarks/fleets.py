"""Large sites on the in-memory cloud and cluster, for the benchmarks to share."""

import gc
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gridburst.cloud.limits import LAUNCHED_INSTANCES
from gridburst.common.units import DAY
from tests.world.world import POOL, World

USERS = [f"user{number}" for number in range(200)]
REFILL_SECONDS = LAUNCHED_INSTANCES.burst // LAUNCHED_INSTANCES.per_second

gc.set_threshold(20_000)  # as the `gridburst` command does


def proven_site(
    folder: Path,
    nodes: int,
    kind: type[World] = World,
    database: str | None = None,
    spot: bool = False,
    **settings: Any,
) -> World:
    """A site with 200 users' budgets, whose image has run a job, and so may launch at full rate."""
    world = kind(
        {"state_dir": str(folder), "database": database},
        pool=[POOL | {"max_nodes": nodes, "spot": spot}],
        budget={"cap": 10**8, "period": "month", "users": {user: {"cap": 10**6} for user in USERS}},
        **settings,
    )
    world.ec2.subnet_size = 2**14
    world.grid.qsub(rerun=True)
    world.run_until(world.settled)
    return world


def submit(world: World, jobs: int, runtime: int = DAY) -> None:
    """Queue jobs that each fill a node, for the users in turn."""
    for number in range(jobs):
        owner, project = USERS[number % len(USERS)], f"project{number % 20}"
        traits = {"slots": 2, "runtime": runtime, "h_rt": runtime + 60, "rerun": True}
        world.grid.qsub(owner=owner, project=project, **traits)


def fill(world: World, nodes: int) -> None:
    """Go on until so many nodes are busy, and skip the waits for EC2's allowance."""
    while len(world.ec2.running()) < nodes:
        world.now += REFILL_SECONDS
        world.beat(*world.ec2.running())
        world.tick()
        world.now += world.boot_seconds
        world.beat(*world.ec2.running())
    world.run_until(lambda: sum(job.running for job in world.grid.queued()) == nodes)


def cpu_seconds(action: Callable[..., object], *arguments: object) -> float:
    began = time.process_time()
    action(*arguments)
    return time.process_time() - began
