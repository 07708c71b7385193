"""What the store would hold in a replay: each node's lease, and the books."""

import heapq
from dataclasses import dataclass

from gridburst.autoscaler.decision.actions import Launch
from gridburst.autoscaler.decision.snapshot import Node
from gridburst.budget.scopes import SITE, Balances
from gridburst.common.billing import Meter, Payer
from gridburst.common.settings import Budget
from gridburst.common.states import NodeState
from gridburst.common.units import Micros, Moment
from gridburst.sim.cluster import Cluster, Host


@dataclass(eq=False, slots=True)
class Rental:
    host: Host
    pool: str
    meter: Meter
    payer: Payer
    lease_until: Moment
    settled_until: Moment

    def node(self, now: Moment) -> Node:
        serving = NodeState.DRAINING if self.host.closed else NodeState.READY
        return Node(
            id=self.host.name,
            pool=self.pool,
            subnet="",
            slots=self.host.slots,
            state=NodeState.BOOTING if self.host.ready is None else serving,
            meter=self.meter,
            payer=self.payer,
            lease_until=self.lease_until,
            told_until=self.lease_until,
            settled_until=self.settled_until,
            called_at=self.meter.started_at,
            host=self.host.name,
            heard_at=now,
        )


class Rentals:
    """The nodes of a replay. One that is put aside has its whole lease counted as spent."""

    def __init__(self, budget: Budget, origin: Moment) -> None:
        self.balances = Balances.empty(budget, {})
        self.at_hand: dict[str, Rental] = {}
        self._aside: dict[str, tuple[Rental, Moment]] = {}
        self._recalls: list[tuple[Moment, str]] = []
        self._origin = origin

    def add(self, host: Host, launch: Launch, now: Moment) -> None:
        pool = launch.pool
        rental = Rental(host, pool.name, pool.meter(now), launch.payer, launch.lease_until, now)
        self.at_hand[host.name] = rental

    def follow(self, cluster: Cluster, now: Moment) -> None:
        """Recall the rentals that are due or have changed, and settle the ended ones."""
        while (due := self.next_recall()) is not None and due <= now:
            self._recall(self._recalls[0][1])
        for host in cluster.changed:
            self._recall(host.name)
            if host.terminated is not None:
                self._settle(self.at_hand.pop(host.name), host.terminated + self._origin)
        cluster.changed.clear()
        for rental in self.at_hand.values():
            self._settle(rental, now)

    def put_aside(self, rental: Rental, until: Moment) -> None:
        name = rental.host.name
        self._aside[name] = self.at_hand.pop(name), until
        self._book(rental, rental.lease_until)
        heapq.heappush(self._recalls, (until, name))

    def recall_all(self) -> None:
        for name in list(self._aside):
            self._recall(name)
        self._recalls.clear()

    def next_recall(self) -> Moment | None:
        while self._recalls:
            until, name = self._recalls[0]
            if name in self._aside and self._aside[name][1] == until:
                return until
            heapq.heappop(self._recalls)
        return None

    def money_left(self, now: Moment) -> Micros:
        held = sum(
            each.meter.cost(each.lease_until) - each.meter.cost(each.settled_until)
            for each in self.at_hand.values()
        )
        site = self.balances.account(SITE, now)
        return self.balances.left(site, self.balances.spent[site] + held)

    def _recall(self, name: str) -> None:
        if name in self._aside:
            rental = self.at_hand[name] = self._aside.pop(name)[0]
            self._book(rental, rental.lease_until, sign=-1)

    def _settle(self, rental: Rental, until: Moment) -> None:
        if until > rental.settled_until:
            self._book(rental, until)
            rental.settled_until = until

    def _book(self, rental: Rental, until: Moment, sign: int = 1) -> None:
        costs = rental.meter.cost_by_day(rental.settled_until, until)
        for account, cost in self.balances.charges(rental.payer, costs).items():
            self.balances.spent[account] += sign * cost
