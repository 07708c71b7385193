"""The free slots that waiting tasks can count on."""

from collections.abc import Mapping, Sequence
from itertools import islice

from gridburst.core.demand import Demand
from gridburst.core.leases import Leases, Tenancy
from gridburst.core.needs import Matcher
from gridburst.core.platforms import PoolPlatform, local_platform
from gridburst.core.purchases import Supply
from gridburst.core.rooms import Rooms
from gridburst.core.settings import Grid
from gridburst.core.snapshot import Node, Snapshot
from gridburst.core.states import ARRIVING, SERVING, NodeState

CLOSING_SAMPLE = 50
"""A node's next job is one of the first in the queue, so only this many are tried."""


def closures(
    fleet: Mapping[Node, Tenancy],
    platforms: Sequence[PoolPlatform],
    waiting: Sequence[Demand],
    leases: Leases,
) -> dict[Node, str | None]:
    """Grid Engine fills any free slot, so a node that can see no waiting job through must close."""
    in_use = {node.pool for node in fleet}
    candidates = {
        each.pool.name: list(
            islice((d.work for d in waiting if each in d.need.pools), CLOSING_SAMPLE)
        )
        for each in platforms
        if each.pool.name in in_use
    }
    closed = {node: node.closed_because for node in fleet}
    for node, tenancy in fleet.items():
        if closed[node] or node.state in ARRIVING or not candidates.get(node.pool):
            continue
        is_full = tenancy.used_slots >= node.slots
        if not any(leases.could_finish(tenancy, work, is_full) for work in candidates[node.pool]):
            closed[node] = "the budget could not see another job through on it"
    return closed


def free_rooms(
    snapshot: Snapshot,
    fleet: Mapping[Node, Tenancy],
    platforms: Sequence[PoolPlatform],
    matcher: Matcher,
    grid: Grid,
) -> Supply:
    """In the order in which Grid Engine will fill them: local, running, booting."""
    rooms: Supply = Rooms(matcher)
    hosts = snapshot.queue.hosts if snapshot.queue else {}
    cloud_hosts = {node.host for node in snapshot.nodes}
    for name, local in hosts.items():
        if name not in cloud_hosts and local.free_slots and not matcher.is_taken_whole(local.work):
            rooms.add(None, local_platform(name, local, grid), local.free_slots)

    by_pool = {each.pool.name: each for each in platforms}
    for node in sorted(fleet, key=lambda node: node.state in ARRIVING):
        host, tenancy = hosts.get(node.host or ""), fleet[node]
        if node.state in SERVING and host and not host.reachable:
            continue
        if node.state is NodeState.READY:
            free = host.free_slots if host else 0
        else:  # its queues are closed or not there yet, so Grid Engine counts nothing as free
            free = node.slots - tenancy.used_slots
        platform = by_pool.get(node.pool)
        if platform and free > 0 and not matcher.is_taken_whole(tenancy.running):
            rooms.add(tenancy, platform, free).use(matcher.taken_by(tenancy.running, platform))
    return rooms
