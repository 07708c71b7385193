import pytest

from gridburst.cluster.instances import Instance, Power
from gridburst.cluster.queue import Activity
from gridburst.common.states import NodeState
from tests.autoscaler.decision.builders import decision, job, node, transitions
from tests.world.world import NOON

RETIRING = {"n1": NodeState.RETIRING}


def test_only_named_idle_nodes_are_retired():
    nodes = [node("busy", running=[job()]), node("idle")]
    assert transitions(nodes=nodes) == {"idle": NodeState.RETIRING}


def test_retiring_several_at_once_leaves_the_nodes_that_waiting_jobs_need():
    nodes = [node("a"), node("b"), node("c"), node("d")]
    result = decision([job(tasks="1-3")], nodes=nodes)
    assert {transition.node for transition in result.transitions} == {"c", "d"}
    assert result.launches == ()


def test_an_errored_job_keeps_no_node_alive():
    assert transitions([job(activity=Activity.ERROR)], nodes=[node()]) == RETIRING


@pytest.mark.parametrize(
    ("minute", "retired"), [(10, False), (54, False), (55, True), (59, True), (61, False)]
)
def test_an_hourly_node_goes_five_minutes_before_its_next_hour(minute, retired):
    idle = node(age=minute * 60, billing=3600, lease=7200)
    assert transitions(nodes=[idle]) == (RETIRING if retired else {})


def test_a_retirement_between_ticks_gets_a_tick_of_its_own():
    assert decision(nodes=[node(age=3300 - 17, billing=3600)]).wake_at == NOON + 17


def test_a_caller_that_cannot_come_back_retires_early_rather_than_late():
    idle = node(age=3300 - 17, billing=3600)
    assert transitions(nodes=[idle], snapshot={"blind_seconds": 60}) == RETIRING


def test_a_job_that_never_lands_does_not_carry_an_idle_node_over_the_boundary():
    assert transitions([job()], nodes=[node(age=56 * 60, billing=3600)]) == {}
    assert transitions([job()], nodes=[node(age=57 * 60, billing=3600)]) == RETIRING


@pytest.mark.parametrize("unknown", ["queue", "instances"])
def test_nothing_is_retired_on_a_failed_observation(unknown):
    assert transitions(nodes=[node()], snapshot={unknown: None}) == {}


def test_a_lease_ends_even_on_a_failed_observation():
    blind = {"queue": None, "instances": None}
    assert transitions(nodes=[node(lease=630)], snapshot=blind) == {"n1": NodeState.TERMINATING}


def test_a_draining_node_is_revived_before_a_new_one_is_bought():
    result = decision([job()], nodes=[node(state=NodeState.DRAINING, running=[job()])])
    assert [transition.to for transition in result.transitions] == [NodeState.REOPENING]
    assert result.launches == ()


@pytest.mark.parametrize(
    ("end_reason", "reclaimed"), [("the spot market took it", True), ("/spot was full", False)]
)
def test_a_reclaim_is_told_by_its_code_and_not_by_its_wording(end_reason, reclaimed):
    value, host = node(age=60, running=[job()])
    ended = Instance(
        "i-n1", "n1", "small", Power.GONE, NOON - 60, None, NOON, end_reason, reclaimed
    )
    (transition,) = decision(nodes=[(value, host)], snapshot={"instances": (ended,)}).transitions
    assert transition.lost != reclaimed
