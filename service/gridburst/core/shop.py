"""Which kind of node to buy for a task, and in which subnet."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from gridburst.core import verdicts
from gridburst.core.billing import Meter
from gridburst.core.health import is_stopped
from gridburst.core.needs import Need
from gridburst.core.platforms import PoolPlatform
from gridburst.core.settings import Cloud
from gridburst.core.snapshot import Snapshot
from gridburst.core.spot import rework
from gridburst.core.states import NodeState
from gridburst.core.units import Seconds
from gridburst.core.verdicts import Verdict

STRANDING = 0.2
"""A shared node is paid for until its last task ends. Each doubling of its tasks adds this much.

On real traces, eight-slot nodes of one-slot jobs cost about 1.6 times the slots that they used.
"""


class Offer(NamedTuple):
    platform: PoolPlatform
    meter: Meter
    nodes: int
    slots_used: int  # on each, if it were filled with such tasks


class Shop:
    def __init__(self, snapshot: Snapshot, cloud: Cloud) -> None:
        self._now = snapshot.now
        self._resting = snapshot.resting
        self._stopped = {pool for pool, each in snapshot.health.items() if is_stopped(each)}
        self._bought = Counter(node.pool for node in snapshot.nodes if not node.ended_at)
        # A preview or a replay has no subnets, and so no lack of addresses.
        self._addresses = {
            subnet: snapshot.addresses.get(subnet, math.inf) for subnet in cloud.subnets or [""]
        }
        for node in snapshot.nodes:
            if node.state is NodeState.LAUNCHING and node.subnet in self._addresses:
                self._addresses[node.subnet] -= 1
        self._rankings: dict[tuple[Need, int, Seconds, int], list[Offer]] = {}

    def offers(
        self, need: Need, pieces: int, runtime: Seconds, backlog_slots: int, pledged: str | None
    ) -> Iterator[tuple[Offer, str]]:
        """Ways to get a task's missing pieces, each with its subnet, the best first."""
        offers = self._ranking(need, pieces, runtime, backlog_slots)
        # Small nodes would use up the addresses and leave jobs waiting, so larger ones go first.
        if (
            offers
            and offers[0].slots_used * (left := sum(self._addresses.values())) < backlog_slots
        ):
            offers = sorted(offers, key=lambda offer: -min(offer.slots_used * left, backlog_slots))
        if pledged:
            offers = sorted(offers, key=lambda offer: offer.platform.pool.name != pledged)
        for offer in offers:
            if (subnet := self.subnet_for(offer)) is not None:
                yield offer, subnet

    def subnet_for(self, offer: Offer) -> str | None:
        """None if the offer cannot be had now."""
        if offer.platform.pool.name in self._stopped or not self.has_room(offer):
            return None
        for subnet, left in self._addresses.items():
            if left >= offer.nodes and (offer.platform.pool.name, subnet) not in self._resting:
                return subnet
        return None

    def has_room(self, offer: Offer, beside: int = 0) -> bool:
        pool = offer.platform.pool
        return self._bought[pool.name] + beside + offer.nodes <= pool.max_nodes

    def sell(self, offer: Offer, subnet: str) -> None:
        self._bought[offer.platform.pool.name] += offer.nodes
        self._addresses[subnet] -= offer.nodes

    def why_none(self, need: Need, pieces: int, runtime: Seconds) -> Verdict:
        if not any(platform.pool.price_per_hour for platform in need.pools):
            return verdicts.NO_PRICE
        offers = self._ranking(need, pieces, 0, 0)
        if any(each.platform.pool.name in self._stopped for each in offers):
            return verdicts.POOL_STOPPED
        if len(self._ranking(need, pieces, runtime, 0)) < len(offers):
            return verdicts.TOO_LONG_FOR_SPOT
        if not (counts := [offer.nodes for offer in offers if self.has_room(offer)]):
            return verdicts.AT_MAX_NODES
        if max(self._addresses.values()) < min(counts):
            return verdicts.NO_ADDRESSES
        return verdicts.REFUSED

    def _ranking(self, need: Need, pieces: int, runtime: Seconds, backlog: int) -> list[Offer]:
        """By expected cost for this task. Those behind it can share a node, and its price."""
        company = max(min(backlog // need.shape.slots, need.most_per_node) // pieces, 1)
        if (key := (need, pieces, runtime, company)) not in self._rankings:
            costs = {}
            for platform, fit in need.pools.items():
                pool, count = platform.pool, -(-pieces // fit.most)
                if pool.price_per_hour and (platform.longest is None or runtime < platform.longest):
                    sharers = 1 if need.exclusive else max(min(fit.most // pieces, company), 1)
                    share = (1 + STRANDING * math.log2(sharers)) / sharers
                    cost = float(pool.price_per_hour) * count * share * rework(pool, runtime)
                    costs[
                        Offer(platform, pool.meter(self._now), count, fit.most * need.shape.slots)
                    ] = cost
            self._rankings[key] = sorted(costs, key=costs.__getitem__)
        return self._rankings[key]
