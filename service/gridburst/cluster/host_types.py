"""What a kind of host offers: a local host as it stands, or any node of a pool."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gridburst.cluster.configuration import ClusterConfig, QueueConfig, host_group
from gridburst.cluster.queue import Host
from gridburst.cluster.spot import longest_worthwhile
from gridburst.common.settings import LOCAL_ONLY, Grid, Pool
from gridburst.common.units import Seconds


@dataclass(frozen=True, slots=True, eq=False)
class HostType:
    host: str  # its name, or a pool's host group
    slots: int
    values: Mapping[str, str]
    queues: Sequence[QueueConfig]


@dataclass(frozen=True, slots=True, eq=False)
class PoolHostType(HostType):
    pool: Pool
    longest: Seconds | None  # the run time beyond which on-demand nodes are the better buy


def local_host_type(name: str, host: Host, grid: Grid) -> HostType:
    slots = host.free_slots + host.used_slots
    return HostType(name, slots, host.values, [QueueConfig(queue) for queue in grid.queues])


def pool_host_types(pools: Sequence[Pool], config: ClusterConfig, grid: Grid) -> list[PoolHostType]:
    """Their `values` are the ones that each new execution host is given."""
    host_types = []
    for pool in pools:
        values = {LOCAL_ONLY: "false"}
        if pool.memory:
            values |= dict.fromkeys(grid.memory_resources, f"{pool.memory // 2**20}M")
        if (longest := longest_worthwhile(pool, pools)) is not None:
            values["h_rt"] = str(longest)  # on a host this only steers; a queue's limit would kill
        defined = {name: value for name, value in values.items() if name in config.complexes}
        queues = config.queues.get(pool.name) or [QueueConfig(queue) for queue in grid.queues]
        group = host_group(pool.name)
        host_types.append(
            PoolHostType(group, pool.slots, defined | pool.resources, queues, pool, longest)
        )
    return host_types
