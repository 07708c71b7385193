"""The states of a plan, which a workload shares."""

from enum import StrEnum

from gridburst.common.states import TRANSITIONS


class PlanState(StrEnum):
    OFFERED = "offered"
    ACTIVE = "active"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


TRANSITIONS[PlanState] = {
    PlanState.OFFERED: {PlanState.ACTIVE},
    PlanState.ACTIVE: {PlanState.SUCCEEDED, PlanState.FAILED, PlanState.CANCELLED},
}
