"""Size each node's lease: the moment up to which it is funded, and after which it powers off."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from gridburst.autoscaler.decision.snapshot import Node, Snapshot
from gridburst.budget.allocator import Allocator, Claim, Funding, Use
from gridburst.cluster.permits import Permit
from gridburst.cluster.queue import Work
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
    permits: tuple[Permit, ...] = ()  # who may start there until the next tick

    @classmethod
    def of_new_node(cls, meter: Meter) -> "DraftLease":
        return cls(claim := Claim(meter, meter.started_at), claim)

    @property
    def used_slots(self) -> int:
        return sum(work.request.slots for work in self.running)

    @property
    def has_joined(self) -> bool:
        return self.node is not None and self.node.state not in ARRIVING

    def timings(self, scaling: Scaling) -> Scaling:
        return scaling.with_margin(self.node.retire_margin) if self.node else scaling


class Span(NamedTuple):
    """How long a lease must be for a task."""

    least: Moment  # the task ends before the node powers off
    full: Moment  # the node has its whole closing time after that


class LeaseSizer:
    """Sizes a lease: boot, run time and closing time, rounded up to a billing period."""

    def __init__(self, snapshot: Snapshot, scaling: Scaling) -> None:
        self._now, self._blind_seconds = snapshot.now, snapshot.blind_seconds
        self._scaling = scaling
        self._timings = cache(self._work_out_timings)

    def for_waiting_task(self, lease: DraftLease, runtime: Seconds) -> Span:
        """Size a lease for a task that may start at any moment up to the next tick."""
        meter, scaling = lease.claim.meter, self._scaling
        ready_at = self._now if lease.has_joined else meter.started_at + scaling.boot_time
        next_tick = self._now + max(self._blind_seconds, scaling.interval)
        least = self.for_end(lease, max(ready_at, next_tick) + runtime).least
        full = self.for_end(lease, max(ready_at, self._now) + max(runtime, self._blind_seconds))
        return Span(least if lease.node else max(least, full.full), max(least, full.full))

    def for_end(self, lease: DraftLease, end: Moment) -> Span:
        """Size a lease for a task that ends by this moment."""
        meter, shortest = lease.claim.meter, self.for_next_tick(lease)
        shutdown, closing = self._timings(lease.node and lease.node.retire_margin)
        least, full = meter.boundary(end + shutdown + 1), meter.boundary(end + closing)
        return Span(max(least, shortest), max(full, shortest))

    def for_next_tick(self, lease: DraftLease) -> Moment:
        """Return the shortest lease that keeps the node open until it can be renewed."""
        meter, (_, closing) = (
            lease.claim.meter,
            self._timings(lease.node and lease.node.retire_margin),
        )
        gap = max(self._blind_seconds, self._scaling.interval if meter.per_second else 0)
        return meter.boundary(self._now + gap + closing + 1)

    def _work_out_timings(self, retire_margin: Seconds | None) -> tuple[Seconds, Seconds]:
        scaling = self._scaling.with_margin(retire_margin)
        return scaling.shutdown_seconds, scaling.closing_seconds


def extend(
    lease: DraftLease, until: Moment, payer: Payer, allocator: Allocator, use: Use = Use.RUNNING
) -> DraftLease:
    """Return the lease with the payer's share made to last that long, if there is money."""
    if until <= lease.claim.shares.get(payer, 0):
        return lease
    funding = allocator.allocate([(lease.claim, until)], payer, use)
    return with_share(lease, until, payer, funding, allocator)


def with_share(
    lease: DraftLease, until: Moment, payer: Payer, funding: Funding, allocator: Allocator
) -> DraftLease:
    """Return the lease as it is after the allocator has given that answer."""
    if funding is Funding.SHORT:
        return lease
    claim = allocator.extended(lease.claim, payer, until)
    is_granted = funding is Funding.NOW and lease.granted is lease.claim
    return lease._replace(claim=claim, granted=claim if is_granted else lease.granted)
