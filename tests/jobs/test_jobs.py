import pytest

from gridburst.common.errors import Conflict, Forbidden, Invalid, NotFound
from gridburst.jobs import operations as jobs
from gridburst.jobs.search import Filter, find_jobs
from tests.world.world import ADMIN, EVERYTHING, MEMBER


@pytest.fixture
def world(new_world):
    return new_world(local_slots=4)


def states_until_the_end(world, job):
    seen = [world.job(job).state]
    while not world.job(job).finished_at:
        world.run(10)
        seen.append(world.job(job).state)
        assert len(seen) < 200
    return list(dict.fromkeys(seen))


def test_a_job_awaits_its_result_between_the_queue_and_the_accounting_file(world):
    job = world.submit(runtime=100)
    assert states_until_the_end(world, job) == ["queued", "running", "awaiting_result", "succeeded"]


def test_without_accounting_a_job_ends_as_unknown_and_an_alarm_says_why(world):
    world.grid.accounting_readable = False
    world.tick()
    assert world.status().alarms == ["Cannot read the accounting file."]
    assert states_until_the_end(world, world.submit())[-1] == "unknown"


def test_a_refused_job_is_not_stored(world):
    with pytest.raises(Invalid, match="no such project"):
        world.submit(refusal="no such project")
    assert find_jobs(world.site.database, ADMIN, Filter(), EVERYTHING).items == []


def test_jobs_do_not_run_as_root_by_default(world):
    with pytest.raises(Forbidden, match="root"):
        world.submit(ADMIN)


def test_an_idempotency_key_submits_once_and_for_one_script_only(world):
    assert world.submit(key="k") == world.submit(key="k")
    with pytest.raises(Conflict):
        world.submit(key="k", runtime=5)
    assert len(world.grid.jobs) == 1


@pytest.mark.parametrize("runtime", [10, 1000], ids=["already ended", "still running"])
@pytest.mark.parametrize("mishap", ["lost_replies", "lost_requests", "submit", "submitted"])
def test_a_submission_that_is_cut_off_is_neither_lost_nor_doubled(world, mishap, runtime):
    if mishap.startswith("lost"):
        setattr(world.grid, mishap, 1)
    else:
        world.crash_at(mishap)
    with world.surviving():
        world.submit(runtime=runtime)
    assert world.job("j1").state == "submitting"
    world.run(90)
    world.start_service()
    ended_unseen = runtime == 10 and mishap == "submitted"  # the service was down as it ran
    assert states_until_the_end(world, "j1")[-1] == ("unknown" if ended_unseen else "succeeded")
    assert len(world.grid.jobs) == 1


def test_a_lost_submission_is_not_mistaken_for_a_like_named_qsub_job(world):
    world.grid.lost_requests = 1
    job = world.submit(runtime=100)
    world.grid.qsub(runtime=3000)
    assert states_until_the_end(world, job)[-1] == "succeeded"
    assert world.job(job).grid_id == 2


def test_a_lost_submission_never_takes_a_like_named_jobs_success(world):
    world.grid.lost_requests = 1
    job = world.submit()
    world.grid.qsub(runtime=10)
    assert states_until_the_end(world, job)[-1] == "unknown"
    assert "may have run as Grid Engine job 1" in world.job(job).reason


def test_a_cancellation_is_repeated_until_grid_engine_confirms_it(world):
    job = world.submit(runtime=10**6)
    world.run(60)
    world.grid.down = True
    jobs.cancel(world.site, MEMBER, job)
    world.run(300)
    assert world.job(job).state == "cancelling"
    world.grid.down = False
    assert states_until_the_end(world, job)[-1] == "cancelled"
    assert world.grid.jobs[1].ending == "deleted"


def test_a_cancellation_that_comes_too_late_does_not_hide_the_result(world):
    job = world.submit(runtime=10, exit_status=3)
    world.run(40)
    with pytest.raises(Conflict):
        jobs.cancel(world.site, MEMBER, job)
    assert states_until_the_end(world, job)[-1] == "failed"


def test_a_bare_number_always_means_grid_engines(world):
    world.grid.qsub()
    world.submit(name="first")
    world.submit(name="second")
    assert [world.job(job).name for job in ("j1", "2", "j2", "3")] == ["first"] * 2 + ["second"] * 2
    with pytest.raises(NotFound):
        world.job("1")


def test_a_waiting_job_says_why_it_gets_no_node(world):
    job = world.submit(slots=64)
    world.run(180)
    assert world.job(job).reason == "it is too large for every pool"
