"""Time the launch of 1,000 nodes, and the joining of 500: `python -m benchmarks.burst`."""

import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import fleets
from gridburst.cluster.configuration import host_name
from gridburst.grid.cell import Cell
from gridburst.grid.hosts import Hosts
from gridburst.sandbox.layout import SUBNETS
from tests.e2e.sandbox import POOL, running_sandbox, settings_inside
from tests.world.world import World

NODES = 1000
HOSTS = 500
CALL_SECONDS = 2
"""That the stand-in for EC2 takes to answer a launch."""


class Unhurried(World):
    """The service's pauses and EC2's buckets follow the real clock."""

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def monotonic(self) -> float:
        return self.now + time.monotonic()


def main() -> None:
    from benchmarks.burst import join_and_remove  # under its own name, so the sandbox finds it

    with TemporaryDirectory() as folder:
        launch(Path(folder))
        with running_sandbox(Path(folder), quiet=True) as sandbox:
            sandbox.kill_service()
            times = {size: sandbox.call(join_and_remove, size) for size in (1, 10, HOSTS)}
    print(f"\n| {HOSTS} hosts, to a command | Admit | Remove |\n|---:|---:|---:|")
    for size, pair in times.items():
        cells = (f"{own:.2f} s ({own / one:.3f})" for own, one in zip(pair, times[1], strict=True))
        print(f"| {size} | {' | '.join(cells)} |")


def launch(folder: Path) -> None:
    world, answered_at = fleets.proven_site(folder, NODES, Unhurried), []

    def take_time(step: str) -> None:
        if step == "launched":
            time.sleep(CALL_SECONDS)
            answered_at.append(time.monotonic())

    world.on_step = take_time
    fleets.submit(world, NODES)
    began = time.monotonic()
    world.tick()
    print(
        f"{len(world.ec2.running()):,} nodes in {len(answered_at)} calls of {CALL_SECONDS} s, "
        f"{world.ec2.throttled} throttled. The last was answered "
        f"{answered_at[-1] - began:.1f} s after the tick began."
    )


def join_and_remove(size: int) -> tuple[float, float]:
    """Return the seconds to admit the hosts and to remove them, in batches of this size."""
    settings = settings_inside()
    hosts = Hosts(cell := Cell(settings.grid), settings.local_only)
    names = [host_name(str(each)) for subnet in SUBNETS for each in subnet.hosts()][-HOSTS:]
    batches: list[Sequence[str]] = [names[n : n + size] for n in range(0, HOSTS, size)]

    def known() -> int:
        return len({*names} & {*cell.names("-sel")})

    began = time.perf_counter()
    for batch in batches:
        hosts.create({name: {"slots": 2} for name in batch})
        hosts.admit(batch, POOL["name"])
    admitting = time.perf_counter() - began
    assert known() == cell.run("qstat", "-f").count("@ip-") == HOSTS
    began = time.perf_counter()
    hosts.close(names)
    for batch in batches:
        hosts.remove(batch, POOL["name"])
    removing = time.perf_counter() - began
    assert not known()
    return admitting, removing


if __name__ == "__main__":
    main()
