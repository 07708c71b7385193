"""Only funded work starts on a node, and scarce money finishes jobs."""

from decimal import Decimal

import pytest

from gridburst.common.units import DAY, HOUR
from tests.world.scratch import empty_database
from tests.world.world import HOURLY, POOL

ONE_NODE = POOL | {"slots": 4, "max_nodes": 1}
BY_DEFAULT = {"assumed_runtime": None}


@pytest.fixture
def database():
    """SQLite alone, since these rules are in `decide` and the runs are long."""
    return empty_database()


def in_the_cloud(world, jobs):
    return [run for run in world.grid.runs if run.job in jobs and "local" not in run.slots]


def many(world, count, **traits):
    return [world.grid.qsub(**traits) for _ in range(count)]


def cut_short(world):
    return [run for run in world.grid.runs if run.end and not run.is_whole]


@pytest.mark.parametrize("has_jsv", [False, True])
@pytest.mark.parametrize("owner", ["bob", "ann"])
def test_a_denied_job_does_not_take_the_node_of_an_approved_one(new_world, owner, has_jsv):
    world = new_world(budget={"cap": "0"})
    world.grid.has_jsv = has_jsv
    denied = many(world, 2, owner=owner, h_rt=3600, runtime=3000)
    world.tick()
    world.answer(approve=False)
    approved = many(world, 2, owner="ann", h_rt=130)
    world.tick()
    world.answer()
    world.run(900)
    assert [job.ending for job in approved] == ["finished"] * 2
    assert not in_the_cloud(world, denied)
    assert world.charged("job").keys() == {job.number for job in approved}


def deny_one_and_ask_for_its_twin(world):
    denied = world.grid.qsub(owner="ann")
    world.tick()
    world.answer(approve=False)
    twin = world.grid.qsub(owner="ann")
    world.tick()
    return denied, twin


def test_a_denied_job_that_no_permit_can_tell_apart_is_barred_and_may_still_run_locally(new_world):
    world = new_world(budget={"cap": "0"}, local_slots=1)
    world.grid.qsub(runtime=1000)
    world.run(1)
    denied, twin = deny_one_and_ask_for_its_twin(world)
    world.answer()
    world.run_until(world.settled)
    assert [run.job for run in in_the_cloud(world, [denied, twin])] == [twin]
    assert (denied.ending, denied.barred) == ("finished", False)


def test_under_a_jsv_such_a_job_keeps_its_twin_waiting_and_that_is_said(new_world):
    world = new_world(budget={"cap": "0"})
    world.grid.has_jsv = True
    denied, twin = deny_one_and_ask_for_its_twin(world)
    assert f"job {denied.number} has no money" in world.why(twin)
    denied.held = True
    world.tick()
    world.answer()
    world.run_until(lambda: twin.ending)
    assert not in_the_cloud(world, [denied])


@pytest.mark.parametrize("billing", ["per-second", "hourly"])
@pytest.mark.parametrize(
    "budget",
    [
        {"users": {"bob": {"cap": "0"}}},
        {"users": {"*": {"cap": "0"}, "ann": {"cap": "9"}}},
        {"projects": {"maps": {"cap": "0"}}},
    ],
)
def test_a_budget_of_nothing_runs_nothing_even_beside_a_funded_job(new_world, budget, billing):
    world = new_world(budget=budget, pool=[ONE_NODE | {"billing": billing}])
    early = world.grid.qsub(owner="bob", project="maps", h_rt=60, runtime=30)
    world.grid.qsub(owner="ann", h_rt=900, runtime=800)
    world.run(250)
    late = world.grid.qsub(owner="bob", project="maps", runtime=30)
    world.run(1200)
    assert not in_the_cloud(world, [early, late])
    assert world.charged().keys() - {""} == {"ann"}


def test_local_slots_are_open_to_a_user_with_no_money(new_world):
    world = new_world(budget={"users": {"bob": {"cap": "0"}}}, local_slots=1)
    jobs = [*many(world, 3, owner="bob"), *many(world, 3, owner="ann")]
    world.run_until(world.settled)
    assert {job.ending for job in jobs} == {"finished"}


@pytest.mark.slow
def test_a_job_past_its_own_budget_is_stopped_and_its_neighbour_is_not(new_world):
    world = new_world(budget={"users": {"bob": {"cap": "0.5"}}}, pool=[ONE_NODE])
    neighbour = world.grid.qsub(owner="ann", h_rt=3 * HOUR, runtime=2 * HOUR)
    endless = world.grid.qsub(owner="bob", runtime=DAY)
    world.run_until(lambda: endless.held)
    assert "the user:bob budget ran out" in world.why(endless)
    world.run_until(lambda: not world.nodes(), within=3 * HOUR)
    assert (neighbour.ending, neighbour.starts) == ("finished", 1)
    assert world.budget("user:bob")["spent"] <= Decimal("0.5")


def test_a_job_past_its_own_budget_is_not_requeued_from_a_node_that_is_cut_off(new_world):
    world = new_world(budget={"users": {"bob": {"cap": "0.3"}}}, pool=[ONE_NODE])
    neighbour = world.grid.qsub(owner="ann", h_rt=3 * HOUR, runtime=2 * HOUR)
    endless = world.grid.qsub(owner="bob", runtime=DAY, rerun=True)
    world.run_until(lambda: neighbour.running and endless.running)
    world.run(120)
    (box,) = world.ec2.running()
    box.cut_off, world.grid.exec_hosts[box.host].up = True, False
    world.run(1800)
    assert endless.host == box.host

    box.cut_off, world.grid.exec_hosts[box.host].up = False, True
    world.run_until(lambda: not endless.running, within=180)
    assert neighbour.running


def test_a_job_is_not_blamed_for_a_permit_that_crashes_kept_from_it(new_world):
    world = new_world(pool=[ONE_NODE])
    neighbour = world.grid.qsub(owner="ann", h_rt=HOUR, runtime=3000)
    world.run_until(lambda: neighbour.running)
    world.run(600)
    job = world.grid.qsub(owner="bob", h_rt=60, runtime=30)
    for _ in range(6):
        world.crash_at("enforce")
        world.run(60)
        assert not job.starts
        world.on_step = lambda _: None
        world.start_service()
    world.run_until(lambda: job.ending, within=300)


def test_a_job_that_lost_its_slot_is_not_blamed_when_a_tick_is_missed(new_world):
    world = new_world(pool=[ONE_NODE], scaling={"boot_time": "2m"})
    neighbour = world.grid.qsub(owner="ann", h_rt=HOUR, runtime=3000)
    world.run_until(lambda: neighbour.running)
    world.run(600)
    job = world.grid.qsub(owner="bob", slots=3, h_rt=60, runtime=30)
    world.tick()
    world.grid.force_onto_a_node(runtime=300)
    world.alive = False
    world.run(120)
    world.start_service()
    world.run(60)
    assert not job.starts
    world.run_until(lambda: job.ending, within=600)


@pytest.mark.parametrize("is_heard", [True, False])
def test_no_job_starts_on_a_node_that_may_power_off_before_it_hears_more(new_world, is_heard):
    world = new_world(pool=[ONE_NODE], scaling={"outage_allowance": 0})
    first = world.grid.qsub(owner="ann", h_rt=200, runtime=190)
    world.run_until(lambda: first.running)
    (box,), world.alive = world.ec2.running(), False
    world.run(box.off_at - 40 - world.now)
    job = world.grid.qsub(owner="bob", h_rt=600, runtime=500)
    box.cut_off = not is_heard
    world.start_service()
    world.run(45)
    assert bool(job.starts) == is_heard
    world.run_until(lambda: job.ending)
    assert (job.starts, job.ending) == (1, "finished")


def test_a_job_that_cannot_run_again_finds_no_spot_slot_between_two_ticks(new_world):
    world = new_world(pool=[POOL | {"spot": True, "slots": 4}])
    world.grid.qsub(rerun=True, runtime=900)
    for _ in range(10):
        world.run(30)
        fragile = world.grid.qsub()
        world.run(29)
        assert not fragile.starts
        fragile.ending = "deleted"
        world.run(1)


def test_short_tasks_follow_each_other_without_waiting_for_a_tick(new_world):
    world = new_world(pool=[POOL | {"slots": 1, "max_nodes": 1}])
    world.grid.qsub_array(12, runtime=30, h_rt=60)
    world.run_until(world.settled)
    runs = world.grid.runs
    assert runs[-1].start - runs[0].start < 12 * 32


def test_a_runaway_array_takes_turns_with_a_later_users_jobs(new_world):
    world = new_world(pool=[POOL | {"max_nodes": 2}])
    tasks = world.grid.qsub_array(60, owner="ann", runtime=240, h_rt=300)
    world.run(200)
    later = many(world, 2, owner="bob", runtime=240, h_rt=300)
    world.run_until(lambda: all(job.ending for job in later))
    assert sum(task.starts for task in tasks) <= 12


def test_money_follows_grid_engines_priorities(new_world):
    world = new_world(budget={"cap": "1.2"}, pool=[POOL | {"slots": 1}])
    first = world.grid.qsub(owner="ann", runtime=3000, h_rt=3600)
    urgent = world.grid.qsub_array(3, owner="bob", runtime=3000, h_rt=3600, priority=1)
    world.run(600)
    assert [job.starts for job in (first, *urgent)] == [0, 1, 0, 0]


def test_without_h_rt_days_are_set_aside_and_so_none_is_cut_short(new_world):
    world = new_world(budget={"cap": "160"}, scaling=BY_DEFAULT, pool=[POOL | {"slots": 1}])
    many(world, 4, runtime=DAY)
    world.run(300)
    assert len(world.ec2.boxes) == 2


def test_a_generous_h_rt_stops_mattering_once_siblings_have_finished(new_world):
    world = new_world(budget={"cap": "150"}, pool=[POOL])
    tasks = world.grid.qsub_array(40, runtime=200, h_rt=48 * HOUR)
    world.run(900)
    assert {task.ending for task in tasks} == {"finished"}
    assert [request.state for request in world.approvals()] == ["withdrawn"]


def test_a_batch_that_no_worst_case_fits_is_tried_on_one_node_and_said_to_be_at_risk(new_world):
    world = new_world(budget={"cap": "20"}, pool=[POOL])
    tasks = world.grid.qsub_array(12, runtime=100, h_rt=48 * HOUR)
    world.run(100)
    assert len(world.ec2.boxes) == 1
    world.run_until(world.settled)
    assert [task.starts for task in tasks] == [1] * 12
    assert any("is at risk" in message for message in world.events())


def test_a_lone_job_whose_h_rt_is_past_the_cap_waits_unless_its_like_have_been_cheap(new_world):
    world = new_world(budget={"cap": "20"})
    huge = world.grid.qsub(name="fit", h_rt=100 * HOUR)
    small = world.grid.qsub(name="other", h_rt=200)
    world.run(600)
    assert (huge.starts, small.ending) == (0, "finished")
    world.grid.qsub(name="fit", h_rt=200)
    world.run(900)
    assert huge.ending == "finished"


@pytest.mark.slow
def test_an_owners_short_past_jobs_do_not_shorten_what_is_set_aside(new_world):
    world = new_world(budget={"cap": "12"}, pool=[POOL | {"slots": 1}])
    many(world, 6, runtime=30, h_rt=HOUR)
    world.run(900)
    many(world, 30, runtime=3000, h_rt=HOUR)
    world.run(3 * HOUR)
    assert not cut_short(world)


@pytest.mark.slow
def test_when_a_batch_misleads_some_of_its_jobs_still_finish(new_world):
    world = new_world(budget={"cap": "16"}, pool=[POOL | {"slots": 1, "max_nodes": 30}])
    many(world, 5, runtime=30, h_rt=2 * HOUR)
    long_ones = many(world, 25, runtime=HOUR + 1800, h_rt=2 * HOUR)
    world.run(5 * HOUR)
    assert sum(job.ending == "finished" for job in long_ones) >= 4
    assert {run.job.number for run in cut_short(world)} <= world.at_risk


def test_no_lease_runs_on_under_a_job_that_has_ended(new_world):
    world = new_world(budget={"users": {"*": {"cap": "30"}}}, pool=[ONE_NODE])
    ended = world.grid.qsub(owner="ann", h_rt=10 * HOUR, runtime=60)
    world.grid.qsub(owner="bob", h_rt=HOUR, runtime=3000)
    world.run(600)
    assert (ended.ending, world.budget("user:ann")["reserved"]) == ("finished", 0)


def test_a_node_is_closed_when_the_tick_cannot_be_recorded(new_world):
    world = new_world(pool=[HOURLY | {"slots": 1, "max_nodes": 1}])
    many(world, 30, runtime=40, h_rt=60)
    world.run(200)
    assert world.grid.quota
    world.disk_full = True
    world.run(60)
    assert not world.grid.quota
    world.disk_full = False
