"""Grid Engine, behind the methods of `GridEngine`. A job's script is its traits, in JSON."""

import json
from dataclasses import dataclass, replace

from gridburst.core.errors import Invalid, NotFound, Unavailable
from gridburst.core.outcomes import Result
from gridburst.core.queue import Activity, Host, Queue, Request, Work
from gridburst.core.rules import Environment, Rules
from gridburst.grid.accounting import Record
from gridburst.grid.script import Understood

FLUSH_SECONDS = 15
RULES = Rules(environments={"smp": Environment("$pe_slots")})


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
    ending: str | None = None  # "finished", "deleted" or "abandoned"
    starts: int = 0


@dataclass
class ExecHost:
    slots: int
    spot: bool = False
    up: bool = False
    closed: bool = False


class FakeGrid:
    def __init__(self, world, local_slots):
        self.world = world
        self.hosts = self
        self.exec_hosts = {"local": ExecHost(local_slots, up=True)}
        self.jobs = {}
        self.spot_users = ()
        self.down = False
        self.accounting_readable = True
        self.lost_replies = 0  # submissions that are queued, and then time out
        self.lost_requests = 0
        self._accounting = []

    # What the cluster does by itself.

    def qsub(self, count=1, **traits):
        for _ in range(count):
            job = Job(len(self.jobs) + 1, self.world.now, **traits)
            self.jobs[job.id] = job
        return job

    def queued(self):
        return [job for job in self.jobs.values() if not job.ending]

    def on(self, host):
        return [job for job in self.queued() if job.host == host]

    def schedule(self):
        if self.down:
            return
        waiting = [job for job in self.queued() if not job.host and job.startable]
        for name, host in self.exec_hosts.items() if waiting else ():
            free = self._free(name) if host.up else 0
            for job in waiting if free else ():
                welcome = not host.spot or job.owner in self.spot_users
                if not job.host and job.slots <= free and welcome:
                    if job.running:
                        self.world.violations.append(f"job {job.id} ran twice at once")
                    job.host, job.started_at, job.running = name, self.world.now, True
                    job.starts += 1
                    free -= job.slots

    def finish_jobs(self):
        for job in self.queued():
            due = job.running and self.world.now >= job.started_at + job.runtime
            if due and job.host and self.exec_hosts[job.host].up and not self.down:
                failure = f"exit status {job.exit_status}" if job.exit_status else None
                self._leave(job, "finished", Result(failure, job.exit_status, job.host))

    def host_died(self, name):
        if name in self.exec_hosts:
            self.exec_hosts[name].up = False
        for job in self.on(name):
            job.running = False

    # What the service calls.

    def read_queue(self):
        rerunnable = frozenset(job.id for job in self.queued() if job.rerun)
        return replace(self.read_listing(), rules=RULES, rerunnable=rerunnable)

    def read_listing(self):
        self._enter("read_queue")
        hosts = {
            name: Host(self._free(name) * host.up, host.up, tuple(map(_work, self.on(name))))
            for name, host in self.exec_hosts.items()
        }
        pending = tuple(_work(job) for job in self.queued() if not job.host)
        self.world.step("queue read")
        return Queue(hosts, pending)

    def poll(self, tasks):
        self._enter("poll")
        return {t: _work(self.jobs[t[0]]).activity for t in tasks if not self.jobs[t[0]].ending}

    def verify(self, user, submission):
        name = json.loads(submission.script).get("name", "job")
        return Understood(name, "0", "", "/", None, None, merged=False)

    def submit(self, user, submission, understood):
        self._enter("submit")
        traits = json.loads(submission.script)
        if refusal := traits.pop("refusal", None):
            raise Invalid(refusal)
        if self.lost_requests:
            self.lost_requests -= 1
            raise Unavailable("The submission timed out.")
        job = self.qsub(**traits, owner=user, key=submission.key)
        self.world.step("submitted")
        if self.lost_replies:
            self.lost_replies -= 1
            raise Unavailable("The submission timed out.")
        return job.id

    def cancel(self, user, job):
        self._enter("cancel")
        if self.jobs[job].ending:
            raise NotFound("no such job")
        self._leave(self.jobs[job], "deleted", None)

    def carries_key(self, job, key):
        self._enter("carries_key")
        return self.jobs[job].key == key and not self.jobs[job].ending

    def accounting_end(self):
        return sum(flushed_at <= self.world.now for flushed_at, _ in self._accounting)

    def accounting_after(self, offset):
        if not self.accounting_readable:
            raise Unavailable("Cannot read the accounting file.")
        end = self.accounting_end()
        return [record for _, record in self._accounting[offset:end]], end

    def requeue(self, task, note):
        self._enter("requeue")
        job = self.jobs[task[0]]
        if job.rerun:
            self._account(job, Result("Grid Engine requeued it", conclusive=False))
            job.host = None
        self.world.step("requeued")
        return job.rerun

    def abandon(self, task):
        self._enter("abandon")
        self._leave(self.jobs[task[0]], "abandoned", Result("it was deleted by force"))

    def allow_on_spot(self, users):
        self._enter("allow_on_spot")
        self.spot_users = users

    def bar_local_work(self, hosts):
        self._enter("bar_local_work")

    def admit(self, host, pool, resources, spot):
        self._enter("admit")
        self.exec_hosts.setdefault(host, ExecHost(resources["slots"], spot)).closed = False
        self.world.step("admitted")

    def close(self, hosts=()):
        if hosts:
            self._enter("close")
        for name in set(hosts) & self.exec_hosts.keys():
            self.exec_hosts[name].closed = True

    def remove(self, host, pool):
        self._enter("remove")
        if self.on(host):
            self.world.violations.append(f"{host} was taken out of its queue with a job on it")
            raise Unavailable("qconf -de failed: the host is still referenced")
        self.exec_hosts.pop(host, None)
        self.world.step("removed")

    def _enter(self, name):
        self.world.step(name)
        if self.down:
            raise Unavailable("qmaster does not answer.")

    def _free(self, name):
        host = self.exec_hosts[name]
        return 0 if host.closed else host.slots - sum(job.slots for job in self.on(name))

    def _leave(self, job, ending, result):
        job.ending, job.running = ending, False
        if result:
            self._account(job, result)

    def _account(self, job, result):
        record = Record(job.id, 0, job.owner, job.name, job.submitted_at, job.runtime, result)
        self._accounting.append((self.world.now + FLUSH_SECONDS, record))


def _work(job):
    environment = "smp" if job.slots > 1 else None
    return Work(
        job=job.id,
        name=job.name,
        activity=Activity.RUNNING if job.host else Activity.QUEUED,
        since=job.started_at if job.host else job.submitted_at,
        request=Request(job.owner, job.slots, job.project, job.h_rt, environment),
    )
