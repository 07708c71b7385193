"""What a kind of host offers: a local host as it stands, or any node of a pool."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gridburst.core.queue import Host
from gridburst.core.resources import LOCAL_ONLY
from gridburst.core.rules import QueueRules, Rules, host_group
from gridburst.core.settings import Grid, Pool
from gridburst.core.spot import longest_worthwhile
from gridburst.core.units import Seconds


@dataclass(frozen=True, slots=True, eq=False)
class Platform:
    host: str  # its name, or a pool's host group
    slots: int
    values: Mapping[str, str]
    queues: Sequence[QueueRules]


@dataclass(frozen=True, slots=True, eq=False)
class PoolPlatform(Platform):
    pool: Pool
    longest: Seconds | None  # the run time beyond which on-demand nodes are the better buy


def local_platform(name: str, host: Host, grid: Grid) -> Platform:
    slots = host.free_slots + host.used_slots
    return Platform(name, slots, host.values, [QueueRules(queue) for queue in grid.queues])


def pool_platforms(pools: Sequence[Pool], rules: Rules, grid: Grid) -> list[PoolPlatform]:
    """Their `values` are the ones that each new execution host is given."""
    platforms = []
    for pool in pools:
        values = {LOCAL_ONLY: "false"}
        if pool.memory:
            values |= dict.fromkeys(grid.memory_resources, f"{pool.memory // 2**20}M")
        if (longest := longest_worthwhile(pool, pools)) is not None:
            values["h_rt"] = str(longest)  # on a host this only steers; a queue's limit would kill
        defined = {name: value for name, value in values.items() if name in rules.complexes}
        queues = rules.queues.get(pool.name) or [QueueRules(queue) for queue in grid.queues]
        group = host_group(pool.name)
        platforms.append(
            PoolPlatform(group, pool.slots, defined | pool.resources, queues, pool, longest)
        )
    return platforms
