"""Size each node's lease: the moment up to which it is funded, and after which it powers off."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from gridburst.autoscaler.decision.snapshot import Node, Snapshot
from gridburst.budget.allocator import Allocator, Claim, Funding, Use
from gridburst.budget.scopes import Scope
from gridburst.cluster.permits import Permit
from gridburst.cluster.queue import Work
from gridburst.common.billing import Meter, Payer
from gridburst.common.settings import Scaling
from gridburst.common.states import ARRIVING
from gridburst.common.units import Moment, Seconds


class SetAside(NamedTuple):
    """The run time for which a waiting task is to be funded. See `set_asides`."""

    seconds: Seconds
    funds: Hashable  # equal for tasks that have the same budgets, and the same answers from them
    trial_under: tuple[Scope, ...] = ()  # the budgets that cannot cover its worst case


class DraftLease(NamedTuple):
    """A node's lease while a decision is being made. `node` is None for one not yet launched."""

    claim: Claim
    granted: Claim  # lags behind `claim` while the money for it is on its way back
    node: Node | None = None
    running: Sequence[Work] = ()
    wanted: bool = False  # it runs a job, or a waiting job is counting on it
    may_lapse: bool = False  # the node powers off very soon, unless it hears of a renewal
    is_kept: bool = False  # it stays even if it is idle; see `idle`
    admitted: tuple[tuple[int, SetAside], ...] = ()  # the waiting jobs that are funded there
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
        self._next_tick = snapshot.now + max(snapshot.blind_seconds, scaling.interval)
        self._known: dict[tuple[Meter, Node | None, Seconds], Span] = {}

    def for_waiting_task(self, lease: DraftLease, runtime: Seconds) -> Span:
        """Size a lease for a task that may start at any moment up to the next tick."""
        meter, boot_time = lease.claim.meter, self._scaling.boot_time
        if not (span := self._known.get(key := (meter, lease.node, runtime))):
            ready_at = (
                self._now if lease.has_joined else max(meter.started_at + boot_time, self._now)
            )
            least, _ = self.for_end(lease, max(ready_at, self._next_tick) + runtime)
            _, full = self.for_end(lease, ready_at + max(runtime, self._blind_seconds))
            full = max(least, full)
            # A node is not bought for less than the full lease.
            span = self._known[key] = Span(least if lease.node else full, full)
        return span

    def for_end(self, lease: DraftLease, end: Moment) -> Span:
        """Size a lease for a task that ends by this moment."""
        meter, scaling = lease.claim.meter, lease.timings(self._scaling)
        shutdown, closing = scaling.shutdown_seconds, scaling.closing_seconds
        renewed_by = self._next_tick if meter.per_second else self._now + self._blind_seconds
        shortest = renewed_by + closing + 1
        least, full = max(end + shutdown + 1, shortest), max(end + closing, shortest)
        return Span(meter.boundary(least), meter.boundary(full))

    def for_next_tick(self, lease: DraftLease) -> Moment:
        """Return the shortest lease that keeps the node open until it can be renewed."""
        return self.for_end(lease, 0).least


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
