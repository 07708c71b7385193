"""What a decision asks for."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gridburst.autoscaler.decision.snapshot import PoolHealth
from gridburst.budget.scopes import Scope
from gridburst.cluster.instances import Instance
from gridburst.cluster.reasons import PendingReason
from gridburst.common.billing import Payer
from gridburst.common.settings import Pool
from gridburst.common.states import ApprovalState, NodeState, Usefulness
from gridburst.common.units import Micros, Moment


@dataclass(frozen=True, slots=True)
class Transition:
    node: str
    to: NodeState
    reason: str
    failed_boot: bool = False
    lost: bool = False  # it had joined, and ended for no reason of ours or of the spot market


@dataclass(frozen=True, slots=True)
class Settlement:
    """Charge a node for running until this moment; if it has `ended`, free the rest."""

    node: str
    until: Moment
    ended: bool = False


@dataclass(frozen=True, slots=True)
class Lease:
    node: str
    until: Moment
    payer: Payer


@dataclass(frozen=True, slots=True)
class Launch:
    pool: Pool
    subnet: str
    resources: Mapping[str, str]  # for its execution host
    payer: Payer
    needed_until: Moment  # the lease that it boots with
    lease_until: Moment  # the same with headroom, which it learns once it has enrolled
    reason: str
    reservation: int | None = None


@dataclass(frozen=True, slots=True)
class OverrunRequest:
    """The one open request for more of a budget's money."""

    scope: Scope
    jobs: frozenset[int]
    amounts: Mapping[Moment, Micros]  # by budget period
    ceilings: Mapping[Moment, Micros]  # how far the jobs may take the budget, if approved
    buys: str

    @property
    def amount(self) -> Micros:
        return sum(self.amounts.values())


@dataclass(frozen=True, slots=True)
class CloseApproval:
    approval: int
    to: ApprovalState
    reason: str


@dataclass(frozen=True, slots=True)
class Review:
    """What has newly been learnt of nodes and pools. See `autoscaler.decision.health`."""

    usefulness: Mapping[str, Usefulness] = field(default_factory=dict)  # by node
    cordoned_because: Mapping[str, str] = field(default_factory=dict)  # by node
    health: Mapping[str, PoolHealth] = field(default_factory=dict)  # by pool


@dataclass(frozen=True, slots=True)
class Decision:
    settlements: tuple[Settlement, ...]
    transitions: tuple[Transition, ...]
    orphans: tuple[Instance, ...]  # ours by their tags, but in no record
    leases: tuple[Lease, ...]
    launches: tuple[Launch, ...]
    deferred: Mapping[str, int]  # by pool, the nodes that the next few ticks will launch
    replays: tuple[str, ...]  # nodes whose launch request is to be sent again, unchanged
    overruns: tuple[OverrunRequest, ...]
    closed_approvals: tuple[CloseApproval, ...]
    offered_at: Mapping[str, Moment]  # for the next snapshot
    spot_users: frozenset[str] | None  # who may use spot nodes; None to change nothing
    pending_reasons: Mapping[int, PendingReason]  # by waiting job
    notes: tuple[str, ...]  # why jobs have no slot, in a few sentences
    wake_at: Moment | None  # when something next falls due
    review: Review = field(default_factory=Review)
