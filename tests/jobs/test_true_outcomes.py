"""Cancellations, gaps in accounting and reused numbers change no task's outcome."""

from dataclasses import replace

import pytest

from gridburst.jobs import operations as jobs
from tests.world.world import EVERYTHING, MEMBER


def task_states(world, job):
    return [task.state for task in jobs.list_tasks(world.site, MEMBER, job, None, EVERYTHING).items]


@pytest.mark.parametrize("recorded_first", [True, False])
def test_cancelling_an_array_keeps_what_had_ended(new_world, recorded_first):
    world = new_world(local_slots=3, budget={"cap": 0})
    job = world.submit(tasks=6, runtime=10**5)
    failing, passing, *_ = world.grid.tasks(1)
    failing.runtime, failing.exit_status, passing.runtime = 30, 3, 30
    world.run_until(lambda: failing.ending)
    world.run(120 * recorded_first)
    jobs.cancel(world.site, MEMBER, job)
    world.run(300)
    assert world.job(job).state == "cancelled"
    assert task_states(world, job) == ["failed", "succeeded", *["cancelled"] * 4]


def test_a_result_outlasts_a_gap_in_the_accounting_file(new_world):
    world = new_world(local_slots=1)
    job = world.submit(runtime=100)
    world.run(70)
    world.grid.accounting_readable = False
    world.run(1800)
    assert world.job(job).state == "awaiting_result"
    world.grid.accounting_readable = True
    world.run(70)
    assert world.job(job).state == "succeeded"


@pytest.mark.parametrize(("written", "state"), [(0, "succeeded"), (3, "failed"), (None, "unknown")])
def test_a_status_that_accounting_lacks_is_awaited_from_its_file(new_world, written, state):
    world, files = new_world(local_slots=1), {}
    grid, verify, records = world.grid, world.grid.verify, world.grid.accounting_after
    grid.verify = lambda *given: replace(verify(*given), status_prefix=".status.")
    grid.accounting_after = lambda cursor: [
        replace(each, result=replace(each.result, exit_status=None)) for each in records(cursor)
    ]
    grid.read_status_file = lambda user, job, task: files.get(task)
    grid.remove_status_files = lambda user, job: files.clear()

    job = world.submit(runtime=30)
    world.run_until(lambda: world.job(job).state == "awaiting_result")
    world.run(70)
    assert world.job(job).state == "awaiting_result"
    files[0] = written
    world.run(300)
    assert (world.job(job).state, files) == (state, {})


def test_another_users_job_of_the_same_number_is_not_ours(new_world):
    world = new_world(local_slots=1)
    job = world.submit(runtime=30, exit_status=3)
    world.alive = False
    world.run(120)
    world.grid.qsub(number=1, owner="nobody", runtime=10**5)
    world.start_service()
    world.run(70)
    assert (world.job(job).state, world.job(job).reason) == ("failed", "exit status 3")


@pytest.mark.parametrize("lost", ["lost_requests", "lost_replies"])
def test_a_job_can_be_cancelled_while_its_submission_has_no_answer(new_world, lost):
    world = new_world(local_slots=1)
    setattr(world.grid, lost, 1)
    job = world.submit(runtime=10**5)
    assert jobs.cancel(world.site, MEMBER, job).state == "cancelling"
    world.run_until(lambda: world.job(job).state == "cancelled")
    assert world.grid.queued() == []


def test_a_submission_that_never_gets_through_ends(world):
    world.grid.lost_requests = 10**6
    job = world.submit()
    world.run_until(lambda: world.job(job).state == "failed")
    assert "has never taken it" in world.job(job).reason


def test_a_denial_does_not_bind_a_later_job_of_the_same_number(new_world):
    world = new_world(budget={"cap": 0})
    world.grid.qsub(number=7)
    world.run(60)
    world.answer(approve=False)
    world.grid.delete([(7, 0)])
    world.run(120)
    world.grid.qsub(number=7, owner="nobody")
    world.run(120)
    assert [request.jobs for request in world.pending()] == [[7]]


def test_a_job_cap_counts_nothing_of_an_earlier_job_of_its_number(world):
    world.grid.qsub(number=2, runtime=3000)
    world.run_until(world.settled)
    world.run(60)
    job = world.submit(cap=500_000, runtime=100, h_rt=120)
    assert world.job(job).grid_id == 2
    world.run_until(lambda: world.job(job).state == "succeeded")
    assert world.approvals() == []
