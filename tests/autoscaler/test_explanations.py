import pytest

from gridburst.autoscaler import operations as autoscaler
from gridburst.autoscaler.explain import explain
from gridburst.common.errors import NotFound, Unavailable
from tests.world.world import ADMIN, EVERYTHING, MEMBER, OTHER_MEMBER, POOL


def test_why_says_whether_a_node_would_help_and_what_is_next(new_world):
    world = new_world(pool=[POOL | {"max_nodes": 1}])
    world.grid.qsub(3, runtime=900)
    world.grid.qsub(slots=9)
    world.tick()
    booting, _, capped, wide = (explain(world.site, MEMBER, str(job)) for job in range(1, 5))
    assert booting.reason == "Job 1 is waiting for a node to boot."
    assert (capped.node_would_help, "max_nodes" in capped.reason) == (True, True)
    assert wide.reason == "Job 4 is too large for every pool, so more nodes would not help."
    assert (wide.node_would_help, wide.next_step) == (False, "It waits for a local slot.")
    world.run(200)
    assert explain(world.site, MEMBER, "1").reason == "Job 1 is running."


def test_why_answers_only_for_ones_own_jobs_and_only_from_a_readable_queue(world):
    job = world.submit()
    world.tick()
    assert explain(world.site, ADMIN, job).seen
    assert not explain(world.site, MEMBER, "2").seen
    for name in (job, "1"):
        with pytest.raises(NotFound):
            explain(world.site, OTHER_MEMBER, name)
    world.grid.down = True
    world.tick()
    with pytest.raises(Unavailable):
        explain(world.site, MEMBER, "1")


def test_a_node_that_is_cut_off_is_not_counted_as_room(world):
    first = world.grid.qsub(runtime=3000)
    world.run_until(lambda: first.running)
    world.run(60)
    (box,) = world.ec2.running()
    box.cut_off, world.grid.exec_hosts[box.host].up = True, False
    second = world.grid.qsub()
    world.run(400)
    assert second.ending == "finished"


def test_shadow_mode_records_what_it_would_do_and_changes_nothing(new_world):
    world = new_world(scaling={"shadow": True}, budget={"cap": "0.5"})
    world.grid.qsub(8)
    world.run(600)
    log = [
        each.message for each in autoscaler.list_events(world.site, ADMIN, None, EVERYTHING).items
    ]
    assert "Shadow mode: It would launch 2 small nodes, at $2.00 an hour." in log
    assert any(line.startswith("Shadow mode: It would ask for") for line in log)
    assert "shadow mode" in explain(world.site, ADMIN, "1").reason
    assert {name.partition("_")[0] for name, _ in world.ec2.calls} == {"describe"}
    assert (list(world.grid.exec_hosts), world.approvals()) == (["local"], [])
    assert world.budget()["reserved"] == 0


def test_a_young_sites_plots_show_every_tick_even_over_a_day(world):
    world.run(600)
    assert autoscaler.past(world.site, 86_400) == autoscaler.past(world.site, 3_600)
    assert len(autoscaler.past(world.site, 86_400)) >= 10
