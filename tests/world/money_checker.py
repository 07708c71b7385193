"""Judge who ran and who paid, from what the fake cluster really ran."""

import csv
from collections import Counter, defaultdict
from fractions import Fraction
from itertools import pairwise

from tests.world.checker import DAY, real_cost_by_day

AMPLE_DOLLARS = 20
SLACK_SECONDS = 30
"""Beyond the interval. A longer gap between two sound ticks is an outage."""


def cap_of(world, scope):
    budget, (kind, _, name) = world.settings.budget, scope.partition(":")
    own = {"user": budget.users, "project": budget.projects}.get(kind, {})
    found = budget if scope == "site" else own.get(name) or own.get("*")
    return found and Fraction(found.cap)


def scopes_of(job):
    return [f"user:{job.owner}", *([f"project:{job.project}"] if job.project else [])]


def runs_on(world, box):
    last = world.now if box.on else box.ended_at
    runs = (run for run in world.grid.runs if box.host in run.slots)
    return [run for run in runs if box.started_at < run.start <= last]


def outages(world):
    longest = world.settings.scaling.interval + SLACK_SECONDS
    moments = [*world.sound_ticks, world.now]
    return [(before, after) for before, after in pairwise(moments) if after - before > longest]


def least_shares(world):
    """Return the least that each budget owes by day: its jobs' slots, at the price of a slot.

    Time in an outage is left out. Nothing can then stop a job on a node that others pay for.
    """
    owed, gaps = Counter(), outages(world)
    pools = {pool.name: pool for pool in world.settings.pools}
    for box in world.ec2.boxes.values():
        pool = pools[box.tags["gridburst:pool"]]
        for run in runs_on(world, box):
            end = run.end or world.now
            seconds = end - run.start - sum(_overlap(gap, (run.start, end)) for gap in gaps)
            cost = Fraction(pool.price_per_hour) / 3600 / pool.slots * run.slots[box.host] * seconds
            if box.started_at // DAY == end // DAY and not run.job.is_forced:
                owed.update({(scope, end // DAY): cost for scope in scopes_of(run.job)})
    return owed


def budgets_passed(world, exports, granted):
    """`exports` has the ledger's export of each day, and `granted` is by scope and day."""
    charged = Counter()
    for day, rows in exports.items():
        for row in rows:
            for kind in ("user", "project"):
                charged[f"{kind}:{row[kind]}", day] += Fraction(row["cost"]) * bool(row[kind])
    return [
        f"{scope} passed its budget: {verb} ${float(cost):.4f} against ${float(limit):.4f}"
        for verb, costs in (("ran for", least_shares(world)), ("was charged", charged))
        for (scope, day), cost in costs.items()
        if (cap := cap_of(world, scope)) is not None and cost > (limit := cap + granted[scope, day])
    ]


def wrong_shares(world, exports):
    """Compare each job's charge with its share of the slot-seconds, where accounting has them."""
    charged = defaultdict(Counter)
    for row in (row for rows in exports.values() for row in rows):
        charged[row["instance_id"]][int(row["job"] or 0)] += Fraction(row["cost"])
    findings = []
    for box in world.ec2.boxes.values():
        runs, own = runs_on(world, box), charged[box.id]
        if box.on or box.brief["launched_at"] // DAY != (box.ended_at + 3600) // DAY:
            continue
        if not all(run.is_whole and len(run.slots) == 1 for run in runs):
            continue
        if world.settings.pools[0].warm and box.tags["gridburst:pool"] == "small":
            # The site pays for keeping it warm, which hides what it paid for a tight budget.
            runs = [run for run in runs if not is_tight(world, run.job)]
            own = Counter({run.job.number: own[run.job.number] for run in runs})
        used = Counter()
        for run in runs:
            used[run.job.number] += run.slots[box.host] * max(run.end - run.start, 1)
        for job in {run.job.number: run.job for run in runs}.values():
            excess = own[job.number] - own.total() * used[job.number] / used.total()
            if excess > 2e-6 or (excess < -2e-6 and not is_tight(world, job)):
                findings.append(f"job {job.number} paid ${float(excess):+.6f} beside its share")
    return findings


def is_tight(world, job):
    """Whether a budget of the job may have run out, so that the site paid the rest of its share."""
    caps = [cap for scope in scopes_of(job) if (cap := cap_of(world, scope)) is not None]
    return min(caps, default=AMPLE_DOLLARS) < AMPLE_DOLLARS


def denied_start(world, job, denials):
    """Check a job as it starts. A denial leaves it only the money that is within the cap."""
    day = world.now // DAY
    if job.is_forced or {job.host, *job.shares} == {"local"} or not denials[day, job.number]:
        return []
    # The tick that let it in may then have bought nodes for others, which have yet to boot.
    before = real_cost_by_day(world, launched_by=world.now - world.boot_seconds)
    spent = least_shares(world) + Counter({("site", day): before[day]})
    return [
        f"job {job.number} started although {scope} had denied it"
        for scope, ticks in denials[day, job.number].items()
        if len(world.sound_ticks) > ticks  # else an outage has kept the earlier permits in force
        if not (cap := cap_of(world, scope)) or spent[scope, day] > cap
    ]


def killed_for_money(world):
    """Find the jobs with an `h_rt` that were stopped unwarned, while all was in order."""
    findings, gaps = [], outages(world)
    for box in world.ec2.boxes.values():
        for run in runs_on(world, box):
            job, span = run.job, (run.start - 1, (run.end or 0) + 1)
            is_cut = run.end and not (run.is_whole or job.is_forced or job.ending == "deleted")
            hosts = [each for each in world.ec2.boxes.values() if each.host in run.slots]
            is_excused = any(each.was_struck for each in hosts)
            is_excused |= any(_overlap(gap, span) for gap in gaps)
            if is_cut and job.h_rt and not is_excused and job.number not in world.at_risk:
                findings.append(f"job {job.number} was killed for money without a warning")
    return findings


def rows_of(export):
    return list(csv.DictReader(export.splitlines()))


def _overlap(first, second):
    return max(min(first[1], second[1]) - max(first[0], second[0]), 0)
