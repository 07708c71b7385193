import pytest

from gridburst.cluster.queue import Activity
from gridburst.common.states import NodeState
from tests.autoscaler.decision.builders import bought, decision, job, jobs, node
from tests.world.world import NOON, POOL

BIG = POOL | {"name": "big", "slots": 8, "price_per_hour": "4.1"}


def test_twenty_jobs_buy_ten_two_slot_nodes():
    assert bought(jobs(20), local=[0]) == {"small": 10}


def test_local_slots_fill_first():
    assert bought(jobs(20), local=[4, 2]) == {"small": 7}


def test_a_job_that_fits_no_local_host_buys_despite_free_local_slots():
    assert bought([job(slots=2)], local=[1, 1, 1]) == {"small": 1}


@pytest.mark.parametrize("state", [NodeState.LAUNCHING, NodeState.BOOTING, NodeState.JOINING])
def test_booting_nodes_count_as_supply(state):
    assert bought(jobs(6), nodes=[node(state=state, age=10)]) == {"small": 2}


@pytest.mark.parametrize(
    ("activity", "note"),
    [(Activity.HELD, "on hold, by `qhold` or -h"), (Activity.ERROR, "in error (Eqw)")],
)
def test_held_and_errored_jobs_buy_nothing_and_are_explained(activity, note):
    result = decision([job(activity=activity, number=7)])
    assert result.launches == ()
    assert result.notes == (f"Job 7 is {note}.",)


@pytest.mark.parametrize(("tasks", "nodes"), [("2,4-10:1", 4), ("1-100:10", 5), ("5", 1)])
def test_an_array_counts_as_its_tasks(tasks, nodes):
    assert bought([job(tasks=tasks)]) == {"small": nodes}


def test_a_huge_array_stops_at_max_nodes():
    result = decision([job(tasks="1-75000", number=3)])
    assert len(result.launches) == 100
    assert result.notes == ("Job 3 is waiting because max_nodes is reached.",)


def test_a_very_large_purchase_is_spread_over_ticks():
    result = decision([job(tasks="1-2500")], pool=[POOL | {"max_nodes": 2000}], budget={"cap": 999})
    assert (len(result.launches), result.wake_at) == (1000, NOON + 10)


def test_max_nodes_limits_the_whole_plan_and_not_each_job():
    busy = node(running=jobs(2))
    assert bought(jobs(20), nodes=[busy], pool=[POOL | {"max_nodes": 3}]) == {"small": 2}


def test_a_25_slot_mpi_job_counts_as_25_slots():
    assert bought([job(slots=25, pe="mpi")]) == {"small": 13}
    assert bought([job(slots=25, pe="mpi")], local=[5]) == {"small": 10}


def test_a_one_host_job_needs_a_node_that_holds_it_whole():
    assert bought([job(slots=6)], pool=[POOL, BIG]) == {"big": 1}
    assert decision([job(slots=6, number=1)]).notes == ("Job 1 is too large for every pool.",)


def test_a_fixed_allocation_rule_takes_one_share_from_each_host():
    assert bought([job(slots=6, pe="pairs")], pool=[BIG]) == {"big": 3}
    assert bought([job(slots=5, pe="pairs")]) == {}


def test_a_parallel_job_gets_all_of_its_nodes_or_none():
    assert bought([job(slots=8, pe="mpi")], pool=[POOL | {"max_nodes": 3}]) == {}


def test_hosts_with_different_slot_counts_are_normal():
    waiting = [job(slots=7), job(slots=3), job(slots=4), job()]
    assert bought(waiting, local=[3, 7, 1], pool=[POOL, BIG]) == {"big": 1}


@pytest.mark.parametrize(
    ("queue", "nodes"), [("all.q", 1), ("*.q", 1), ("gpu.q", 0), ("all.q@local0", 0)]
)
def test_a_job_tied_to_another_queue_or_host_buys_nothing(queue, nodes):
    assert bought([job(queues=(queue,))]).total() == nodes


def test_max_wait_puts_a_purchase_off_and_asks_for_a_tick_when_it_is_due():
    patient = {"scaling": {"max_wait": "10m"}}
    assert decision([job(age=60)], **patient).launches == ()
    assert decision([job(age=60)], **patient).wake_at == NOON + 360
    assert bought([job(age=420)], **patient) == {"small": 1}


@pytest.mark.parametrize("unknown", ["queue", "instances"])
def test_nothing_is_bought_on_a_failed_observation(unknown):
    result = decision(jobs(2), snapshot={unknown: None})
    assert result.launches == ()
    assert "cannot be read" in result.notes[0]


def test_a_resting_subnet_is_passed_over():
    result = decision([job()], snapshot={"backed_off": frozenset({("small", "subnet-a")})})
    assert [launch.subnet for launch in result.launches] == ["subnet-b"]


def test_a_task_limit_counts_the_tasks_that_already_run():
    array = {"number": 9, "tasks": "3-1000"}
    busy = node(running=[job(number=9, tasks="1"), job(number=9, tasks="2")])
    assert bought([job(**array)], nodes=[busy], queue={"task_limits": {9: 5}}) == {"small": 2}
    assert bought([job(**array)], nodes=[busy], queue={"task_limits": {9: 2}}) == {}


def test_a_job_that_has_started_is_not_remembered_as_declined():
    offered = {"offered_at": {"7.0 cloud": NOON - 600}}
    assert decision([job(number=7)], snapshot=offered).launches == ()
    assert decision(nodes=[node(running=[job(number=7)])], snapshot=offered).offered_at == {}


@pytest.mark.parametrize(("left", "each", "tasks"), [("35", "0.1", 350), ("0.3", "0.1", 3)])
def test_a_fraction_of_a_licence_is_counted_exactly(left, each, tasks):
    array = job(tasks="1-500", asks={"matlab": each})
    made = decision(
        [array],
        queue={"global_values": {"matlab": left}},
        pool=[POOL | {"slots": 1, "max_nodes": 999}],
        budget={"cap": 999},
    )
    assert len(made.launches) + sum(made.deferred.values()) == tasks


def test_a_node_that_began_a_job_after_the_listing_is_not_bought_again():
    assert bought([job()], [node(age=60, state=NodeState.JOINING, reports_busy=True)]) == {}
