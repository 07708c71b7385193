"""Grid Engine, behind the methods of `GridEngine`. A job's script is its traits, in JSON."""

import json
import math
from collections import defaultdict
from dataclasses import dataclass, field, replace

from gridburst.cluster.complexes import Complex
from gridburst.cluster.configuration import ClusterConfig, Environment
from gridburst.cluster.queue import Activity, Host, Offer, Queue, Request, Work
from gridburst.cluster.tasks import SINGLE, Result, Tasks
from gridburst.common.errors import Invalid, NotFound, Unavailable
from gridburst.common.pools import UNFUNDED
from gridburst.grid.accounting import Record
from gridburst.grid.accounting_files import Cursor
from gridburst.grid.engine import Part
from gridburst.grid.script import Understood
from tests.world.reservations import FakeReservations

FLUSH_SECONDS = 15
ENVIRONMENTS = {"smp": Environment("$pe_slots"), "mpi": Environment("$fill_up")}
CONFIG = ClusterConfig({"local_only": Complex("==")}, environments=ENVIRONMENTS, can_bar_jobs=True)
PROLOG_FAILED = "its queue is in error: failed in prolog"


@dataclass(eq=False)
class Job:
    id: int
    submitted_at: int
    runtime: int = 100
    owner: str = "daemon"
    name: str = "job"
    slots: int = 1
    h_rt: int | None = None
    project: str | None = None
    rerun: bool = False
    exit_status: int = 0
    startable: bool = True
    key: str | None = None
    host: str | None = None
    started_at: int | None = None
    running: bool = False  # really, as against being shown so
    ending: str | None = None  # "finished", "deleted" or "purged"
    starts: int = 0
    number: int = 0  # Grid Engine's, which an array's tasks share; `id` is its first task's
    task: int = 0
    held: bool = False
    task_limit: int = 0
    local_only: bool = False
    barred: bool = False
    priority: int = 0
    is_forced: bool = False  # it started on a node without a permit
    reservation: int | None = None
    spans_hosts: bool = False
    shares: dict = field(default_factory=dict)  # its slots by host, if it spans them
    interactive: bool = False
    cut_short: bool = False  # its last run died with its host

    def slots_on(self, host):
        return self.shares.get(host, self.slots)


@dataclass
class Run:
    job: Job
    slots: dict  # by host
    start: int
    end: int | None = None
    is_whole: bool = False


@dataclass
class ExecHost:
    slots: int
    up: bool = False
    closed: bool = False
    slowness: int = 1
    in_error: bool = False  # its queue is, so it takes no job
    in_alarm: bool = False
    black_hole: bool = False  # every job fails on it at once

    @property
    def unusable_because(self):
        why = PROLOG_FAILED if self.in_error else "load alarm" if self.in_alarm else None
        return why if self.up else None


class FakeGrid:
    def __init__(self, world, local_slots):
        self.world = world
        self.hosts = self.permits = self
        self.reservations = FakeReservations(self)
        self.exec_hosts = {"local": ExecHost(local_slots, up=True)}
        self.jobs = {}
        self.quota = None  # the permits by host, once the service has written any
        self.has_jsv = False  # which refuses `qalter -l`
        self.runs = []  # every job's every run
        self.down = False
        self.latency = 0  # seconds that each command takes
        self.prolog_fails = False  # on the hosts that are created meanwhile
        self.seen_useless = []  # the boxes whose queue the service saw in error while jobs waited
        self.undeletable = set()  # hosts that something else refers to
        self.unresolvable = set()  # hosts that cannot be created
        self.accounting_readable = True
        self.lost_replies = 0  # submissions that are queued, and then time out
        self.lost_requests = 0
        self.output = b""  # of every job
        self._accounting = []
        self._placed = defaultdict(dict)  # by host and id, the jobs that have ever started there

    # What the cluster does by itself.

    def qsub(self, count=1, **traits):
        for _ in range(count):
            job = Job(len(self.jobs) + 1, self.world.now, **traits)
            job.number = job.number or job.id
            self.jobs[job.id] = job
        return job

    def qsub_array(self, tasks, **traits):
        number = len(self.jobs) + 1
        return [self.qsub(**traits, number=number, task=task) for task in range(1, tasks + 1)]

    def force_onto_a_node(self, **traits):
        """Start a job as a scheduling run would that had read the permits before they changed."""
        job = self.qsub(**traits)
        if free := [name for name in self.exec_hosts if name != "local" and self._usable(name)]:
            job.is_forced = True
            self._start(job, free[0])
        return job

    def tasks(self, number):
        return [job for job in self.queued() if job.number == number]

    def task(self, task):
        return next((job for job in self.tasks(task[0]) if job.task == task[1]), None)

    def queued(self):
        return [job for job in self.jobs.values() if not job.ending]

    def on(self, host):
        ever = (job for _, job in sorted(self._placed[host].items()) if not job.ending)
        return [job for job in ever if job.host == host or host in job.shares]

    def place(self, job, host):
        job.host, job.started_at, job.running = host, self.world.now, True
        for each in job.shares or [host]:
            self._placed[each][job.id] = job

    def _in_order(self):
        return sorted((job for job in self.queued() if not job.host), key=lambda job: -job.priority)

    def schedule(self):
        if self.down:
            return
        self.reservations.schedule()
        waiting = [job for job in self._in_order() if job.startable]
        left = {job.id: job for job in waiting if not job.spans_hosts}
        for name in self.exec_hosts if left else ():
            for job in self._fill(name, left.values()):
                del left[job.id]
        for job in waiting:
            if job.spans_hosts:
                self._fill_up(job)

    def _fill(self, host, waiting):
        free, started = self._usable(host), []
        for job in waiting:
            if not free:
                break
            fits = job.slots <= free and self._may_start(job)
            if fits and job.slots <= self._permitted(job, host):
                self._start(job, host)
                free -= job.slots
                started.append(job)
        return started

    def finish_jobs(self):
        for job in self.queued():
            due = job.running and job.host and self.world.now >= job.started_at + self._runtime(job)
            if due and self.exec_hosts[job.host].up and not self.down:
                status = 1 if self.exec_hosts[job.host].black_hole else job.exit_status
                failure = f"exit status {status}" if status else None
                result = Result(failure, status, job.host, True, self._runtime(job))
                self._leave(job, "finished", result)

    def host_died(self, name):
        if name in self.exec_hosts:
            self.exec_hosts[name].up = False
        for job in self.on(name):
            job.running, job.cut_short = False, True
            self._end_run(job)

    # What the service calls.

    def read_queue(self, planned=()):
        rerunnable = frozenset(job.number for job in self.queued() if job.rerun)
        limits = {job.number: job.task_limit for job in self.queued() if job.task_limit}
        in_reservations = frozenset(job.number for job in self.queued() if job.reservation)
        queue = replace(
            self.read_listing(),
            config=replace(CONFIG, can_bar_jobs=not self.has_jsv),
            in_reservations=in_reservations,
        )
        for box in self.world.ec2.running() if queue.pending else ():
            is_useless = (host := queue.hosts.get(box.host)) and host.unusable_because
            is_excused = box.spot_notice or self.world.disk_full  # it may go for that reason
            if is_useless and not is_excused and box not in self.seen_useless:
                self.seen_useless.append(box)
        return replace(queue, rerunnable=rerunnable, task_limits=limits)

    def read_listing(self):
        self._enter("read_queue")
        hosts = {}
        for name, host in self.exec_hosts.items():
            usable = self._usable(name)
            hosts[name] = Host(
                usable,
                host.up,
                tuple(_work(job, name) for job in self.on(name)),
                states={"all.q": "E" * host.in_error + "a" * host.in_alarm},
                unusable_because=host.unusable_because,
                offers={"all.q": Offer(host.slots, usable)},
            )
        pending = tuple(_work(job) for job in self._in_order())
        self.world.step("queue read")
        return Queue(hosts, pending)

    def poll(self, tasks):
        self._enter("poll")
        found = {(job.number, job.task): job for job in self.queued()}
        return {task: _work(found[task]).activity for task in tasks if task in found}

    def verify(self, user, submission):
        try:
            traits = dict(json.loads(submission.script))
        except (ValueError, TypeError):
            raise Invalid("qsub cannot read that script.") from None
        tasks = f"1-{traits['tasks']}" if "tasks" in traits else "0"
        placement = {"restart": "y" if traits.get("rerun") else "n"} | traits.get("placement", {})
        return Understood(traits.get("name", "job"), tasks, "", "/", None, None, False, placement)

    def submit(self, user, submission, understood):
        self._enter("submit")
        traits = json.loads(submission.script)
        if refusal := traits.pop("refusal", None):
            raise Invalid(refusal)
        if self.lost_requests:
            self.lost_requests -= 1
            raise Unavailable("The submission timed out.")
        options, number = understood.native_options.split(), len(self.jobs) + 1
        traits |= {"held": "-h" in options, "local_only": "local_only=true" in options}
        traits["task_limit"] = int(options[options.index("-tc") + 1]) if "-tc" in options else 0
        for name in ("tasks", "placement"):
            traits.pop(name, None)
        for task in Tasks.parse(understood.tasks):
            self.qsub(**traits, owner=user, key=submission.key, number=number, task=task)
        self.world.step("submitted")
        if self.lost_replies:
            self.lost_replies -= 1
            raise Unavailable("The submission timed out.")
        return number

    def cancel(self, user, job):
        self._enter("cancel")
        if not self.tasks(job):
            raise NotFound("no such job")
        for task in self.tasks(job):
            ran = self.world.now - (task.started_at or 0)
            killed = Result("killed by signal 9", 137, task.host, runtime=ran)
            self._leave(task, "deleted", killed if task.running else None)

    def delete_job(self, job):
        self.cancel(None, job)

    def read_output(self, user, job, task, host, stream, offset, limit):
        start = offset if offset >= 0 else max(len(self.output) + offset, 0)
        return Part(self.output[start : start + limit], start, len(self.output))

    def file_size(self, user, path):
        raise Invalid(f"Cannot read {path}.")

    def limit_tasks(self, job, at_once):
        self._enter("limit_tasks")
        for task in self.tasks(job):
            task.task_limit = at_once

    def set_resources(self, jobs, resources):
        self._enter("set_resources")
        if self.has_jsv:
            raise Unavailable("qalter -l failed: the JSV does not allow that")
        names = dict(resources)
        for task in (task for job in jobs for task in self.tasks(job)):
            task.local_only, task.barred = "local_only" in names, UNFUNDED in names

    def release(self, job, deleting):
        self._enter("release")
        for task in self.tasks(job):
            task.held = False
            if task.task in deleting:
                self._leave(task, "deleted", None)

    def carries_key(self, job, key):
        self._enter("carries_key")
        return any(task.key == key for task in self.tasks(job))

    def configuration(self):
        return {"mailer": "/bin/true", "execd_spool_dir": "/var/spool/sge"}

    def accounting_end(self, back_bytes=0):
        if not self.accounting_readable:
            return None
        flushed = sum(flushed_at <= self.world.now for flushed_at, _ in self._accounting)
        return Cursor(0 if back_bytes else flushed)

    def accounting_after(self, cursor):
        if not self.accounting_readable:
            raise Unavailable("Cannot read the accounting file.")
        records = self._accounting[cursor.offset : self.accounting_end().offset]
        return (record for _, record in records)

    def requeue(self, tasks, note):
        self._enter("requeue")
        for job in filter(None, map(self.task, tasks)):
            if job.rerun and not job.interactive:
                self._reschedule(job)
        self.world.step("requeued")

    def hold_back(self, tasks, note):
        self._enter("hold_back")
        for job in filter(None, map(self.task, tasks)):
            job.held = True
            if not job.interactive:
                self._reschedule(job)
        self.world.step("held back")

    def delete(self, tasks):
        self._enter("delete")
        for job in self.queued():
            if {(job.number, job.task), (job.number, 0)} & set(tasks):
                self._leave(job, "deleted", None)

    def purge(self, host):
        self._enter("purge")
        for job in self.on(host):
            self._leave(job, "purged", None)

    def enforce(self, permits, longest, can_bar):
        if permits != self.quota:
            self._enter("enforce")
        self.quota = permits

    def configure(self, settings):
        pass

    def bar_local_work(self, hosts):
        self._enter("bar_local_work")

    def create(self, resources):
        self._enter("create")
        for host in [host for host in resources if host not in self.unresolvable]:
            fresh = ExecHost(resources[host]["slots"], closed=True, in_error=self.prolog_fails)
            self.exec_hosts.setdefault(host, fresh)
        return dict.fromkeys(resources.keys() & self.unresolvable, "cannot resolve its name")

    def admit(self, hosts, pool):
        self._enter("admit")
        for host in hosts:
            self.exec_hosts[host].closed = False
        self.world.step("admitted")

    def close(self, hosts=()):
        if hosts:
            self._enter("close")
        for name in set(hosts) & self.exec_hosts.keys():
            self.exec_hosts[name].closed = True

    def remove(self, hosts, pool):
        self._enter("remove")
        for host in hosts:
            if self.on(host):
                self.world.violations.append(f"{host} was taken out of its queue with a job on it")
            elif host not in self.undeletable:
                self.exec_hosts.pop(host, None)
        if self.exec_hosts.keys() & hosts:
            raise Unavailable("qconf -de failed: the host is still referenced")
        self.world.step("removed")

    def _enter(self, name):
        self.world.wait(self.latency)
        self.world.step(name)
        if self.down:
            raise Unavailable("qmaster does not answer.")

    def _may_start(self, job):
        at_limit = job.task_limit and job.task_limit <= sum(
            bool(task.host) or (task.held and task.cut_short) for task in self.tasks(job.number)
        )
        return not (job.held or at_limit or job.reservation)

    def _permitted(self, job, host):
        """Return the slots that the quota set and the host's `h_rt` leave the job on a host."""
        if host == "local" or (self.quota is None and not job.local_only):
            return math.inf
        permits = () if job.local_only or job.barred else self.quota.get(host, ())
        if not (own := [each for each in permits if each.job_class == _class_of(job)]):
            return 0
        limits = [each.time_limit or math.inf for each in (permits if job.slots > 1 else own)]
        used = (each.slots_on(host) for each in self.on(host) if _class_of(each) == _class_of(job))
        return max(own[0].slots - sum(used), 0) if (job.h_rt or 0) <= max(limits) else 0

    def _start(self, job, host):
        if job.running:
            self.world.violations.append(f"job {job.id} ran twice at once")
        self.place(job, host)
        job.cut_short = False
        job.starts += 1
        self.runs.append(Run(job, job.shares or {host: job.slots}, self.world.now))
        self.world.on_start(job)

    def _end_run(self, job):
        for run in (run for run in self.runs if run.job is job and run.end is None):
            run.is_whole = job.ending == "finished"
            run.end = run.start + self._runtime(job) if run.is_whole else self.world.now

    def _fill_up(self, job):
        shares = {}
        for name in self.exec_hosts if self._may_start(job) else ():
            free = min(self._usable(name), self._permitted(job, name))
            if share := min(free, job.slots - sum(shares.values())):
                shares[name] = share
        if sum(shares.values()) == job.slots:
            job.shares = shares
            self._start(job, next(iter(shares)))

    def _reschedule(self, job):
        if job.host:
            self._end_run(job)
            self._account(job, Result("Grid Engine requeued it", conclusive=False))
            job.running &= not self.exec_hosts[job.host].up  # only a host in touch can kill it
            job.host, job.shares = None, {}

    def _runtime(self, job):
        host = self.exec_hosts[job.host]
        return 0 if host.black_hole else job.runtime * host.slowness

    def _usable(self, name):
        host = self.exec_hosts[name]
        if not host.up or host.unusable_because:
            return 0
        used = sum(job.slots_on(name) for job in self.on(name) if not job.reservation)
        # As for a job with no h_rt, a reservation is in the way long before it starts.
        reserved = self.reservations.slots_on(name, end=math.inf)
        return 0 if host.closed else max(host.slots - used - reserved, 0)

    def _leave(self, job, ending, result):
        job.ending, job.running = ending, False
        self._end_run(job)
        if result:
            self._account(job, result)

    def _account(self, job, result):
        who = (job.number, job.task, job.owner, job.name, job.submitted_at)
        ended_at = job.started_at + result.runtime if result.conclusive else 0
        record = Record(*who, result, ended_at, may_be_deletion=result.exit_status == 137)
        record = replace(record, project=job.project, slots=job.slots, time_limit=job.h_rt)
        self._accounting.append((self.world.now + FLUSH_SECONDS, record))


def _class_of(job):
    return job.owner, job.project, job.spans_hosts or job.slots > 1


def _work(job, host=None):
    environment = "mpi" if job.spans_hosts else "smp" if job.slots > 1 else None
    slots = job.slots_on(host)
    waiting = Activity.HELD if job.held else Activity.QUEUED
    asks = (("local_only", "true"),) if job.local_only else ()
    request = Request(job.owner, slots, job.project, job.h_rt, environment, resources=asks)
    return Work(
        job=job.number,
        name=job.name,
        activity=Activity.RUNNING if job.host else waiting,
        since=job.started_at if job.host else job.submitted_at,
        request=request._replace(is_barred=job.barred),
        tasks=Tasks.of([job.task]) if job.task else SINGLE,
        priority=job.priority,
    )
