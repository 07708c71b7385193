"""Size each node's lease: the moment up to which it is funded, and after which it powers off."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import NamedTuple

from gridburst.autoscaler.decision.snapshot import Node, Snapshot
from gridburst.budget.allocator import Allocator, Claim, Funding
from gridburst.cluster.queue import Queue, Work
from gridburst.cluster.runtimes import Runtimes
from gridburst.common.billing import Meter, Payer
from gridburst.common.settings import Scaling
from gridburst.common.states import ARRIVING
from gridburst.common.units import Moment, Seconds


class DraftLease(NamedTuple):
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
    def has_joined(self) -> bool:
        return self.node is not None and self.node.state not in ARRIVING

    def timings(self, scaling: Scaling) -> Scaling:
        return scaling.with_margin(self.node.retire_margin) if self.node else scaling


class LeaseSizer:
    """Sizes a lease: boot, expected run time and closing time, rounded up to a billing period."""

    def __init__(self, snapshot: Snapshot, scaling: Scaling) -> None:
        self.runtimes = Runtimes(snapshot.runtimes, scaling.assumed_runtime)
        self._snapshot = snapshot
        self._scaling = scaling
        self._now = snapshot.now
        self._closing_seconds = scaling.closing_seconds  # of a new node
        self._end = cache(self._work_out_end)  # a burst asks the same for thousands of jobs

    def for_new_node(self, meter: Meter, work: Work) -> Claim:
        """Return the lease of a node that is launched now for this task."""
        until = self._end(meter, self.runtimes.expected(work), True, self._closing_seconds)
        return Claim(meter, work.payer, self._now, until)

    def for_waiting_task(self, lease: DraftLease, work: Work) -> Moment:
        """Return the end that a lease needs if this task starts there as soon as it can."""
        runtime = self.runtimes.expected(work)
        return self._end(lease.claim.meter, runtime, not lease.has_joined, self._closing(lease))

    def for_running_tasks(self, lease: DraftLease) -> list[Claim]:
        """Return the lease that each running task needs, longest first. The longest pays."""
        claim, least = lease.claim, self.for_next_tick(lease)
        if not lease.running:
            return [claim._replace(until=max(least, 0 if self._snapshot.queue else claim.until))]
        needs = []
        for work in lease.running:
            end = self.runtimes.expected_end(work, self._now) + self._closing(lease)
            until = max(least, claim.meter.boundary(end))
            needs.append(claim._replace(until=until, payer=work.payer))
        return sorted(needs, key=lambda need: (-need.until, need.payer != claim.payer))

    def for_next_tick(self, lease: DraftLease) -> Moment:
        """Return the shortest lease that keeps the node open until it can be renewed."""
        meter = lease.claim.meter
        gap = max(self._snapshot.blind_seconds, self._scaling.interval if meter.per_second else 0)
        return meter.boundary(self._now + gap + self._closing(lease) + 1)

    def still_needed(self, lease: DraftLease, node: Node) -> Moment:
        """Return how much of its lease a node cannot give up. The rest is headroom."""
        # Even an idle node keeps the period that it is in, or by the second, until the next tick.
        moments = [node.meter.boundary(self._now + 1)]
        if lease.running or node.meter.per_second or node.state in ARRIVING:
            moments.append(self.for_running_tasks(lease)[0].until)
        if not lease.running and (bought_for := self._pending.get(node.payer.job)):
            moments.append(self.for_waiting_task(lease, bought_for))
        if node.is_silent(self._now, lease.timings(self._scaling).heartbeat_seconds):
            moments.append(node.told_until)
        return max(moments)

    def _work_out_end(
        self, meter: Meter, runtime: Seconds, arriving: bool, closing: Seconds
    ) -> Moment:
        ready_at = meter.started_at + self._scaling.boot_time if arriving else self._now
        runtime = max(runtime, self._snapshot.blind_seconds)
        return meter.boundary(max(ready_at, self._now) + runtime + closing)

    @cached_property
    def _pending(self) -> dict[int, Work]:
        return {work.job: work for work in (self._snapshot.queue or Queue()).pending}

    def _closing(self, lease: DraftLease) -> Seconds:
        return lease.timings(self._scaling).closing_seconds


def extend(
    lease: DraftLease, until: Moment, payer: Payer, allocator: Allocator, running: bool = False
) -> DraftLease:
    """Return the lease made to last that long at the payer's expense, if there is money."""
    if until <= lease.claim.until:
        return lease
    return change(lease, lease.claim._replace(until=until, payer=payer), allocator, running)


def change(
    lease: DraftLease, claim: Claim, allocator: Allocator, running: bool = False
) -> DraftLease:
    """Return the lease with this claim in place of its own, if there is money."""
    funding = allocator.allocate(claim, replacing=lease.claim, running=running)
    if funding is Funding.SHORT:
        return lease
    return lease._replace(claim=claim, granted=claim if funding is Funding.NOW else lease.granted)


def keep_alive(
    lease: DraftLease, payer: Payer, sizer: LeaseSizer, allocator: Allocator
) -> DraftLease:
    return extend(lease, sizer.for_next_tick(lease), payer, allocator, bool(lease.running))
