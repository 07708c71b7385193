"""Run the production tick and store under seeded faults, and show that the checker can fail."""

import math
from collections import Counter

import pytest

from gridburst.autoscaler import actuate, tick
from gridburst.autoscaler.decision import health, running
from gridburst.budget.allocator import Allocator, Funding
from gridburst.budget.ledger import Ledger
from gridburst.cloud.ec2 import EC2
from gridburst.cluster.tasks import Result
from gridburst_agents.node import power
from tests.world import checker
from tests.world.chaos import run_seed
from tests.world.grid import FakeGrid
from tests.world.world import HOURLY

SEEDS = range(200)
# Add any seed that gives a finding.
QUICK_SEEDS = (
    *range(6),
    *(41, 60, 128, 243, 300, 320, 354, 369, 378, 449, 455, 507, 757, 848, 1243, 1653, 1746, 1993),
    *(1154, 1665),
)
SLOW_SEEDS = [pytest.param(n, marks=pytest.mark.slow) for n in SEEDS if n not in QUICK_SEEDS]


@pytest.mark.parametrize("seed", [*QUICK_SEEDS, *SLOW_SEEDS])
def test_no_overspend_leak_lost_job_or_double_submission(seed):
    findings, _ = run_seed(seed)
    assert findings == []


def is_caught(phrase, first=0):
    """Return whether any seed gives a finding with this phrase. The search begins at `first`."""
    return any(phrase in finding for seed in SEEDS[first:] for finding in run_seed(seed)[0])


@pytest.mark.slow
def test_the_checker_catches_a_service_that_does_not_reserve(monkeypatch):
    def only_past_spend_counts(allocator, *_):
        balances = allocator.balances
        over = any(spent >= balances.limit(account) for account, spent in balances.spent.items())
        return Funding.SHORT if over else Funding.NOW, {}, {}

    monkeypatch.setattr(Allocator, "_assess", only_past_spend_counts)
    monkeypatch.setattr(Ledger, "_would_overspend", lambda *_: False)
    assert is_caught("overspent")


@pytest.mark.slow
def test_the_checker_catches_a_launch_without_its_token(monkeypatch):
    launch = EC2.launch
    monkeypatch.setattr(EC2, "launch", lambda ec2, call: launch(ec2, call | {"ClientToken": ""}))
    assert is_caught("twice", first=63)


@pytest.mark.slow
def test_the_checker_catches_a_retirement_without_its_second_look(monkeypatch):
    look = actuate.close_and_look
    monkeypatch.setattr(actuate, "close_and_look", lambda site, hosts: look(site, hosts) & set())
    assert is_caught("terminated under a job")


@pytest.mark.slow
def test_the_checker_catches_a_job_that_is_deleted_by_force(monkeypatch):
    def delete_by_force(grid, tasks, note):
        for job in map(grid.task, tasks):
            grid._leave(job, "forced", Result(None, exit_status=0))

    monkeypatch.setattr(FakeGrid, "hold_back", delete_by_force)
    assert is_caught("was cut short, and looks successful")


@pytest.mark.slow
def test_the_checker_catches_a_pool_that_never_stops(monkeypatch):
    monkeypatch.setattr(health, "_after", lambda before, *_: before)
    assert is_caught("useless nodes", first=13)


@pytest.mark.slow
@pytest.mark.parametrize("phrase", ["had denied it", "passed its budget"])
def test_the_checker_catches_nodes_that_are_open_to_all(monkeypatch, phrase):
    monkeypatch.setattr(FakeGrid, "enforce", lambda *_: None)
    monkeypatch.setattr(tick, "evict", lambda *_: None)
    assert is_caught(phrase)


@pytest.mark.slow
def test_the_checker_catches_a_job_that_is_stopped_without_a_warning(monkeypatch):
    monkeypatch.setattr(FakeGrid, "enforce", lambda *_: None)
    monkeypatch.setattr(running, "foresee", lambda *_: ({}, []))
    assert is_caught("without a warning")


@pytest.mark.slow
def test_the_checker_catches_costs_that_are_not_shared_out(monkeypatch):
    monkeypatch.setattr(tick, "share_out", lambda *_: None)
    assert is_caught("beside its share")


@pytest.mark.parametrize("is_bounded", [True, False])
def test_the_checker_catches_a_power_off_that_waits_for_the_campus(new_world, is_bounded):
    """Hang a power-off with the service dead and the cap spent, which few seeds do by chance."""
    world = new_world(budget={"cap": "1"}, pool=[HOURLY])
    world.grid.qsub(runtime=10**6)
    world.run(300)
    (box,), world.alive = world.ec2.running(), False
    bound = math.ceil(power.flush_seconds(box.brief["shutdown_seconds"]))
    box.flush_seconds = bound if is_bounded else 3600
    world.run(3 * 3600)
    assert (checker.overspending(world, Counter()) == []) == is_bounded
