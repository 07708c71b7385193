"""What a decision asks for."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gridburst.autoscaler.decision.snapshot import PoolHealth
from gridburst.budget.overruns import CloseApproval, OverrunRequest
from gridburst.cluster.instances import Instance
from gridburst.cluster.permits import Permit
from gridburst.cluster.reasons import PendingReason
from gridburst.common.billing import Payer, Shares
from gridburst.common.pools import Pool
from gridburst.common.states import NodeState, Usefulness
from gridburst.common.units import Moment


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
    users: Mapping[Payer, int] = field(default_factory=dict)  # who pays, in proportion


@dataclass(frozen=True, slots=True)
class Lease:
    node: str
    until: Moment
    shares: Shares


@dataclass(frozen=True, slots=True)
class Eviction:
    """Take a job off a node that goes on running."""

    node: str
    job: int
    reason: str


@dataclass(frozen=True, slots=True)
class Bars:
    """The waiting jobs to bar from every node, to let in again, and to keep off scarce pools."""

    add: frozenset[int] = frozenset()
    lift: frozenset[int] = frozenset()
    ordinary: Mapping[int, bool] = field(default_factory=dict)  # by job, where that changes


@dataclass(frozen=True, slots=True)
class Launch:
    pool: Pool
    subnet: str
    resources: Mapping[str, str]  # for its execution host
    payer: Payer  # that it is bought for
    shares: Shares
    needed_until: Moment  # the lease that it boots with
    lease_until: Moment  # the same with headroom, which it learns once it has enrolled
    reason: str
    reservation: int | None = None
    permits: tuple[Permit, ...] = ()


@dataclass(frozen=True, slots=True)
class Review:
    """What a tick has learnt about nodes and pools. See `health`."""

    usefulness: Mapping[str, Usefulness] = field(default_factory=dict)  # by node
    cordoned_because: Mapping[str, str] = field(default_factory=dict)  # by node
    health: Mapping[str, PoolHealth] = field(default_factory=dict)  # by pool


@dataclass(frozen=True, slots=True)
class Decision:
    settlements: tuple[Settlement, ...]
    transitions: tuple[Transition, ...]
    orphans: tuple[Instance, ...]  # ours by their tags, but in no record
    leases: tuple[Lease, ...]
    launches: tuple[Launch, ...] = ()
    deferred: Mapping[str, int] = field(default_factory=dict)  # launches for later ticks, by pool
    replays: tuple[str, ...] = ()  # nodes for which a launch call is worth sending again
    overruns: tuple[OverrunRequest, ...] = ()
    closed_approvals: tuple[CloseApproval, ...] = ()
    offered_at: Mapping[str, Moment] = field(default_factory=dict)  # for the next snapshot
    permits: Mapping[str, tuple[Permit, ...]] = field(default_factory=dict)  # by node
    bars: Bars = Bars()
    busy_at: Mapping[str, Moment] = field(default_factory=dict)  # by node, where it changes
    warm: frozenset[str] = frozenset()  # the nodes that are idle at the site's cost
    at_risk: Mapping[Payer, Moment] = field(default_factory=dict)  # when each would be stopped
    evictions: tuple[Eviction, ...] = ()
    pending_reasons: Mapping[int, PendingReason] = field(default_factory=dict)  # by waiting job
    notes: tuple[str, ...] = ()  # why jobs have no slot, in a few sentences
    wake_at: Moment | None = None  # when something next falls due
    review: Review = field(default_factory=Review)
