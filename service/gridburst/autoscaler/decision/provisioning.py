"""What is bought: place each waiting task in a free slot, and order nodes for those left over.

A slot on a node counts only if the task's own budgets can see it through there.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from gridburst.autoscaler.decision.actions import Launch
from gridburst.autoscaler.decision.admission import Admission, with_permit
from gridburst.autoscaler.decision.bars import Blockers
from gridburst.autoscaler.decision.capacity import free_slots
from gridburst.autoscaler.decision.demand import Demand, Wanted
from gridburst.autoscaler.decision.leases import DraftLease, SetAside
from gridburst.autoscaler.decision.offerings import Offering, Offerings
from gridburst.autoscaler.decision.running import Funded
from gridburst.autoscaler.decision.set_asides import SetAsides
from gridburst.autoscaler.decision.snapshot import Node, Snapshot
from gridburst.autoscaler.decision.throttle import Throttle
from gridburst.autoscaler.decision.unfunded import UnfundedNodes
from gridburst.autoscaler.decision.wakeups import soon
from gridburst.budget.allocator import Allocator, Funding
from gridburst.budget.overruns import Shortfall
from gridburst.budget.scopes import Scope
from gridburst.cluster.host_types import PoolHostType
from gridburst.cluster.needs import Need
from gridburst.cluster.placement import Placement
from gridburst.cluster.queue import Work
from gridburst.cluster.reasons import Code, PendingReason, because
from gridburst.cluster.tasks import spell_out
from gridburst.common.billing import Payer
from gridburst.common.settings import Settings
from gridburst.common.states import NodeState
from gridburst.common.units import Moment


@dataclass(eq=False, slots=True)
class NewNode:
    host_type: PoolHostType
    subnet: str
    deferral: Code | None  # why it is left to a later tick
    payer: Payer  # that it is bought for
    needed_until: Moment = 0
    jobs: set[int] = field(default_factory=set)

    def launch(self, lease: DraftLease) -> Launch:
        claim, pool, resources = lease.granted, self.host_type.pool, self.host_type.values
        reason = f"no free slot for job{'s' if len(self.jobs) > 1 else ''} {spell_out(self.jobs)}"
        terms = (self.payer, claim.shares, min(self.needed_until, claim.until), claim.until)
        return Launch(pool, self.subnet, resources, *terms, reason, permits=lease.permits)


Place = Node | NewNode | None
"""Where a slot is: on a node, or on a local host."""


@dataclass(slots=True)
class Provisioning:
    leases: dict[Node | NewNode, DraftLease]
    shortfalls: list[Shortfall]  # the renewal's, and then those of nodes that found no money
    nodes: list[NewNode] = field(default_factory=list)  # to launch now
    deferred: Counter[str] = field(default_factory=Counter)  # by pool
    reasons: dict[int, PendingReason] = field(default_factory=dict)  # by job
    admitted: set[int] = field(default_factory=set)  # jobs that have a permit for some task
    waiting: list[Wanted] = field(default_factory=list)  # of which some task cannot start now
    offered_local: set[Work] = field(default_factory=set)  # could start now, on a local slot
    offered_nodes: dict[Work, set[str]] = field(default_factory=dict)  # the same, with its nodes
    due_at: set[Moment] = field(default_factory=set)


def provision(
    snapshot: Snapshot,
    settings: Settings,
    demand: Demand,
    funded: Funded,
    launched: Sequence[Launch],
    allocator: Allocator,
) -> Provisioning:
    """Place the demand, and order nodes. Those `launched` already count against the limits."""
    if not demand.wanted:
        return Provisioning(dict(funded.leases.items()), list(funded.shortfalls))
    return _Provisioner(snapshot, settings, demand, funded, launched, allocator).run(demand.wanted)


class _Provisioner:
    def __init__(
        self,
        snapshot: Snapshot,
        settings: Settings,
        demand: Demand,
        funded: Funded,
        launched: Sequence[Launch],
        allocator: Allocator,
    ) -> None:
        self._snapshot, self._scaling = snapshot, (scaling := settings.scaling)
        self._slots = free_slots(snapshot, funded.leases, demand.matcher)
        self._offerings = offerings = Offerings(snapshot, settings, launched)
        self._throttle = Throttle(snapshot, scaling)
        self._admission = Admission(snapshot, scaling, allocator)
        self._set_asides = SetAsides(snapshot, scaling, allocator)
        self._blockers = Blockers(snapshot, demand.wanted, self._set_asides)
        self._unfunded = UnfundedNodes(snapshot, scaling, demand.matcher, offerings, allocator)
        self._on_trial: dict[Scope, set[Place]] = defaultdict(set)
        self._on_trial |= {scope: {*nodes} for scope, nodes in funded.on_trial.items()}
        self._below_target = _below_target(snapshot)
        self._sold_out: dict[Need, PendingReason] = {}  # until a new node brings new slots
        self._quiet_since = snapshot.now - 2 * scaling.interval
        self._too_dear: set[Hashable] = set()
        self._backlog_slots = 0  # that are due, from the present task on
        self._result = Provisioning(dict(funded.leases.items()), list(funded.shortfalls))

    def run(self, wanted: Sequence[Wanted]) -> Provisioning:
        result, due_slots = self._result, self._throttle.due_slots(wanted, +self._below_target)
        reasons, behind = result.reasons, sum(due_slots)
        for each, slots in zip(wanted, due_slots, strict=True):
            (work, need, count), self._backlog_slots, behind = each, behind, behind - slots
            if reason := self._sold_out.get(need):
                reasons[work.job] = reason
            # Every task uses up a slot or a node, so even a huge array soon ends this loop.
            for _ in range(0 if reason else count):
                reason, go_on = self._provide(work, need, is_due=bool(slots))
                self._backlog_slots -= need.request.slots if slots else 0
                # That the rest of a plan waits its turn must not hide what its nodes wait for.
                earlier = reason.code is Code.PLANNED and reasons.get(work.job)
                if not earlier or earlier.code.has_slot:
                    reasons[work.job] = reason
                if not go_on:
                    break
            if reason and reason.code not in _NEEDS_NO_OTHER_SLOT:
                result.waiting.append(each)
        for node in [node for node in result.leases if isinstance(node, NewNode)]:
            if node.deferral:
                result.deferred[node.host_type.pool.name] += 1
                del result.leases[node]
            else:
                result.nodes.append(node)
        result.shortfalls += self._unfunded.shortfalls
        return result

    def _provide(self, work: Work, need: Need, is_due: bool) -> tuple[PendingReason, bool]:
        """Find one task its slots. Return why it waits, and whether to try the job's next task."""
        safe = self._set_asides.safe(work)
        set_aside = self._set_asides.trial(work, need, safe) or safe
        blocker = self._blockers.of(work, set_aside)
        placement, missing = self._slots.find(
            need,
            need.shape.pieces,
            lambda place: not place or (not blocker and self._admits(place, work, set_aside)),
            kind := (set_aside, blocker, is_due),
        )
        if target := self._snapshot.targets.get(work.job):
            if missing and self._below_target[work.job] <= 0:
                return because(Code.PLANNED), False
            self._below_target[work.job] -= bool(missing or placement[-1][0].place)
        if not missing:
            if reason := self._place(work, need, set_aside, placement):
                return reason, True
            placement, missing = [], need.shape.pieces  # its nodes together cost too much
        if refusal := self._throttle.refusal(is_due):
            if refusal.code is Code.PATIENT:
                self._result.due_at.add(work.since + self._scaling.patience_seconds)
            return refusal, False
        if blocker:
            return because(Code.BEHIND_UNFUNDED, job=blocker), False

        runtime, pool = self._set_asides.runtimes.expected(work), target.pool if target else None
        if offers := [*self._offerings.ranked(need, missing, runtime, self._backlog_slots, pool)]:
            if reason := self._buy(work, need, set_aside, placement, offers):
                return reason, True
            self._blockers.add(work, safe)
            return self._unfunded.add(work, need, missing, offers[0][0], safe.seconds)
        if self._slots.has_refused(need, kind):
            return self._ask_for_free_slots(work, need, safe), False
        reason = because(self._offerings.why_none(need, missing, runtime))
        if reason.code is not Code.TOO_LONG_FOR_SPOT:  # which holds for this job alone
            self._sold_out[need] = reason
        return reason, False

    def _buy(
        self,
        work: Work,
        need: Need,
        set_aside: SetAside,
        placement: Placement[Place],
        offers: Sequence[tuple[Offering, str]],
    ) -> PendingReason | None:
        """Take the best offer that the task's budgets can pay for, if there is one."""
        if any(self._on_trial[scope] for scope in set_aside.trial_under):
            return None
        for offer in (each for each in offers if (set_aside, each[0]) not in self._too_dear):
            if reason := self._place(work, need, set_aside, placement, offer):
                return reason
            if not placement:
                self._too_dear.add((set_aside, offer[0]))
        return None

    def _admits(self, node: Node | NewNode, work: Work, set_aside: SetAside) -> bool:
        lease = self._result.leases[node]
        trials = (self._on_trial[scope] for scope in set_aside.trial_under)
        if not lease.wanted and self._admission.is_too_new(lease, work):
            return False
        funding = self._admission.funding(lease, work, set_aside.seconds)
        return funding is not Funding.SHORT and all(node in each for each in trials if each)

    def _place(
        self,
        work: Work,
        need: Need,
        set_aside: SetAside,
        placement: Placement[Place],
        offer: tuple[Offering, str] | None = None,
    ) -> PendingReason | None:
        """Take the task's slots, and the offered nodes for the rest. None if money is short."""
        result, seconds = self._result, set_aside.seconds
        leases = [result.leases[host.place] for host, _, _ in placement if host.place]
        on_nodes = len(leases)
        if offer:
            leases += [DraftLease.of_new_node(offer[0].meter)] * offer[0].nodes
        funding, leases = self._admission.fund(leases, work, set_aside)
        if funding is Funding.SHORT:
            return None
        if offer:
            deferral = self._throttle.deferral(need, offer[0], on_nodes, funding)
            missing = need.shape.pieces - sum(pieces for _, _, pieces in placement)
            placement = placement + self._order(work, need, missing, *offer, deferral)
        self._slots.fill(need, placement)

        code = Code.LOCAL_SLOT  # the task's reason is that of its last host, the least ready
        nodes = ((host.place, pieces) for host, _, pieces in placement if host.place)
        for (node, pieces), lease in zip(nodes, leases, strict=True):
            slots = max(pieces * need.shape.slots, work.request.most_slots)
            result.leases[node] = with_permit(lease._replace(wanted=True), work, seconds, slots)
            for scope in set_aside.trial_under:
                self._on_trial[scope].add(node)
            if isinstance(node, NewNode):
                node.jobs.add(work.job)
                node.needed_until = lease.granted.until
            code = _waits_for(node, lease, code)
            result.admitted.add(work.job)
        # Where other jobs keep starting, one that does not start has only lost its turn.
        is_quiet = all(each.since < self._quiet_since for lease in leases for each in lease.running)
        if code in (Code.LOCAL_SLOT, Code.CLOUD_SLOT) and is_quiet:
            if placement[0][0].place:
                hosts = (lease.node.host or "" for lease in leases if lease.node)
                result.offered_nodes.setdefault(work, set()).update(hosts)
            else:
                result.offered_local.add(work)
        return because(Code.TRIED_AT_RISK if leases and set_aside.trial_under else code)

    def _order(
        self,
        work: Work,
        need: Need,
        pieces: int,
        offering: Offering,
        subnet: str,
        deferral: Code | None,
    ) -> Placement[Place]:
        """Add the offering's nodes, and return where the task's missing pieces go on them."""
        host_type, fit, placement = offering.host_type, need.pools[offering.host_type], []
        self._offerings.take(host_type.pool, subnet, offering.nodes)
        self._throttle.count(offering, deferral)
        self._sold_out.clear()
        if deferral in (Code.NEXT_BATCH, Code.MONEY_RETURNING):
            self._result.due_at.add(soon(self._snapshot.now, self._scaling))
        for number in range(offering.nodes):
            node = NewNode(host_type, subnet, deferral, work.payer)
            host = self._slots.add(node, host_type, host_type.slots)
            placement.append((host, fit, min(fit.most, pieces - number * fit.most)))
        return placement

    def _ask_for_free_slots(self, work: Work, need: Need, safe: SetAside) -> PendingReason:
        """Ask for the money to use slots that are free, since no more nodes can be had."""
        self._blockers.add(work, safe)
        placement, missing = self._slots.find(need, need.shape.pieces)
        if missing:
            return because(Code.AT_MAX_NODES)
        leases = {
            host.place: self._result.leases[host.place] for host, _, _ in placement if host.place
        }
        return self._unfunded.add_to_nodes(work, leases, safe.seconds)


_NEEDS_NO_OTHER_SLOT = (Code.LOCAL_SLOT, Code.CLOUD_SLOT, Code.TRIED_AT_RISK)


def _waits_for(node: Node | NewNode, lease: DraftLease, earlier: Code) -> Code:
    if isinstance(node, NewNode):
        return node.deferral or Code.BOOTING
    if lease.granted is not lease.claim:
        return Code.MONEY_RETURNING
    if node.state is not NodeState.READY:
        return Code.BOOTING
    if lease.may_lapse:
        return Code.RENEWAL_UNHEARD
    return Code.CLOUD_SLOT if earlier is Code.LOCAL_SLOT else earlier


def _below_target(snapshot: Snapshot) -> Counter[int]:
    """Return, by job with a capacity target, how many more of its tasks are to be on nodes."""
    below = Counter({job: target.width for job, target in snapshot.targets.items()})
    if below and (queue := snapshot.queue):
        tasks = {(w.job, w.tasks) for node in snapshot.nodes for w in queue.work_on(node.host)}
        below.subtract(job for job, _ in tasks if job in below)
    return below
