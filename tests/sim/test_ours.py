"""The production `decide`, replayed."""

import random

import pytest

from gridburst.sim.ours import Gridburst
from gridburst.sim.replay import replay
from tests.sim.builders import job, lives, pool, run, site, starts, trace


def workload(seed, count=60):
    chance = random.Random(seed)
    submits = sorted(chance.randrange(20_000) // 2000 * 2000 + n for n in range(count))
    runtimes = [round(chance.lognormvariate(6.5, 1.2)) + 1 for _ in submits]
    return [
        job(submit, runtime, chance.choice([1, 1, 2, 4]), time_limit=chance.choice([None, 90_000]))
        for submit, runtime in zip(submits, runtimes, strict=True)
    ]


def pools(**more):
    return pool(1, **more), pool(2, **more), pool(4, **more)


@pytest.mark.parametrize("billing", ["per-second", "hourly"])
@pytest.mark.parametrize("seed", range(3))
def test_putting_funded_nodes_aside_changes_no_decision(seed, billing):
    settings = site(*pools(billing=billing), local_hosts=1, cap=10**6, max_wait="10m")
    history = trace(*workload(seed))
    short, whole = (
        replay(history, settings, Gridburst(settings, history.origin, show_all))
        for show_all in (False, True)
    )
    assert short.nodes
    assert (lives(short), starts(short)) == (lives(whole), starts(whole))


@pytest.mark.parametrize("minutes", [5, 15, 40])
def test_no_job_waits_longer_than_max_wait(minutes):
    outcome = run("gridburst", site(*pools(), cap=10**6, max_wait=minutes * 60), *workload(1))
    assert len(outcome.runs) == 60
    assert (minutes - 2) * 60 < outcome.waits[-1] <= minutes * 60


def test_a_job_that_gets_a_local_slot_within_max_wait_buys_nothing():
    settings = site(local_hosts=1, max_wait="15m")
    assert run("gridburst", settings, job(0, 600, 2), job(0, 600, 2)).nodes == []


def test_each_days_cap_holds_and_the_work_goes_on_the_next_day():
    outcome = run("gridburst", site(pool(1), cap=3), *[job(0, 3000, time_limit=3000)] * 6)
    first_day = sum(node.cost(86_400) for node in outcome.nodes if node.launched < 86_400)
    assert 2_000_000 < first_day <= 3_000_000
    assert (len(outcome.runs), outcome.interrupted) == (6, [])
