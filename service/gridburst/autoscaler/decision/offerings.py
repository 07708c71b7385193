"""Choose the pool and the subnet in which to buy a node for a task."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gridburst.autoscaler.decision.actions import Launch
from gridburst.autoscaler.decision.health import is_stopped
from gridburst.autoscaler.decision.snapshot import Snapshot
from gridburst.cluster.host_types import PoolHostType, rework
from gridburst.cluster.needs import Need
from gridburst.cluster.reasons import Code
from gridburst.common.billing import Meter
from gridburst.common.pools import Pool
from gridburst.common.settings import Settings
from gridburst.common.states import NodeState
from gridburst.common.units import Seconds

STRANDING = 0.2
"""A shared node is paid for until its last task ends. Each doubling of its tasks adds this much.

On real traces, eight-slot nodes of one-slot jobs cost about 1.6 times the slots that they used.
"""


class Offering(NamedTuple):
    """The nodes of one pool that one task needs."""

    host_type: PoolHostType
    meter: Meter
    nodes: int
    slots_used: int  # on each, if it were filled with such tasks


class Offerings:
    def __init__(
        self, snapshot: Snapshot, settings: Settings, launched: Iterable[Launch] = ()
    ) -> None:
        self._now = snapshot.now
        self._backed_off = snapshot.backed_off
        self._stopped = {pool for pool, each in snapshot.health.items() if is_stopped(each)}
        self._bought = Counter(node.pool for node in snapshot.nodes if not node.ended_at)
        # A preview or a replay has no subnets, and so no lack of addresses.
        self._subnets = {p.name: settings.cloud.subnets_of(p) or ("",) for p in settings.pools}
        self._addresses = {
            subnet: snapshot.addresses.get(subnet, math.inf)
            for own in self._subnets.values()
            for subnet in own
        }
        for node in snapshot.nodes:
            if node.state is NodeState.LAUNCHING and node.subnet in self._addresses:
                self._addresses[node.subnet] -= 1
        for launch in launched:
            self.take(launch.pool, launch.subnet, 1)
        self._rankings: dict[tuple[Need, int, Seconds, int], list[Offering]] = {}

    def ranked(
        self,
        need: Need,
        pieces: int,
        runtime: Seconds,
        backlog_slots: int,
        preferred_pool: str | None,
    ) -> Iterator[tuple[Offering, str]]:
        """Yield the pools that could supply a task's missing pieces, best first, with a subnet."""
        ranking = self._ranking(need, pieces, runtime, backlog_slots)
        # Small nodes would use up the addresses and leave jobs waiting, so larger ones go first.
        left = sum(self._addresses.values())
        if ranking and ranking[0].slots_used * left < backlog_slots:
            ranking = sorted(ranking, key=lambda each: -min(each.slots_used * left, backlog_slots))
        if preferred_pool:
            ranking = sorted(ranking, key=lambda each: each.host_type.pool.name != preferred_pool)
        for offering in ranking:
            if (subnet := self.subnet_for(offering.host_type.pool, offering.nodes)) is not None:
                yield offering, subnet

    def subnet_for(self, pool: Pool, nodes: int) -> str | None:
        """Return a subnet in which so many nodes of this pool can be had now, if there is one."""
        if pool.name in self._stopped or not self.has_room(pool, nodes):
            return None
        for subnet in self._subnets[pool.name]:
            if self._addresses[subnet] >= nodes and (pool.name, subnet) not in self._backed_off:
                return subnet
        return None

    def has_room(self, pool: Pool, nodes: int) -> bool:
        return self._bought[pool.name] + nodes <= pool.max_nodes

    def take(self, pool: Pool, subnet: str, nodes: int) -> None:
        self._bought[pool.name] += nodes
        self._addresses[subnet] -= nodes

    def why_none(self, need: Need, pieces: int, runtime: Seconds) -> Code:
        if not any(host_type.pool.price_per_hour for host_type in need.pools):
            return Code.NO_PRICE
        ranking = self._ranking(need, pieces, 0, 0)
        if any(each.host_type.pool.name in self._stopped for each in ranking):
            return Code.POOL_STOPPED
        if len(self._ranking(need, pieces, runtime, 0)) < len(ranking):
            return Code.TOO_LONG_FOR_SPOT
        roomy = [each for each in ranking if self.has_room(each.host_type.pool, each.nodes)]
        if not roomy:
            return Code.AT_MAX_NODES
        has_addresses = (
            self._addresses[subnet] >= each.nodes
            for each in roomy
            for subnet in self._subnets[each.host_type.pool.name]
        )
        return Code.REFUSED if any(has_addresses) else Code.NO_ADDRESSES

    def _ranking(self, need: Need, pieces: int, runtime: Seconds, backlog: int) -> list[Offering]:
        """Rank the pools by their expected cost for this task. Tasks behind it share the price."""
        most_sharers = max(min(backlog // need.shape.slots, need.most_per_node) // pieces, 1)
        if (key := (need, pieces, runtime, most_sharers)) not in self._rankings:
            costs = {}
            for host_type, fit in need.pools.items():
                pool, count = host_type.pool, -(-pieces // fit.most)
                fits_in_time = host_type.longest is None or runtime < host_type.longest
                if pool.price_per_hour and fits_in_time:
                    sharers = 1 if need.exclusive else max(min(fit.most // pieces, most_sharers), 1)
                    share = (1 + STRANDING * math.log2(sharers)) / sharers
                    cost = float(pool.price_per_hour) * count * share * rework(pool, runtime)
                    slots_used = fit.most * need.shape.slots
                    costs[Offering(host_type, pool.meter(self._now), count, slots_used)] = cost
            self._rankings[key] = sorted(costs, key=costs.__getitem__)
        return self._rankings[key]
