"""What a heartbeat tells the service, and what the service answers."""

from gridburst.autoscaler.heartbeats import Heartbeat
from tests.autoscaler.test_nodes import start

FAULT = "its sge_execd ended 5 times in a row, last with status 1"


def answer(world, box):
    box.beats += 1
    return world.hear(box, Heartbeat(number=box.beats, lease_until=box.lease_until, busy=False))


def test_the_answer_has_the_slots_that_the_last_tick_counted_on_the_host(world):
    _, box = start(world)
    world.tick()
    orders = answer(world, box)
    assert (orders.slots_used, orders.counted_at) == (1, world.now)


def test_an_unreadable_queue_gives_no_count(world):
    _, box = start(world)
    world.grid.down = True
    world.tick()
    assert answer(world, box).slots_used is None


def test_a_fault_on_a_working_node_drains_it_and_spares_its_job(world):
    job, box = start(world, runtime=600)
    box.fault = FAULT
    world.run_until(lambda: world.nodes()[0].state == "draining")
    assert world.nodes()[0].reason == FAULT
    world.run_until(world.settled)
    assert (job.ending, job.starts) == ("finished", 1)
