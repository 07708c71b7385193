"""Which node is bought."""

from decimal import Decimal

from gridburst.common.states import NodeState
from tests.autoscaler.decision.builders import (
    bought,
    decision,
    job,
    jobs,
    node,
    reason,
    transitions,
)
from tests.world.world import POOL

BIG = POOL | {"name": "big", "slots": 8, "price_per_hour": "4"}
SPOT = POOL | {"name": "spot", "spot": True, "price_per_hour": "0.4", "spot_lifetime": "10h"}
UNPRICED = {name: value for name, value in POOL.items() if name != "price_per_hour"}


def rerunnable(waiting):
    return {"queue": {"rerunnable": frozenset(work.job for work in waiting)}}


def test_at_the_same_price_a_slot_small_nodes_win_since_they_strand_less():
    assert bought(jobs(16), pool=[BIG, POOL]) == {"small": 8}


def test_a_much_cheaper_large_node_wins_only_if_the_backlog_fills_it():
    bargain = BIG | {"price_per_hour": "2"}
    assert bought(jobs(16), pool=[bargain, POOL]) == {"big": 2}
    assert bought([job()], pool=[bargain, POOL]) == {"small": 1}


def test_past_max_nodes_the_next_pool_is_used():
    assert bought(jobs(12), pool=[POOL | {"max_nodes": 2}, BIG]) == {"small": 2, "big": 1}


def test_scarce_addresses_go_to_bigger_nodes():
    scarce = {"addresses": {"subnet-a": 1, "subnet-b": 1}}
    result = decision(jobs(17), pool=[POOL, BIG], snapshot=scarce)
    placed = [(launch.pool.name, launch.subnet) for launch in result.launches]
    assert placed == [("big", "subnet-a"), ("big", "subnet-b")]
    assert "no address left" in result.notes[0]


def test_a_pool_without_a_price_launches_nothing_until_one_is_found():
    assert "has a price" in reason(job(), pool=[UNPRICED])
    found = {"prices": {"small": Decimal("0.5")}}
    (launch,) = decision([job()], pool=[UNPRICED], snapshot=found).launches
    assert launch.pool.price_per_hour == Decimal("0.5")


def test_only_a_rerunnable_job_goes_to_spot():
    waiting = [job()]
    assert bought(waiting, pool=[POOL, SPOT], **rerunnable(waiting)) == {"spot": 1}
    assert bought(waiting, pool=[POOL, SPOT]) == {"small": 1}


def test_one_job_that_cannot_run_again_keeps_its_owner_off_spot():
    waiting = [job(), job(owner="bob"), job(owner="bob")]
    launches = decision(waiting, pool=[POOL, SPOT], **rerunnable(waiting[:2])).launches
    let_in = {(each.pool.name, p.job_class.owner) for each in launches for p in each.permits}
    assert let_in == {("spot", "ann"), ("small", "bob")}


def test_a_job_that_would_cost_more_on_spot_for_its_restarts_stays_on_demand():
    # At 60% off, (e^x - 1) / x passes 2.5 at x = 1.62 mean lifetimes.
    for hours, pool in ((16, "spot"), (17, "small")):
        waiting = [job(time_limit=hours * 3600)]
        assert bought(waiting, pool=[POOL, SPOT], **rerunnable(waiting)) == {pool: 1}


def test_a_booting_node_that_no_job_needs_is_cancelled_once_its_first_minute_is_used():
    def booting(age, **more):
        return [node(state=NodeState.BOOTING, age=age, **more)]

    assert transitions(nodes=booting(70)) == {"n1": "terminating"}
    assert transitions(nodes=booting(30)) == {}
    assert transitions(nodes=booting(70, billing=3600)) == {}
    assert transitions([job()], booting(70)) == {}
