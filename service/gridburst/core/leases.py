"""How long each node is funded: first what running jobs need, last the headroom for an outage."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from gridburst.core.accounts import Payer
from gridburst.core.billing import Meter
from gridburst.core.purse import Claim, Funding, Purse
from gridburst.core.queue import Queue, Work
from gridburst.core.runtimes import Runtimes
from gridburst.core.settings import Scaling
from gridburst.core.snapshot import Node, Snapshot
from gridburst.core.states import ARRIVING, NodeState
from gridburst.core.units import Moment, Seconds, round_up

HEADROOM_STEPS = 8
"""Headroom moves in steps of this part of itself, so most ticks add nothing to the ledger."""
HEADROOM_HALVINGS = 8


@dataclass(eq=False, slots=True)
class Tenancy:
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
    def __init__(self, snapshot: Snapshot, scaling: Scaling, purse: Purse) -> None:
        self._snapshot = snapshot
        self._scaling = scaling
        self._purse = purse
        self._now = snapshot.now
        self._closing_seconds = scaling.closing_seconds  # of a new node
        self.runtimes = Runtimes(snapshot.runtimes, scaling.assumed_runtime)
        self._end = cache(self._work_out_end)  # a burst asks the same for thousands of jobs

    def open(self, node: Node, settled_until: Moment) -> Tenancy:
        """Start from what the node has and still needs. The rest was headroom, and is free."""
        queue = self._snapshot.queue
        running = queue.work_on(node.host) if queue else ()
        claim = Claim(node.meter, node.payer, settled_until, node.lease_until, node.told_until)
        tenancy = Tenancy(
            claim, claim, node, running, bool(running) if queue else node.reports_busy
        )
        if queue:
            keep = min(node.lease_until, self._still_needed(tenancy, node))
            tenancy.claim = tenancy.granted = claim._replace(until=keep)
        self._purse.commit(tenancy.claim)
        return tenancy

    def renew(self, tenancies: Iterable[Tenancy]) -> None:
        """Fund busy nodes until their jobs end, soonest first, so that scarce money finishes most.

        The others are kept alive from tick to tick while a person is asked.
        """
        needs = [(tenancy, self._needs(tenancy)) for tenancy in tenancies if tenancy.wanted]
        needs.sort(key=lambda pair: pair[1][0].until)
        # Every job gets to its end before any node gets the time to close in comfort.
        for tenancy, (longest, *_) in needs:
            timings = tenancy.timings(self._scaling)
            comfort = timings.closing_seconds - timings.shutdown_seconds - 1
            bare = longest.meter.boundary(longest.until - comfort)
            self._extend(tenancy, bare, longest.payer, running=True)
        short = [
            (tenancy, own)
            for tenancy, own in needs
            if not self._change(tenancy, own[0], running=True)
        ]
        for tenancy, (longest, *shorter) in short:
            # A job that cannot be paid for must not take its neighbours down with it.
            for claim in shorter:
                self._extend(tenancy, claim.until, claim.payer, running=True)
            self.keep_alive(tenancy, longest.payer)
            self._purse.want(longest, replacing=tenancy.claim)

    def keep_alive(self, tenancy: Tenancy, payer: Payer | None = None) -> None:
        payer = payer or tenancy.claim.payer
        self._extend(tenancy, self._next_tick(tenancy), payer, running=bool(tenancy.running))

    def keep_arrivals_alive(self, tenancies: Iterable[Tenancy]) -> None:
        for tenancy in tenancies:
            if not _serves(tenancy):
                self.keep_alive(tenancy)

    def count_on(self, tenancy: Tenancy, work: Work) -> None:
        """A waiting task is expected to start here: cover it if there is money."""
        tenancy.wanted = True
        until = self._end_on(tenancy, work)
        if not self._extend(tenancy, until, Payer.of(work)):
            self.keep_alive(tenancy)

    def end_for(self, meter: Meter, work: Work) -> Moment:
        """The lease that a new node needs if this task starts on it as soon as it can."""
        return self._end(meter, self.runtimes.expected(work), True, self._closing_seconds)

    def _end_on(self, tenancy: Tenancy, work: Work) -> Moment:
        runtime, arriving = self.runtimes.expected(work), not _serves(tenancy)
        return self._end(tenancy.claim.meter, runtime, arriving, self._closing(tenancy))

    def _work_out_end(
        self, meter: Meter, runtime: Seconds, arriving: bool, closing: Seconds
    ) -> Moment:
        ready_at = meter.started_at + self._scaling.boot_time if arriving else self._now
        runtime = max(runtime, self._snapshot.blind_seconds)
        return meter.boundary(max(ready_at, self._now) + runtime + closing)

    def could_finish(self, tenancy: Tenancy, work: Work, is_full: bool) -> bool:
        """Whether this task could be paid for to its end, if it started here before long."""
        start = self._now + (self._scaling.interval if is_full else 0)
        end = start + self.runtimes.expected(work) + tenancy.timings(self._scaling).shutdown_seconds
        claim = tenancy.claim._replace(until=end, payer=Payer.of(work))
        return end <= tenancy.claim.until or self._purse.promise(claim, tenancy.claim)

    def add_headroom(self, tenancies: Iterable[Tenancy]) -> None:
        """Share out at most half of what is left, so that launches seldom have to recall any."""
        working = [tenancy for tenancy in tenancies if tenancy.wanted]
        offers = [(tenancy, self._headroom(tenancy, 2 * len(working))) for tenancy in working]
        for tenancy, claim in offers:
            if claim and self._purse.funding(claim, replacing=tenancy.claim) is Funding.NOW:
                self._change(tenancy, claim)

    def _headroom(self, tenancy: Tenancy, parts: int) -> Claim | None:
        allowance = self._scaling.outage_allowance
        for _ in range(HEADROOM_HALVINGS):
            step = max(allowance // HEADROOM_STEPS, 1)
            end = round_up(self._now + allowance + self._closing(tenancy), step)
            claim = tenancy.claim._replace(until=tenancy.claim.meter.boundary(end))
            if claim.until <= tenancy.claim.until:
                break
            if self._purse.spare(claim, tenancy.claim, parts):
                return claim
            allowance //= 2
        return None

    def _extend(self, tenancy: Tenancy, until: Moment, payer: Payer, running: bool = False) -> bool:
        """Whether the lease now lasts that long."""
        return until <= tenancy.claim.until or self._change(
            tenancy, tenancy.claim._replace(until=until, payer=payer), running
        )

    def _change(self, tenancy: Tenancy, claim: Claim, running: bool = False) -> bool:
        """Take the claim if it is affordable."""
        funding = self._purse.take(claim, replacing=tenancy.claim, running=running)
        if funding is not Funding.SHORT:
            tenancy.claim = claim
        if funding is Funding.NOW:
            tenancy.granted = claim
        return funding is not Funding.SHORT

    def _needs(self, tenancy: Tenancy) -> list[Claim]:
        """What each running task needs, longest first. The longest pays for the node."""
        claim, least = tenancy.claim, self._next_tick(tenancy)
        if not tenancy.running:
            return [claim._replace(until=max(least, 0 if self._snapshot.queue else claim.until))]
        needs = []
        for work in tenancy.running:
            end = self.runtimes.expected_end(work, self._now) + self._closing(tenancy)
            until = max(least, claim.meter.boundary(end))
            needs.append(claim._replace(until=until, payer=Payer.of(work)))
        return sorted(needs, key=lambda need: (-need.until, need.payer != claim.payer))

    def _still_needed(self, tenancy: Tenancy, node: Node) -> Moment:
        # Even an idle node keeps the period that it is in, or by the second, until the next tick.
        moments = [node.meter.boundary(self._now + 1)]
        if tenancy.running or node.meter.per_second or node.state in ARRIVING:
            moments.append(self._needs(tenancy)[0].until)
        if not tenancy.running and (bought_for := self._pending.get(node.payer.job)):
            moments.append(self._end_on(tenancy, bought_for))
        if node.is_silent(self._now, tenancy.timings(self._scaling).heartbeat_seconds):
            moments.append(node.told_until)
        return max(moments)

    @cached_property
    def _pending(self) -> dict[int, Work]:
        return {work.job: work for work in (self._snapshot.queue or Queue()).pending}

    def _next_tick(self, tenancy: Tenancy) -> Moment:
        meter = tenancy.claim.meter
        gap = max(self._snapshot.blind_seconds, self._scaling.interval if meter.per_second else 0)
        return meter.boundary(self._now + gap + self._closing(tenancy) + 1)

    def _closing(self, tenancy: Tenancy) -> Seconds:
        return tenancy.timings(self._scaling).closing_seconds


def _serves(tenancy: Tenancy) -> bool:
    return tenancy.node is not None and tenancy.node.state not in ARRIVING
