from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridburst.budget.grants import Approval
from gridburst.common.billing import Meter, period_end, period_start
from gridburst.common.states import ApprovalState
from gridburst.common.units import DAY, dollars, utc
from tests.autoscaler.decision.builders import bought, decision, job, jobs, node
from tests.world.world import HOURLY, NOON

FOUR_HOURS = {"budget": {"cap": "4"}, "pool": [HOURLY]}


def answered(ask, state):
    return Approval(1, ask.scope, state, ask.jobs, NOON + DAY, ask.ceilings)


def test_a_cap_worth_four_node_hours_buys_four_and_asks_once_for_the_rest():
    waiting = jobs(20)
    result = decision(waiting, **FOUR_HOURS)
    (ask,) = result.overruns
    assert len(result.launches) == 4
    assert (dollars(ask.amount), ask.buys) == ("6.00", "6 new small nodes")
    assert ask.jobs == {each.job for each in waiting[8:]}


@pytest.mark.parametrize("state", [ApprovalState.DENIED, ApprovalState.EXPIRED])
def test_a_refused_request_is_not_made_again(state):
    waiting = jobs(20)
    (ask,) = decision(waiting, **FOUR_HOURS).overruns
    assert decision(waiting, approvals=[answered(ask, state)], **FOUR_HOURS).overruns == ()


def test_a_pending_request_buys_nothing_and_expires():
    waiting = jobs(20)
    (ask,) = decision(waiting, **FOUR_HOURS).overruns
    stale = replace(answered(ask, ApprovalState.PENDING), expires_at=NOON)
    result = decision(waiting, approvals=[stale], **FOUR_HOURS)
    assert len(result.launches) == 4
    assert [closed.to for closed in result.closed_approvals] == [ApprovalState.EXPIRED]
    assert result.overruns == ()


def test_work_within_the_cap_goes_on_behind_a_job_that_is_over_it():
    result = decision([job(slots=2, time_limit=DAY), job()], **FOUR_HOURS)
    assert (len(result.launches), len(result.overruns)) == (1, 1)


def test_a_small_cap_buys_few_nodes_that_finish_their_jobs():
    result = decision(jobs(20, slots=2, time_limit=9000), budget={"cap": "7"}, pool=[HOURLY])
    assert [launch.needed_until - NOON for launch in result.launches] == [3 * 3600] * 2


@pytest.mark.parametrize(
    ("time_limit", "history", "runtime"), [(5000, 2000, 5000), (None, 2000, 2000), (None, 0, 600)]
)
def test_a_lease_is_sized_by_h_rt_else_history_else_the_setting(time_limit, history, runtime):
    runtimes = {("ann", "job"): history} if history else {}
    (launch,) = decision([job(time_limit=time_limit)], snapshot={"runtimes": runtimes}).launches
    assert launch.needed_until == NOON + 120 + runtime + 180


def test_running_jobs_are_funded_before_launches():
    busy = node(billing=3600, running=jobs(2, time_limit=3 * 3600))
    result = decision(jobs(2), nodes=[busy], **FOUR_HOURS)
    assert [lease.until for lease in result.leases] == [NOON - 600 + 4 * 3600]
    assert result.launches == ()


def test_money_for_running_jobs_is_asked_for_hours_ahead():
    busy = node(billing=3600, running=jobs(2, time_limit=6 * 3600))
    (ask,) = decision(nodes=[busy], **FOUR_HOURS).overruns
    assert (dollars(ask.amount), ask.buys) == ("3.00", "time for 2 running jobs")


def test_a_node_closes_to_jobs_that_it_could_not_see_through():
    busy = node(billing=3600, running=[job()])
    assert decision([job(time_limit=DAY)], nodes=[busy], **FOUR_HOURS).permits == {}
    assert decision([job(time_limit=600)], nodes=[busy], **FOUR_HOURS).permits.keys() == {"n1"}


def test_a_busy_node_gets_headroom_for_an_outage():
    (lease,) = decision(nodes=[node(running=[job()])]).leases
    assert 2 * 3600 <= lease.until - NOON <= 2.4 * 3600


def test_headroom_is_recalled_for_a_launch_and_raises_no_request():
    busy = node(billing=3600, running=jobs(2), lease=4 * 3600)
    result = decision(jobs(6), nodes=[busy], **FOUR_HOURS)
    assert [lease.until for lease in result.leases] == [NOON - 600 + 3600]
    assert (result.launches, result.overruns) == ((), ())


def test_headroom_that_no_node_has_heard_of_is_taken_back_at_once():
    busy = node(billing=3600, running=jobs(2), lease=4 * 3600, told_until=NOON + 3000)
    assert bought(jobs(6), nodes=[busy], **FOUR_HOURS) == {"small": 3}


@given(
    cap_cents=st.integers(0, 2000),
    billing=st.sampled_from(["per-second", "hourly", "20m"]),
    work=st.lists(st.tuples(st.integers(1, 5), st.integers(1, 3 * 3600)), max_size=20),
)
def test_no_decision_reserves_more_than_the_cap(cap_cents, billing, work):
    waiting = [job(slots=slots, pe="mpi", time_limit=limit) for slots, limit in work]
    site = {"budget": {"cap": f"{cap_cents / 100}"}, "pool": [HOURLY | {"billing": billing}]}
    launches = decision(waiting, **site).launches
    reserved = sum(each.pool.meter(NOON).cost(each.lease_until) for each in launches)
    assert reserved <= cap_cents * 10_000


@pytest.mark.parametrize(
    ("period", "seconds", "billed"),
    [(1, 1, 60), (1, 61, 61), (3600, 1, 3600), (3600, 3600, 3600), (3600, 3601, 7200), (40, 1, 40)],
)
def test_billed_time(period, seconds, billed):
    assert Meter(3600, period, NOON).cost(NOON + seconds) == billed


@given(period=st.sampled_from([1, 40, 3600]), cuts=st.lists(st.integers(0, 3 * DAY), min_size=2))
def test_costs_add_up_however_the_time_is_cut(period, cuts):
    meter, moments = Meter(104_390, period, NOON), [NOON + cut for cut in sorted(cuts)]
    parts = (meter.cost_by_day(a, b) for a, b in pairwise(moments))
    total = sum(sum(part.values()) for part in parts)
    assert total == meter.cost(moments[-1]) - meter.cost(moments[0])


@pytest.mark.parametrize(
    ("period", "start", "end"),
    [("day", "03-10", "03-11"), ("week", "03-09", "03-16"), ("month", "03-01", "04-01")],
)
def test_budget_periods_follow_the_utc_calendar(period, start, end):
    edges = (period_start(period, NOON), period_end(period, NOON))
    assert [f"{utc(edge):%m-%d %H:%M}" for edge in edges] == [f"{start} 00:00", f"{end} 00:00"]
