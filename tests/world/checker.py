"""Judge a run by what the fake cloud and cluster really did, not by the service's books."""

import re
from collections import Counter
from fractions import Fraction
from math import ceil, inf

DAY = 86400
_CAUSES = "ended under it|budget ran out"
_STATES = ("queued", "failed", "succeeded")
"""An array is in the first of these that any of its tasks is in."""


def real_cost_by_day(world, launched_by=inf):
    """Dollars by UTC day. Time is counted from the request, as the documented promise has it."""
    pools = {pool.name: pool for pool in world.settings.pools}
    days = Counter()
    for box in (box for box in world.ec2.boxes.values() if box.started_at <= launched_by):
        pool = pools[box.tags["gridburst:pool"]]
        ran = (world.now if box.on else box.ended_at) - box.started_at
        start, rate = box.brief["launched_at"], Fraction(pool.price_per_hour) / 3600
        first = 60 if pool.billing == 1 else pool.billing
        days[start // DAY] += rate * first
        if pool.billing > 1:
            for period in range(1, ceil(ran / pool.billing)):
                days[(start + period * pool.billing) // DAY] += rate * pool.billing
        elif ran > first:
            for day in range((start + first) // DAY, (start + ran) // DAY + 1):
                seconds = min(start + ran, (day + 1) * DAY) - max(start + first, day * DAY)
                days[day] += rate * seconds
    return days


def real_cost(world):
    return sum(real_cost_by_day(world).values())


def overspending(world, granted_by_day):
    cap = Fraction(world.settings.budget.cap)
    return [
        f"overspent: ${float(cost):.4f} against ${float(cap + granted_by_day[day]):.4f}"
        for day, cost in real_cost_by_day(world).items()
        if cost > cap + granted_by_day[day]
    ]


def unbooked(world, booked):
    missing = real_cost(world) - Fraction(booked)
    return [f"the ledger misses ${float(missing):.4f}"] if missing > 0 else []


def leaks(world):
    boxes = world.ec2.boxes.values()
    surplus = Counter(box.brief["node"] for box in boxes)
    surplus.subtract({box.brief["node"]: box.request["MaxCount"] for box in boxes})
    return [
        *(f"leaked {box.id}" for box in world.ec2.boxes.values() if box.on or box.stopped),
        *(f"leaked the host {name}" for name in world.grid.exec_hosts if name != "local"),
        *(f"bought node {node} twice" for node in +surplus),
        *(f"node {node.id} is still {node.state}" for node in world.nodes()),
        *(["money is still reserved"] if world.budget()["reserved"] else []),
    ]


def false_successes(world):
    """A job that died with its host must stay in the queue until it runs again or is deleted."""
    return [
        f"job {job.id} was cut short, and looks successful"
        for job in world.grid.jobs.values()
        if job.cut_short and job.ending not in (None, "deleted")
    ]


def useless_nodes(world):
    """With no admin to resume it: two, and then as many as the pool could have under way."""
    seen = Counter(box.tags["gridburst:pool"] for box in world.grid.seen_useless)
    return [
        f"pool {pool.name} bought {seen[pool.name]} useless nodes"
        for pool in world.settings.pools
        if seen[pool.name] > 2 + pool.max_nodes
    ]


def job_faults(world, submitted, unfunded):
    """`submitted` maps the name of each job that the API took to its id there."""
    faults = [
        f"the funded job {job.id} never finished"
        for job in world.grid.queued()
        if job.number not in unfunded and not job.held
    ]
    for name, id_ in submitted.items():
        real, told = [j for j in world.grid.jobs.values() if j.name == name], world.job(id_)
        if (times := len({task.number for task in real})) != 1:
            faults.append(f"{name} was submitted {times} times")
        elif (told.state, told.grid_id) == ("unknown", None) and all(task.ending for task in real):
            continue  # its submission had no answer, and it had ended before it could be found
        elif told.state != (truth := min(map(_true_state, real), key=_STATES.index)):
            faults.append(f"{name} is reported as {told.state}, but is {truth}")
        elif real[0].held and not real[1:] and not re.search(_CAUSES, told.reason):
            faults.append(f"{name} failed without its cause: {told.reason}")
    return faults + [
        f"the rerunnable job {job.id} was not requeued"
        for job in world.grid.queued()
        if job.held and job.rerun and job.starts <= world.settings.jobs.max_requeues
    ]


def _true_state(job):
    if job.ending == "finished":
        return "failed" if job.exit_status else "succeeded"
    return "queued" if not (job.ending or job.held) else "failed"
