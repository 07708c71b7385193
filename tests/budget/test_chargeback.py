"""A node's cost goes to the jobs that ran on it."""

from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridburst.budget import operations as budgets
from gridburst.common.billing import Meter, Payer, split
from gridburst.common.errors import Invalid
from gridburst.common.units import DAY
from tests.world.cloud import error
from tests.world.money_checker import rows_of
from tests.world.world import ADMIN, EVERYTHING, MEMBER, NOON, POOL

WIDE = POOL | {"slots": 4, "max_nodes": 1}


def to_the_end(world):
    world.run_until(world.settled, within=DAY)
    world.run(300)


@pytest.mark.sql_matters
@pytest.mark.parametrize("billing", ["per-second", "hourly"])
def test_a_node_is_shared_by_slot_seconds_with_its_boot_and_idle_time(new_world, billing):
    world = new_world(pool=[WIDE | {"billing": billing}])
    world.grid.qsub(owner="ann", project="maps", slots=2, runtime=300)
    world.grid.qsub(owner="bob", project="maps", runtime=1380)
    world.grid.qsub(owner="cat", runtime=20)  # which no tick sees running
    to_the_end(world)
    spent, charged = world.budget()["spent"], world.charged()
    assert charged.total() == spent
    for user, slot_seconds in {"ann": 600, "bob": 1380, "cat": 20}.items():
        assert abs(charged[user] - spent * slot_seconds / 2000) <= Decimal("0.000001")
    assert world.charged("project")["maps"] == charged["ann"] + charged["bob"]


def test_a_quick_rerun_that_no_tick_sees_is_charged_on_its_own_node(new_world):
    world = new_world(pool=[POOL | {"slots": 2, "max_nodes": 2}])
    for runtime in (1200, 100, 1200, 100):
        world.grid.qsub(owner="ann", runtime=runtime, rerun=True)
    world.run(600)
    job = world.grid.qsub(owner="bob", runtime=5, rerun=True, priority=9)
    world.tick()
    world.run(1)
    (box,) = (each for each in world.ec2.running() if each.host == job.host)
    world.ec2.end(box, "Server.InternalError")
    world.tick()
    to_the_end(world)
    first, second = (run for run in world.grid.runs if run.job is job)
    assert second.start - first.start < 60
    rows = rows_of(budgets.ledger_csv(world.site, ADMIN, budgets.THIS_PERIOD))
    assert len({row["node"] for row in rows if row["user"] == "bob" and Decimal(row["cost"])}) == 2


def test_a_node_that_ran_nothing_is_charged_to_the_job_that_it_was_bought_for(world):
    job = world.grid.qsub(owner="ann")
    world.tick()
    job.ending = "deleted"
    to_the_end(world)
    assert world.charged("job") == {job.number: world.budget()["spent"]} != {job.number: 0}


def test_a_share_that_would_pass_a_cap_stays_with_the_site(new_world):
    world = new_world(budget={"users": {"ann": {"cap": "0.25"}}}, pool=[WIDE])
    world.grid.qsub(owner="ann", slots=3, runtime=500, h_rt=510)
    world.grid.qsub(owner="bob", runtime=6000, h_rt=6100)
    to_the_end(world)
    spent, charged = world.budget()["spent"], world.charged()
    assert (charged["ann"], charged.total()) == (Decimal("0.25"), spent)
    assert abs(charged["bob"] - spent * 6000 / 7500) <= Decimal("0.000001")


@pytest.mark.sql_matters
def test_a_job_shows_its_cost_and_a_member_sees_only_their_own_spend(world):
    job = world.submit(runtime=300)
    plain = world.grid.qsub(owner="ann", runtime=900)
    to_the_end(world)
    (own,) = budgets.spend(world.site, MEMBER, EVERYTHING, by="job").items
    assert (own.job, own.spent) == (world.job(job).grid_id, world.job(job).cost)
    assert not budgets.spend(world.site, MEMBER, EVERYTHING, job=plain.number).items
    assert world.charged("job", job=plain.number).keys() == {plain.number}


@pytest.mark.sql_matters
def test_spend_covers_past_periods_and_a_node_over_midnight_is_shared_day_by_day(new_world):
    world = new_world(start=NOON + 12 * 3600 - 1200, budget={"period": "day"}, pool=[WIDE])
    world.grid.qsub(owner="ann", runtime=600)
    world.grid.qsub(owner="bob", runtime=3000)
    to_the_end(world)
    tenth = budgets.Days(date(2026, 3, 10), date(2026, 3, 11))
    assert world.charged().keys() == {"bob"}
    assert world.charged(days=tenth).keys() == {"ann", "bob"}
    assert world.charged(days=tenth).total() == Decimal("0.333334")
    assert world.charged(days=budgets.Days(before=tenth.before)) == world.charged(days=tenth)
    by_user = budgets.spend(world.site, ADMIN, EVERYTHING, tenth).items
    assert {each.user: Decimal(each.spent) for each in by_user} == world.charged(days=tenth)
    assert not world.charged(days=budgets.Days(before=date.min))
    with pytest.raises(Invalid, match="No day"):
        world.charged(days=budgets.Days(*reversed(tenth)))


def test_spot_is_reserved_at_the_bid_and_charged_at_the_price_of_the_time(new_world):
    world = new_world(pool=[POOL | {"spot": True}], cloud={"volume_price": "0"})
    world.ec2.spot_prices = {NOON - DAY: "0.20", NOON + 1800: "0.40"}
    world.grid.qsub(owner="ann", rerun=True, runtime=3500, h_rt=3600)
    world.run(60)
    assert world.budget()["reserved"] > 1
    to_the_end(world)
    (node,) = world.nodes(ended_too=True)
    seconds = (node.ended_at - node.launched_at).total_seconds()
    cost = (1800 * 0.2 + (seconds - 1800) * 0.4) / 3600
    assert float(world.budget()["spent"]) == pytest.approx(cost, abs=2e-6)
    assert world.charged()["ann"] == world.budget()["spent"] == Decimal(node.cost)


def test_the_bid_stands_if_the_price_cannot_be_had(new_world):
    world = new_world(pool=[POOL | {"spot": True}])
    world.ec2.errors["describe_spot_price_history"].extend([error("UnauthorizedOperation")] * 99)
    world.grid.qsub(owner="ann", rerun=True, runtime=3500, h_rt=3600)
    to_the_end(world)
    assert world.charged()["ann"] == world.budget()["spent"] > Decimal("0.98")


@given(amount=st.integers(0, 10**9), weights=st.lists(st.integers(1, 10**6), min_size=1))
def test_parts_add_up_exactly_and_are_each_within_a_micro_dollar(amount, weights):
    parts = split(amount, {Payer(job, "ann"): weight for job, weight in enumerate(weights)})
    assert sum(parts.values()) == amount
    for part, weight in zip(parts.values(), weights, strict=True):
        assert abs(part * sum(weights) - amount * weight) < sum(weights)


@given(
    period=st.sampled_from([1, 40, 3600]), start=st.integers(0, DAY), ran=st.integers(1, 3 * DAY)
)
def test_what_accrues_to_jobs_is_what_the_site_is_billed_on_each_day(period, start, ran):
    meter = Meter(104_390, period, NOON + start)
    whole = (meter.started_at, meter.boundary(meter.started_at + ran))
    assert meter.accrual_by_day(*whole) == meter.cost_by_day(*whole)
