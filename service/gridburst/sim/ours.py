"""The `gridburst` policy: the production `decide`, with the cluster standing in for the world.

Nobody is there to approve an overrun, so the cap is final.
"""

import math
from bisect import bisect_left, insort
from collections import Counter, defaultdict, deque
from collections.abc import Iterator

from gridburst.autoscaler.decision.actions import Decision
from gridburst.autoscaler.decision.decide import decide
from gridburst.autoscaler.decision.set_asides import KNOWN_TRIAL_MARGIN
from gridburst.autoscaler.decision.snapshot import Snapshot
from gridburst.autoscaler.decision.turnover import YOUNG_TICKS
from gridburst.budget.grants import Approval
from gridburst.budget.scopes import SITE
from gridburst.cluster.batches import Batch, Batches
from gridburst.cluster.complexes import Complex, amount
from gridburst.cluster.configuration import ClusterConfig
from gridburst.cluster.instances import Instance, Power
from gridburst.cluster.queue import Activity, Host, Queue, Request, Work
from gridburst.cluster.runtimes import LONGEST_PLANNED, History, Runtimes
from gridburst.common.billing import period_end
from gridburst.common.settings import Settings
from gridburst.common.states import ApprovalState, NodeState
from gridburst.common.units import HOUR, Moment, Seconds, round_up
from gridburst.sim.cluster import Cluster, Run
from gridburst.sim.cluster import Host as SimulatedHost
from gridburst.sim.rentals import Rental, Rentals
from gridburst.sim.shortlist import Line, Shortlist
from gridburst.sim.trace import Job

_CONFIG = ClusterConfig(complexes={"h_rt": Complex()}, can_bar_jobs=True)
LONGEST_ASIDE: Seconds = 6 * HOUR
TRIAL_CANDIDATES = 8


class Gridburst:
    """Calls `decide`, without what cannot change its answer.

    That is the nodes whose jobs are funded and that can take no other, and the waiting jobs that
    the money cannot reach. `show_all` forgoes both short cuts.
    """

    def __init__(self, settings: Settings, origin: Moment, show_all: bool = False) -> None:
        boot_time = settings.simulation.boot_time
        own = {"boot_time": boot_time, "join_deadline": 10 * boot_time, "outage_allowance": 0}
        self._scaling = settings.scaling.model_copy(update=own)
        self._settings = settings.model_copy(update={"scaling": self._scaling})
        self._origin = origin
        self._show_all = show_all or bool(settings.budget.users)
        self._rentals = Rentals(settings.budget, origin)
        self._shortlist = Shortlist(settings, self._rentals)
        self._history, self._batches = History(), Batches()
        self._works: dict[Job, Work] = {}  # as they wait
        self._waiting: dict[Batch, list[tuple[int, Job]]] = defaultdict(list)
        self._known: dict[Batch, None] = {}  # the known ones among those
        self._hosts: dict[Batch, dict[Job, str]] = defaultdict(dict)  # of its tasks on nodes
        self._young: deque[tuple[Seconds, str]] = deque()  # starts on nodes
        self._interruptions: Counter[Job] = Counter()
        self._seen = 0

    def tick(self, cluster: Cluster) -> Seconds | None:
        now, rentals = cluster.now + self._origin, self._rentals
        rentals.follow(cluster, now)
        self._learn(cluster)
        waiting = cluster.waiting() if self._show_all else self._within_reach(cluster, now)
        self._recall_for(waiting, cluster, now)
        pending = tuple(map(self._work, waiting))
        due = pending[0].since + self._scaling.patience_seconds if pending else None
        if self._show_all or rentals.at_hand or (due is not None and due <= now):
            snapshot = self._snapshot(now, waiting, pending)
            decision = decide(snapshot, self._settings)
            self._carry_out(decision, cluster, waiting, now)
            self._put_aside(snapshot, decision)
            due = (
                now + 1 if decision.leases and cluster.waiting_counts.total() else decision.wake_at
            )
        moments = [each for each in (due, rentals.next_recall()) if each is not None]
        if cluster.waiting_counts.total():  # a lease that reaches the next period grows cheaper
            moments += [round_up(now + 1, HOUR), period_end(self._settings.budget.period, now)]
        return min(moments) - self._origin if moments else None

    def _learn(self, cluster: Cluster) -> None:
        """Follow the jobs, as the service does in the queue and the accounting file."""
        for job, host, start, run in cluster.story[self._seen :]:
            work = self._work(job)
            batch = self._batches.add(work.job, job.name, work.request, work.since, 1)
            line, entry = self._waiting[batch], (cluster.place_of(job), job)
            if not host:
                insort(line, entry)
            elif run:
                self._note_end(batch, run, cluster)
            else:
                del line[bisect_left(line, entry[:1])]
                batch.running[work.job, 0] = start + self._origin
                if host.pool:
                    self._hosts[batch][job] = host.name
                    self._young.append((start, host.name))
            if not line:
                self._known.pop(batch, None)
            elif batch.siblings(cluster.now + self._origin).is_known:
                self._known[batch] = None
        self._seen = len(cluster.story)
        oldest = cluster.now - YOUNG_TICKS * self._scaling.interval
        while self._young and self._young[0][0] <= oldest:
            self._young.popleft()

    def _note_end(self, batch: Batch, run: Run, cluster: Cluster) -> None:
        now, job, seconds = cluster.now + self._origin, run.job, run.end - run.start
        before = batch.siblings(now)
        batch.note_end((self._work(job).job, 0), run.start + self._origin, seconds, run.is_whole)
        self._hosts[batch].pop(job, None)
        if run.is_whole:
            self._history.add(job.owner, job.name, seconds)
        else:
            self._interruptions[job] += 1
        after = batch.siblings(now)
        if after.is_known and (after.longest_ended > before.longest_ended or not before.is_known):
            self._rentals.recall(self._hosts[batch].values(), now)

    def _work(self, job: Job) -> Work:
        if job not in self._works:
            resources = (("h_rt", str(job.time_limit)),) if job.time_limit else ()
            request = Request(job.owner, job.slots, time_limit=job.time_limit, resources=resources)
            since = job.submit + self._origin
            self._works[job] = Work(len(self._works) + 1, job.name, Activity.QUEUED, since, request)
        return self._works[job]

    def _within_reach(self, cluster: Cluster, now: Moment) -> list[Job]:
        if not cluster.waiting_counts.total():
            return []
        rentals = self._rentals
        if rentals.spare and self._shortlist.is_ample(now, sum(rentals.spare.values())):
            rentals.recall(list(rentals.spare), now)
        return self._shortlist.pick(self._lines(cluster, now), now)

    def _lines(self, cluster: Cluster, now: Moment) -> Iterator[Line]:
        """Yield the waiting jobs by their worst case, and again where less might do."""
        balances, scaling = self._rentals.balances, self._scaling
        site, is_ample = balances.account(SITE, now), self._shortlist.is_ample(now)
        cap = balances.limit(site)
        for (slots, limit), jobs in cluster.buckets.items():
            worst = limit if 0 < limit <= LONGEST_PLANNED else scaling.worst_runtime
            yield Line(jobs, worst)
            if self._shortlist.prices(slots)[0] * (worst + scaling.join_deadline) > cap:
                yield Line(jobs, scaling.boot_time, TRIAL_CANDIDATES)
        for batch in self._known:
            jobs, siblings = self._waiting[batch], batch.siblings(now)
            runtimes = Runtimes(scaling, batches={(work := self._works[jobs[0][1]]).job: siblings})
            price = self._shortlist.prices(work.request.slots)[0]
            if is_ample:
                yield Line(jobs, runtimes.bet(work) or 0)
            elif price * runtimes.worst(work) > cap - balances.spent[site]:
                yield Line(jobs, KNOWN_TRIAL_MARGIN * siblings.longest, TRIAL_CANDIDATES)

    def _recall_for(self, waiting: list[Job], cluster: Cluster, now: Moment) -> None:
        """Recall the nodes that these jobs could be let onto, or that count against a limit."""
        rentals, counts = self._rentals, cluster.node_counts
        is_full = (
            counts[pool.name] + len(waiting) > pool.max_nodes for pool in self._settings.pools
        )
        if self._show_all or (waiting and any(is_full)):
            rentals.recall_all(now)
        elif waiting:
            least = min(job.slots for job in waiting)
            roomy = (name for name, each in rentals.with_room.items() if each.host.free >= least)
            rentals.recall([*roomy, *(name for _, name in self._young)], now)

    def _snapshot(self, now: Moment, waiting: list[Job], pending: tuple[Work, ...]) -> Snapshot:
        """Build a snapshot without local hosts. After a dispatch, no waiting job fits one."""
        rentals = self._rentals.at_hand.values()
        hosts = {
            each.host.name: self._host(each) for each in rentals if each.host.ready is not None
        }
        most = self._settings.jobs.max_requeues
        rerunnable = (self._works[job].job for job in waiting if self._interruptions[job] < most)
        queue = Queue(hosts, pending, _CONFIG, rerunnable=frozenset(rerunnable))
        ranked = sorted(rentals, key=lambda each: each.host.rank)
        nodes = tuple(each.node(now, self._tick_before) for each in ranked)
        works = queue.all_work()
        batches = {work.job: self._batches.of_job[work.job] for work in works}
        siblings = {batch: batch.siblings(now) for batch in set(batches.values())}
        return Snapshot(
            now=now,
            balances=self._rentals.balances,
            queue=queue,
            instances=tuple(Instance(n.id, n.id, n.pool, Power.ON, n.called_at) for n in nodes),
            nodes=nodes,
            approvals=(Approval(0, SITE, ApprovalState.EXPIRED, frozenset(batches), now),),
            runtimes=self._history.longest(works),
            batches={job: siblings[batch] for job, batch in batches.items()},
            launch_limit=math.inf,
            blind_seconds=self._scaling.interval - 1,  # no tick comes between the regular ones
        )

    def _tick_before(self, second: Seconds) -> Moment:
        return self._origin + round_up(second, self._scaling.interval) - self._scaling.interval

    def _host(self, rental: Rental) -> Host:
        return Host(0 if rental.host.closed else rental.host.free, work=self._running(rental.host))

    def _running(self, host: SimulatedHost) -> tuple[Work, ...]:
        return tuple(
            self._work(job)._replace(activity=Activity.RUNNING, since=start + self._origin)
            for job, start in host.running.items()
        )

    def _carry_out(
        self, decision: Decision, cluster: Cluster, shown: list[Job], now: Moment
    ) -> None:
        at_hand, next_tick = self._rentals.at_hand, now + self._scaling.interval
        for lease in decision.leases:
            at_hand[lease.node].lease_until, at_hand[lease.node].shares = lease.until, lease.shares
        for name, rental in at_hand.items():
            cluster.permit(rental.host, decision.permits.get(name, ()))
            if (off_at := rental.lease_until - self._scaling.shutdown_seconds) < next_tick:
                cluster.power_off(rental.host, off_at - self._origin)
        cluster.bar_all_but(job for job in shown if self._work(job).job not in decision.bars.add)
        for eviction in decision.evictions:
            host = at_hand[eviction.node].host
            cluster.interrupt(host, [j for j in host.running if self._work(j).job == eviction.job])
        for transition in decision.transitions:
            host = at_hand[transition.node].host
            if transition.to in (NodeState.RETIRING, NodeState.TERMINATING):
                cluster.terminate(host)
            else:
                cluster.close(host, closed=transition.to is NodeState.DRAINING)
        for launch in decision.launches:
            host = cluster.launch(launch.pool, amount(launch.resources.get("h_rt", "")) or math.inf)
            cluster.permit(host, launch.permits)
            self._rentals.add(host, launch, now)
        self._rentals.follow(cluster, now)

    def _put_aside(self, snapshot: Snapshot, decision: Decision) -> None:
        """Hide each node until its lease nears its end, its jobs need more, or it must retire."""
        assert snapshot.queue
        scaling, now, runtimes = self._scaling, snapshot.now, snapshot.runtimes_under(self._scaling)
        balances = self._rentals.balances
        unspent = balances.left(site := balances.account(SITE, now), balances.spent[site])
        for name, host in snapshot.queue.hosts.items():
            rental = self._rentals.at_hand.get(name)
            if not rental or rental.host.closed or rental.host.permits:
                continue
            meter, paid = rental.meter, rental.lease_until - scaling.shutdown_seconds
            worst = max((runtimes.worst_end(work, now) for work in host.work), default=now)
            if worst > paid and meter.cost(worst) - meter.cost(now) > unspent:
                continue  # it is on trial
            until = min(now + LONGEST_ASIDE, rental.lease_until - scaling.closing_seconds)
            if not host.work:
                until = min(until, meter.boundary(now + 1) - scaling.retire_margin)
            while until > now and any(runtimes.bet_end(work, until) >= paid for work in host.work):
                until = (now + until) // 2
            needed = max((runtimes.bet_end(work, now) for work in host.work), default=paid)
            spare = meter.cost(min(worst, paid)) - meter.cost(needed) if worst <= paid else 0
            if (until := until - scaling.interval) > now:
                self._rentals.put_aside(rental, until, max(spare, 0))
