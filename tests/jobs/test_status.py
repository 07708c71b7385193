import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridburst.cluster.queue import Activity
from gridburst.cluster.tasks import SINGLE, Result, Tasks, spell_out
from gridburst.common.errors import Conflict
from gridburst.common.states import ApprovalState, JobState, NodeState, check_transition
from gridburst.jobs.status import Progress

GOOD, BAD = Result(None, 0), Result("exit status 3", 3)


def state(tasks=SINGLE, in_queue=None, results=None, **more):
    return Progress(tasks, in_queue or {}, results or {}, **more).of_job()[:2]


def test_a_job_that_has_left_the_queue_awaits_its_result():
    assert state() == (JobState.AWAITING_RESULT, None)


def test_a_job_with_no_record_ends_as_unknown_and_never_as_a_success():
    assert state(out_of_patience=True)[0] is JobState.UNKNOWN
    partly = state(Tasks.parse("1-3"), results={1: GOOD, 2: GOOD}, out_of_patience=True)
    assert partly[0] is JobState.UNKNOWN


def test_one_failed_task_fails_the_array_and_is_named():
    results = {1: GOOD, 2: BAD, 3: GOOD}
    assert state(Tasks.parse("1-3"), results=results) == (JobState.FAILED, "task 2: exit status 3")


def test_an_array_runs_on_after_a_task_has_failed():
    assert state(Tasks.parse("1-2"), {2: Activity.RUNNING}, {1: BAD})[0] is JobState.RUNNING


def test_the_record_of_a_requeued_run_is_not_taken_for_the_end():
    requeued = {0: Result("Grid Engine requeued it", conclusive=False)}
    assert state(results=requeued)[0] is JobState.AWAITING_RESULT


def test_a_job_is_cancelled_only_once_it_has_left_the_queue():
    assert state(in_queue={0: Activity.RUNNING}, cancelled=True)[0] is JobState.CANCELLING
    assert state(cancelled=True)[0] is JobState.CANCELLED


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (JobState.SUCCEEDED, JobState.RUNNING),
        (NodeState.TERMINATED, NodeState.READY),
        (NodeState.READY, NodeState.TERMINATED),
        (ApprovalState.DENIED, ApprovalState.APPROVED),
    ],
)
def test_moves_outside_the_tables_are_refused(old, new):
    with pytest.raises(Conflict):
        check_transition("it", old, new)


@given(st.sets(st.integers(0, 60)))
def test_task_lists_survive_being_written_and_read(numbers):
    assert list(Tasks.parse(str(Tasks.of(numbers)))) == sorted(numbers)


def test_job_numbers_are_spelled_as_runs():
    assert spell_out([9, 3, 10, 11, 20]) == "3, 9-11, 20"
