"""A seeded run: a random site and workload, a spell of faults, then calm, then the checker."""

import math
import random
from collections import Counter, defaultdict
from datetime import timedelta
from fractions import Fraction

from sqlalchemy import func, select

from gridburst.autoscaler import operations as autoscaler
from gridburst.budget import answers
from gridburst.budget import operations as budgets
from gridburst.budget.approvals import in_force as approvals_in_force
from gridburst.common.units import utc
from gridburst.store.tables import ApprovalRow, Entry, LedgerRow
from gridburst_agents.node import power
from tests.world import checker, money_checker
from tests.world.cloud import error, timeout
from tests.world.scratch import empty_database
from tests.world.world import ADMIN, NOON, POOL, Crash, World

USERS = ("ann", "bob", "cat")
PROJECTS = (None, None, "maps", "genes")
STORM_MINUTES = 14
CALM_MINUTES = 240
MIDNIGHT = NOON + 12 * 3600
LAUNCH_ERRORS = (
    lambda: error("RequestLimitExceeded", 503),
    lambda: error("InsufficientInstanceCapacity", 500),
    lambda: error("VcpuLimitExceeded"),
    lambda: error("InternalError", 500),
    timeout,
)


def run_seed(seed):
    """Return what the checker found, and how often each kind of fault struck."""
    run = Run(seed, empty_database())
    try:
        run.storm()
        run.calm()
        return run.check(), run.struck
    finally:
        run.world.close()


class Run:
    def __init__(self, seed, database):
        self.random = rng = random.Random(seed)
        billing = rng.choice(["per-second", "per-second", "10m", "15m"])
        pools = [
            POOL | {"billing": billing, "max_nodes": 3, "spot": rng.random() < 0.3},
            POOL | {"name": "big", "slots": 4, "price_per_hour": "2.1", "max_nodes": 1},
        ]
        if seed % 7 == 6:
            pools[0] |= {"warm": [{"nodes": 1, "during": "11:55-12:10,23:50-24"}]}
        caps = [{"cap": rng.choice(["0", "0.2", "0.5", "50", "50", "50"])} for _ in range(4)]
        budget = {"cap": rng.choice(["0", "0.3", "0.6", "1", "50", "50"]), "period": "day"}
        if rng.random() < 0.75:
            budget["users"] = {"*": caps[0], "ann": caps[1]}
            budget["projects"] = {"maps": caps[2], "genes": caps[3]}
        self.world = World(
            {},
            database=database,
            local_slots=rng.choice([0, 0, 1]),
            start=rng.choice([NOON, MIDNIGHT - rng.randrange(900)]),
            budget=budget,
            scaling={
                "assumed_runtime": "3m",
                "outage_allowance": rng.choice(["0", "8m", "2h"]),
                "idle_time": "2m" if seed % 3 == 2 else 0,
            },
            jobs={"max_requeues": 2},
            pool=pools,
        )
        self.world.ec2.stamps_ends = rng.random() < 0.5
        self.world.grid.has_jsv = rng.random() < 0.25
        self.world.on_start = self._check_start
        self.rerun_chance = rng.choice([0.6, 0.6, 1])  # spot is bought only if all can run again
        self.struck = Counter()
        self.mend_at = {}  # by the function that ends a fault
        self.unanswered, self.submitted = {}, {}
        self.granted = Counter()  # by scope and day
        self.approvals = defaultdict(set)  # the scopes, by job
        self.denials = defaultdict(dict)  # by day, job and scope: the sound ticks before it
        self.crash_chance = rng.choice([0, 0.005, 0.02])
        self.findings = []

    def storm(self):
        world, rng = self.world, self.random
        world.on_step, world.ec2.on_launch = self._between_steps, self._maybe_break
        if rng.random() < 0.08:
            self.struck["unusable queues"] += 1
            world.grid.prolog_fails = True
        for minute in range(STORM_MINUTES * (2 if world.grid.prolog_fails else 1)):
            for _ in range(rng.choice([0, 0, 1, 3]) if minute else 4):
                self._new_job()
            if rng.random() < 0.5:
                self._strike()
            self._live_a_minute(approve_chance=0.7, answer_chance=0.3)
        self.findings += checker.useless_nodes(world)

    def calm(self):
        world = self.world
        world.on_step, world.ec2.on_launch = (lambda name: None), (lambda box: None)
        world.ec2.errors.clear()
        world.ec2.capacity.clear()
        world.ec2.lost_replies = world.ec2.listing_lag = world.ec2.listing_stagger = 0
        world.grid.lost_replies = world.grid.lost_requests = 0
        world.grid.prolog_fails = False
        self._mend(everything=True)
        quiet_minutes, released = 0, set()
        if self.random.random() < 0.3:
            self._top_up()
        for _ in range(CALM_MINUTES):
            self._live_a_minute(approve_chance=1, answer_chance=1)
            status = world.status()
            if status.paused_because or status.alarms:  # the admin does as they say
                autoscaler.resume(world.site, ADMIN)
            for job in world.grid.queued():
                if job.held and not job.host and job.id % 2 and job not in released:
                    job.held = False  # some owners say `qrls`, once
                    released.add(job)
            unfunded = self._unfunded()
            due = [j for j in world.grid.queued() if j.host or not (j.held or j.number in unfunded)]
            at_work = due or status.nodes or self.unanswered or self._unresolved()
            quiet_minutes = 0 if at_work else quiet_minutes + 1
            if quiet_minutes == 4:
                break

    def _top_up(self):
        world = self.world
        self.struck["top-up"] += 1
        named = [f"user:{name}" for name in (*USERS, "daemon")] + ["project:maps", "project:genes"]
        for scope in ["site", *(named if world.settings.budget.users else ())]:
            budgets.top_up(world.site, ADMIN, scope, 50 * 10**6)
            self.granted[scope, world.site.clock.now() // checker.DAY] += 50
        self.denials.clear()

    def _unfunded(self):
        """Return the jobs that were told no in this period, and those that they hold up."""
        world, queued = self.world, self.world.grid.queued()
        with world.database.read() as session:
            approvals = approvals_in_force(session, world.settings.budget, world.now)
        refused = {job for each in approvals for job in each.refused_jobs(world.now)}
        owners = {job.owner for job in queued if job.number in refused and world.grid.has_jsv}
        return refused | {job.number for job in queued if job.owner in owners}

    def _check_start(self, job):
        world = self.world
        self.findings += money_checker.denied_start(world, job, self.denials)
        for box in world.ec2.running():
            if box.host == job.host and box.request["MaxCount"] > 1 and world.alive:
                self.struck["a job tries its batch's token"] += 1
                with world.surviving():
                    if world.enrol(box, "the job's own secret", box.address):
                        self.findings.append(f"job {job.id} enrolled as a node")

    def check(self):
        world = self.world
        with world.database.read() as session:
            settled = select(func.sum(LedgerRow.amount)).where(LedgerRow.entry == Entry.SETTLE)
            booked = Fraction(session.scalar(settled) or 0, 10**6)
        exports = {}
        for day in range(NOON // checker.DAY, world.now // checker.DAY + 1):
            date = utc(day * checker.DAY).date()
            text = budgets.ledger_csv(world.site, ADMIN, budgets.Days(date, date + timedelta(1)))
            exports[day] = money_checker.rows_of(text)
        exported = sum(Fraction(row["cost"]) for rows in exports.values() for row in rows)
        to_the_site = Counter(
            {day: n for (scope, day), n in self.granted.items() if scope == "site"}
        )
        return [
            *([f"the shares add up to {exported}, not {booked}"] if exported != booked else []),
            *money_checker.budgets_passed(world, exports, self.granted),
            *money_checker.wrong_shares(world, exports),
            *money_checker.killed_for_money(world),
            *self.findings,
            *world.violations,
            *checker.false_successes(world),
            *checker.overspending(world, to_the_site),
            *checker.unbooked(world, booked),
            *checker.leaks(world),
            *checker.job_faults(world, self.submitted, self._unfunded()),
        ]

    def _live_a_minute(self, approve_chance, answer_chance):
        world = self.world
        self._mend()
        if not world.alive and world.start_service not in self.mend_at:
            world.start_service()
        for name, traits in list(self.unanswered.items()):  # as a client retries under its key
            if world.alive:
                with world.surviving():
                    self.submitted[name] = world.submit(key=name, name=name, **traits)
                    del self.unanswered[name]
        if world.alive and self.random.random() < answer_chance:
            for request in world.pending():
                with world.surviving():
                    self._answer(request, self.random.random() < approve_chance)
        world.run(60)

    def _answer(self, request, approve):
        with self.world.database.read() as session:
            amounts = session.get_one(ApprovalRow, request.id).amounts
        answers.answer(self.world.site, ADMIN, request.id, approve)
        for job in request.jobs:
            if approve:
                self.approvals[job].add(request.scope)
            elif request.scope not in self.approvals[job]:  # else it keeps what it was granted
                denials = self.denials[int(request.created_at.timestamp()) // checker.DAY, job]
                denials.setdefault(request.scope, len(self.world.sound_ticks))
        for day, amount in amounts.items() if approve else ():
            self.granted[request.scope, int(day) // checker.DAY] += Fraction(amount, 10**6)

    def _unresolved(self):
        states = (self.world.job(id_).state for id_ in self.submitted.values())
        return any(state in ("submitting", "awaiting_result") for state in states)

    def _new_job(self):
        rng = self.random
        runtime = rng.choice([20, 100, 200, 400])
        traits = {
            "runtime": runtime,
            "h_rt": rng.choice([None, None, runtime + 30, runtime + 30, 10 * runtime]),
            "project": rng.choice(PROJECTS),
            "slots": rng.choice([1, 1, 1, 2, 4]),
            "rerun": rng.random() < self.rerun_chance,
            "exit_status": rng.choice([0, 0, 0, 3]),
        }
        if (shape := rng.random()) < 0.12:
            self.struck["multi-host job"] += 1
            traits |= {"slots": rng.choice([3, 4]), "spans_hosts": True}
        elif shape < 0.27:
            self.struck["array"] += 1
            traits |= {"slots": 1, "tasks": rng.choice([2, 4])}
        elif shape < 0.32:
            self.struck["misleading batch"] += 1
            traits |= {"slots": 1, "owner": rng.choice(USERS), "h_rt": rng.choice([None, 1800])}
            self.world.grid.qsub(5, **traits | {"runtime": 20})
            self.world.grid.qsub(2, **traits | {"runtime": 1200})
            return
        if rng.random() >= 0.7:
            self.unanswered[f"ours{len(self.submitted) + len(self.unanswered)}"] = traits
        elif "tasks" in traits:
            self.world.grid.qsub_array(**traits, owner=rng.choice(USERS))
        else:
            self.world.grid.qsub(**traits, owner=rng.choice(USERS))

    def _between_steps(self, step):
        world, rng = self.world, self.random
        if rng.random() < self.crash_chance:
            self.struck["crash"] += 1
            raise Crash
        if step == "run_instances":
            self._maybe_mistreat_a_batch()
        if step == "close" and rng.random() < 0.3:
            self.struck["job arrives during a retirement"] += 1
            world.grid.force_onto_a_node(runtime=100)

    def _maybe_mistreat_a_batch(self):
        """A batch's faults would seldom meet one if they struck at random moments."""
        ec2, rng = self.world.ec2, self.random
        ec2.capacity.clear()
        ec2.listing_stagger = 0
        for fault, strike in {
            "launch with capacity for one": lambda: ec2.capacity.append(1),
            "launch that is listed piecemeal": lambda: setattr(ec2, "listing_stagger", 150),
            "lost launch reply": lambda: setattr(ec2, "lost_replies", 1),
        }.items():
            if rng.random() < 0.15:
                self.struck[fault] += 1
                strike()

    def _maybe_break(self, box):
        self.struck["node in a batch"] += box.request["MaxCount"] > 1
        if self.random.random() < 0.07:
            self.struck["failed boot"] += 1
            box.fault = "/home is not mounted"

    def _strike(self):
        world, rng = self.world, self.random
        box = rng.choice(world.ec2.running() or [None])
        faults = {
            "service outage": self._service_outage,
            "qmaster outage": lambda: self._for_a_while(world.grid, "down"),
            "slow qmaster": lambda: self._for_a_while(world.grid, "latency", rng.choice([5, 25])),
            "EC2 outage": lambda: self._for_a_while(world.ec2, "down"),
            "full disk": lambda: self._for_a_while(world, "disk_full"),
            "late listings": lambda: self._for_a_while(world.ec2, "listing_lag", 200),
            "clock jump": self._clock_jump,
            "lost launch reply": self._lose_launch_replies,
            "lost submission reply": lambda: setattr(world.grid, "lost_replies", 1),
            "lost submission": lambda: setattr(world.grid, "lost_requests", 1),
            "launch error": lambda: world.ec2.errors["run_instances"].append(
                rng.choice(LAUNCH_ERRORS)()
            ),
            "throttled termination": lambda: world.ec2.errors["terminate_instances"].append(
                error("RequestLimitExceeded", 503)
            ),
        }
        general = set(faults)
        if box:
            faults |= {
                "dead node": lambda: world.ec2.end(box, "Server.InternalError"),
                "stopped node": lambda: self._stop(box),
                "cut network": lambda: self._cut(box),
                "hung power-off": lambda: self._hang_power_off(box),
                "spot reclaim": lambda: self._reclaim(box),
            }
        name = rng.choice(list(faults))
        self.struck[name] += 1
        if name not in general:
            box.was_struck = True
        faults[name]()

    def _service_outage(self):
        self.world.alive = False
        self._later(self.world.start_service)

    def _clock_jump(self):
        self._for_a_while(self.world, "clock_error", -3600)

    def _lose_launch_replies(self):
        self.world.ec2.lost_replies = 2
        if self.random.random() < 0.5:
            self._for_a_while(self.world.ec2, "listing_lag", 200)

    def _stop(self, box):
        self.world.ec2.end(box, "Server.ScheduledStop")
        box.stopped = True

    def _cut(self, box, seconds=None):
        if host := self.world.grid.exec_hosts.get(box.host):
            host.up = False
        self._for_a_while(box, "cut_off", seconds=seconds)

    def _hang_power_off(self, box):
        """The campus is gone until the calm, so the flush takes all the time that it may."""
        self._cut(box, seconds=checker.DAY)
        box.flush_seconds = math.ceil(power.flush_seconds(box.brief["shutdown_seconds"]))

    def _reclaim(self, box):
        box.spot_notice = True
        self._later(lambda: self.world.ec2.end(box, "Server.SpotInstanceTermination"), seconds=120)

    def _for_a_while(self, thing, attribute, value=True, seconds=None):
        setattr(thing, attribute, value)
        self._later(lambda: setattr(thing, attribute, 0), seconds)

    def _later(self, mend, seconds=None):
        self.mend_at[mend] = self.world.now + (seconds or self.random.choice([60, 180, 600]))

    def _mend(self, everything=False):
        for mend, moment in sorted(self.mend_at.items(), key=lambda item: item[1]):
            if everything or moment <= self.world.now:
                del self.mend_at[mend]
                mend()
