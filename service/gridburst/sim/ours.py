"""The `gridburst` policy: the production `decide`, with the cluster standing in for the world.

Nobody is there to approve an overrun, so the cap is final.
"""

import math
from collections import Counter

from gridburst.autoscaler.decision.actions import Decision
from gridburst.autoscaler.decision.capacity import CORDON_SAMPLE
from gridburst.autoscaler.decision.decide import decide
from gridburst.autoscaler.decision.snapshot import Snapshot
from gridburst.cluster.complexes import Complex, amount
from gridburst.cluster.configuration import ClusterConfig
from gridburst.cluster.instances import Instance, Power
from gridburst.cluster.queue import Activity, Host, Queue, Request, Work
from gridburst.cluster.runtimes import History, Runtimes
from gridburst.common.billing import period_end
from gridburst.common.settings import Settings
from gridburst.common.states import NodeState
from gridburst.common.units import Moment, Seconds
from gridburst.sim.cluster import Cluster
from gridburst.sim.cluster import Host as SimulatedHost
from gridburst.sim.rentals import Rental, Rentals
from gridburst.sim.trace import Job

_CONFIG = ClusterConfig(complexes={"h_rt": Complex()})


class Gridburst:
    """Calls `decide`, without the nodes that cannot change its answer: ready, funded ones.

    That holds while money and `max_nodes` are ample. `show_all` forgoes the short cut.
    """

    def __init__(self, settings: Settings, origin: Moment, show_all: bool = False) -> None:
        boot_time = settings.simulation.boot_time
        own = {"boot_time": boot_time, "join_deadline": 10 * boot_time, "outage_allowance": 0}
        self._scaling = settings.scaling.model_copy(update=own)
        self._settings = settings.model_copy(update={"scaling": self._scaling})
        self._origin = origin
        self._show_all = show_all
        self._rentals = Rentals(settings.budget, origin)
        self._history = History()
        self._works: dict[Job, Work] = {}  # as they wait
        self._interruptions: Counter[Job] = Counter()
        self._finished_seen = self._interrupted_seen = 0
        self._out_of_money = False

    def tick(self, cluster: Cluster) -> Seconds | None:
        now = cluster.now + self._origin
        self._learn(cluster)
        self._rentals.follow(cluster, now)
        # With the money gone only the head of the queue matters, and the rest can be very long.
        waiting = cluster.waiting()[: CORDON_SAMPLE if self._out_of_money else None]
        pending = tuple(map(self._work, waiting))
        if self._show_all or self._is_tight(cluster, pending, now):
            self._rentals.recall_all()
        due = pending[0].since + self._scaling.patience_seconds if pending else None
        if self._show_all or self._rentals.at_hand or (due is not None and due <= now):
            snapshot = self._snapshot(now, waiting, pending)
            decision = decide(snapshot, self._settings)
            self._carry_out(decision, cluster, now)
            self._put_aside(snapshot, decision)
            self._out_of_money = bool(decision.overruns)
            due = decision.wake_at
            if self._out_of_money:
                due = due or period_end(self._settings.budget.period, now)
        moments = [each for each in (due, self._rentals.next_recall()) if each is not None]
        return min(moments) - self._origin if moments else None

    def _learn(self, cluster: Cluster) -> None:
        for run in cluster.finished[self._finished_seen :]:
            self._history.add(run.job.owner, run.job.name, run.end - run.start)
        self._interruptions.update(run.job for run in cluster.interrupted[self._interrupted_seen :])
        self._finished_seen = len(cluster.finished)
        self._interrupted_seen = len(cluster.interrupted)

    def _work(self, job: Job) -> Work:
        if job not in self._works:
            resources = (("h_rt", str(job.time_limit)),) if job.time_limit else ()
            request = Request(job.owner, job.slots, time_limit=job.time_limit, resources=resources)
            since = job.submit + self._origin
            self._works[job] = Work(len(self._works) + 1, job.name, Activity.QUEUED, since, request)
        return self._works[job]

    def _is_tight(self, cluster: Cluster, pending: tuple[Work, ...], now: Moment) -> bool:
        """Whether a limit could bind, even if every node, old and new, took the longest job."""
        if not pending:
            return False
        pools = self._settings.pools
        if any(cluster.node_counts[pool.name] + len(pending) > pool.max_nodes for pool in pools):
            return True
        runtimes = Runtimes(self._history.longest(pending), self._scaling.assumed_runtime)
        until = max(map(runtimes.expected, pending)) + 2 * self._scaling.join_deadline
        costs = {pool.name: pool.meter(0).cost(until) for pool in pools}
        fleet = sum(count * costs[pool] for pool, count in cluster.node_counts.items())
        return fleet + len(pending) * max(costs.values(), default=0) > self._rentals.money_left(now)

    def _snapshot(self, now: Moment, waiting: list[Job], pending: tuple[Work, ...]) -> Snapshot:
        """Build a snapshot without local hosts. After a dispatch, no waiting job fits one."""
        rentals = self._rentals.at_hand.values()
        hosts = {
            each.host.name: self._host(each) for each in rentals if each.host.ready is not None
        }
        most = self._settings.jobs.max_requeues
        rerunnable = (self._works[job].job for job in waiting if self._interruptions[job] < most)
        queue = Queue(hosts, pending, _CONFIG, rerunnable=frozenset(rerunnable))
        nodes = tuple(each.node(now) for each in sorted(rentals, key=lambda each: each.host.rank))
        return Snapshot(
            now=now,
            balances=self._rentals.balances,
            queue=queue,
            instances=tuple(Instance(n.id, n.id, n.pool, Power.ON, n.called_at) for n in nodes),
            nodes=nodes,
            runtimes=self._history.longest(queue.all_work()),
            launch_limit=math.inf,
            blind_seconds=self._scaling.interval - 1,  # no tick comes between the regular ones
        )

    def _host(self, rental: Rental) -> Host:
        return Host(0 if rental.host.closed else rental.host.free, work=self._running(rental.host))

    def _running(self, host: SimulatedHost) -> tuple[Work, ...]:
        return tuple(
            self._work(job)._replace(activity=Activity.RUNNING, since=start + self._origin)
            for job, start in host.running.items()
        )

    def _carry_out(self, decision: Decision, cluster: Cluster, now: Moment) -> None:
        at_hand = self._rentals.at_hand
        for lease in decision.leases:
            at_hand[lease.node].lease_until, at_hand[lease.node].payer = lease.until, lease.payer
        for transition in decision.transitions:
            if transition.to in (NodeState.RETIRING, NodeState.TERMINATING):
                cluster.terminate(at_hand[transition.node].host)
            else:
                cluster.close(
                    at_hand[transition.node].host, closed=transition.to is NodeState.DRAINING
                )
        for launch in decision.launches:
            longest = amount(launch.resources.get("h_rt", "")) or math.inf
            self._rentals.add(cluster.launch(launch.pool, longest), launch, now)
        self._rentals.follow(cluster, now)

    def _put_aside(self, snapshot: Snapshot, decision: Decision) -> None:
        """Hide each node until its lease nears its end, a guess is revised, or it must retire."""
        if decision.overruns or not snapshot.queue:
            return
        scaling, now = self._scaling, snapshot.now
        runtimes = Runtimes(snapshot.runtimes, scaling.assumed_runtime)
        for name, host in snapshot.queue.hosts.items():
            if (rental := self._rentals.at_hand.get(name)) and not rental.host.closed:
                ends = [runtimes.holds_until(work, now) for work in host.work]
                ends = ends or [rental.meter.boundary(now + 1) - scaling.retire_margin]
                until = min(*ends, rental.lease_until - scaling.closing_seconds) - scaling.interval
                if until > now:
                    self._rentals.put_aside(rental, until)
