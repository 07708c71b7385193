import threading

import pytest

from gridburst.autoscaler.scheduler import LEAST_REST_SECONDS, Scheduler
from tests.world.world import BEAT_SECONDS, BUGS


class Counted:
    """A site whose ticks can be waited for."""

    def __init__(self, world):
        self.site = world.open_site()
        self.ticks = threading.Semaphore(0)
        listing = self.site.cloud.list_instances
        self.site.cloud.list_instances = lambda: (self.ticks.release(), listing())[1]
        self.autoscaler = Scheduler(self.site)
        self.autoscaler.start()

    def ticked(self, within=20):
        return self.ticks.acquire(timeout=within)


@pytest.mark.sql_matters
def test_one_service_leads_and_the_standby_takes_over(new_world):
    world = new_world(scaling={"interval": "1s"})
    leader = Counted(world)
    assert leader.ticked()
    standby = Counted(world)
    assert leader.ticked() and leader.ticked()
    assert not standby.ticked(within=0)
    leader.autoscaler.stop()
    assert standby.ticked()
    standby.autoscaler.stop()


@pytest.mark.parametrize("scaling", [{"interval": "1h"}, {"cron": "0 0 1 1 *"}], ids=str)
def test_it_ticks_at_start_and_on_request_whatever_the_schedule(new_world, scaling):
    service = Counted(new_world(scaling=scaling))
    assert service.ticked()
    assert not service.ticked(within=0.5)
    service.site.request_tick()
    assert service.ticked()
    service.autoscaler.stop()


def test_a_tick_that_raises_does_not_stop_the_next(new_world):
    world = new_world(scaling={"interval": "1s"})
    world.ec2.errors["describe_instances"].append(RuntimeError("a bug"))
    service = Counted(world)
    assert service.ticked() and service.ticked()
    service.autoscaler.stop()
    assert "RuntimeError: a bug" in BUGS.take()[0]


def test_a_burst_of_requests_is_served_by_one_tick(new_world):
    service = Counted(new_world(scaling={"interval": "1h"}))
    assert service.ticked()
    with service.site.database.lock("tick", wait=True):  # so that the first tick has ended
        for _ in range(100):
            service.site.request_tick()
    assert service.ticked()
    assert not service.ticked(within=2 * LEAST_REST_SECONDS)
    service.autoscaler.stop()


@pytest.mark.sql_matters
def test_a_request_to_a_standby_reaches_the_leader(new_world):
    world = new_world(scaling={"interval": "1h"})
    leader = Counted(world)
    assert leader.ticked()
    standby = Counted(world)
    standby.site.request_tick()
    assert leader.ticked()
    for service in (standby, leader):
        service.autoscaler.stop()


def test_a_submission_an_approval_and_a_new_node_do_not_wait_for_the_poll(new_world):
    world = new_world(scaling={"interval": "10m", "retire_margin": "30m"}, budget={"cap": "0"})
    world.run(30)
    job = world.submit(h_rt=200)
    world.run(5)
    world.answer()
    world.run(5)
    assert len(world.ec2.running()) == 1
    world.run(world.boot_seconds + 2 * BEAT_SECONDS)
    assert world.grid.jobs[world.job(job).grid_id].running
