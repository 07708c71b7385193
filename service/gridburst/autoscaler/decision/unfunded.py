"""Work out what would be bought if there were money, so as to ask for it."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace

from gridburst.autoscaler.decision.admission import Admission
from gridburst.autoscaler.decision.leases import DraftLease, LeaseSizer, with_share
from gridburst.autoscaler.decision.offerings import Offering, Offerings
from gridburst.autoscaler.decision.snapshot import Snapshot
from gridburst.budget.allocator import Allocator, Funding, Use
from gridburst.budget.overruns import (
    CloseApproval,
    OverrunRequest,
    Shortfall,
    close_approvals,
    requests_for,
    shortfall_in_all,
    shortfall_of,
)
from gridburst.budget.scopes import Scope
from gridburst.cluster.matching import Matcher
from gridburst.cluster.needs import Need
from gridburst.cluster.placement import Bins
from gridburst.cluster.queue import Work
from gridburst.cluster.reasons import Code, PendingReason, because
from gridburst.common.settings import Scaling
from gridburst.common.units import Seconds

_NOT_PRICED = (Code.AT_MAX_NODES, Code.NO_ADDRESSES, Code.REFUSED, Code.PROBING)


class UnfundedNodes:
    """The nodes that no budget could pay for, packed with tasks as real ones would be."""

    def __init__(
        self,
        snapshot: Snapshot,
        scaling: Scaling,
        matcher: Matcher,
        offerings: Offerings,
        allocator: Allocator,
    ) -> None:
        self.shortfalls: list[Shortfall] = []
        self._offerings, self._allocator = offerings, allocator
        self._sizer = LeaseSizer(snapshot, scaling)
        self._admission = Admission(snapshot, scaling, allocator)
        self._runtimes = snapshot.runtimes_under(scaling)
        self._slots: Bins[int] = Bins(matcher)  # each with its node's place in `_leases`
        self._leases: dict[Hashable, DraftLease] = {}  # as they would be if approved
        self._counts: Counter[str] = Counter()  # by pool
        self._asked: set[Scope] = set()
        self._has_used_free_slots = False

    def add(
        self, work: Work, need: Need, missing: int, offering: Offering, seconds: Seconds
    ) -> tuple[PendingReason, bool]:
        """Place a task's missing pieces. Return why it waits, and whether to try the next task."""
        host_type, pool = offering.host_type, offering.host_type.pool
        new = DraftLease.of_new_node(offering.meter)
        short = self._budgets_short(work, new, offering.nodes, seconds)
        if any(self._allocator.grants.is_refused(scope, work.job) for scope in short):
            return because(Code.DENIED), False
        if missing < need.shape.pieces:  # only one task can count on the free slots
            missing = need.shape.pieces if self._has_used_free_slots else missing
            self._has_used_free_slots = True
        placement, lacking = self._slots.find(need, missing)
        if nodes := -(-lacking // need.pools[host_type].most):
            if not self._offerings.has_room(pool, self._counts[pool.name] + nodes):
                # The job would run on these nodes after the jobs ahead, so it joins their request.
                # A budget that nobody ahead has asked of is asked for one turn on them.
                return self._take_turn(work, short, [new] * nodes, seconds), False
            self._counts[pool.name] += nodes
            for _ in range(nodes):
                self._leases[number := len(self._leases)] = new
                self._slots.add(number, host_type, host_type.slots)
            placement, _ = self._slots.find(need, missing)
        self._slots.fill(need, placement)
        keys = [host.place for host, _, _ in placement]
        self._ask(work, keys, seconds, short, new_nodes={pool.name: nodes} if nodes else {})
        return because(Code.ASKING), True

    def add_to_nodes(
        self, work: Work, leases: Mapping[Hashable, DraftLease], seconds: Seconds
    ) -> PendingReason:
        """Ask for what a task lacks to use free slots on nodes that exist."""
        self._leases = {**leases, **self._leases}
        extra = self._allocator.extra(
            self._admission.extensions([*leases.values()], seconds), work.payer
        )
        short = self._allocator.overdrawn(extra, work.job, Use.STARTING)
        scopes = short or self._allocator.scopes_of(work.payer)
        if any(self._allocator.grants.is_refused(scope, work.job) for scope in scopes):
            return because(Code.DENIED)
        self._ask(work, [*leases], seconds, short)
        return because(Code.ASKING)

    def _take_turn(
        self, work: Work, short: Sequence[Scope], leases: Sequence[DraftLease], seconds: Seconds
    ) -> PendingReason:
        self.shortfalls.append(Shortfall(work.payer, short))
        if unasked := [scope for scope in short if scope not in self._asked]:
            keys = range(len(self._leases), len(self._leases) + len(leases))
            self._leases |= zip(keys, leases, strict=True)
            self._ask(work, keys, seconds, unasked)
        return because(Code.ASKING)

    def _ask(
        self,
        work: Work,
        keys: Sequence[Hashable],
        seconds: Seconds,
        short: Sequence[Scope],
        new_nodes: Mapping[str, int] = {},
    ) -> None:
        """Ask the `short` budgets for what the task adds to these leases."""
        allocator, sizer, leases = self._allocator, self._sizer, [self._leases[k] for k in keys]
        ends = [(each.claim, sizer.for_waiting_task(each, seconds).full) for each in leases]
        likely_end = sizer.for_waiting_task(leases[0], self._runtimes.likely(work)).full
        shortfall = shortfall_of(allocator, ends, work.payer, short, likely_end)
        self.shortfalls.append(replace(shortfall, new_nodes=new_nodes))
        self._asked.update(short)
        for key, lease, (_, until) in zip(keys, leases, ends, strict=True):
            self._leases[key] = with_share(lease, until, work.payer, Funding.NOW, allocator)

    def _budgets_short(
        self, work: Work, new: DraftLease, nodes: int, seconds: Seconds
    ) -> list[Scope]:
        extra = self._allocator.extra(
            self._admission.extensions([new] * nodes, seconds), work.payer
        )
        return self._allocator.overdrawn(extra, work.job, Use.STARTING)


def request_overruns(
    snapshot: Snapshot,
    shortfalls: Sequence[Shortfall],
    leases: Collection[DraftLease],
    allocator: Allocator,
) -> tuple[OverrunRequest, ...]:
    """Ask for the shortfalls, and for all that each capacity target lacks beyond its leases."""
    now, for_targets = snapshot.now, []
    for target in snapshot.targets.values():
        ends = ((each.claim.meter, each.claim.shares.get(target.payer)) for each in leases)
        leased = sum(meter.cost(until) - meter.cost(now) for meter, until in ends if until)
        for_targets.append(
            shortfall_in_all(allocator, target.payer, target.needs - leased, now, shortfalls)
        )
    return requests_for([*shortfalls, *filter(None, for_targets)], allocator)


def closings(
    snapshot: Snapshot,
    scaling: Scaling,
    reasons: Mapping[int, PendingReason],
    requests: Sequence[OverrunRequest],
) -> tuple[CloseApproval, ...]:
    """Return the pending approvals to expire or to withdraw."""
    named = (job for each in snapshot.approvals if not each.closed_at for job in each.jobs)
    held_up = {job for job in named if job in reasons and reasons[job].code in _NOT_PRICED}
    needed = requests if snapshot.may_buy else None
    return close_approvals(snapshot.approvals, needed, held_up, snapshot.now, scaling.interval)


def told_truly(
    reasons: Mapping[int, PendingReason], requests: Sequence[OverrunRequest]
) -> dict[int, PendingReason]:
    """Return the reasons, with no job said to await a request that does not name it."""
    named, other = {job for each in requests for job in each.jobs}, because(Code.OVER_BUDGET)
    unnamed = [job for job, why in reasons.items() if why.code is Code.ASKING and job not in named]
    return {**reasons, **dict.fromkeys(unnamed, other)}
