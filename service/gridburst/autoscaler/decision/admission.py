"""Let a waiting task onto nodes: set its money aside there, and give its class a permit."""

from collections.abc import Iterable, Sequence

from gridburst.autoscaler.decision.leases import DraftLease, LeaseSizer, SetAside, with_share
from gridburst.autoscaler.decision.snapshot import Snapshot
from gridburst.budget.allocator import Allocator, Extensions, Funding, Use
from gridburst.cluster.permits import JobClass, Permit
from gridburst.cluster.queue import Work
from gridburst.common.settings import Scaling
from gridburst.common.units import Seconds


class Admission:
    def __init__(self, snapshot: Snapshot, scaling: Scaling, allocator: Allocator) -> None:
        self._allocator = allocator
        self._sizer = LeaseSizer(snapshot, scaling)
        self._new_since = snapshot.now - min(scaling.boot_time, scaling.patience_seconds)
        self._now, self._targets = snapshot.now, snapshot.targets
        self._let_in_before = {
            payer.job
            for node in snapshot.nodes
            if not (snapshot.queue and snapshot.queue.work_on(node.host))
            for payer in node.shares
        }

    def is_too_new(self, lease: DraftLease, work: Work) -> bool:
        """Whether a job may well get a local slot, and so is not worth keeping this node for."""
        is_new = self._new_since < work.since <= self._now and work.job not in self._targets
        return is_new and lease.has_joined and lease.claim.meter.per_second

    def extensions(self, leases: Sequence[DraftLease], seconds: Seconds) -> Extensions:
        """Return the shortest leases on which a task could run for so long."""
        return [(each.claim, self._sizer.for_waiting_task(each, seconds).least) for each in leases]

    def funding(self, lease: DraftLease, work: Work, seconds: Seconds) -> Funding:
        """Return whether `fund` would find the money."""
        extensions = self.extensions([lease], seconds)
        return self._allocator.funding(extensions, work.payer, self._use([lease], work))

    def fund(
        self, leases: Sequence[DraftLease], work: Work, set_aside: SetAside
    ) -> tuple[Funding, list[DraftLease]]:
        """Set a task's money aside on all of these nodes, or on none."""
        if not leases:
            return Funding.NOW, []
        allocator, payer, use = self._allocator, work.payer, self._use(leases, work)
        spans = [self._sizer.for_waiting_task(lease, set_aside.seconds) for lease in leases]
        ends = [(lease.claim, span.full) for lease, span in zip(leases, spans, strict=True)]
        is_flexible = any(span.least < span.full for span in spans)
        if is_flexible and allocator.funding(ends, payer, use) is not Funding.NOW:
            ends = [(lease.claim, span.least) for lease, span in zip(leases, spans, strict=True)]
        if (funding := allocator.allocate(ends, payer, use)) is Funding.SHORT:
            return funding, list(leases)
        return funding, [
            with_share(lease, until, payer, funding, allocator)._replace(
                admitted=(*lease.admitted, (work.job, set_aside))
            )
            for lease, (_, until) in zip(leases, ends, strict=True)
        ]

    def _use(self, leases: Sequence[DraftLease], work: Work) -> Use:
        is_resuming = work.job in self._let_in_before and all(each.node for each in leases)
        return Use.RESUMING if is_resuming else Use.STARTING


def with_permit(lease: DraftLease, work: Work, seconds: Seconds, slots: int) -> DraftLease:
    """Let the task's class have so many more slots, once the node is sure to stay for them."""
    if lease.granted is not lease.claim or lease.may_lapse:
        return lease
    request, job_class = work.request, JobClass.of(work.request)
    is_endless = not request.time_limit and any(name == "h_rt" for name, _ in request.resources)
    permit = Permit(job_class, slots, None if is_endless else max(seconds, request.time_limit or 0))
    others = tuple(each for each in lease.permits if each.job_class != job_class)
    if len(others) < len(lease.permits):
        permit = permit.merged(next(each for each in lease.permits if each.job_class == job_class))
    else:
        own = (each.request for each in lease.running if JobClass.of(each.request) == job_class)
        permit = permit._replace(slots=slots + sum(each.slots for each in own))
    return lease._replace(permits=(*others, permit))


def permits_by_node(leases: Iterable[DraftLease]) -> dict[str, tuple[Permit, ...]]:
    return {lease.node.id: lease.permits for lease in leases if lease.node and lease.permits}
