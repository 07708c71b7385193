"""A job that died with its node is never taken for done, and its owner is told."""

import pytest
from sqlalchemy import select

from gridburst.autoscaler import explain
from gridburst.jobs import operations as jobs
from gridburst.plans import operations as plans
from gridburst.store.tables import NoticeRow
from tests.world.world import EVERYTHING, MEMBER, POOL

HOOK = {"webhook": "http://127.0.0.1:9/", "webhook_secret": "a secret of some length"}


def lose_node(world, job):
    world.run_until(lambda: job.running)
    world.run(60)
    (box,) = (box for box in world.ec2.running() if box.host == job.host)
    world.ec2.end(box, "Server.InternalError")


def notices(world):
    with world.database.read() as session:
        return [row.event for row in session.scalars(select(NoticeRow))]


def test_it_is_held_with_its_cause_and_its_owner_is_told_once(new_world):
    world = new_world(notify=HOOK)
    lose_node(world, job := world.grid.qsub(runtime=600))
    world.run(900)
    assert (job.held, job.host, job.ending, len(world.ec2.boxes)) == (True, None, None, 1)
    assert "ip-10-0-0-4 ended under it" in explain.explain(world.site, MEMBER, "1").reason
    assert notices(world) == ["job.cut_short"]


@pytest.mark.parametrize("step", ["requeue", "requeued", "hold_back", "held back"])
def test_a_rescue_that_is_cut_off_is_finished(new_world, step):
    world = new_world(notify=HOOK)
    lose_node(world, job := world.grid.qsub(runtime=600))
    world.crash_at(step)
    world.run_until(lambda: not world.alive)
    world.start_service()
    world.run(180)
    assert (job.held, job.host, world.nodes(), notices(world)) == (
        True,
        None,
        [],
        ["job.cut_short"],
    )


def test_once_released_it_has_the_outcome_of_its_new_run(world):
    ours = world.submit(runtime=600)
    lose_node(world, job := world.grid.jobs[1])
    world.run_until(lambda: world.job(ours).state == "failed")
    job.held = False
    world.run_until(lambda: world.job(ours).state == "running")
    world.run_until(lambda: world.job(ours).state == "succeeded")


def test_once_deleted_it_still_has_its_cause(world):
    ours = world.submit(runtime=600)
    lose_node(world, world.grid.jobs[1])
    world.run_until(lambda: world.job(ours).state == "failed")
    world.grid.delete([(1, 0)])
    world.run(900)
    assert world.job(ours).state == "failed"
    assert "ended under it" in world.job(ours).reason


def test_a_job_on_two_hosts_is_held_when_either_is_lost(world):
    job = world.grid.qsub(runtime=600, slots=4, spans_hosts=True)
    world.run_until(lambda: job.running)
    (slave,) = (box for box in world.ec2.running() if box.host != job.host)
    world.ec2.end(slave, "Server.InternalError")
    world.run_until(lambda: not world.nodes())
    assert (job.held, job.ending) == (True, None)


def test_an_interactive_job_does_not_keep_its_host(world):
    lose_node(world, job := world.grid.qsub(runtime=600, interactive=True))
    world.run_until(world.settled)
    assert (job.ending, list(world.grid.exec_hosts)) == ("purged", ["local"])


def test_a_reused_number_starts_with_no_requeues(new_world):
    world = new_world(jobs={"max_requeues": 1})
    for _ in range(2):
        lose_node(world, job := world.grid.qsub(runtime=600, rerun=True, number=7))
        world.run_until(world.settled)
        assert (job.ending, job.starts) == ("finished", 2)


def test_an_ended_job_takes_nothing_from_a_later_one_of_its_number(world):
    ours = world.submit(runtime=100)
    world.run_until(lambda: world.job(ours).state == "succeeded" and world.settled())
    lose_node(world, world.grid.qsub(runtime=600, number=1))
    world.run(180)
    (task,) = jobs.list_tasks(world.site, MEMBER, ours, None, EVERYTHING).items
    assert task.state == "succeeded"


def test_held_tasks_that_fill_an_arrays_limit_buy_no_node_until_released(world):
    tasks = world.grid.qsub_array(6, runtime=600, task_limit=2)
    lose_node(world, tasks[0])
    world.run(1800)
    assert len(world.ec2.boxes) == 1
    assert "qrls 1" in explain.explain(world.site, MEMBER, "1").next_step
    for task in tasks:
        task.held = False
    world.run_until(world.settled)


def test_a_plan_goes_on_past_its_held_tasks_and_can_run_them_again(new_world):
    world = new_world(pool=[POOL | {"max_nodes": 1}])
    plan = world.offer(4 * 3600, {"runtime": 600, "tasks": 5})
    world.accept(plan, "fastest")
    lose_node(world, world.grid.jobs[1])
    world.run_until(lambda: len(world.grid.queued()) == 2)
    assert world.plan(plan).question
    plans.answer(world.site, MEMBER, plan.id, "rerun", None)
    world.run_until(lambda: world.plan(plan).state == "succeeded")
    assert world.grid.queued() == []
