"""The states of everything that has any, and the only moves allowed between them."""

from collections.abc import Mapping, Set
from enum import StrEnum
from typing import TypeAlias

from gridburst.common.errors import Conflict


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
    """What a node has shown of itself. See `autoscaler.decision.health`."""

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


class PlanState(StrEnum):
    OFFERED = "offered"
    ACTIVE = "active"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


class OrderState(StrEnum):
    OPEN = "open"
    WON = "won"
    CANCELLED = "cancelled"
    EXPIRED = "expired"


class ContractState(StrEnum):
    AGREED = "agreed"  # the price is in escrow; Grid Engine has no reservation for it
    DELIVERED = "delivered"
    FULFILLED = "fulfilled"  # it ran to its end, and the sellers were paid
    REFUNDED = "refunded"


State: TypeAlias = NodeState | JobState | ApprovalState | PlanState | OrderState | ContractState

N, J, A, P, C = NodeState, JobState, ApprovalState, PlanState, ContractState

ARRIVING = frozenset({N.LAUNCHING, N.BOOTING, N.JOINING})
SERVING = frozenset({N.READY, N.DRAINING, N.REOPENING, N.RETIRING})
JOB_ENDS = frozenset({J.SUCCEEDED, J.FAILED, J.CANCELLED, J.UNKNOWN})
BINDING = frozenset({C.AGREED, C.DELIVERED})

_LOST = {N.TERMINATING, N.VACATING}
_NODE_MOVES: Mapping[State, Set[State]] = {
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
_JOB_MOVES: Mapping[State, Set[State]] = {
    J.SUBMITTING: {J.QUEUED, J.CANCELLING, J.FAILED, J.UNKNOWN},
    **dict.fromkeys(_IN_PLAY, _IN_PLAY | JOB_ENDS),
    # A job in Eqw, or held after being cut short, is reported as failed so that nothing waits on
    # it for ever. It is still in the queue, and `qmod -cj`, `qrls` or a cancellation moves it on.
    J.FAILED: _IN_PLAY | JOB_ENDS,
    J.CANCELLED: {J.SUCCEEDED},  # it had ended by itself, and its record came late
}

_APPROVAL_MOVES: Mapping[State, Set[State]] = {
    A.PENDING: {A.APPROVED, A.DENIED, A.EXPIRED, A.WITHDRAWN},
}

_PLAN_MOVES: Mapping[State, Set[State]] = {
    P.OFFERED: {P.ACTIVE},
    P.ACTIVE: {P.SUCCEEDED, P.FAILED, P.CANCELLED},
}

_ORDER_MOVES: Mapping[State, Set[State]] = {
    OrderState.OPEN: {OrderState.WON, OrderState.CANCELLED, OrderState.EXPIRED},
}

_CONTRACT_MOVES: Mapping[State, Set[State]] = {
    C.AGREED: {C.DELIVERED, C.REFUNDED},
    C.DELIVERED: {C.AGREED, C.FULFILLED, C.REFUNDED},
}

_MOVES = {
    N: _NODE_MOVES,
    J: _JOB_MOVES,
    A: _APPROVAL_MOVES,
    P: _PLAN_MOVES,
    OrderState: _ORDER_MOVES,
    C: _CONTRACT_MOVES,
}


def check_transition(subject: str, old: State, new: State) -> None:
    if new not in _MOVES[type(old)].get(old, ()):
        raise Conflict(f"{subject.capitalize()} is {old}, so it cannot become {new}.")
