"""What a kind of host offers: a local host as it stands, or any node of a pool."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from gridburst.cluster.complexes import amount, is_built_in
from gridburst.cluster.configuration import ClusterConfig, QueueConfig, host_group
from gridburst.cluster.queue import Host, Queue
from gridburst.cluster.runtimes import LONGEST_PLANNED
from gridburst.common.pools import LOCAL_ONLY, ORDINARY, Pool
from gridburst.common.settings import Grid
from gridburst.common.units import Seconds

_HOPELESS = 50.0
_ACCELERATOR = re.compile("gpu|cuda|fpga", re.IGNORECASE)
_ACCELERATED_FAMILY = re.compile(r"(p|g|gr|f|inf|trn|dl|vt)\d")


@dataclass(frozen=True, slots=True, eq=False)
class HostType:
    host: str  # its name, or a pool's host group
    slots: int
    values: Mapping[str, str]
    queues: Sequence[QueueConfig]
    shared_slots: int | None  # that are left to all of a local host's queues together


@dataclass(frozen=True, slots=True, eq=False)
class PoolHostType(HostType):
    pool: Pool
    longest: Seconds | None  # the run time beyond which on-demand nodes are the better buy
    only_for: frozenset[str] | None  # of which a job must ask for one; None if it takes any job


def local_host_type(name: str, host: Host, queues: Iterable[str]) -> HostType:
    """Describe a local host as one, in the queues that nodes join too. Forecasts use this."""
    slots = host.free_slots + host.used_slots
    return HostType(name, slots, host.values, [QueueConfig(queue) for queue in queues], None)


def local_instance(name: str, host: Host, queue: str, config: ClusterConfig) -> HostType:
    """Describe one queue of a local host, as it stands."""
    rules, offer = config.local_queues.get((queue, name)) or QueueConfig(queue), host.offers[queue]
    slots = max(offer.free_slots + host.used_slots, 0)
    return HostType(name, slots, offer.values, [rules], host.slots_left)


def pool_host_types(pools: Sequence[Pool], config: ClusterConfig, grid: Grid) -> list[PoolHostType]:
    """Describe each pool's nodes, with the `values` that a new execution host is given."""
    host_types = []
    for pool in pools:
        values = {LOCAL_ONLY: "false"}
        if pool.memory:
            values |= dict.fromkeys(grid.memory_resources, f"{pool.memory // 2**20}M")
        if pool.gpus:
            values[grid.gpu_resource] = str(pool.gpus)
        if (longest := longest_worthwhile(pool, pools)) is not None:
            values["h_rt"] = str(longest)  # on a host this only steers; a queue's limit would kill
        defined = {name: value for name, value in values.items() if name in config.complexes}
        queues = config.queues.get(pool.name) or [*map(QueueConfig, grid.queues_of(pool))]
        group, values = host_group(pool.name), defined | pool.resources
        if (only_for := _only_for(pool, values, grid)) is not None and ORDINARY in config.complexes:
            values[ORDINARY] = "false"
        host_types.append(
            PoolHostType(group, pool.slots, values, queues, None, pool, longest, only_for)
        )
    return host_types


def _only_for(pool: Pool, values: Mapping[str, str], grid: Grid) -> frozenset[str] | None:
    """By default a pool with accelerators is only for jobs that ask for something of its own."""
    if pool.only_for is not None:
        return frozenset(pool.only_for) or None
    scarce = {name for name in values if _ACCELERATOR.search(name) and amount(values[name]) != 0}
    scarce |= {grid.gpu_resource} if pool.gpus else set()
    if scarce or (pool.queues and _ACCELERATED_FAMILY.match(pool.instance_type)):
        return frozenset(scarce | {name for name in pool.resources if not is_built_in(name)})
    return None


def rework(pool: Pool, runtime: Seconds) -> float:
    """Return the expected time paid for, as a multiple of one uninterrupted run."""
    if not (pool.spot and runtime):
        return 1.0
    interruptions = min(runtime / pool.spot_lifetime, _HOPELESS)
    return math.expm1(interruptions) / interruptions


def longest_worthwhile(pool: Pool, pools: Sequence[Pool]) -> Seconds | None:
    """Return the run time at which a spot slot costs as much as a similar on-demand one."""
    rivals = [each for each in pools if each.price_per_hour and not each.spot]
    if not (pool.spot and pool.price_per_hour and rivals):
        return None
    rival = min(
        rivals,
        key=lambda each: (each.instance_type != pool.instance_type, _slot_price(each)),
    )
    saving = _slot_price(rival) / _slot_price(pool)
    runtime = bisect_left(range(LONGEST_PLANNED), saving, key=lambda each: rework(pool, each))
    return runtime if runtime < LONGEST_PLANNED else None


def spot_users(queue: Queue) -> frozenset[str]:
    """Return the users whose waiting jobs can all rerun. A host can bar users, but not jobs."""
    owners = {work.request.owner for work in queue.pending}
    at_risk = {work.request.owner for work in queue.pending if work.job not in queue.rerunnable}
    return frozenset(owners - at_risk)


def _slot_price(pool: Pool) -> float:
    return float(pool.price_per_hour) / pool.slots
