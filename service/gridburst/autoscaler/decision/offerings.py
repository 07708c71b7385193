"""Which kind of node to buy for a task, and in which subnet."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from gridburst.autoscaler.decision.health import is_stopped
from gridburst.autoscaler.decision.snapshot import Snapshot
from gridburst.cluster import reasons
from gridburst.cluster.host_types import PoolHostType
from gridburst.cluster.matching import Need
from gridburst.cluster.reasons import PendingReason
from gridburst.cluster.spot import rework
from gridburst.common.billing import Meter
from gridburst.common.settings import Cloud
from gridburst.common.states import NodeState
from gridburst.common.units import Seconds

STRANDING = 0.2
"""A shared node is paid for until its last task ends. Each doubling of its tasks adds this much.

On real traces, eight-slot nodes of one-slot jobs cost about 1.6 times the slots that they used.
"""


class Offering(NamedTuple):
    host_type: PoolHostType
    meter: Meter
    nodes: int
    slots_used: int  # on each, if it were filled with such tasks


class Offerings:
    def __init__(self, snapshot: Snapshot, cloud: Cloud) -> None:
        self._now = snapshot.now
        self._backed_off = snapshot.backed_off
        self._stopped = {pool for pool, each in snapshot.health.items() if is_stopped(each)}
        self._bought = Counter(node.pool for node in snapshot.nodes if not node.ended_at)
        # A preview or a replay has no subnets, and so no lack of addresses.
        self._addresses = {
            subnet: snapshot.addresses.get(subnet, math.inf) for subnet in cloud.subnets or [""]
        }
        for node in snapshot.nodes:
            if node.state is NodeState.LAUNCHING and node.subnet in self._addresses:
                self._addresses[node.subnet] -= 1
        self._rankings: dict[tuple[Need, int, Seconds, int], list[Offering]] = {}

    def offers(
        self,
        need: Need,
        pieces: int,
        runtime: Seconds,
        backlog_slots: int,
        preferred_pool: str | None,
    ) -> Iterator[tuple[Offering, str]]:
        """Ways to get a task's missing pieces, each with its subnet, the best first."""
        offers = self._ranking(need, pieces, runtime, backlog_slots)
        # Small nodes would use up the addresses and leave jobs waiting, so larger ones go first.
        if (
            offers
            and offers[0].slots_used * (left := sum(self._addresses.values())) < backlog_slots
        ):
            offers = sorted(offers, key=lambda offer: -min(offer.slots_used * left, backlog_slots))
        if preferred_pool:
            offers = sorted(offers, key=lambda offer: offer.host_type.pool.name != preferred_pool)
        for offer in offers:
            if (subnet := self.subnet_for(offer)) is not None:
                yield offer, subnet

    def subnet_for(self, offer: Offering) -> str | None:
        """None if the offer cannot be had now."""
        if offer.host_type.pool.name in self._stopped or not self.has_room(offer):
            return None
        for subnet, left in self._addresses.items():
            if left >= offer.nodes and (offer.host_type.pool.name, subnet) not in self._backed_off:
                return subnet
        return None

    def has_room(self, offer: Offering, beside: int = 0) -> bool:
        pool = offer.host_type.pool
        return self._bought[pool.name] + beside + offer.nodes <= pool.max_nodes

    def sell(self, offer: Offering, subnet: str) -> None:
        self._bought[offer.host_type.pool.name] += offer.nodes
        self._addresses[subnet] -= offer.nodes

    def why_none(self, need: Need, pieces: int, runtime: Seconds) -> PendingReason:
        if not any(host_type.pool.price_per_hour for host_type in need.pools):
            return reasons.NO_PRICE
        offers = self._ranking(need, pieces, 0, 0)
        if any(each.host_type.pool.name in self._stopped for each in offers):
            return reasons.POOL_STOPPED
        if len(self._ranking(need, pieces, runtime, 0)) < len(offers):
            return reasons.TOO_LONG_FOR_SPOT
        if not (counts := [offer.nodes for offer in offers if self.has_room(offer)]):
            return reasons.AT_MAX_NODES
        if max(self._addresses.values()) < min(counts):
            return reasons.NO_ADDRESSES
        return reasons.REFUSED

    def _ranking(self, need: Need, pieces: int, runtime: Seconds, backlog: int) -> list[Offering]:
        """By expected cost for this task. Those behind it can share a node, and its price."""
        company = max(min(backlog // need.shape.slots, need.most_per_node) // pieces, 1)
        if (key := (need, pieces, runtime, company)) not in self._rankings:
            costs = {}
            for host_type, fit in need.pools.items():
                pool, count = host_type.pool, -(-pieces // fit.most)
                if pool.price_per_hour and (
                    host_type.longest is None or runtime < host_type.longest
                ):
                    sharers = 1 if need.exclusive else max(min(fit.most // pieces, company), 1)
                    share = (1 + STRANDING * math.log2(sharers)) / sharers
                    cost = float(pool.price_per_hour) * count * share * rework(pool, runtime)
                    costs[
                        Offering(
                            host_type, pool.meter(self._now), count, fit.most * need.shape.slots
                        )
                    ] = cost
            self._rankings[key] = sorted(costs, key=costs.__getitem__)
        return self._rankings[key]
