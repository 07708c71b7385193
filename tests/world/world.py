"""The service, the fakes and the passing of time."""

import json
import logging
import math
from collections import Counter
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from decimal import Decimal

from sqlalchemy import event
from sqlalchemy.exc import OperationalError

from gridburst.auth.tokens import Caller
from gridburst.autoscaler import enrolment, heartbeats
from gridburst.autoscaler import operations as autoscaler
from gridburst.autoscaler.explain import explain
from gridburst.autoscaler.keeper import LeaseKeeper
from gridburst.autoscaler.tick import Controller
from gridburst.budget import answers
from gridburst.budget import operations as budgets
from gridburst.clock import Clock
from gridburst.cloud.ec2 import EC2
from gridburst.common.errors import GridburstError
from gridburst.common.states import ApprovalState
from gridburst.config import merged, validate
from gridburst.grid.script import Submission
from gridburst.jobs import operations as jobs
from gridburst.jobs.submit import submit
from gridburst.plans import operations as plans
from gridburst.plans import quotes
from gridburst.plans.quotes import Step
from gridburst.site import Site
from gridburst.store.database import Database, latest_settlement, site_row
from gridburst.store.paging import Window
from gridburst.store.tables import Role
from tests.world.cloud import FakeEC2Client
from tests.world.grid import FakeGrid

NOON = int(datetime(2026, 3, 10, 12, tzinfo=UTC).timestamp())
BEAT_SECONDS = 30
ADMIN = Caller("root", Role.ADMIN)
MEMBER = Caller("daemon", Role.MEMBER)
OTHER_MEMBER = Caller("nobody", Role.MEMBER)
EVERYTHING = Window(limit=10_000)

POOL = {"name": "small", "instance_type": "c7a.large", "slots": 2, "price_per_hour": "1"}
HOURLY = POOL | {"billing": "hourly"}
SETTINGS = {
    "budget": {"cap": "100"},
    "scaling": {"boot_time": "2m", "assumed_runtime": "10m", "idle_time": 0},
    "cloud": {"image": "ami-1", "subnets": ["subnet-a", "subnet-b"]},
    "service": {"node_listen": "10.0.0.1:8643"},
    "pool": [POOL],
}


class Bugs(logging.Handler):
    """A tick survives its own bugs, but a test must not."""

    def __init__(self):
        super().__init__()
        self._seen = []
        for module in ("common.alarms", "autoscaler.isolation"):
            logging.getLogger(f"gridburst.{module}").addHandler(self)

    def emit(self, record):
        self._seen.append(self.format(record))

    def take(self):
        seen, self._seen = self._seen, []
        return seen


BUGS = Bugs()


class Crash(BaseException):
    """The service's process dies here."""


class World:
    def __init__(self, storage, local_slots=0, start=NOON, database=None, **settings):
        self.settings = validate(merged(merged(SETTINGS, settings), {"service": storage}), None)
        self.now = start
        self.blind_seconds = 0  # the interval, if a system cron runs the ticks
        self.clock_error = 0
        self.slept = 0.0  # by the service, to keep to EC2's rates
        self.proxy_address = None  # from which all nodes' requests seem to come
        self.boot_seconds = 60
        self.disk_full = False
        self.violations = []
        self.sound_ticks = [
            start
        ]  # those in which Grid Engine and the database did as they were told
        self.at_risk = set()  # the jobs that have ever been said to be
        self.on_step = lambda name: None
        self.on_start = lambda job: None
        self.grid = FakeGrid(self, local_slots)
        self.ec2 = FakeEC2Client(self)
        self.database = database or Database(self.settings.service)
        event.listen(self.database.engine, "commit", self._before_commit)
        self._beat_at, self._round_at = start, math.inf
        self.start_service()

    def close(self):
        event.remove(self.database.engine, "commit", self._before_commit)

    def start_service(self):
        self.site = self.open_site()
        self.site.request_tick = self._tick_soon
        self.controller = Controller(self.site)
        self.alive, self._tick_at = True, self.now

    def open_site(self):
        with self.database.read() as session:
            row, not_before = site_row(session), latest_settlement(session)
        clock = Clock(not_before, lambda: self.now + self.clock_error, lambda: self.now)
        cloud = EC2(self.settings.cloud, row.installation, self.ec2, self.sleep, self.monotonic)
        return Site(self.settings, self.database, self.grid, cloud, clock)

    def sleep(self, seconds):
        self.slept += seconds

    def monotonic(self):
        return self.now + self.slept

    def step(self, name):
        """Called between any two things that the service does."""
        self.on_step(name)

    def crash_at(self, step):
        def crash(name):
            if name == step:
                self.on_step = lambda name: None
                raise Crash

        self.on_step = crash

    @contextmanager
    def surviving(self):
        try:
            with suppress(GridburstError):
                yield
        except Crash:
            self.alive = False

    def run(self, seconds):
        end = self.now + seconds
        while self.now < end:
            if self.alive and self.now >= self._tick_at:
                self.tick()
            due = [self._beat_at, end, *([self._tick_at] if self.alive else [])]
            self._advance_to(max(min(due), self.now + 1))

    def wait(self, seconds):
        """Time passes inside a tick. The keeper, which is otherwise a thread, does its rounds."""
        end = self.now + seconds
        while self.now < end:
            self._advance_to(max(min(end, self._beat_at, self._round_at), self.now + 1))
            if not self.alive:
                raise Crash
            if self.now >= self._round_at:
                self._round_at = self.now + LeaseKeeper.period_of(self.settings.scaling)
                self.controller.keeper.round()

    def run_until(self, condition, within=7200):
        for _ in range(within // BEAT_SECONDS):
            if condition():
                return
            self.run(BEAT_SECONDS)
        raise AssertionError(f"not within {within} s: {self.status()}")

    def tick(self):
        self._tick_at = self.now + self.settings.scaling.interval
        with self.surviving():
            self._round_at = self.now + LeaseKeeper.period_of(self.settings.scaling)
            try:
                decision = self.controller.tick(self.blind_seconds)
            finally:
                self._round_at = math.inf
            self.violations += BUGS.take()
            self.at_risk |= {payer.job for payer in decision.at_risk}
            if not (self.grid.down or self.disk_full):
                self.sound_ticks.append(self.now)
            if decision.wake_at and not self.blind_seconds:
                wait = decision.wake_at - self.site.clock.now()
                self._tick_at = min(self._tick_at, self.now + wait)
            return decision
        return None

    def notice_termination(self, box):
        at_work = box.on and any(job.running for job in self.grid.on(box.host))
        if at_work and self.now < box.off_at:
            self.violations.append(f"{box.host} was terminated under a job that was paid for")

    # Shorthands for what people do and see.

    def submit(self, caller=MEMBER, key=None, cap=None, **traits):
        submission = Submission("", json.dumps(traits), "/", "job.sh", [], {})
        return submit(self.site, caller, submission, cap, key).label

    def offer(self, within, *stages, cap=None, caller=MEMBER):
        """Each stage is a job's traits, with the run time that its owner `expects`."""
        steps = []
        for traits in map(dict, stages):
            expects = traits.pop("expects", traits.get("runtime"))
            steps.append(Step(Submission("", json.dumps(traits), "/", "job.sh", [], {}), expects))
        return quotes.offer(self.site, caller, steps, self.now + within, cap)

    def accept(self, plan, option="cheapest"):
        return quotes.accept(self.site, MEMBER, plan.id, option)

    def plan(self, plan):
        return plans.get_plan(self.site.database, ADMIN, plan.id)

    def job(self, job):
        return jobs.get_job(self.site.database, ADMIN, job)

    def pending(self):
        return answers.list_approvals(self.site, ADMIN, ApprovalState.PENDING, EVERYTHING).items

    def approvals(self):
        return answers.list_approvals(self.site, ADMIN, None, EVERYTHING).items

    def answer(self, approve=True, caller=ADMIN):
        (request,) = self.pending()
        return answers.answer(self.site, caller, request.id, approve)

    def budget(self, scope="site"):
        (view,) = (each for each in budgets.budgets(self.site, ADMIN) if each.scope == scope)
        names = ("cap", "approved", "spent", "reserved")
        return {name: Decimal(getattr(view, name)) for name in names}

    def charged(self, by="user", **query):
        """Dollars by user, project or job."""
        totals = Counter()
        for each in budgets.spend(self.site, ADMIN, EVERYTHING, by="job", **query).items:
            totals[getattr(each, by)] += Decimal(each.spent)
        return totals

    def why(self, job):
        return explain(self.site, ADMIN, str(job.number)).reason

    def events(self):
        listed = autoscaler.list_events(self.site, ADMIN, None, EVERYTHING).items
        return [each.message for each in reversed(listed)]

    def nodes(self, ended_too=False):
        return autoscaler.list_nodes(self.site, ADMIN, ended_too, EVERYTHING).items

    def status(self):
        return autoscaler.status(self.site)

    def settled(self):
        return not self.grid.queued() and not self.nodes()

    def _tick_soon(self):
        if not self.blind_seconds:
            self._tick_at = min(self._tick_at, self.now + 1)

    def _before_commit(self, _):
        if self.disk_full:
            raise OperationalError("COMMIT", None, OSError("database or disk is full"))
        self.step("commit")

    def _advance_to(self, moment):
        self.now = moment
        for box in self.ec2.running():
            if not box.hung and (off_at := box.off_at + box.flush_seconds) <= moment:
                self.ec2.end(box, "Client.InstanceInitiatedShutdown", at=off_at)
        self.grid.finish_jobs()
        if moment >= self._beat_at:
            self._beat_at = moment + BEAT_SECONDS
            booted = (b for b in self.ec2.running() if b.started_at + self.boot_seconds <= moment)
            self.beat(*(box for box in booted if not box.hung and moment < box.off_at))
        self.grid.schedule()

    def beat(self, *boxes):
        """One round of each node's agent. The service hears them together."""
        for box in filter(self._is_busy, boxes):
            box.needed_at = self.now
        if self.alive:
            with self.surviving():
                self._report([box for box in boxes if not box.cut_off])
        for box in boxes:
            if self.now - box.needed_at > box.brief["patience_seconds"]:
                self.ec2.end(box, "Client.InstanceInitiatedShutdown")

    def enrol(self, box, secret, address):
        """Use a box's user data from some address, and return whether that was accepted."""
        return enrolment.enrol(self.site, [self._enrolment(box, secret, address)])[0]

    def hear(self, box, beat, secret=None):
        sender = heartbeats.Sender(box.brief["node"], secret or box.secret)
        return heartbeats.hear(self.site, [(sender, beat)])[0]

    def _is_busy(self, box):
        return any(job.running for job in self.grid.on(box.host))

    def _report(self, boxes):
        if new := [box for box in boxes if not box.enrolled]:
            asked = [self._enrolment(b, b.secret, self.proxy_address or b.address) for b in new]
            for box, holds in zip(new, enrolment.enrol(self.site, asked), strict=True):
                box.enrolled = holds
        if not (boxes := [box for box in boxes if box.enrolled]):
            return
        beats = [(heartbeats.Sender(b.brief["node"], b.secret), self._next_beat(b)) for b in boxes]
        for box, orders in zip(boxes, heartbeats.hear(self.site, beats), strict=True):
            if orders:
                self._obey(box, orders)

    def _enrolment(self, box, secret, address):
        return enrolment.Enrolment(box.brief["node"], box.brief["token"], secret, address)

    def _next_beat(self, box):
        box.beats += 1
        return heartbeats.Heartbeat(
            number=box.beats,
            lease_until=box.lease_until,
            busy=self._is_busy(box),
            spot_notice=box.spot_notice,
            fault=box.fault,
            **box.reports,
        )

    def _obey(self, box, orders):
        box.orders = orders
        self.step("heard")
        box.lease_until, box.needed_at = orders.lease_until, self.now
        if orders.host in self.grid.exec_hosts and not box.fault:
            self.grid.exec_hosts[orders.host].up = True
