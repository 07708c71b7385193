"""A job's state, from where its tasks are and how those that left have ended."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from gridburst.cluster.queue import Activity
from gridburst.cluster.tasks import SINGLE, Result, Tasks
from gridburst.common.states import JOB_ENDS, JobState

NO_RECORD = (
    "it left the queue without an accounting record: it was deleted before it started, "
    "or the accounting file cannot be read"
)
NO_STATUS = (
    "it ran to its end, but this Grid Engine loses a tightly integrated job's exit status. "
    "Gridburst can keep that of an sh or bash script that may write to its working directory"
)

_STATE_OF = {
    Activity.QUEUED: JobState.QUEUED,
    Activity.HELD: JobState.HELD,
    Activity.RUNNING: JobState.RUNNING,
    Activity.ERROR: JobState.FAILED,
}
_PRECEDENCE = (
    JobState.CANCELLING,
    JobState.RUNNING,
    JobState.QUEUED,
    JobState.HELD,
    JobState.AWAITING_RESULT,
    JobState.CANCELLED,
    JobState.FAILED,
    JobState.UNKNOWN,
    JobState.SUCCEEDED,
)
"""A job is in the first of these that any of its tasks is in: success takes every task."""


@dataclass(frozen=True, slots=True)
class Progress:
    tasks: Tasks
    in_queue: Mapping[int, Activity]
    results: Mapping[int, Result]
    cancelled: bool = False
    out_of_patience: bool = False  # accounting has had its time
    error: str | None = None  # Grid Engine's reason for Eqw

    def of_task(self, task: int) -> tuple[JobState, str | None]:
        result = self.results.get(task)
        if activity := self.in_queue.get(task):
            if self.cancelled:
                return JobState.CANCELLING, None
            if activity is Activity.ERROR:
                return JobState.FAILED, f"Eqw: {self.error or 'see qstat -j'}"
            if activity is Activity.HELD and result and result.conclusive and result.failure:
                return JobState.FAILED, result.failure  # cut short, and held for its owner
            earlier = f"last run: {result.failure}" if result and result.failure else None
            return _STATE_OF[activity], earlier
        if result and not result.failure:
            if result.exit_status is not None:
                return JobState.SUCCEEDED, None
            if self.out_of_patience:
                return JobState.UNKNOWN, NO_STATUS
            return JobState.AWAITING_RESULT, None  # its status file may be slow to show over NFS
        if self.cancelled and not (result and result.conclusive):
            return JobState.CANCELLED, None
        if result and (result.conclusive or self.out_of_patience):
            return JobState.FAILED, result.failure
        if self.out_of_patience:
            return JobState.UNKNOWN, NO_RECORD
        return JobState.AWAITING_RESULT, None

    def of_job(self) -> tuple[JobState, str | None, Counter[JobState]]:
        """Return the job's state, its tasks' first reason, and their number in each state."""
        counts: Counter[JobState] = Counter()
        first_reason = None
        for task in self.tasks:
            state, reason = self.of_task(task)
            counts[state] += 1
            if reason and (not first_reason or (state in JOB_ENDS and counts[state] == 1)):
                first_reason = reason if self.tasks == SINGLE else f"task {task}: {reason}"
        state = next(state for state in _PRECEDENCE if counts[state])
        if self.cancelled and state is JobState.FAILED:
            state = JobState.CANCELLED
        return state, first_reason, counts
