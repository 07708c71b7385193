"""Jobs that came by `qsub` are listed, explained and cancelled like our own."""

from decimal import Decimal

import pytest
from sqlalchemy import event, func, select

from gridburst.common.alarms import Alarms
from gridburst.common.errors import Conflict, NotFound
from gridburst.common.units import DAY
from gridburst.jobs import operations as jobs
from gridburst.jobs import plain
from gridburst.jobs.search import Filter, find_jobs, jobs_on_node
from gridburst.store.job_tables import ResultRow
from tests.world.world import ADMIN, EVERYTHING, MEMBER, OTHER_MEMBER

pytestmark = pytest.mark.sql_matters


def listed(world, caller=ADMIN):
    return find_jobs(world.database, caller, Filter(), EVERYTHING).items


def states(world):
    return {job.id: job.state for job in listed(world)}


def test_a_job_is_followed_to_its_outcome_host_and_cost(world):
    world.grid.qsub(name="fold", runtime=200, exit_status=3, project="bio")
    world.tick()
    (job,) = listed(world, MEMBER)
    assert (job.id, job.plain, job.state, job.project) == ("1", True, "queued", "bio")
    world.run_until(lambda: world.job("1").state == "running")
    (node,) = world.nodes()
    (task,) = jobs.list_tasks(world.site, MEMBER, "1", None, EVERYTHING).items
    assert [task.host] == world.job("1").hosts == [node.host]
    world.run_until(world.settled)
    world.run(300)

    job = world.job("1")
    assert (job.state, job.reason, job.hosts) == ("failed", "exit status 3", [node.host])
    assert Decimal(job.cost) == world.budget()["spent"] > 0
    assert "failed (exit status 3)" in world.why(world.grid.jobs[1])
    on_it = [
        jobs_on_node(world.database, who, node.id, EVERYTHING) for who in (MEMBER, OTHER_MEMBER)
    ]
    assert [each.items for each in on_it] == [[job], []]


def test_to_another_member_it_does_not_exist(world):
    world.grid.qsub()
    world.tick()
    assert listed(world, OTHER_MEMBER) == []
    with pytest.raises(NotFound):
        jobs.cancel(world.site, OTHER_MEMBER, "1")


def test_a_job_that_came_and_went_between_two_ticks_is_listed(new_world):
    world = new_world(local_slots=1, scaling={"interval": "5m"})
    world.run(30)
    world.grid.qsub(runtime=5)
    world.run(300)
    assert [(job.state, job.hosts) for job in listed(world)] == [("succeeded", ["local"])]


def test_an_array_is_no_success_while_an_unseen_tasks_record_may_come(new_world):
    world = new_world(local_slots=2)
    world.tick()
    _, last = world.grid.qsub_array(2, runtime=5)
    last.runtime, last.exit_status = 50, 1  # gone by the next tick, and recorded after it
    seen = set()
    for _ in range(6):
        world.run(60)
        seen |= set(states(world).values())
    assert seen == {"awaiting_result", "failed"}
    assert world.job("1").task_counts == {"succeeded": 1, "failed": 1}


def test_our_own_jobs_are_listed_once_and_keep_their_ids(new_world):
    world = new_world(local_slots=2)
    world.grid.qsub()
    world.tick()
    world.grid.lost_replies = 1
    assert [world.submit(), world.submit()] == ["j1", "j2"]
    world.run_until(world.settled)
    world.run(300)
    assert states(world) == dict.fromkeys(["1", "j1", "j2"], "succeeded")


def test_a_tick_during_a_submission_leaves_no_twin(world):
    def tick_once(step):
        if step == "submitted":
            world.on_step = lambda _: None
            plain.follow_plain_jobs(world.site, world.grid.read_listing(), Alarms())
            assert "1" in states(world)

    world.on_step = tick_once
    world.submit()
    assert states(world) == {"j1": "queued"}


@pytest.mark.parametrize("runs", [True, False])
def test_cancelling_deletes_it(new_world, runs):
    world = new_world(local_slots=int(runs), pool=[])
    job = world.grid.qsub(runtime=9000)
    world.run(70)
    assert jobs.cancel(world.site, MEMBER, "1").state == "cancelling"
    world.run(600)
    assert (job.ending, states(world)) == ("deleted", {"1": "cancelled"})


def test_a_job_that_has_ended_cannot_be_cancelled(new_world):
    world = new_world(local_slots=1)
    world.grid.qsub()
    world.run(300)
    assert not world.job("1").cancellable
    with pytest.raises(Conflict, match="already ended as succeeded"):
        jobs.cancel(world.site, MEMBER, "1")


def test_a_deleted_job_is_never_a_success(new_world):
    world = new_world(pool=[])
    world.grid.qsub()
    world.tick()
    world.grid.delete([(1, 0)])
    world.run(600)
    assert states(world) == {"1": "unknown"}


def test_a_job_that_was_cut_short_says_so(world):
    world.grid.qsub(runtime=9000)
    world.run_until(lambda: world.grid.jobs[1].running)
    world.ec2.end(world.ec2.running()[0], "Server.InternalError")
    world.run(600)
    job = world.job("1")
    assert (job.state, job.cancellable) == ("failed", True)
    assert "ended under it" in job.reason


def test_waiting_jobs_say_why(new_world):
    world = new_world(budget={"cap": 0})
    world.grid.qsub(held=True)
    world.grid.qsub()
    own = world.submit(placement={}, tasks=1)
    world.grid.jobs[3].held = True
    world.run(120)
    assert world.job("1").reason == world.job(own).reason == "it is on hold, by `qhold` or -h"
    assert "waiting for an approval" in world.job("2").reason


def test_a_number_that_is_given_out_again_is_a_new_job(new_world):
    world = new_world(local_slots=1)
    world.grid.qsub(exit_status=1)
    world.run(900)
    world.grid.qsub(number=1)
    world.run(300)
    assert [job.state for job in listed(world)] == ["succeeded", "failed"]


def test_records_that_come_after_an_outage_correct_the_outcome(new_world):
    world = new_world(local_slots=1)
    world.grid.qsub()
    world.run(70)
    world.grid.accounting_readable = False
    world.run(600)
    assert states(world) == {"1": "unknown"}
    world.grid.accounting_readable = True
    world.run(60)
    assert states(world) == {"1": "succeeded"}


def test_only_plain_jobs_are_forgotten_after_the_retention(new_world):
    world = new_world(local_slots=2)
    world.grid.qsub()
    world.grid.qsub(held=True)
    world.submit()
    world.run(300)
    world.now += 30 * DAY - 600
    world.tick()
    assert states(world).keys() == {"1", "2", "j1"}
    world.now += 600
    world.tick()
    with world.database.read() as session:
        assert session.scalar(select(func.count()).select_from(ResultRow)) == 1
    assert states(world).keys() == {"2", "j1"}


def test_a_long_queue_comes_in_by_parts_and_then_costs_no_write(new_world, monkeypatch):
    monkeypatch.setattr(plain, "MOST_CHANGES", 40)
    world = new_world(pool=[])
    world.grid.qsub(50)
    world.grid.qsub(10, held=True)
    world.tick()
    assert len(listed(world)) == 40
    world.tick()
    statements = []

    def note(connection, cursor, statement, *_):
        statements.append(statement)

    event.listen(world.database.engine, "before_cursor_execute", note)
    world.run(120)
    event.remove(world.database.engine, "before_cursor_execute", note)
    assert len(listed(world)) == 60
    assert not [each for each in statements if "jobs.grid_id IN" in each or "INTO jobs" in each]


def test_an_array_that_was_under_way_at_the_first_tick_is_no_success(new_world):
    world = new_world(local_slots=2)
    _, failing = world.grid.qsub_array(2, runtime=300)
    failing.runtime, failing.exit_status = 5, 1
    world.alive = False
    world.run(120)
    world.start_service()
    world.run(900)
    assert states(world) == {"1": "unknown"}


def test_a_mass_deletion_holds_up_no_new_job(new_world, monkeypatch):
    monkeypatch.setattr(plain, "MOST_CHANGES", 4)
    world = new_world(pool=[])
    world.grid.qsub(12)
    world.run(180)
    world.grid.delete([(number, 0) for number in range(1, 13)])
    world.grid.qsub()
    world.tick()
    assert states(world)["13"] == "queued"
    world.run(200)
    assert list(states(world).values()).count("queued") == 1
    world.run(300)
    assert set(states(world).values()) == {"queued", "unknown"}


def test_a_job_that_has_just_failed_is_not_recorded_as_cancelled(new_world):
    world = new_world(local_slots=1)
    world.grid.qsub(runtime=70, exit_status=3)
    world.run(115)
    with pytest.raises(Conflict, match="already left"):
        jobs.cancel(world.site, MEMBER, "1")
    world.run(120)
    assert states(world) == {"1": "failed"}
