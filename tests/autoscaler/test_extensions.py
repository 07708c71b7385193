"""An optional capability that fails harms only itself."""

import pytest
from sqlalchemy import select

from gridburst.autoscaler.extensions import Extension
from gridburst.store.tables import NoticeRow
from tests.autoscaler.test_isolation import NO_HEADROOM, expect_bugs, fail, running_job
from tests.world.world import Crash


def with_broken(world, hook):
    broken = Extension(world.site)
    setattr(broken, hook, fail)
    world.controller.extensions = [broken, *world.controller.extensions]


def test_a_failure_after_the_tick_is_an_alarm_and_no_more(world):
    with_broken(world, "after_tick")
    job = world.accept(world.offer(3600, {"runtime": 100}, {"runtime": 100}))
    world.run_until(lambda: world.settled() and len(world.grid.jobs) == 2)
    assert world.job(job.id).state == "succeeded"
    assert "A bug stopped part of the tick" in world.status().alarms[0]
    expect_bugs(world)


def test_unknown_commitments_stop_buying_but_not_renewals_or_retirement(new_world):
    world = new_world(scaling=NO_HEADROOM)
    running = running_job(world, runtime=3000, slots=2)
    with_broken(world, "commitments")
    waiting = world.grid.qsub(slots=2, startable=False)
    world.run_until(lambda: not world.nodes())
    assert (running.ending, waiting.starts, len(world.ec2.boxes)) == ("finished", 0, 1)
    assert any("plans or contracts cannot be read" in each for each in world.status().alarms)
    expect_bugs(world)


@pytest.mark.parametrize("has_plans", [True, False])
def test_an_overrun_is_announced_once_with_its_forecast_if_there_is_one(new_world, has_plans):
    notify = {"webhook": "http://127.0.0.1:9/hook", "webhook_secret": "s" * 16}
    world = new_world(budget={"cap": "0"}, notify=notify)
    if not has_plans:
        world.controller.extensions = []
    world.grid.qsub(h_rt=600)
    world.run(300)
    with world.database.read() as session:
        (notice,) = session.scalars(select(NoticeRow))
    assert ("done at" if has_plans else "1 new small node") in notice.title


def test_a_crash_before_the_forecast_loses_no_announcement(new_world):
    def crash(*_):
        raise Crash

    notify = {"webhook": "http://127.0.0.1:9/hook", "webhook_secret": "s" * 16}
    world = new_world(budget={"cap": "0"}, notify=notify)
    world.controller.extensions[0].after_tick = crash
    world.grid.qsub(h_rt=600)
    world.tick()
    assert world.pending() and not world.alive
    world.start_service()
    world.run(120)
    with world.database.read() as session:
        assert [each.event for each in session.scalars(select(NoticeRow))] == ["approval.requested"]
