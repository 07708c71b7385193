"""The free slots that waiting tasks can count on, and the nodes that must take no more jobs."""

from collections import Counter
from collections.abc import Mapping
from itertools import islice
from typing import Any

from gridburst.autoscaler.decision.demand import Demand
from gridburst.autoscaler.decision.leases import DraftLease
from gridburst.autoscaler.decision.snapshot import Node, Snapshot
from gridburst.budget.allocator import Allocator, Amounts, Claim
from gridburst.budget.scopes import Account
from gridburst.cluster.host_types import local_host_type
from gridburst.cluster.matching import Matcher
from gridburst.cluster.placement import Bins
from gridburst.cluster.runtimes import Runtimes
from gridburst.common.billing import Payer
from gridburst.common.settings import Grid, Scaling
from gridburst.common.states import ARRIVING, SERVING, NodeState
from gridburst.common.units import Moment

CORDON_SAMPLE = 50
"""A node's next job is one of the first in the queue, so only this many are tried."""


def find_cordons(
    snapshot: Snapshot,
    scaling: Scaling,
    leases: Mapping[Node, DraftLease],
    demand: Demand,
    allocator: Allocator,
) -> dict[Node, str]:
    """Return the nodes on which no waiting job could be paid for to its end, each with that reason.

    Grid Engine fills any free slot, so they must be closed.
    """
    runtimes = Runtimes(snapshot.runtimes, scaling.assumed_runtime)
    in_use = {node.pool for node in leases}
    candidates = {
        each.pool.name: [
            *islice((w.work for w in demand.wanted if each in w.need.pools), CORDON_SAMPLE)
        ]
        for each in demand.matcher.pools
        if each.pool.name in in_use
    }
    cordons, promised = {}, Counter[Account]()  # what the nodes before may come to need
    for node, lease in leases.items():
        if node.cordoned_because or node.state in ARRIVING or not candidates.get(node.pool):
            continue
        start = snapshot.now + (scaling.interval if lease.used_slots >= node.slots else 0)
        for work in candidates[node.pool]:
            end = start + runtimes.expected(work) + lease.timings(scaling).shutdown_seconds
            extra = _cost_to_extend(lease.claim, end, work.payer, allocator)
            if not allocator.overdrawn({a: extra[a] + promised[a] for a in extra}, work.job):
                promised.update(extra)
                break
        else:
            cordons[node] = "the budget could not see another job through on it"
    return cordons


def free_slots(
    snapshot: Snapshot, leases: Mapping[Node, DraftLease], matcher: Matcher, grid: Grid
) -> Bins[Any]:
    """Return the free slots in the order in which Grid Engine fills them: local, running, booting.

    A bin's place is its node, or None for a local host.
    """
    bins: Bins[Node | None] = Bins(matcher)
    hosts = snapshot.queue.hosts if snapshot.queue else {}
    cloud_hosts = {node.host for node in snapshot.nodes}
    for name, local in hosts.items():
        if name not in cloud_hosts and local.free_slots and not matcher.is_taken_whole(local.work):
            bins.add(None, local_host_type(name, local, grid), local.free_slots)

    by_pool = {each.pool.name: each for each in matcher.pools}
    for node in sorted(leases, key=lambda node: node.state in ARRIVING):
        host, lease = hosts.get(node.host or ""), leases[node]
        if node.cordoned_because or (node.state in SERVING and host and not host.reachable):
            continue
        if node.state is NodeState.READY:
            free = host.free_slots if host else 0
        else:  # its queues are closed or not there yet, so Grid Engine counts nothing as free
            free = node.slots - lease.used_slots
        host_type = by_pool.get(node.pool)
        if host_type and free > 0 and not matcher.is_taken_whole(lease.running):
            bins.add(node, host_type, free).use(matcher.taken_by(lease.running, host_type))
    return bins


def _cost_to_extend(claim: Claim, until: Moment, payer: Payer, allocator: Allocator) -> Amounts:
    if until <= claim.until:
        return {}
    extra = allocator.extra([claim._replace(until=until, payer=payer)], claim)
    return {account: cost for account, cost in extra.items() if cost > 0}
