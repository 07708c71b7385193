"""Work out what would be bought if there were money, so as to ask for it."""

from collections import Counter
from collections.abc import Collection, Sequence

from gridburst.autoscaler.decision.leases import DraftLease
from gridburst.autoscaler.decision.offerings import Offering, Offerings
from gridburst.autoscaler.decision.snapshot import Snapshot
from gridburst.budget.allocator import Allocator, Claim
from gridburst.budget.overruns import (
    OverrunRequest,
    Shortfall,
    requests_for,
    shortfall_in_all,
    shortfall_of,
)
from gridburst.budget.scopes import SITE, Scope
from gridburst.cluster.matching import Matcher, Need
from gridburst.cluster.placement import Bins
from gridburst.cluster.reasons import Code, PendingReason, because


class UnfundedNodes:
    """The nodes that no budget could pay for, packed with tasks as real ones would be."""

    def __init__(
        self,
        matcher: Matcher,
        offerings: Offerings,
        allocator: Allocator,
        earlier: Sequence[Shortfall],
    ) -> None:
        self.shortfalls = list(earlier)
        self._offerings, self._allocator = offerings, allocator
        self._slots: Bins[Sequence[Scope]] = Bins(matcher)  # each with the budgets that are asked
        self._counts: Counter[str] = Counter()  # by pool
        self._asking = {each.job for each in earlier if each.scopes}
        self._has_used_free_slots = False

    def add(
        self, need: Need, missing: int, offering: Offering, claim: Claim
    ) -> tuple[PendingReason, bool]:
        """Place a task's missing pieces. Return why it waits, and whether to try the next task."""
        job, host_type, pool = claim.payer.job, offering.host_type, offering.host_type.pool
        if missing < need.shape.pieces:  # only one task can count on the free slots
            missing = need.shape.pieces if self._has_used_free_slots else missing
            self._has_used_free_slots = True
        placement, lacking = self._slots.find(need, missing)
        if lacking:
            nodes = -(-lacking // need.pools[host_type].most)
            if not self._offerings.has_room(pool, self._counts[pool.name] + nodes):
                # The job would run on these nodes after the jobs ahead, so it joins their request.
                self._join_requests([SITE], job)
                return because(Code.ASKING if job in self._asking else Code.BEHIND_ASKING), False
            shortfall = shortfall_of(self._allocator, [claim] * nodes, pool.name)
            self.shortfalls += [shortfall] if shortfall else []
            if not (shortfall and shortfall.scopes):
                return because(Code.DENIED), False
            self._counts[pool.name] += nodes
            for _ in range(nodes):
                self._slots.add(shortfall.scopes, host_type, host_type.slots)
            placement, _ = self._slots.find(need, missing)
        self._slots.fill(need, placement)
        for host, _, _ in placement:
            self._join_requests(host.place, job)
        return because(Code.ASKING), True

    def _join_requests(self, scopes: Sequence[Scope], job: int) -> None:
        if scopes := [each for each in scopes if not self._allocator.grants.is_refused(each, job)]:
            self.shortfalls.append(Shortfall(job, scopes))
            self._asking.add(job)


def request_overruns(
    snapshot: Snapshot,
    shortfalls: Sequence[Shortfall],
    leases: Collection[DraftLease],
    allocator: Allocator,
) -> tuple[OverrunRequest, ...]:
    """Ask for the shortfalls, and for all that each capacity target lacks beyond its leases."""
    now, for_targets = snapshot.now, []
    for target in snapshot.targets.values():
        own = (lease.claim for lease in leases if lease.claim.payer.job == target.payer.job)
        leased = sum(claim.meter.cost(claim.until) - claim.meter.cost(now) for claim in own)
        for_targets.append(
            shortfall_in_all(allocator, target.payer, target.needs - leased, now, shortfalls)
        )
    return requests_for([*shortfalls, *filter(None, for_targets)], allocator)
