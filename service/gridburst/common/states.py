"""The states of nodes, jobs and approvals, and the transitions that are allowed between them."""

from collections.abc import Mapping, Set
from enum import StrEnum

from gridburst.common.errors import Conflict

TRANSITIONS: dict[type[StrEnum], Mapping[StrEnum, Set[StrEnum]]] = {}
"""For each kind of state, the states that may follow each. `store.events` enforces it."""


class NodeState(StrEnum):
    LAUNCHING = "launching"  # money is reserved; EC2 may or may not have an instance
    BOOTING = "booting"  # the instance exists; Grid Engine has no host for it yet
    JOINING = "joining"  # the host exists; its sge_execd has not reported
    READY = "ready"
    DRAINING = "draining"  # keeps its jobs and takes no more
    REOPENING = "reopening"
    RETIRING = "retiring"  # seen idle; leaves Grid Engine unless a job has landed since
    TERMINATING = "terminating"  # until EC2 confirms the end
    VACATING = "vacating"  # the instance is gone; its jobs and its host are being cleared
    TERMINATED = "terminated"


class Usefulness(StrEnum):
    """Whether a node has proved able to run jobs. See `autoscaler.decision.health`."""

    STARTED = "started"  # a job has run on it for a while
    FINISHED = "finished"  # a job has run on it to its end
    USELESS = "useless"


class JobState(StrEnum):
    SUBMITTING = "submitting"
    QUEUED = "queued"
    HELD = "held"
    RUNNING = "running"
    AWAITING_RESULT = "awaiting_result"  # out of the queue, not yet in the accounting file
    CANCELLING = "cancelling"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    UNKNOWN = "unknown"


class ApprovalState(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    DENIED = "denied"
    EXPIRED = "expired"
    WITHDRAWN = "withdrawn"


N, J, A = NodeState, JobState, ApprovalState

ARRIVING = frozenset({N.LAUNCHING, N.BOOTING, N.JOINING})
SERVING = frozenset({N.READY, N.DRAINING, N.REOPENING, N.RETIRING})
JOB_ENDS = frozenset({J.SUCCEEDED, J.FAILED, J.CANCELLED, J.UNKNOWN})

_LOST = {N.TERMINATING, N.VACATING}
TRANSITIONS[NodeState] = {
    N.LAUNCHING: {N.BOOTING, N.TERMINATED, *_LOST},
    N.BOOTING: {N.JOINING, *_LOST},
    N.JOINING: {N.READY, N.DRAINING, N.RETIRING, *_LOST},
    N.READY: {N.DRAINING, N.RETIRING, *_LOST},
    N.DRAINING: {N.REOPENING, N.RETIRING, *_LOST},
    N.REOPENING: {N.READY, N.DRAINING, N.RETIRING, *_LOST},
    N.RETIRING: {N.DRAINING, N.REOPENING, *_LOST},
    N.TERMINATING: {N.VACATING},
    N.VACATING: {N.TERMINATED},
}

_IN_PLAY = {J.QUEUED, J.HELD, J.RUNNING, J.AWAITING_RESULT, J.CANCELLING}
TRANSITIONS[JobState] = {
    J.SUBMITTING: {J.QUEUED, J.CANCELLING, J.FAILED, J.UNKNOWN},
    **dict.fromkeys(_IN_PLAY, _IN_PLAY | JOB_ENDS),
    # A job in Eqw, or held after being cut short, is reported as failed so that nothing waits on
    # it for ever. It is still in the queue, and `qmod -cj`, `qrls` or a cancellation moves it on.
    J.FAILED: _IN_PLAY | JOB_ENDS,
    J.CANCELLED: {J.SUCCEEDED},  # it had ended by itself, and its record came late
}

TRANSITIONS[ApprovalState] = {
    A.PENDING: {A.APPROVED, A.DENIED, A.EXPIRED, A.WITHDRAWN},
}


def check_transition(subject: str, old: StrEnum, new: StrEnum) -> None:
    if new not in TRANSITIONS[type(old)].get(old, ()):
        raise Conflict(f"{subject.capitalize()} is {old}, so it cannot become {new}.")
