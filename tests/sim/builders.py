from gridburst.common.settings import Settings
from gridburst.sim.policies import make_policy
from gridburst.sim.replay import replay
from gridburst.sim.trace import Job, Recorded, Trace


def job(submit=0, runtime=100, slots=1, wait=None, time_limit=None):
    return submit, runtime, slots, wait, time_limit


def trace(*jobs):
    """The jobs are numbered from 1."""
    return Trace(
        [
            Recorded(Job(str(number), submit, slots, time_limit=limit), runtime, wait)
            for number, (submit, runtime, slots, wait, limit) in enumerate(jobs, 1)
        ]
    )


def pool(slots=4, **more):
    """A dollar a slot-hour."""
    return {
        "name": f"p{slots}",
        "instance_type": "c",
        "slots": slots,
        "price_per_hour": slots,
    } | more


def site(*pools, local_hosts=0, cap=1000, seed=0, **scaling):
    """Local hosts have 2 slots, nodes boot in 120 s, and the cap is a day's."""
    return Settings(
        pool=pools or [pool()],
        budget={"cap": cap, "period": "day"},
        scaling=scaling,
        simulation={"local_hosts": local_hosts, "local_slots_per_host": 2, "seed": seed},
    )


def run(policy, settings, *jobs):
    history = trace(*jobs)
    return replay(history, settings, make_policy(policy, settings, history.origin))


def starts(outcome):
    """In the jobs' order."""
    runs = sorted(outcome.runs, key=lambda each: int(each.job.id))
    return [(each.start, each.host.name) for each in runs]


def lives(outcome):
    return [(node.launched, node.terminated) for node in outcome.nodes]
