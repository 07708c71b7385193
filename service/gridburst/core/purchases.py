"""Fit waiting tasks into the slots that exist or are coming, and buy nodes for the rest."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from gridburst.core.accounts import SITE, Payer, Scope
from gridburst.core.actions import Launch
from gridburst.core.demand import Demand, Rooms, Shape
from gridburst.core.leases import Leases, Tenancy
from gridburst.core.purse import Claim, Funding, Purse
from gridburst.core.queue import Work
from gridburst.core.settings import Pool, Settings
from gridburst.core.snapshot import Snapshot
from gridburst.core.states import ARRIVING
from gridburst.core.tasks import spell_out
from gridburst.core.units import Moment, counted

LAUNCHES_PER_TICK = 100
"""EC2 takes two launches a second, and a tick must not keep the next one's renewals waiting."""


@dataclass(eq=False, slots=True)
class Order:
    pool: Pool
    subnet: str
    tenancy: Tenancy
    needed_until: Moment
    jobs: set[int] = field(default_factory=set)

    def launch(self) -> Launch:
        claim = self.tenancy.granted
        jobs = spell_out(self.jobs)
        reason = f"no free slot for job{'s' if len(self.jobs) > 1 else ''} {jobs}"
        needed_until = min(self.needed_until, claim.until)
        return Launch(self.pool, self.subnet, claim.payer, needed_until, claim.until, reason)


@dataclass(eq=False, slots=True)
class _Wish:
    """A node that would be bought if these budgets allowed."""

    scopes: list[Scope]


class Purchases:
    def __init__(
        self,
        snapshot: Snapshot,
        settings: Settings,
        purse: Purse,
        leases: Leases,
        supply: Iterable[tuple[Tenancy | str, int]],
    ) -> None:
        """`supply` gives the free slots of local hosts (by name) and of nodes, in filling order."""
        self._snapshot = snapshot
        self._settings = settings
        self._purse = purse
        self._leases = leases
        self._rooms: Rooms[Tenancy | str] = Rooms(supply)
        self._wished_rooms: Rooms[_Wish] = Rooms()
        self._node_counts = Counter(node.pool for node in snapshot.nodes if not node.ended_at)
        self._wish_counts: Counter[str] = Counter()
        self._orders: dict[Tenancy, Order] = {}
        self._deferred: set[Tenancy] = set()
        self.unmet: dict[int, str] = {}  # by job, why some of its tasks get no slot
        self.offered: set[Work] = set()  # has room on a node that is ready
        self.deferring = False  # whether a purchase waits only for another tick
        self.next_due: Moment | None = None

    @property
    def orders(self) -> list[Order]:
        return [order for order in self._orders.values() if order.tenancy not in self._deferred]

    def provide_for(self, demand: Demand) -> None:
        # Every task uses up a slot or a node, so even a huge array soon ends this loop.
        for _ in range(demand.task_count):
            if not self._provide_for_one_task(demand):
                break

    def _provide_for_one_task(self, demand: Demand) -> bool:
        work, shape = demand.work, demand.shape
        missing = self._rooms.pieces_missing(shape)
        if not missing:
            return self._place(demand)
        if obstacle := self._obstacle(demand):
            self.unmet[work.job] = obstacle
            return False
        offers = self._offers(shape, missing)
        if offers and len(self._orders) >= LAUNCHES_PER_TICK:
            self.unmet[work.job] = "about to get a node, in the next batch of launches"
            self.deferring = True
            return False
        for pool, subnet, count in offers:
            claims = self._claims(demand, pool, count)
            funding = self._purse.funding(*claims)
            if funding is not Funding.SHORT:
                for claim in claims:
                    self._order(pool, subnet, claim, deferred=funding is Funding.SOON)
                if funding is Funding.SOON:
                    self.unmet[work.job] = "about to get a node, once money held by others is back"
                return self._place(demand)
        if not offers:
            self.unmet[work.job] = self._why_no_offer(shape, missing)
            return False
        pool, _, count = offers[0]
        return self._wish(demand, pool, count)

    def _place(self, demand: Demand) -> bool:
        places = self._rooms.take(demand.shape)
        if all(isinstance(place, Tenancy) and place.is_ready for place in places):
            self.offered.add(demand.work)
        for place in places:
            if isinstance(place, Tenancy):
                self._leases.count_on(place, demand.work)
                if order := self._orders.get(place):
                    order.jobs.add(demand.work.job)
                    order.needed_until = place.granted.until
        return True

    def _obstacle(self, demand: Demand) -> str | None:
        snapshot, scaling = self._snapshot, self._settings.scaling
        if snapshot.halted_because:
            return f"waiting because {snapshot.halted_because}"
        if snapshot.instances is None:
            return "waiting because EC2 cannot be read"
        if snapshot.failed_boots and (
            self._orders or any(node.state in ARRIVING for node in snapshot.nodes)
        ):
            return "waiting for one node to prove that it can join, after a failed boot"
        patience = scaling.max_wait - scaling.boot_time - scaling.interval
        if patience > 0 and (due := demand.work.since + patience) > snapshot.now:
            self.next_due = min(due, self.next_due or due)
            return "within scaling.max_wait, so a slot may yet come free"
        return None

    def _offers(self, shape: Shape, pieces: int) -> list[tuple[Pool, str, int]]:
        """Ways to get the missing pieces, cheapest first: the pool, the subnet and how many."""
        offers = []
        for pool in self._settings.pools:
            count = _nodes_needed(pool, shape, pieces)
            subnet = next(
                (
                    subnet
                    for subnet in self._settings.cloud.subnets
                    if (pool.name, subnet) not in self._snapshot.resting
                ),
                None,
            )
            if count and subnet and self._node_counts[pool.name] + count <= pool.max_nodes:
                offers.append((pool, subnet, count))
        return sorted(offers, key=lambda offer: offer[0].price_per_hour * offer[2])

    def _why_no_offer(self, shape: Shape, pieces: int) -> str:
        able = [
            (pool, count)
            for pool in self._settings.pools
            if 0 < (count := _nodes_needed(pool, shape, pieces)) <= pool.max_nodes
        ]
        if not able:
            return "too large for every pool"
        if all(self._node_counts[pool.name] + count > pool.max_nodes for pool, count in able):
            return "waiting because max_nodes is reached"
        return "waiting because EC2 lately refused every pool and subnet that would do"

    def _claims(self, demand: Demand, pool: Pool, count: int) -> list[Claim]:
        now = self._snapshot.now
        nothing = Claim(pool.meter(now), Payer.of(demand.work), now, now)
        return [self._leases.covering(nothing, demand.work, arriving=True)] * count

    def _order(self, pool: Pool, subnet: str, claim: Claim, deferred: bool) -> None:
        self._purse.commit(claim)
        tenancy = Tenancy(claim, claim)
        self._orders[tenancy] = Order(pool, subnet, tenancy, claim.until)
        self._node_counts[pool.name] += 1
        self._rooms.add(tenancy, pool.slots)
        if deferred:
            self._deferred.add(tenancy)
            self.deferring = True

    def _wish(self, demand: Demand, pool: Pool, count: int) -> bool:
        job = demand.work.job
        if self._wished_rooms.pieces_missing(demand.shape):
            if self._node_counts[pool.name] + self._wish_counts[pool.name] + count > pool.max_nodes:
                # Its turn comes on the wished-for nodes, so their answer is its answer too.
                self._purse.share_want([SITE], job)
                self.unmet.setdefault(job, "waiting because max_nodes would be reached")
                return False
            scopes = self._purse.want(*self._claims(demand, pool, count), pool=pool.name)
            if not scopes:
                self.unmet[job] = "over budget, and the overrun was not approved"
                return False
            self._wish_counts[pool.name] += count
            for _ in range(count):
                self._wished_rooms.add(_Wish(scopes), pool.slots)
        for wish in self._wished_rooms.take(demand.shape):
            self._purse.share_want(wish.scopes, job)
        self.unmet[job] = "over budget, and waiting for an approval"
        return True


def _nodes_needed(pool: Pool, shape: Shape, pieces: int) -> int:
    """Zero if the pool's nodes are too small."""
    per_node = shape.pieces_in(pool.slots)
    return -(-pieces // per_node) if per_node else 0


def summarise(reasons: dict[int, str]) -> tuple[str, ...]:
    """One sentence for each reason, rather than one for each job."""
    jobs_by_reason: dict[str, list[int]] = {}
    for job, reason in reasons.items():
        jobs_by_reason.setdefault(reason, []).append(job)
    return tuple(
        f"Job {jobs[0]} is {reason}."
        if len(jobs) == 1
        else f"Job {jobs[0]} and {counted(len(jobs) - 1, 'other')} are {reason}."
        for reason, jobs in jobs_by_reason.items()
    )
