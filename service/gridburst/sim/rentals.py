"""What the store would hold in a replay: each node's lease, and the books."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from gridburst.autoscaler.decision.actions import Launch
from gridburst.autoscaler.decision.snapshot import Node
from gridburst.budget.scopes import SITE, Balances, Charges
from gridburst.common.billing import Meter, Payer, Shares, split
from gridburst.common.settings import Budget
from gridburst.common.states import NodeState
from gridburst.common.units import Micros, Moment, Seconds
from gridburst.sim.cluster import Cluster, Host


@dataclass(eq=False, slots=True)
class Rental:
    host: Host
    pool: str
    meter: Meter
    payer: Payer
    shares: Shares
    lease_until: Moment
    settled_until: Moment

    def node(self, now: Moment, last_tick: Callable[[Seconds], Moment]) -> Node:
        serving = NodeState.DRAINING if self.host.closed else NodeState.READY
        return Node(
            id=self.host.name,
            pool=self.pool,
            subnet="",
            slots=self.host.slots,
            state=NodeState.BOOTING if self.host.ready is None else serving,
            meter=self.meter,
            payer=self.payer,
            shares=self.shares,
            lease_until=self.lease_until,
            told_until=self.lease_until,
            settled_until=self.settled_until,
            called_at=self.meter.started_at,
            host=self.host.name,
            heard_at=now,
            busy_at=now if (idle_since := self.host.idle_since) is None else last_tick(idle_since),
        )


class Rentals:
    """The nodes of a replay. One that is put aside has its whole lease counted as booked."""

    def __init__(self, budget: Budget, origin: Moment) -> None:
        self.balances = Balances.empty(budget, {})
        self.at_hand: dict[str, Rental] = {}
        self.with_room: dict[str, Rental] = {}  # at hand or aside
        self.spare: dict[str, Micros] = {}  # what those aside would free if money were ample
        self._aside: dict[str, tuple[Rental, Moment, Charges]] = {}
        self._recalls: list[tuple[Moment, str]] = []
        self._origin = origin

    def add(self, host: Host, launch: Launch, now: Moment) -> None:
        pool, terms = launch.pool, (launch.payer, launch.shares, launch.lease_until)
        self.at_hand[host.name] = Rental(host, pool.name, pool.meter(now), *terms, now)

    def follow(self, cluster: Cluster, now: Moment) -> None:
        """Recall the rentals that are due or have changed, and settle those at hand."""
        while (due := self.next_recall()) is not None and due <= now:
            self.recall([self._recalls[0][1]], now)
        for host in cluster.changed:
            self._fetch(host.name)
            self.with_room.pop(host.name, None)
            if host.terminated is not None:
                self._settle(self.at_hand.pop(host.name), host.terminated + self._origin)
            elif host.free:
                self.with_room[host.name] = self.at_hand[host.name]
        cluster.changed.clear()
        for rental in self.at_hand.values():
            self._settle(rental, now)

    def put_aside(self, rental: Rental, until: Moment, spare: Micros) -> None:
        name, meter, start = rental.host.name, rental.meter, rental.settled_until
        held = Counter(self.balances.price(SITE, meter, start, rental.lease_until))
        held.update(self.balances.set_aside(meter, start, rental.shares))
        self.balances.booked.update(held)
        self._aside[name] = self.at_hand.pop(name), until, held
        if spare:
            self.spare[name] = spare
        heapq.heappush(self._recalls, (until, name))

    def recall(self, names: Iterable[str], now: Moment) -> None:
        for name in names:
            if rental := self._fetch(name):
                self._settle(rental, now)

    def recall_all(self, now: Moment) -> None:
        self.recall(list(self._aside), now)
        self._recalls.clear()

    def next_recall(self) -> Moment | None:
        while self._recalls:
            until, name = self._recalls[0]
            if name in self._aside and self._aside[name][1] == until:
                return until
            heapq.heappop(self._recalls)
        return None

    def money_left(self, moment: Moment) -> Micros:
        """Return what that moment's budget period has left, beside the leases of busy nodes."""
        balances, site = self.balances, self.balances.account(SITE, moment)
        busy = (each for each in self.at_hand.values() if each.host.running)
        held = sum(
            balances.price(SITE, r.meter, r.settled_until, r.lease_until).get(site, 0) for r in busy
        )
        return balances.left(site, balances.spent[site] + balances.booked[site] + held)

    def _fetch(self, name: str) -> Rental | None:
        if name not in self._aside:
            return None
        rental, _, held = self._aside.pop(name)
        self.at_hand[name] = rental
        self.balances.booked.subtract(held)
        self.spare.pop(name, None)
        return rental

    def _settle(self, rental: Rental, until: Moment) -> None:
        """Book the time. Budgets under the site's are charged equally by the shareholders."""
        balances, start = self.balances, rental.settled_until
        if until <= start:
            return
        balances.spent.update(balances.price(SITE, rental.meter, start, until))
        by_day = rental.meter.accrual_by_day(start, until) if balances.has_inner_caps else {}
        for day, cost in by_day.items():
            for payer, part in split(cost, Counter(iter(rental.shares))).items():
                scopes = balances.scopes_of(payer)[1:]
                balances.spent.update({balances.account(scope, day): part for scope in scopes})
        rental.settled_until = until
