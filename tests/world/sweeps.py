"""A generated sweep on a busy simulated cluster: quoted, accepted and steered by the real code.

The cluster has 64 local slots, with other people's jobs arriving at 70% to 130% of what those can
run. The person's figure for a task's run time is off by a factor that is log-normal with a standard
deviation of `bias`, and each task scatters about the true mean by a further 25%.
"""

import math
import random
from collections import defaultdict, deque
from dataclasses import replace
from typing import NamedTuple

from gridburst.autoscaler.decision.snapshot import CapacityTarget
from gridburst.budget.scopes import LIFETIME, Account, Balances
from gridburst.cluster.queue import Activity, Host, Request, Work
from gridburst.cluster.tasks import Tasks
from gridburst.common.billing import Payer
from gridburst.common.settings import Settings
from gridburst.common.units import DAY, HOUR, MINUTE
from gridburst.plans.forecast.estimates import first_estimate
from gridburst.plans.forecast.finish import Stage
from gridburst.plans.forecast.outlook import Outlook
from gridburst.plans.options import Kind, courses, options
from gridburst.plans.replan import Situation, Terms, steer, task_limit
from gridburst.plans.stragglers import as_it_stands
from gridburst.sim.cluster import Cluster
from gridburst.sim.ours import Gridburst
from gridburst.sim.trace import Job, Recorded, Trace
from tests.autoscaler.decision.builders import CONFIG

SCATTER = 0.25
SUBMIT = 3 * HOUR  # by when the cluster is in its stride
PAYER = Payer(10**6, "planner")
NO_LIMIT = 100 * DAY  # the sweep's mark in the dispatcher's queue


class Outcome(NamedTuple):
    quoted_on_time: bool
    on_time: bool  # on the fastest course, if none was quoted as on time
    quote: int
    cost: int


def run_sweep(seed, bias=0.10):
    chance = random.Random(seed)
    tasks, slots = round(log_uniform(chance, 10, 400)), chance.choice([1, 1, 1, 2, 4])
    stated = round(log_uniform(chance, 3 * MINUTE, 30 * MINUTE))
    deadline = SUBMIT + round((stated + 2 * MINUTE) * log_uniform(chance, 1, 20))
    mean = stated * chance.lognormvariate(0, bias)
    sweep = [
        Recorded(Job(str(task), SUBMIT, slots, "planner", "sweep", NO_LIMIT), noisy(chance, mean))
        for task in range(1, tasks + 1)
    ]
    settings = site(chance)
    records = sorted([*background(chance, deadline), *sweep], key=lambda each: each.job.submit)
    cluster = ArrayCluster(Trace(records), settings.simulation)
    estimate = first_estimate(stated, (), None, 0)
    policy = Planning(settings, Stage(Request("planner", slots), tasks, estimate), deadline)

    end = None
    for now in range(0, 2 * DAY, settings.scaling.interval):
        while (event := cluster.next_event()) is not None and event < now:
            cluster.advance_to(event)
        cluster.advance_to(now)
        policy.tick(cluster)
        cluster.dispatch()
        if len(cluster.sweep_runs) == tasks:
            end = max(run.end for run in cluster.sweep_runs)
            if now > end + 2 * MINUTE:
                break
        elif now > deadline and not policy.quoted_on_time:
            break
    on_time = end is not None and end <= deadline
    return Outcome(policy.quoted_on_time, on_time, policy.quote, policy.spent)


def site(chance):
    billing = chance.choice(["per-second"] * 3 + ["hourly"])
    pools = [
        {"name": f"p{slots}", "instance_type": "c", "slots": slots, "billing": billing}
        | {"price_per_hour": f"{0.052 * slots + 0.002:.3f}", "max_nodes": 40}
        for slots in (2, 8)
    ]
    return Settings(
        pool=pools,
        budget={"cap": 10**6},
        scaling={"max_wait": chance.choice([0, "15m"]), "boot_time": "2m", "retire_margin": "2m"},
        simulation={"local_hosts": 8},
    )


def background(chance, until):
    """Twenty kinds of job, each with its own size and mean, and an `h_rt` of four times that."""
    kinds = [(chance.choice([1, 1, 2, 4]), log_uniform(chance, 300, 7200)) for _ in range(20)]
    work = sum(slots * mean for slots, mean in kinds) / len(kinds)
    rate, moment = chance.uniform(0.7, 1.3) * 64 / work, 0.0
    while (moment := moment + chance.expovariate(rate)) < until:
        kind = chance.randrange(len(kinds))
        slots, mean = kinds[kind]
        job = Job(f"b{moment}", int(moment), slots, f"user{kind}", "job", round(4 * mean))
        yield Recorded(job, min(noisy(chance, mean, 0.5), job.time_limit))


def noisy(chance, mean, scatter=SCATTER):
    return max(round(mean * chance.lognormvariate(-(scatter**2) / 2, scatter)), 1)


def log_uniform(chance, low, high):
    return math.exp(chance.uniform(math.log(low), math.log(high)))


class ArrayCluster(Cluster):
    """The sweep keeps its place in the queue, and starts no more tasks than its `-tc`."""

    def __init__(self, trace, site):
        super().__init__(trace, site)
        self.unstarted = deque()
        self.task_limit = self.sweep_started = 0
        self.sweep_runs = []
        self.local_only = False

    def dispatch(self):
        room = (self.task_limit or 64 * self.local_only) - (
            self.sweep_started - len(self.sweep_runs)
        )
        offered = [self.unstarted.popleft() for _ in range(min(room, len(self.unstarted)))]
        for job in offered:
            super()._enqueue(job)
        super().dispatch()
        kind = (offered[0].slots, NO_LIMIT) if offered else None
        left = [self._dequeue(kind) for _ in range(len(self.buckets.get(kind, ())))]
        self.unstarted.extendleft(reversed(left))
        self.sweep_started += len(offered) - len(left)

    def _lets_in(self, host, job):
        if job.time_limit != NO_LIMIT:
            return super()._lets_in(host, job)
        return not self.local_only and super()._lets_in(host, replace(job, time_limit=None))

    def _enqueue(self, job):
        if job.time_limit == NO_LIMIT:
            self.unstarted.append(job)
        else:
            super()._enqueue(job)

    def _finish(self, job, host):
        super()._finish(job, host)
        if job.time_limit == NO_LIMIT and self.finished and self.finished[-1].job is job:
            self.sweep_runs.append(self.finished[-1])


class Planning(Gridburst):
    def __init__(self, settings, stage, deadline):
        super().__init__(settings, origin=0)
        self._rentals.balances = Balances.empty(settings.budget, {PAYER.job: 10**15})
        shape = {"environment": "smp"} if stage.request.slots > 1 else {}
        self._stage = replace(stage, request=stage.request._replace(**shape))
        self._funded = stage.estimate.funded
        self._deadline = deadline
        self._terms = None

    @property
    def spent(self):
        return self._rentals.balances.spent[Account(f"job:{PAYER.job}", LIFETIME)]

    def tick(self, cluster):
        self._cluster = cluster
        if cluster.now == SUBMIT:
            self._show_all = True
            self._rentals.follow(cluster, cluster.now)
            self._learn(cluster)
            self._rentals.recall_all(cluster.now)
            self._accept(self._outlook())
            cluster.dispatch()
        super().tick(cluster)
        self._learn(cluster)
        if self._terms and len(cluster.sweep_runs) < self._stage.tasks:
            self._steer(self._outlook())

    def _accept(self, outlook):
        offer = options(courses(outlook, [self._stage]), self._deadline, outlook.money)
        self.quoted_on_time = Kind.CHEAPEST in offer
        course = offer.get(Kind.CHEAPEST) or offer[Kind.FASTEST]
        self.quote = course.forecast.cost
        self._terms = Terms(*course[:2], course.forecast.most_cost, self.quoted_on_time)
        self._cluster.local_only = not course.width
        self._cluster.task_limit = task_limit(outlook, self._stage, course.width)

    def _steer(self, outlook):
        finished = defaultdict(list)
        for run in self._cluster.sweep_runs:
            finished[run.host.name].append(run.end - run.start)
        stage = as_it_stands(self._stage, outlook, finished)
        now = Situation(outlook, [stage], self._deadline, self._terms, self.spent, outlook.money)
        course = steer(now)
        self._terms = replace(self._terms, pool=course.pool, width=course.width)
        self._funded = stage.estimate.funded
        self._cluster.task_limit = task_limit(outlook, stage, course.width)

    def _outlook(self):
        waiting = self._cluster.waiting()
        snapshot = self._snapshot(self._cluster.now, waiting, tuple(map(self._work, waiting)))
        return Outlook(snapshot, self._settings, PAYER)

    def _learn(self, cluster):
        """The sweep's tasks are offered and taken back at each dispatch, and form no batch."""
        new = cluster.story[self._seen :]
        cluster.story[self._seen :] = [step for step in new if step.job.time_limit != NO_LIMIT]
        self._batches.add(PAYER.job, "sweep", self._stage.request, SUBMIT, 1)
        for step in new:
            if step.run and step.job.time_limit == NO_LIMIT:
                self._history.add("planner", "sweep", step.run.end - step.start)
        super()._learn(cluster)

    def _work(self, job):
        if job.time_limit != NO_LIMIT:
            return super()._work(job)
        task = Tasks.of([int(job.id)])
        return Work(PAYER.job, job.name, Activity.QUEUED, SUBMIT, self._stage.request, task)

    def _snapshot(self, now, waiting, pending):
        snapshot, cluster = super()._snapshot(now, waiting, pending), self._cluster
        if now < SUBMIT:
            return snapshot
        local = {host.name: Host(host.free, work=self._running(host)) for host in cluster.local}
        queue = replace(snapshot.queue, hosts=local | snapshot.queue.hosts, config=CONFIG)
        targets = {}
        if terms := self._terms:
            targets[PAYER.job] = CapacityTarget(
                PAYER, terms.pool, terms.width, runtime=self._funded
            )
        if self._terms and cluster.unstarted:
            tasks = Tasks((range(int(cluster.unstarted[0].id), self._stage.tasks + 1),))
            array = self._work(cluster.unstarted[0])._replace(tasks=tasks)
            pending = sorted([*pending, array], key=lambda work: work.since)
            limits = {PAYER.job: cluster.task_limit} if cluster.task_limit else {}
            queue = replace(queue, pending=tuple(pending), task_limits=limits)
        if cluster.local_only:
            kept = (("local_only", "true"),)
            mark = {w: w._replace(request=w.request._replace(resources=kept)) for w in pending}
            pending = (mark[work] if work.job == PAYER.job else work for work in queue.pending)
            queue = replace(queue, pending=tuple(pending))
        runtimes = self._history.longest(queue.all_work())
        typical = self._history.typical(queue.all_work())
        return replace(snapshot, queue=queue, targets=targets, runtimes=runtimes, typical=typical)
