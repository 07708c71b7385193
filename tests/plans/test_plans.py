"""Offers, and keeping to the one that was accepted. Nodes have two slots and cost $1 an hour."""

from decimal import Decimal

import pytest

from gridburst.autoscaler import operations as autoscaler
from gridburst.autoscaler.explain import explain
from gridburst.common.errors import Conflict, Forbidden, Invalid, NotFound, TooOften
from gridburst.grid.script import Understood
from gridburst.jobs import operations as jobs
from gridburst.plans import quotes
from tests.world import checker
from tests.world.sweeps import run_sweep
from tests.world.world import ADMIN, HOURLY, MEMBER, OTHER_MEMBER, POOL

SWEEP = {"tasks": 24, "runtime": 300}
HOUR = 3600


@pytest.fixture
def world(new_world):
    return new_world(local_slots=2)


def options(plan):
    return {option.id: option for option in plan.options}


def finish(world, plan):
    world.run_until(lambda: world.plan(plan).state != "active", within=3 * HOUR)
    ended_at = world.now
    world.run_until(lambda: not world.ec2.running())
    return world.plan(plan), ended_at


def test_the_options_are_distinct_and_trade_cost_for_time(world):
    local, cheapest, fastest = world.offer(1800, SWEEP).options
    assert [local.id, cheapest.id, fastest.id] == ["local", "cheapest", "fastest"]
    assert [each.meets_deadline for each in (local, cheapest, fastest)] == [False, True, True]
    assert 0 == Decimal(local.cost) < Decimal(cheapest.cost) < Decimal(fastest.cost)
    assert local.finish_at > cheapest.finish_at > fastest.finish_at
    assert cheapest.earliest_at < cheapest.finish_at < cheapest.latest_at
    assert world.grid.jobs == {} == world.ec2.boxes


def test_when_local_slots_are_in_time_they_are_the_cheapest_and_shown_once(world):
    plan = world.offer(2 * HOUR, SWEEP)
    assert list(options(plan)) == ["local", "fastest"]
    world.accept(plan, "cheapest")
    assert (finish(world, plan)[0].state, world.ec2.boxes) == ("succeeded", {})


def test_the_jobs_ahead_put_a_local_finish_off(new_world):
    world = new_world(local_slots=2, budget={"cap": 0})
    alone = options(world.offer(HOUR, SWEEP))["local"].finish_at
    world.grid.qsub(4, h_rt=HOUR)
    assert (options(world.offer(HOUR, SWEEP))["local"].finish_at - alone).seconds >= HOUR


def test_if_nothing_can_be_in_time_it_says_so_with_the_earliest_finish(world):
    plan = world.offer(200, SWEEP)
    assert list(options(plan)) == ["local", "fastest"]
    assert plan.reason.startswith("Nothing is sure to meet the deadline. The earliest finish is")


def test_a_pause_leaves_only_the_local_option_and_says_why(world):
    autoscaler.pause(world.site, ADMIN)
    plan = world.offer(1800, SWEEP)
    assert (list(options(plan)), "root paused buying" in plan.reason) == (["local"], True)


def test_run_times_come_from_the_user_else_history_else_h_rt(world):
    def source(**traits):
        (stage,) = world.offer(HOUR, {"expects": None} | traits).stages
        return stage.source, stage.task_runtime

    limited = {"placement": {"hard resource_list": "h_rt=0:20:0"}}
    assert (source(), source(**limited)) == (("assumed", 600), ("h_rt", 1200))
    world.grid.qsub(runtime=90)
    world.run(200)
    assert (source(**limited), source(expects=70)) == (("history", 90), ("given", 70))


@pytest.mark.parametrize(
    ("within", "placement", "message"),
    [
        (-1, {}, "must be ahead"),
        (HOUR, {"jid_predecessor_list (req)": "7"}, "as one chain"),
        (HOUR, {"hard resource_list": "h_rt=60"}, "killed at its h_rt"),
    ],
)
def test_what_cannot_be_planned_is_refused(world, within, placement, message):
    with pytest.raises(Invalid, match=message):
        world.offer(within, SWEEP | {"placement": placement})


@pytest.mark.parametrize("pools", [{}, {"pool": [HOURLY]}])
def test_an_accepted_plan_is_in_time_near_its_quote_on_no_more_nodes(new_world, pools):
    world = new_world(local_slots=2, scaling={"max_wait": "1h"}, **pools)
    plan = world.offer(1800, SWEEP)
    world.accept(plan)
    done, ended_at = finish(world, plan)
    assert (done.state, ended_at <= plan.deadline.timestamp()) == ("succeeded", True)
    assert len(world.ec2.boxes) == done.accepted.nodes
    assert float(checker.real_cost(world)) == pytest.approx(float(done.accepted.cost), rel=0.15)


def test_a_plan_does_not_swallow_the_nodes_of_the_jobs_behind_it(world):
    plan = world.offer(2 * HOUR, SWEEP | {"tasks": 100})
    world.accept(plan)
    world.run(600)
    behind = world.grid.qsub(2, runtime=900)
    world.run(600)
    assert behind.running
    assert len(world.ec2.boxes) <= world.plan(plan).accepted.nodes + 3


def test_the_jobs_ahead_of_a_plan_get_their_nodes_at_once(new_world):
    world = new_world(scaling={"max_wait": "1h"})
    ahead = world.grid.qsub(6, runtime=HOUR)
    plan = world.offer(1800, SWEEP)
    world.accept(plan)
    world.run_until(lambda: world.plan(plan).state == "succeeded", within=1800)
    assert ahead.running


def test_a_stale_offer_is_priced_again(world):
    plan = world.offer(1800, SWEEP)
    world.grid.qsub(2, runtime=2 * HOUR, h_rt=4 * HOUR)
    world.run(600)
    with pytest.raises(Conflict, match="new prices"):
        world.accept(plan)
    fresh = world.plan(plan)
    assert Decimal(options(fresh)["cheapest"].cost) > Decimal(options(plan)["cheapest"].most_cost)
    assert world.accept(fresh).state == "queued"


def test_accepting_twice_submits_once_and_only_the_owner_may(world):
    plan = world.offer(1800, SWEEP)
    for caller, refusal in ((OTHER_MEMBER, NotFound), (ADMIN, Forbidden)):
        with pytest.raises(refusal):
            quotes.accept(world.site, caller, plan.id, "cheapest")
    assert world.accept(plan).id == world.accept(plan).id
    with pytest.raises(Conflict):
        world.accept(plan, "fastest")
    assert len(world.grid.jobs) == 24


@pytest.mark.parametrize("step", ["submit", "submitted"])
def test_an_acceptance_that_is_cut_off_runs_each_task_once(world, step):
    plan = world.offer(1800, SWEEP)
    world.crash_at(step)
    with world.surviving():
        world.accept(plan)
    world.start_service()
    assert finish(world, plan)[0].state == "succeeded"
    assert [job.starts for job in world.grid.jobs.values()] == [1] * 24


def test_a_chain_runs_each_job_after_the_last_has_succeeded(world):
    plan = world.offer(2700, SWEEP, {"name": "summary", "runtime": 120})
    world.accept(plan)
    done, ended_at = finish(world, plan)
    *tasks, summary = world.grid.jobs.values()
    assert summary.submitted_at > max(task.started_at + 300 for task in tasks)
    assert (done.state, done.jobs, ended_at < plan.deadline.timestamp()) == (
        "succeeded",
        ["j1", "j2"],
        True,
    )


def test_cancelling_its_job_ends_a_plan_and_its_chain(world):
    plan = world.offer(2700, SWEEP, SWEEP)
    jobs.cancel(world.site, MEMBER, world.accept(plan).id)
    assert (finish(world, plan)[0].state, len(world.grid.jobs)) == ("cancelled", 24)


@pytest.mark.parametrize("whose", ["site", "job"])
def test_an_overrun_is_asked_for_once_with_its_benefit(new_world, whose):
    world = new_world(local_slots=2, budget={"cap": "0.2" if whose == "site" else 100})
    plan = world.offer(1800, SWEEP, cap=200_000 if whose == "job" else None)
    assert "cheapest" not in options(plan) and options(plan)["overrun"].needs_approval
    world.accept(plan, "overrun")
    world.run(90)
    (request,) = world.pending()
    assert request.scope.startswith(whose)
    assert "waiting for an approval" in explain(world.site, MEMBER, "j1").reason
    assert " more: done at " in request.benefit and " instead of " in request.benefit
    world.answer()
    done, ended_at = finish(world, plan)
    assert (done.state, ended_at <= plan.deadline.timestamp()) == ("succeeded", True)
    assert len(world.approvals()) == 1


def test_a_denied_overrun_spends_nothing_past_the_cap_and_the_owner_is_told(new_world):
    world = new_world(local_slots=2, budget={"cap": "0.3"})
    plan = world.offer(1800, SWEEP)
    world.accept(plan, "overrun")
    world.run(90)
    world.answer(approve=False)
    world.run(180)
    question = world.plan(plan).question
    assert (question.kind, [each.id for each in question.alternatives]) == ("late", ["be-late"])
    assert finish(world, plan)[0].state == "succeeded"
    assert (checker.real_cost(world) <= Decimal("0.3"), len(world.approvals())) == (True, 1)


def test_quotes_are_limited_in_rate_and_offers_are_forgotten(world):
    plans = [world.offer(HOUR, {"runtime": 5}) for _ in range(quotes.QUOTES_A_MINUTE)]
    with pytest.raises(TooOften):
        world.offer(HOUR, {"runtime": 5})
    world.now += 25 * HOUR
    world.tick()
    with pytest.raises(NotFound):
        world.plan(plans[0])


@pytest.mark.parametrize("seed", [2, 16, 18, 39])
def test_a_noisy_sweep_on_a_busy_cluster_is_in_time_and_within_half_of_its_quote(seed):
    outcome = run_sweep(seed)
    assert outcome.quoted_on_time and outcome.on_time
    assert outcome.cost == pytest.approx(outcome.quote, rel=0.5)


def test_a_quote_keeps_to_the_scripts_own_tc_even_on_a_larger_node(new_world):
    world = new_world(pool=[POOL | {"slots": 8}])
    plan = world.offer(1800, SWEEP | {"placement": {"maximum concurrency": "3"}})
    assert options(plan)["fastest"].finish_at.timestamp() - world.now >= 8 * 300


@pytest.mark.parametrize(
    ("line", "waits"), [("-cwd -h", True), ("-hold_jid_ad 7", True), ("-l h_rt=9 -N a-h", False)]
)
def test_holds_that_qsub_does_not_report_are_found_in_the_script(line, waits):
    assert Understood("job", "0", "", "/", None, None, False).waits(f"#$ {line}\nls -h\n") == waits


def test_a_plan_whose_job_is_deleted_behind_our_back_ends_without_a_question(world):
    plan = world.offer(1800, SWEEP)
    world.grid.cancel("daemon", world.accept(plan).grid_id)
    done, _ = finish(world, plan)
    assert (done.state, "as after a qdel" in done.reason) == ("failed", True)


def test_a_plan_whose_tasks_take_no_time_spoils_nobodys_quote(new_world):
    world = new_world(local_slots=1)
    plan = world.offer(3600, {"runtime": 0, "expects": 60, "tasks": 40})
    world.accept(plan, "local")
    world.run(300)
    assert world.plan(plan).state == "active"
    assert world.offer(3600, {"runtime": 100, "tasks": 4}, caller=OTHER_MEMBER).options
