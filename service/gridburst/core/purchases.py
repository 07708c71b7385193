"""Fit waiting tasks into the slots that exist or are coming, and buy nodes for the rest."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from gridburst.core import health, verdicts
from gridburst.core.accounts import SITE, Payer, Scope
from gridburst.core.actions import Launch
from gridburst.core.demand import Demand
from gridburst.core.leases import Leases, Tenancy
from gridburst.core.needs import Matcher, Need
from gridburst.core.platforms import PoolPlatform
from gridburst.core.purse import Claim, Funding, Purse
from gridburst.core.queue import Work
from gridburst.core.rooms import Rooms, Seating
from gridburst.core.settings import Settings
from gridburst.core.shop import Offer, Shop
from gridburst.core.snapshot import Snapshot
from gridburst.core.states import ARRIVING
from gridburst.core.tasks import spell_out
from gridburst.core.units import Moment
from gridburst.core.verdicts import Verdict

Supply = Rooms[Tenancy | None]
"""A local host has no tenancy."""


@dataclass(eq=False, slots=True)
class Order:
    platform: PoolPlatform
    subnet: str
    tenancy: Tenancy
    verdict: Verdict  # for its jobs; anything but BOOTING leaves the launch to a later tick
    needed_until: Moment
    jobs: set[int] = field(default_factory=set)

    def launch(self) -> Launch:
        claim, platform = self.tenancy.granted, self.platform
        reason = f"no free slot for job{'s' if len(self.jobs) > 1 else ''} {spell_out(self.jobs)}"
        needed = min(self.needed_until, claim.until)
        return Launch(
            platform.pool, self.subnet, platform.values, claim.payer, needed, claim.until, reason
        )


class Purchases:
    def __init__(
        self,
        snapshot: Snapshot,
        settings: Settings,
        purse: Purse,
        leases: Leases,
        matcher: Matcher,
        supply: Supply,
        shop: Shop,
    ) -> None:
        self._snapshot = snapshot
        self._purse = purse
        self._leases = leases
        self._rooms = supply
        self._shop = shop
        self._patience = settings.scaling.patience_seconds
        self._patient = verdicts.patient(self._patience)
        self._obstacle = _obstacle(snapshot)
        self._backlog_slots = 0
        self._pledges = snapshot.pledges
        self._unplaced = _unplaced(snapshot)
        self._orders: dict[Tenancy, Order] = {}
        self._launches = 0
        self._untried = health.untried_nodes(snapshot)
        self._sold_out: dict[Need, Verdict] = {}  # until a new node brings new room
        self._wished_rooms: Rooms[list[Scope]] = Rooms(matcher)  # with the budgets that are asked
        self._wish_counts: Counter[str] = Counter()
        self._wished_on_free_slots = False
        self.verdicts: dict[int, Verdict] = {}
        self.offered_local: set[Work] = set()  # could start now, with the help of a local slot
        self.offered_nodes: set[Work] = set()  # could start now, on nodes alone
        self.next_due: Moment | None = None

    @property
    def orders(self) -> list[Order]:
        return [order for order in self._orders.values() if order.verdict is verdicts.BOOTING]

    @property
    def deferred(self) -> Counter[str]:
        """By pool, the nodes that wait only for another tick."""
        later = (order for order in self._orders.values() if order.verdict is not verdicts.BOOTING)
        return Counter(order.platform.pool.name for order in later)

    @property
    def is_impatient(self) -> bool:
        """Whether a tick within seconds would launch more."""
        soon = (verdicts.NEXT_BATCH, verdicts.MONEY_RETURNING)
        return any(order.verdict in soon for order in self._orders.values())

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
                self.verdicts[work.job] = sold_out
                continue
            self._backlog_slots = behind + slots
            # Every task uses up a slot or a node, so even a huge array soon ends this loop.
            for _ in range(count):
                verdict, go_on = self._provide_for_one_task(work, need, is_due=bool(slots))
                self._backlog_slots -= need.request.slots if slots else 0
                # That the rest of a plan waits its turn must not hide what its nodes wait for.
                if verdict is not verdicts.PLANNED or self._is_seated(work):
                    self.verdicts[work.job] = verdict
                if not go_on:
                    break

    def _is_seated(self, work: Work) -> bool:
        return work.job not in self.verdicts or self.verdicts[work.job].has_slot

    def _provide_for_one_task(self, work: Work, need: Need, is_due: bool) -> tuple[Verdict, bool]:
        """Also say whether the job's next task is worth trying."""
        seating, missing = self._rooms.find(need, need.shape.pieces)
        if pledge := self._pledges.get(work.job):
            if missing and self._unplaced[work.job] <= 0:
                return verdicts.PLANNED, False
            self._unplaced[work.job] -= bool(missing or seating[-1][0].place)
        if not missing:
            return self._seat(work, need, seating), True
        if obstacle := self._why_not_now(work, is_due):
            return obstacle, False
        runtime, first_choice = self._leases.runtimes.expected(work), None
        pool = pledge.pool if pledge else None
        for offer, subnet in self._shop.offers(need, missing, runtime, self._backlog_slots, pool):
            claims = [self._claim(work, offer)] * offer.nodes
            if (funding := self._purse.take(*claims)) is not Funding.SHORT:
                verdict = self._admission(need, offer, seating, funding)
                seating += self._order(need, missing, offer, subnet, claims, verdict)
                return self._seat(work, need, seating), True
            first_choice = first_choice or offer
        if first_choice:
            return self._wish(work, need, missing, first_choice)
        verdict = self._shop.why_none(need, missing, runtime)
        if verdict is not verdicts.TOO_LONG_FOR_SPOT:  # which is this job's alone
            self._sold_out[need] = verdict
        return verdict, False

    def _seat(self, work: Work, need: Need, seating: Seating[Tenancy | None]) -> Verdict:
        """The verdict is that of its last room, since rooms come in order of readiness."""
        self._rooms.fill(need, seating)
        verdict = verdicts.LOCAL_SLOT
        for room, _, _ in seating:
            if not (tenancy := room.place):
                continue
            if order := self._orders.get(tenancy):
                if order.jobs:  # else its lease has just been cut to this task
                    self._leases.count_on(tenancy, work)
                order.jobs.add(work.job)
                order.needed_until, verdict = tenancy.granted.until, order.verdict
            else:
                self._leases.count_on(tenancy, work)
                ready = tenancy.is_ready and verdict is not verdicts.BOOTING
                verdict = verdicts.CLOUD_SLOT if ready else verdicts.BOOTING
        if verdict in (verdicts.LOCAL_SLOT, verdicts.CLOUD_SLOT):
            (self.offered_nodes if seating[0][0].place else self.offered_local).add(work)
        return verdict

    def _why_not_now(self, work: Work, is_due: bool) -> Verdict | None:
        if self._obstacle:
            return self._obstacle
        if self._snapshot.failed_boots and self._orders:
            return verdicts.PROBING
        if not is_due:
            due = work.since + self._patience
            self.next_due = min(due, self.next_due or due)
            return self._patient
        return None

    def _claim(self, work: Work, offer: Offer) -> Claim:
        until = self._leases.end_for(offer.meter, work)
        return Claim(offer.meter, Payer.of(work), self._snapshot.now, until)

    def _admission(
        self, need: Need, offer: Offer, seating: Seating[Tenancy | None], funding: Funding
    ) -> Verdict:
        """BOOTING if the offer's nodes may be launched in this tick, or else what they wait for."""
        pool = offer.platform.pool.name
        untried = self._untried[pool]
        self._untried[pool] += offer.nodes
        if self._untried[pool] > health.most_untried(self._snapshot.health.get(pool)):
            # A job that spans more hosts than that could never start, so it may be the trial.
            own = sum(room.place is not None for room, _, _ in seating)
            if need.shape.pieces == 1 or untried > own:
                return verdicts.ON_TRIAL
        if self._launches >= self._snapshot.launch_limit:
            return verdicts.NEXT_BATCH
        self._launches += offer.nodes
        return verdicts.MONEY_RETURNING if funding is Funding.SOON else verdicts.BOOTING

    def _order(
        self,
        need: Need,
        pieces: int,
        offer: Offer,
        subnet: str,
        claims: list[Claim],
        verdict: Verdict,
    ) -> Seating[Tenancy | None]:
        self._shop.sell(offer, subnet)
        self._sold_out.clear()
        platform, fit = offer.platform, need.pools[offer.platform]
        seating: Seating[Tenancy | None] = []
        for claim in claims:
            tenancy = Tenancy(claim, claim, wanted=True)
            self._orders[tenancy] = Order(platform, subnet, tenancy, verdict, claim.until)
            room = self._rooms.add(tenancy, platform, platform.slots)
            seating.append((room, fit, min(fit.most, pieces)))
            pieces -= fit.most
        return seating

    def _wish(self, work: Work, need: Need, missing: int, offer: Offer) -> tuple[Verdict, bool]:
        """Plan the nodes that would be bought if there were money, so as to ask for it."""
        if missing < need.shape.pieces:  # only one task can count on the free slots
            missing = need.shape.pieces if self._wished_on_free_slots else missing
            self._wished_on_free_slots = True
        seating, lacking = self._wished_rooms.find(need, missing)
        if lacking:
            platform, pool = offer.platform, offer.platform.pool.name
            offer = offer._replace(nodes=-(-lacking // need.pools[platform].most))
            if not self._shop.has_room(offer, beside=self._wish_counts[pool]):
                # Its turn comes on the wished-for nodes, so their answer is its answer too.
                self._purse.share_want([SITE], work.job)
                asking = self._purse.is_asking_for(work.job)
                return verdicts.ASKING if asking else verdicts.BEHIND_ASKING, False
            scopes = self._purse.want(*[self._claim(work, offer)] * offer.nodes, pool=pool)
            if not scopes:
                return verdicts.DENIED, False
            self._wish_counts[pool] += offer.nodes
            for _ in range(offer.nodes):
                self._wished_rooms.add(scopes, platform, platform.slots)
            seating, _ = self._wished_rooms.find(need, missing)
        self._wished_rooms.fill(need, seating)
        for room, _, _ in seating:
            self._purse.share_want(room.place, work.job)
        return verdicts.ASKING, True


def _unplaced(snapshot: Snapshot) -> Counter[int]:
    """By planned job, how many more of its tasks are to be on nodes."""
    unplaced = Counter({job: pledge.width for job, pledge in snapshot.pledges.items()})
    if unplaced and (queue := snapshot.queue):
        tasks = {(w.job, w.tasks) for node in snapshot.nodes for w in queue.work_on(node.host)}
        unplaced.subtract(job for job, _ in tasks if job in unplaced)
    return unplaced


def _obstacle(snapshot: Snapshot) -> Verdict | None:
    if snapshot.halted_because:
        return verdicts.halted(snapshot.halted_because)
    if snapshot.instances is None:
        return verdicts.EC2_UNREADABLE
    if snapshot.failed_boots and any(node.state in ARRIVING for node in snapshot.nodes):
        return verdicts.PROBING
    return None
