"""Neither a job, a bug nor a slow qmaster keeps leases from being renewed and ended."""

import threading

import pytest
from sqlalchemy import update

from gridburst.autoscaler import tick
from gridburst.autoscaler.decision.decide import decide
from gridburst.autoscaler.keeper import LeaseKeeper
from gridburst.budget.ledger import Ledger
from gridburst.store.tables import BalanceRow
from tests.world.world import BUGS, POOL

NO_HEADROOM = {"outage_allowance": 0}


def fail(*_, **__):
    raise ZeroDivisionError


def running_job(world, **traits):
    job = world.grid.qsub(**traits)
    world.run_until(lambda: job.running)
    return job


def expect_bugs(world):
    assert all("ZeroDivisionError" in each for each in world.violations + BUGS.take())
    world.violations.clear()


@pytest.mark.parametrize("runs_already", [False, True])
def test_a_job_that_breaks_the_decision_is_passed_over_and_named(world, monkeypatch, runs_already):
    def decide_badly(snapshot, settings):
        if any(work.request.environment for work in snapshot.queue.all_work()):
            fail()
        return decide(snapshot, settings)

    bad = (running_job if runs_already else lambda w, **t: w.grid.qsub(**t))(
        world, slots=2, runtime=3000, startable=runs_already
    )
    monkeypatch.setattr(tick, "decide", decide_badly)
    others = [world.grid.qsub(h_rt=200 + n) for n in range(6)]
    world.run_until(lambda: all(job.ending for job in others), within=900)
    (alarm,) = world.status().alarms
    assert f"No node is bought for job {bad.number}, since a bug" in alarm
    assert not bad.cut_short
    expect_bugs(world)


def test_with_no_decision_leases_are_renewed_and_idle_nodes_go(new_world, monkeypatch):
    world = new_world(scaling=NO_HEADROOM)
    job = running_job(world, runtime=3000)
    monkeypatch.setattr(tick, "decide", fail)
    world.run_until(world.settled)
    assert (job.ending, job.starts) == ("finished", 1)
    assert "Leases are still renewed" in world.status().alarms[0]
    expect_bugs(world)


@pytest.mark.parametrize("step", ["observe", "record"])
def test_a_tick_that_fails_as_a_whole_still_renews_and_says_so(new_world, monkeypatch, step):
    world = new_world(scaling=NO_HEADROOM)
    job = running_job(world, runtime=3000)
    monkeypatch.setattr(tick, step, fail)
    world.alive, ticks = True, 0
    while not job.ending and (ticks := ticks + 1) < 60:
        with pytest.raises(ZeroDivisionError):
            world.tick()
        world.run(59)
    assert (job.ending, job.starts) == ("finished", 1)
    assert "The tick failed" in world.status().alarms[0]


def test_a_refusal_by_the_ledger_is_an_alarm(world, monkeypatch):
    monkeypatch.setattr(Ledger, "_would_overspend", lambda *_: True)
    world.grid.qsub()
    world.tick()
    assert "The ledger refused" in world.status().alarms[0]


def test_balances_that_differ_from_the_ledger_are_summed_again(new_world):
    world = new_world(budget={"period": "day"}, scaling={"interval": "5m"})
    world.grid.qsub()
    world.run_until(world.settled)
    right = world.budget()
    with world.database.write() as session:
        session.execute(update(BalanceRow).values(spent=0))
    assert world.budget() != right
    world.run_until(lambda: world.status().alarms, within=7 * 3600)
    assert "differed from the ledger" in world.status().alarms[0]
    assert world.budget() == right


@pytest.mark.parametrize("latency", [5, 25])
def test_a_burst_on_a_slow_qmaster_kills_no_job(new_world, latency):
    world = new_world(pool=[POOL | {"max_nodes": 100}], scaling=NO_HEADROOM, budget={"cap": 500})
    early = [running_job(world, runtime=2400, slots=2) for _ in range(2)]
    world.grid.latency = latency
    world.grid.qsub(196, runtime=3000)
    world.run_until(lambda: all(job.ending for job in early))
    assert not any(job.cut_short for job in world.grid.jobs.values())
    assert world.status().failed_boots == 0 and len(world.ec2.boxes) > 30


def test_leases_are_kept_while_grid_engine_keeps_a_tick_waiting(new_world, monkeypatch):
    world = new_world(scaling=NO_HEADROOM)
    running_job(world, runtime=10**5)
    world.run(60)
    (before,), kept, keep = world.nodes(), threading.Event(), LeaseKeeper.round
    monkeypatch.setattr(LeaseKeeper, "period_of", staticmethod(lambda _: 0.01))

    def hang(step):
        if step == "read_queue":
            world.on_step = lambda _: None
            world.now = int(before.lease_until.timestamp()) - 100
            monkeypatch.setattr(LeaseKeeper, "round", lambda keeper: (keep(keeper), kept.set()))
            assert kept.wait(60)
            seen.extend(world.nodes())

    seen, world.on_step = [], hang
    world.tick()
    assert seen[0].lease_until > before.lease_until


def test_a_node_that_ended_in_an_outage_is_not_charged_until_a_slow_tick_terminates_it(world):
    running_job(world, runtime=10**5)
    (box,), world.alive = world.ec2.running(), False
    world.run_until(lambda: not box.on, within=10**5)
    world.run(1800)

    world.start_service()
    world.on_step = lambda step: step == "read_queue" and world.controller.keeper.round()
    world.tick()
    ended = min(world.nodes(ended_too=True), key=lambda node: node.launched_at)
    assert box.ended_at <= ended.ended_at.timestamp() <= box.lease_until
