"""What is bought: place each waiting task in a free slot, and order nodes for those left over."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from gridburst.autoscaler.decision.actions import Launch
from gridburst.autoscaler.decision.admission import Admission
from gridburst.autoscaler.decision.capacity import free_slots
from gridburst.autoscaler.decision.demand import Demand, Wanted
from gridburst.autoscaler.decision.leases import DraftLease, LeaseSizer, extend, keep_alive
from gridburst.autoscaler.decision.offerings import Offering, Offerings
from gridburst.autoscaler.decision.renewal import Renewal
from gridburst.autoscaler.decision.snapshot import Node, Snapshot
from gridburst.autoscaler.decision.unfunded import UnfundedNodes
from gridburst.autoscaler.decision.wakeups import soon
from gridburst.budget.allocator import Allocator, Claim, Funding
from gridburst.budget.overruns import Shortfall
from gridburst.cluster.host_types import PoolHostType
from gridburst.cluster.matching import Need
from gridburst.cluster.placement import Bins, Placement
from gridburst.cluster.queue import Work
from gridburst.cluster.reasons import Code, PendingReason, because
from gridburst.cluster.tasks import spell_out
from gridburst.common.settings import Scaling, Settings
from gridburst.common.states import NodeState
from gridburst.common.units import Moment


@dataclass(eq=False, slots=True)
class NewNode:
    host_type: PoolHostType
    subnet: str
    deferral: Code | None  # why it is left to a later tick
    needed_until: Moment
    jobs: set[int] = field(default_factory=set)

    def launch(self, lease: DraftLease) -> Launch:
        claim, pool, resources = lease.granted, self.host_type.pool, self.host_type.values
        reason = f"no free slot for job{'s' if len(self.jobs) > 1 else ''} {spell_out(self.jobs)}"
        needed = min(self.needed_until, claim.until)
        return Launch(pool, self.subnet, resources, claim.payer, needed, claim.until, reason)


@dataclass(slots=True)
class Provisioning:
    leases: dict[Node | NewNode, DraftLease]
    shortfalls: list[Shortfall]  # the renewal's, and then those of nodes that found no money
    nodes: list[NewNode] = field(default_factory=list)  # to launch now
    deferred: Counter[str] = field(default_factory=Counter)  # by pool
    reasons: dict[int, PendingReason] = field(default_factory=dict)  # by job
    offered_local: set[Work] = field(default_factory=set)  # could start now, on a local slot
    offered_nodes: set[Work] = field(default_factory=set)  # could start now, on nodes alone
    due_at: set[Moment] = field(default_factory=set)


def provision(
    snapshot: Snapshot,
    settings: Settings,
    demand: Demand,
    renewal: Renewal,
    cordons: Collection[Node],
    launched: Sequence[Launch],
    allocator: Allocator,
) -> Provisioning:
    """Place the demand, and order nodes. Those `launched` already count against the limits."""
    usable = {n: each for n, each in renewal.leases.items() if demand.wanted and n not in cordons}
    slots = free_slots(snapshot, usable, demand.matcher, settings.grid)
    offerings = Offerings(snapshot, settings.cloud, launched)
    return _Provisioner(snapshot, settings.scaling, renewal, slots, offerings, allocator).run(
        demand.wanted
    )


class _Provisioner:
    def __init__(
        self,
        snapshot: Snapshot,
        scaling: Scaling,
        renewal: Renewal,
        slots: Bins[Node | NewNode | None],
        offerings: Offerings,
        allocator: Allocator,
    ) -> None:
        self._snapshot, self._scaling = snapshot, scaling
        self._slots, self._offerings, self._allocator = slots, offerings, allocator
        self._sizer = LeaseSizer(snapshot, scaling)
        self._admission = Admission(snapshot, scaling)
        self._unfunded = UnfundedNodes(slots.matcher, offerings, allocator, renewal.shortfalls)
        self._below_target = _below_target(snapshot)
        self._sold_out: dict[Need, PendingReason] = {}  # until a new node brings new slots
        self._backlog_slots = 0  # that are due, from the present task on
        self._result = Provisioning(dict(renewal.leases.items()), self._unfunded.shortfalls)

    def run(self, wanted: Sequence[Wanted]) -> Provisioning:
        result, due_slots = self._result, self._admission.due_slots(wanted, +self._below_target)
        reasons, behind = result.reasons, sum(due_slots)
        for (work, need, count), slots in zip(wanted, due_slots, strict=True):
            self._backlog_slots, behind = behind, behind - slots
            if sold_out := self._sold_out.get(need):
                reasons[work.job] = sold_out
                continue
            # Every task uses up a slot or a node, so even a huge array soon ends this loop.
            for _ in range(count):
                reason, go_on = self._provide(work, need, is_due=bool(slots))
                self._backlog_slots -= need.request.slots if slots else 0
                # That the rest of a plan waits its turn must not hide what its nodes wait for.
                earlier = reason.code is Code.PLANNED and reasons.get(work.job)
                if not earlier or earlier.code.has_slot:
                    reasons[work.job] = reason
                if not go_on:
                    break
        for node in [node for node in result.leases if isinstance(node, NewNode)]:
            if node.deferral:
                result.deferred[node.host_type.pool.name] += 1
                del result.leases[node]
            else:
                result.nodes.append(node)
        return result

    def _provide(self, work: Work, need: Need, is_due: bool) -> tuple[PendingReason, bool]:
        """Find one task its slots. Return why it waits, and whether to try the job's next task."""
        placement, missing = self._slots.find(need, need.shape.pieces)
        if target := self._snapshot.targets.get(work.job):
            if missing and self._below_target[work.job] <= 0:
                return because(Code.PLANNED), False
            self._below_target[work.job] -= bool(missing or placement[-1][0].place)
        if not missing:
            return self._place(work, need, placement), True
        if refusal := self._admission.refusal(is_due):
            if refusal.code is Code.PATIENT:
                self._result.due_at.add(work.since + self._scaling.patience_seconds)
            return refusal, False

        # Buy from the best pool that has room and that the budgets can pay for.
        runtime, first_choice = self._sizer.runtimes.expected(work), None
        pool = target.pool if target else None
        for offering, subnet in self._offerings.ranked(
            need, missing, runtime, self._backlog_slots, pool
        ):
            claim = self._sizer.for_new_node(offering.meter, work)
            funding = self._allocator.allocate(*[claim] * offering.nodes)
            if funding is not Funding.SHORT:
                on_nodes = sum(host.place is not None for host, _, _ in placement)
                deferral = self._admission.deferral(need, offering, on_nodes, funding)
                placement += self._order(need, missing, offering, subnet, claim, deferral)
                return self._place(work, need, placement), True
            first_choice = first_choice or (offering, claim)
        if first_choice:
            return self._unfunded.add(need, missing, *first_choice)
        reason = because(self._offerings.why_none(need, missing, runtime))
        if reason.code is not Code.TOO_LONG_FOR_SPOT:  # which holds for this job alone
            self._sold_out[need] = reason
        return reason, False

    def _order(
        self,
        need: Need,
        pieces: int,
        offering: Offering,
        subnet: str,
        claim: Claim,
        deferral: Code | None,
    ) -> Placement[Node | NewNode | None]:
        """Add the offering's nodes, and return where the task's missing pieces go on them."""
        host_type, fit, placement = offering.host_type, need.pools[offering.host_type], []
        self._offerings.take(host_type.pool, subnet, offering.nodes)
        self._admission.count(offering, deferral)
        self._sold_out.clear()
        if deferral in (Code.NEXT_BATCH, Code.MONEY_RETURNING):
            self._result.due_at.add(soon(self._snapshot.now, self._scaling))
        for number in range(offering.nodes):
            node = NewNode(host_type, subnet, deferral, claim.until)
            self._result.leases[node] = DraftLease(claim, claim, wanted=True)
            host = self._slots.add(node, host_type, host_type.slots)
            placement.append((host, fit, min(fit.most, pieces - number * fit.most)))
        return placement

    def _place(
        self, work: Work, need: Need, placement: Placement[Node | NewNode | None]
    ) -> PendingReason:
        """Take the task's slots. Its reason is that of its last host, which is the least ready."""
        self._slots.fill(need, placement)
        result, code = self._result, Code.LOCAL_SLOT
        for node in (host.place for host, _, _ in placement):
            if isinstance(node, NewNode):
                if node.jobs:  # else its lease has just been sized for this task
                    self._count_on(node, work)
                node.jobs.add(work.job)
                node.needed_until = result.leases[node].granted.until
                code = node.deferral or Code.BOOTING
            elif node:
                self._count_on(node, work)
                is_ready = node.state is NodeState.READY and code is not Code.BOOTING
                code = Code.CLOUD_SLOT if is_ready else Code.BOOTING
        if code in (Code.LOCAL_SLOT, Code.CLOUD_SLOT):
            (result.offered_nodes if placement[0][0].place else result.offered_local).add(work)
        return because(code)

    def _count_on(self, node: Node | NewNode, work: Work) -> None:
        """Extend a lease for a task that is expected to start there, or else to the next tick."""
        lease, sizer = self._result.leases[node]._replace(wanted=True), self._sizer
        until = sizer.for_waiting_task(lease, work)
        lease = extend(lease, until, work.payer, self._allocator)
        if lease.claim.until < until:
            lease = keep_alive(lease, lease.claim.payer, sizer, self._allocator)
        self._result.leases[node] = lease


def _below_target(snapshot: Snapshot) -> Counter[int]:
    """Return, by job with a capacity target, how many more of its tasks are to be on nodes."""
    below = Counter({job: target.width for job, target in snapshot.targets.items()})
    if below and (queue := snapshot.queue):
        tasks = {(w.job, w.tasks) for node in snapshot.nodes for w in queue.work_on(node.host)}
        below.subtract(job for job, _ in tasks if job in below)
    return below
