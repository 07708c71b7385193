"""How long each node is funded: first what running jobs need, last the headroom for an outage."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from gridburst.autoscaler.decision.snapshot import Node, Snapshot
from gridburst.budget.allocator import Allocator, Claim, Funding
from gridburst.cluster.queue import Queue, Work
from gridburst.cluster.runtimes import Runtimes
from gridburst.common.billing import Meter, Payer
from gridburst.common.settings import Scaling
from gridburst.common.states import ARRIVING, NodeState
from gridburst.common.units import Moment, Seconds, round_up

HEADROOM_STEPS = 8
"""Headroom moves in steps of this part of itself, so most ticks add nothing to the ledger."""
HEADROOM_HALVINGS = 8


@dataclass(eq=False, slots=True)
class DraftLease:
    """A node's lease while a decision is being made. `node` is None for one not yet launched."""

    claim: Claim
    granted: Claim  # lags behind `claim` while the money for it is on its way back
    node: Node | None = None
    running: Sequence[Work] = ()
    wanted: bool = False  # it runs a job, or a waiting job is counting on it

    @property
    def used_slots(self) -> int:
        return sum(work.request.slots for work in self.running)

    @property
    def is_ready(self) -> bool:
        return self.node is not None and self.node.state is NodeState.READY

    def timings(self, scaling: Scaling) -> Scaling:
        return scaling.with_margin(self.node.retire_margin) if self.node else scaling


class Leases:
    def __init__(self, snapshot: Snapshot, scaling: Scaling, allocator: Allocator) -> None:
        self._snapshot = snapshot
        self._scaling = scaling
        self._allocator = allocator
        self._now = snapshot.now
        self._closing_seconds = scaling.closing_seconds  # of a new node
        self.runtimes = Runtimes(snapshot.runtimes, scaling.assumed_runtime)
        self._end = cache(self._work_out_end)  # a burst asks the same for thousands of jobs

    def open(self, node: Node, settled_until: Moment) -> DraftLease:
        """Start from what the node has and still needs. The rest was headroom, and is free."""
        queue = self._snapshot.queue
        running = queue.work_on(node.host) if queue else ()
        claim = Claim(node.meter, node.payer, settled_until, node.lease_until, node.told_until)
        lease = DraftLease(
            claim, claim, node, running, bool(running) if queue else node.reports_busy
        )
        if queue:
            keep = min(node.lease_until, self._still_needed(lease, node))
            lease.claim = lease.granted = claim._replace(until=keep)
        self._allocator.commit(lease.claim)
        return lease

    def renew(self, leases: Iterable[DraftLease]) -> None:
        """Fund busy nodes until their jobs end, soonest first, so that scarce money finishes most.

        The others are kept alive from tick to tick while a person is asked.
        """
        needs = [(lease, self._needs(lease)) for lease in leases if lease.wanted]
        needs.sort(key=lambda pair: pair[1][0].until)
        # Every job gets to its end before any node gets the time to close in comfort.
        for lease, (longest, *_) in needs:
            timings = lease.timings(self._scaling)
            comfort = timings.closing_seconds - timings.shutdown_seconds - 1
            bare = longest.meter.boundary(longest.until - comfort)
            self._extend(lease, bare, longest.payer, running=True)
        short = [
            (lease, own) for lease, own in needs if not self._change(lease, own[0], running=True)
        ]
        for lease, (longest, *shorter) in short:
            # A job that cannot be paid for must not take its neighbours down with it.
            for claim in shorter:
                self._extend(lease, claim.until, claim.payer, running=True)
            self.keep_alive(lease, longest.payer)
            self._allocator.want(longest, replacing=lease.claim)

    def keep_alive(self, lease: DraftLease, payer: Payer | None = None) -> None:
        payer = payer or lease.claim.payer
        self._extend(lease, self._next_tick(lease), payer, running=bool(lease.running))

    def keep_arrivals_alive(self, leases: Iterable[DraftLease]) -> None:
        for lease in leases:
            if not _serves(lease):
                self.keep_alive(lease)

    def count_on(self, lease: DraftLease, work: Work) -> None:
        """A waiting task is expected to start here: cover it if there is money."""
        lease.wanted = True
        until = self._end_on(lease, work)
        if not self._extend(lease, until, work.payer):
            self.keep_alive(lease)

    def end_for(self, meter: Meter, work: Work) -> Moment:
        """The lease that a new node needs if this task starts on it as soon as it can."""
        return self._end(meter, self.runtimes.expected(work), True, self._closing_seconds)

    def _end_on(self, lease: DraftLease, work: Work) -> Moment:
        runtime, arriving = self.runtimes.expected(work), not _serves(lease)
        return self._end(lease.claim.meter, runtime, arriving, self._closing(lease))

    def _work_out_end(
        self, meter: Meter, runtime: Seconds, arriving: bool, closing: Seconds
    ) -> Moment:
        ready_at = meter.started_at + self._scaling.boot_time if arriving else self._now
        runtime = max(runtime, self._snapshot.blind_seconds)
        return meter.boundary(max(ready_at, self._now) + runtime + closing)

    def could_finish(self, lease: DraftLease, work: Work, is_full: bool) -> bool:
        """Whether this task could be paid for to its end, if it started here before long."""
        start = self._now + (self._scaling.interval if is_full else 0)
        end = start + self.runtimes.expected(work) + lease.timings(self._scaling).shutdown_seconds
        claim = lease.claim._replace(until=end, payer=work.payer)
        return end <= lease.claim.until or self._allocator.promise(claim, lease.claim)

    def add_headroom(self, leases: Iterable[DraftLease]) -> None:
        """Share out at most half of what is left, so that launches seldom have to recall any."""
        working = [lease for lease in leases if lease.wanted]
        offers = [(lease, self._headroom(lease, 2 * len(working))) for lease in working]
        for lease, claim in offers:
            if claim and self._allocator.funding(claim, replacing=lease.claim) is Funding.NOW:
                self._change(lease, claim)

    def _headroom(self, lease: DraftLease, parts: int) -> Claim | None:
        allowance = self._scaling.outage_allowance
        for _ in range(HEADROOM_HALVINGS):
            step = max(allowance // HEADROOM_STEPS, 1)
            end = round_up(self._now + allowance + self._closing(lease), step)
            claim = lease.claim._replace(until=lease.claim.meter.boundary(end))
            if claim.until <= lease.claim.until:
                break
            if self._allocator.spare(claim, lease.claim, parts):
                return claim
            allowance //= 2
        return None

    def _extend(
        self, lease: DraftLease, until: Moment, payer: Payer, running: bool = False
    ) -> bool:
        """Whether the lease now lasts that long."""
        return until <= lease.claim.until or self._change(
            lease, lease.claim._replace(until=until, payer=payer), running
        )

    def _change(self, lease: DraftLease, claim: Claim, running: bool = False) -> bool:
        """Take the claim if it is affordable."""
        funding = self._allocator.take(claim, replacing=lease.claim, running=running)
        if funding is not Funding.SHORT:
            lease.claim = claim
        if funding is Funding.NOW:
            lease.granted = claim
        return funding is not Funding.SHORT

    def _needs(self, lease: DraftLease) -> list[Claim]:
        """What each running task needs, longest first. The longest pays for the node."""
        claim, least = lease.claim, self._next_tick(lease)
        if not lease.running:
            return [claim._replace(until=max(least, 0 if self._snapshot.queue else claim.until))]
        needs = []
        for work in lease.running:
            end = self.runtimes.expected_end(work, self._now) + self._closing(lease)
            until = max(least, claim.meter.boundary(end))
            needs.append(claim._replace(until=until, payer=work.payer))
        return sorted(needs, key=lambda need: (-need.until, need.payer != claim.payer))

    def _still_needed(self, lease: DraftLease, node: Node) -> Moment:
        # Even an idle node keeps the period that it is in, or by the second, until the next tick.
        moments = [node.meter.boundary(self._now + 1)]
        if lease.running or node.meter.per_second or node.state in ARRIVING:
            moments.append(self._needs(lease)[0].until)
        if not lease.running and (bought_for := self._pending.get(node.payer.job)):
            moments.append(self._end_on(lease, bought_for))
        if node.is_silent(self._now, lease.timings(self._scaling).heartbeat_seconds):
            moments.append(node.told_until)
        return max(moments)

    @cached_property
    def _pending(self) -> dict[int, Work]:
        return {work.job: work for work in (self._snapshot.queue or Queue()).pending}

    def _next_tick(self, lease: DraftLease) -> Moment:
        meter = lease.claim.meter
        gap = max(self._snapshot.blind_seconds, self._scaling.interval if meter.per_second else 0)
        return meter.boundary(self._now + gap + self._closing(lease) + 1)

    def _closing(self, lease: DraftLease) -> Seconds:
        return lease.timings(self._scaling).closing_seconds


def _serves(lease: DraftLease) -> bool:
    return lease.node is not None and lease.node.state not in ARRIVING
