"""Fit waiting tasks into the slots that exist or are coming, and buy nodes for the rest."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from gridburst.autoscaler.decision import health
from gridburst.autoscaler.decision.actions import Launch
from gridburst.autoscaler.decision.demand import Demand
from gridburst.autoscaler.decision.leases import DraftLease, Leases
from gridburst.autoscaler.decision.offerings import Offering, Offerings
from gridburst.autoscaler.decision.snapshot import Snapshot
from gridburst.budget.allocator import Allocator, Claim, Funding
from gridburst.budget.scopes import SITE, Scope
from gridburst.cluster import reasons
from gridburst.cluster.host_types import PoolHostType
from gridburst.cluster.matching import Matcher, Need
from gridburst.cluster.placement import Bins, Placement
from gridburst.cluster.queue import Work
from gridburst.cluster.reasons import PendingReason
from gridburst.cluster.tasks import spell_out
from gridburst.common.settings import Settings
from gridburst.common.states import ARRIVING
from gridburst.common.units import Moment

Supply = Bins[DraftLease | None]
"""A local host has no tenancy."""


@dataclass(eq=False, slots=True)
class Order:
    host_type: PoolHostType
    subnet: str
    lease: DraftLease
    pending: PendingReason  # for its jobs; anything but BOOTING leaves the launch to a later tick
    needed_until: Moment
    jobs: set[int] = field(default_factory=set)

    def launch(self) -> Launch:
        claim, host_type = self.lease.granted, self.host_type
        reason = f"no free slot for job{'s' if len(self.jobs) > 1 else ''} {spell_out(self.jobs)}"
        needed = min(self.needed_until, claim.until)
        return Launch(
            host_type.pool, self.subnet, host_type.values, claim.payer, needed, claim.until, reason
        )


class Purchases:
    def __init__(
        self,
        snapshot: Snapshot,
        settings: Settings,
        allocator: Allocator,
        leases: Leases,
        matcher: Matcher,
        supply: Supply,
        shop: Offerings,
    ) -> None:
        self._snapshot = snapshot
        self._allocator = allocator
        self._leases = leases
        self._rooms = supply
        self._shop = shop
        self._patience = settings.scaling.patience_seconds
        self._patient = reasons.patient(self._patience)
        self._obstacle = _obstacle(snapshot)
        self._backlog_slots = 0
        self._targets = snapshot.targets
        self._unplaced = _unplaced(snapshot)
        self._orders: dict[DraftLease, Order] = {}
        self._launches = 0
        self._untried = health.untried_nodes(snapshot)
        self._sold_out: dict[Need, PendingReason] = {}  # until a new node brings new room
        self._wished_rooms: Bins[list[Scope]] = Bins(matcher)  # with the budgets that are asked
        self._wish_counts: Counter[str] = Counter()
        self._wished_on_free_slots = False
        self.pending_reasons: dict[int, PendingReason] = {}
        self.offered_local: set[Work] = set()  # could start now, with the help of a local slot
        self.offered_nodes: set[Work] = set()  # could start now, on nodes alone
        self.next_due: Moment | None = None

    @property
    def orders(self) -> list[Order]:
        return [order for order in self._orders.values() if order.pending is reasons.BOOTING]

    @property
    def deferred(self) -> Counter[str]:
        """By pool, the nodes that wait only for another tick."""
        later = (order for order in self._orders.values() if order.pending is not reasons.BOOTING)
        return Counter(order.host_type.pool.name for order in later)

    @property
    def is_impatient(self) -> bool:
        """Whether a tick within seconds would launch more."""
        soon = (reasons.NEXT_BATCH, reasons.MONEY_RETURNING)
        return any(order.pending in soon for order in self._orders.values())

    def provide_for(self, demands: Sequence[Demand]) -> None:
        due_if_before = self._snapshot.now - self._patience if self._patience else float("inf")
        # The jobs ahead of a planned one would take its nodes, so they cannot be left to wait.
        short = +self._unplaced
        planned = [i for i, each in enumerate(demands) if each.work.job in short] if short else []
        hurried = max(planned, default=-1)
        due_slots = [
            count * need.request.slots if index <= hurried or work.since <= due_if_before else 0
            for index, (work, need, count) in enumerate(demands)
        ]
        behind = sum(due_slots)
        for (work, need, count), slots in zip(demands, due_slots, strict=True):
            behind -= slots
            if sold_out := self._sold_out.get(need):
                self.pending_reasons[work.job] = sold_out
                continue
            self._backlog_slots = behind + slots
            # Every task uses up a slot or a node, so even a huge array soon ends this loop.
            for _ in range(count):
                pending, go_on = self._provide_for_one_task(work, need, is_due=bool(slots))
                self._backlog_slots -= need.request.slots if slots else 0
                # That the rest of a plan waits its turn must not hide what its nodes wait for.
                if pending is not reasons.PLANNED or self._is_seated(work):
                    self.pending_reasons[work.job] = pending
                if not go_on:
                    break

    def _is_seated(self, work: Work) -> bool:
        return work.job not in self.pending_reasons or self.pending_reasons[work.job].has_slot

    def _provide_for_one_task(
        self, work: Work, need: Need, is_due: bool
    ) -> tuple[PendingReason, bool]:
        """Also say whether the job's next task is worth trying."""
        seating, missing = self._rooms.find(need, need.shape.pieces)
        if target := self._targets.get(work.job):
            if missing and self._unplaced[work.job] <= 0:
                return reasons.PLANNED, False
            self._unplaced[work.job] -= bool(missing or seating[-1][0].place)
        if not missing:
            return self._context(work, need, seating), True
        if obstacle := self._why_not_now(work, is_due):
            return obstacle, False
        runtime, first_choice = self._leases.runtimes.expected(work), None
        pool = target.pool if target else None
        for offer, subnet in self._shop.offers(need, missing, runtime, self._backlog_slots, pool):
            claims = [self._claim(work, offer)] * offer.nodes
            if (funding := self._allocator.take(*claims)) is not Funding.SHORT:
                pending = self._admission(need, offer, seating, funding)
                seating += self._order(need, missing, offer, subnet, claims, pending)
                return self._context(work, need, seating), True
            first_choice = first_choice or offer
        if first_choice:
            return self._wish(work, need, missing, first_choice)
        pending = self._shop.why_none(need, missing, runtime)
        if pending is not reasons.TOO_LONG_FOR_SPOT:  # which is this job's alone
            self._sold_out[need] = pending
        return pending, False

    def _context(
        self, work: Work, need: Need, seating: Placement[DraftLease | None]
    ) -> PendingReason:
        """The verdict is that of its last room, since rooms come in order of readiness."""
        self._rooms.fill(need, seating)
        pending = reasons.LOCAL_SLOT
        for room, _, _ in seating:
            if not (lease := room.place):
                continue
            if order := self._orders.get(lease):
                if order.jobs:  # else its lease has just been cut to this task
                    self._leases.count_on(lease, work)
                order.jobs.add(work.job)
                order.needed_until, pending = lease.granted.until, order.pending
            else:
                self._leases.count_on(lease, work)
                ready = lease.is_ready and pending is not reasons.BOOTING
                pending = reasons.CLOUD_SLOT if ready else reasons.BOOTING
        if pending in (reasons.LOCAL_SLOT, reasons.CLOUD_SLOT):
            (self.offered_nodes if seating[0][0].place else self.offered_local).add(work)
        return pending

    def _why_not_now(self, work: Work, is_due: bool) -> PendingReason | None:
        if self._obstacle:
            return self._obstacle
        if self._snapshot.failed_boots and self._orders:
            return reasons.PROBING
        if not is_due:
            due = work.since + self._patience
            self.next_due = min(due, self.next_due or due)
            return self._patient
        return None

    def _claim(self, work: Work, offer: Offering) -> Claim:
        until = self._leases.end_for(offer.meter, work)
        return Claim(offer.meter, work.payer, self._snapshot.now, until)

    def _admission(
        self, need: Need, offer: Offering, seating: Placement[DraftLease | None], funding: Funding
    ) -> PendingReason:
        """BOOTING if the offer's nodes may be launched in this tick, or else what they wait for."""
        pool = offer.host_type.pool.name
        untried = self._untried[pool]
        self._untried[pool] += offer.nodes
        if self._untried[pool] > health.most_untried(self._snapshot.health.get(pool)):
            # A job that spans more hosts than that could never start, so it may be the trial.
            own = sum(room.place is not None for room, _, _ in seating)
            if need.shape.pieces == 1 or untried > own:
                return reasons.ON_TRIAL
        if self._launches >= self._snapshot.launch_limit:
            return reasons.NEXT_BATCH
        self._launches += offer.nodes
        return reasons.MONEY_RETURNING if funding is Funding.SOON else reasons.BOOTING

    def _order(
        self,
        need: Need,
        pieces: int,
        offer: Offering,
        subnet: str,
        claims: list[Claim],
        pending: PendingReason,
    ) -> Placement[DraftLease | None]:
        self._shop.sell(offer, subnet)
        self._sold_out.clear()
        host_type, fit = offer.host_type, need.pools[offer.host_type]
        seating: Placement[DraftLease | None] = []
        for claim in claims:
            lease = DraftLease(claim, claim, wanted=True)
            self._orders[lease] = Order(host_type, subnet, lease, pending, claim.until)
            room = self._rooms.add(lease, host_type, host_type.slots)
            seating.append((room, fit, min(fit.most, pieces)))
            pieces -= fit.most
        return seating

    def _wish(
        self, work: Work, need: Need, missing: int, offer: Offering
    ) -> tuple[PendingReason, bool]:
        """Plan the nodes that would be bought if there were money, so as to ask for it."""
        if missing < need.shape.pieces:  # only one task can count on the free slots
            missing = need.shape.pieces if self._wished_on_free_slots else missing
            self._wished_on_free_slots = True
        seating, lacking = self._wished_rooms.find(need, missing)
        if lacking:
            host_type, pool = offer.host_type, offer.host_type.pool.name
            offer = offer._replace(nodes=-(-lacking // need.pools[host_type].most))
            if not self._shop.has_room(offer, beside=self._wish_counts[pool]):
                # Its turn comes on the wished-for nodes, so their answer is its answer too.
                self._allocator.share_want([SITE], work.job)
                asking = self._allocator.is_asking_for(work.job)
                return reasons.ASKING if asking else reasons.BEHIND_ASKING, False
            scopes = self._allocator.want(*[self._claim(work, offer)] * offer.nodes, pool=pool)
            if not scopes:
                return reasons.DENIED, False
            self._wish_counts[pool] += offer.nodes
            for _ in range(offer.nodes):
                self._wished_rooms.add(scopes, host_type, host_type.slots)
            seating, _ = self._wished_rooms.find(need, missing)
        self._wished_rooms.fill(need, seating)
        for room, _, _ in seating:
            self._allocator.share_want(room.place, work.job)
        return reasons.ASKING, True


def _unplaced(snapshot: Snapshot) -> Counter[int]:
    """By planned job, how many more of its tasks are to be on nodes."""
    unplaced = Counter({job: target.width for job, target in snapshot.targets.items()})
    if unplaced and (queue := snapshot.queue):
        tasks = {(w.job, w.tasks) for node in snapshot.nodes for w in queue.work_on(node.host)}
        unplaced.subtract(job for job, _ in tasks if job in unplaced)
    return unplaced


def _obstacle(snapshot: Snapshot) -> PendingReason | None:
    if snapshot.halted_because:
        return reasons.halted(snapshot.halted_because)
    if snapshot.instances is None:
        return reasons.EC2_UNREADABLE
    if snapshot.failed_boots and any(node.state in ARRIVING for node in snapshot.nodes):
        return reasons.PROBING
    return None
