"""When things go wrong, a plan acts within what was accepted and asks beyond it."""

from decimal import Decimal

import pytest

from gridburst.common.errors import Conflict
from gridburst.plans import operations as plans
from tests.plans.test_plans import HOUR, SWEEP, finish
from tests.world.world import MEMBER, POOL


@pytest.fixture
def world(new_world):
    return new_world(local_slots=2)


def started(world, within=2400, option="cheapest", *later, **traits):
    plan = world.offer(within, SWEEP | traits, *later)
    world.accept(plan, option)
    world.run(240)
    return plan


def asked(world, plan, kind):
    world.run_until(lambda: (question := world.plan(plan).question) and question.kind == kind)
    question = world.plan(plan).question
    return question, {each.id: each for each in question.alternatives}


def choose(world, plan, alternative, at_most=None):
    plans.answer(world.site, MEMBER, plan.id, alternative, at_most)


def runs_by_task(world):
    return [job.task for job in world.grid.jobs.values() if job.ending == "finished"]


def test_the_estimate_tightens_as_tasks_finish(world):
    plan = started(world, expects=360)
    before = world.plan(plan)
    world.run(700)
    after = world.plan(plan)
    assert (after.stages[0].source, 300 <= after.stages[0].task_runtime < 320) == ("measured", True)
    ranges = [each.forecast.latest_at - each.forecast.earliest_at for each in (before, after)]
    assert ranges[1] < ranges[0] / 2


def test_a_dead_nodes_rerunnable_tasks_need_no_question(world):
    plan = started(world, rerun=True)
    world.run(400)
    world.ec2.end(world.ec2.running()[0], "Server.InternalError")
    done, ended_at = finish(world, plan)
    assert (done.state, ended_at <= plan.deadline.timestamp()) == ("succeeded", True)


def test_only_the_failed_tasks_are_run_again_and_then_the_chain_goes_on(world):
    plan = started(world, HOUR, "cheapest", {"name": "summary", "runtime": 60})
    for task in (2, 9, 10):
        world.grid.jobs[task].exit_status = 3
    question, alternatives = asked(world, plan, "failed_tasks")
    assert list(alternatives) == ["rerun", "leave"]
    assert "task 2: exit status 3" in question.text
    choose(world, plan, "rerun")
    assert finish(world, plan)[0].state == "succeeded"
    assert runs_by_task(world)[24:] == [2, 9, 10, 0]
    assert world.job("j2").task_counts == {"succeeded": 3}


@pytest.mark.parametrize("answered", [True, False])
def test_failed_tasks_that_are_left_stop_the_chain(new_world, answered):
    world = new_world(local_slots=2, budget={"approval_expiry": "10m"})
    plan = started(world, HOUR, "local", {"runtime": 60}, tasks=2, exit_status=1)
    asked(world, plan, "failed_tasks")
    if answered:
        choose(world, plan, "leave")
    done, _ = finish(world, plan)
    assert (done.state, done.question, len(world.grid.jobs)) == ("failed", None, 2)


@pytest.mark.parametrize("rerun", [True, False])
def test_a_lost_local_hosts_tasks_are_moved_only_on_the_owners_word(world, rerun):
    plan = started(world, rerun=rerun)
    world.grid.host_died("local")
    assert asked(world, plan, "lost_host")[1]["wait"].finish_at is None
    world.run(300)
    assert len(world.grid.on("local")) == 2
    choose(world, plan, "restart")
    assert finish(world, plan)[0].state == "succeeded"
    assert sorted(runs_by_task(world)) == list(range(1, 25))


def test_a_question_is_withdrawn_when_it_no_longer_applies(world):
    plan = started(world)
    world.grid.exec_hosts["local"].up = False
    asked(world, plan, "lost_host")
    world.grid.exec_hosts["local"].up = True
    world.run(60)
    assert world.plan(plan).question is None
    with pytest.raises(Conflict, match="no question open"):
        choose(world, plan, "restart")


def test_a_slow_node_is_closed_and_its_replacement_is_offered(world):
    plan = started(world, 2700, tasks=40, rerun=True)
    box = world.ec2.running()[0]
    world.grid.exec_hosts[box.host].slowness = 30
    world.run_until(lambda: world.grid.exec_hosts[box.host].closed)
    asked(world, plan, "slow_node")
    choose(world, plan, "replace")
    world.run_until(lambda: not box.on, within=300)
    assert finish(world, plan)[0].state == "succeeded"


def test_a_small_slip_is_made_up_unasked(world):
    plan = world.offer(2400, SWEEP)
    world.accept(plan)
    world.alive = False
    world.run(600)
    world.start_service()
    world.run(300)
    assert world.plan(plan).question is None
    assert len(world.ec2.running()) > world.plan(plan).accepted.nodes


def test_a_slip_beyond_the_quote_offers_more_nodes_at_their_price(world):
    plan = started(world, HOUR, tasks=48, expects=150)
    _, alternatives = asked(world, plan, "late")
    assert list(alternatives) == ["add-nodes", "be-late"]
    more = alternatives["add-nodes"]
    assert more.meets_deadline and Decimal(more.cost) > Decimal(world.plan(plan).accepted.most_cost)
    with pytest.raises(Conflict, match="would now cost"):
        choose(world, plan, "add-nodes", at_most=1)
    choose(world, plan, "add-nodes")
    assert finish(world, plan)[1] <= plan.deadline.timestamp()


def test_a_local_plan_buys_nothing_until_its_owner_adds_nodes(world):
    plan = started(world, HOUR, "local", expects=150, tasks=30)
    asked(world, plan, "late")
    world.run(300)
    assert world.ec2.boxes == {}
    choose(world, plan, "add-nodes")
    assert finish(world, plan)[1] <= plan.deadline.timestamp()


def test_lateness_that_was_accepted_is_not_asked_about_again(world):
    plan = started(world, HOUR, "local", expects=150, tasks=30)
    asked(world, plan, "late")
    choose(world, plan, "be-late")
    world.run(1200)
    assert (world.plan(plan).question, world.ec2.boxes) == (None, {})


def test_a_plan_that_grows_dearer_can_be_finished_locally(new_world):
    world = new_world(local_slots=2, pool=[POOL | {"max_nodes": 1}])
    plan = started(world, 5 * HOUR, "fastest", expects=120)
    asked(world, plan, "dearer")
    choose(world, plan, "go-local")
    world.run_until(lambda: not world.ec2.running(), within=480)
    assert (finish(world, plan)[0].state, len(world.ec2.boxes)) == ("succeeded", 1)
