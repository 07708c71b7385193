"""The one function that says what a tick does."""

from dataclasses import replace

from gridburst.autoscaler.decision import health, lifecycle, scale_down
from gridburst.autoscaler.decision.actions import (
    CloseApproval,
    Decision,
    Lease,
    OverrunRequest,
    Transition,
)
from gridburst.autoscaler.decision.capacity import closures, free_rooms
from gridburst.autoscaler.decision.demand import demands
from gridburst.autoscaler.decision.leases import DraftLease, Leases
from gridburst.autoscaler.decision.offerings import Offerings
from gridburst.autoscaler.decision.provisioning import Purchases
from gridburst.autoscaler.decision.reservations import Bookings
from gridburst.autoscaler.decision.snapshot import Approval, Node, Snapshot
from gridburst.autoscaler.decision.unschedulable import Unschedulable
from gridburst.budget.allocator import Allocator, Claim
from gridburst.cluster.host_types import pool_host_types
from gridburst.cluster.instances import Instance
from gridburst.cluster.matching import Matcher
from gridburst.cluster.queue import Queue
from gridburst.cluster.reasons import AT_TASK_LIMIT, PLANNED, summarise
from gridburst.cluster.spot import spot_users
from gridburst.common.settings import Scaling, Settings
from gridburst.common.states import ARRIVING, SERVING, ApprovalState, NodeState
from gridburst.common.units import Moment


def decide(snapshot: Snapshot, settings: Settings) -> Decision:
    """Bookings have their money. The rest goes to running jobs, to launches, then to headroom."""
    scaling = settings.scaling
    fates, orphans = _fates(snapshot, scaling)
    if orphans:
        snapshot = replace(snapshot, halted_because="an unrecorded instance was found")
    elif not snapshot.halted_because and any(
        f.transition and f.transition.failed_boot for f in fates
    ):
        snapshot = replace(snapshot, halted_because="a node has just failed to join")
    declines = Unschedulable(snapshot, scaling)
    moved = {fate.transition.node: fate.transition for fate in fates if fate.transition}
    review = health.review(snapshot, moved, declines.in_the_cloud)
    snapshot = health.reviewed(snapshot, review)

    allocator = Allocator(snapshot.balances, _answered(snapshot))
    leases = Leases(snapshot, scaling, allocator)
    fleet = _open_fleet(snapshot, fates, allocator, leases)
    reservations = Bookings(snapshot, scaling, allocator)
    booked = reservations.take_from(fleet)
    leases.renew(fleet.values())

    queue = snapshot.queue or Queue()
    host_types = pool_host_types(
        settings.priced_pools(snapshot.prices), queue.config, settings.grid
    )
    shop = Offerings(snapshot, settings.cloud)
    booked_launches = reservations.launches(host_types, shop)
    has_spot = snapshot.queue and any(pool.spot for pool in settings.pools)
    on_spot = spot_users(queue) if has_spot else None
    matcher = Matcher(
        queue, host_types, settings.local_only, on_spot or frozenset(), settings.grid.queues
    )
    waiting, passed_over = demands(queue, matcher, declines)
    closed = closures(fleet, host_types, waiting, leases)
    open_fleet = {node: lease for node, lease in fleet.items() if not closed[node]}
    supply = free_rooms(snapshot, open_fleet if waiting else {}, host_types, matcher, settings.grid)
    purchases = Purchases(snapshot, settings, allocator, leases, matcher, supply, shop)
    purchases.provide_for(waiting)
    leases.keep_arrivals_alive(fleet.values())

    orders, deferred = purchases.orders, purchases.deferred
    drafts = [*fleet.values(), *(order.lease for order in orders)]
    for target in snapshot.targets.values():
        allocator.want_in_all(
            target.payer, snapshot.now, target.needs, [each.claim for each in drafts]
        )
    asks = allocator.asks()
    leases.add_headroom(drafts)

    standings = (
        scale_down.standing(lease, node, closed[node], snapshot, scaling)
        if node.state in SERVING
        else scale_down.cancellation(lease, node, snapshot)
        for node, lease in fleet.items()
    )
    transitions = tuple(
        filter(
            None, [*(fate.transition for fate in fates), *standings, *reservations.transitions()]
        )
    )
    pending_reasons = passed_over | purchases.pending_reasons
    pending_reasons |= {
        job: PLANNED for job in snapshot.targets if pending_reasons.get(job) is AT_TASK_LIMIT
    }
    notes = summarise(pending_reasons)
    due = [purchases.next_due or 0, *reservations.due_moments()]
    return Decision(
        settlements=tuple(fate.settle for fate in fates),
        transitions=transitions,
        orphans=orphans,
        leases=_changed_leases(fleet),
        launches=(*booked_launches, *(order.launch() for order in orders)),
        deferred=deferred,
        replays=_replays(snapshot, fleet | booked, scaling),
        overruns=asks,
        closed_approvals=_closed_approvals(snapshot, asks),
        offered_at=declines.remembering(purchases.offered_local, purchases.offered_nodes),
        spot_users=on_spot,
        pending_reasons=pending_reasons,
        notes=notes if snapshot.queue else ("The queue cannot be read: nothing is bought.",),
        wake_at=_wake_at(snapshot, scaling, drafts, transitions, due, purchases.is_impatient),
        review=review,
    )


def decide_leases(snapshot: Snapshot, scaling: Scaling) -> Decision:
    """Renew and end leases, and retire idle nodes, without a look at the jobs that wait.

    It is what remains when `decide` fails, or has to wait for Grid Engine.
    """
    fates, orphans = _fates(snapshot, scaling)
    allocator = Allocator(snapshot.balances, _answered(snapshot))
    leases = Leases(snapshot, scaling, allocator)
    fleet = _open_fleet(snapshot, fates, allocator, leases)
    Bookings(snapshot, scaling, allocator).take_from(fleet)
    leases.renew(fleet.values())
    leases.keep_arrivals_alive(fleet.values())
    asks = allocator.asks() if snapshot.queue else ()
    leases.add_headroom(fleet.values())
    standings = (
        scale_down.standing(lease, node, node.cordoned_because, snapshot, scaling)
        for node, lease in fleet.items()
        if node.state in SERVING
    )
    transitions = tuple(filter(None, [*(fate.transition for fate in fates), *standings]))
    return Decision(
        settlements=tuple(fate.settle for fate in fates),
        transitions=transitions,
        orphans=orphans,
        leases=_changed_leases(fleet),
        launches=(),
        deferred={},
        replays=(),
        overruns=asks,
        closed_approvals=(),
        offered_at={},
        spot_users=None,
        pending_reasons={},
        notes=(),
        wake_at=_wake_at(snapshot, scaling, list(fleet.values()), transitions, [], deferring=False),
    )


def _fates(
    snapshot: Snapshot, scaling: Scaling
) -> tuple[list[lifecycle.Fate], tuple[Instance, ...]]:
    """Each node's, and the instances that belong to none."""
    instances, orphans = lifecycle.match_instances(snapshot)
    nodes = snapshot.nodes
    return [lifecycle.fate(n, instances.get(n.id), snapshot, scaling) for n in nodes], orphans


def _open_fleet(
    snapshot: Snapshot, fates: list[lifecycle.Fate], allocator: Allocator, leases: Leases
) -> dict[Node, DraftLease]:
    """Count what every node has cost and holds; return those that stay, as their fate left them."""
    fleet = {}
    for node, fate in zip(snapshot.nodes, fates, strict=True):
        settled_until = max(node.settled_until, fate.settle.until)
        allocator.commit(Claim(node.meter, node.payer, node.settled_until, settled_until))
        moved = replace(node, state=fate.transition.to) if fate.transition else node
        if moved.state in ARRIVING | SERVING:
            fleet[moved] = leases.open(moved, settled_until)
        elif not fate.settle.ended:
            allocator.commit(Claim(node.meter, node.payer, settled_until, 0, node.held_until))
    return fleet


def _changed_leases(fleet: dict[Node, DraftLease]) -> tuple[Lease, ...]:
    """Shortened leases come first, since they free the money for the longer ones."""
    nodes = sorted(fleet, key=lambda node: fleet[node].granted.until > node.lease_until)
    return tuple(
        Lease(node.id, claim.until, claim.payer)
        for node in nodes
        if ((claim := fleet[node].granted).until, claim.payer) != (node.lease_until, node.payer)
    )


def _replays(
    snapshot: Snapshot, fleet: dict[Node, DraftLease], scaling: Scaling
) -> tuple[str, ...]:
    """A replay launches if the first call never arrived, so it must still be worth having."""
    if snapshot.instances is None or snapshot.halted_because:
        return ()
    return tuple(
        node.id
        for node, lease in fleet.items()
        if node.state is NodeState.LAUNCHING
        and lease.wanted
        and (node.pool, node.subnet) not in snapshot.backed_off
        and snapshot.now + scaling.boot_time + scaling.closing_seconds < node.told_until
        and snapshot.now < node.meter.started_at + scaling.join_deadline - scaling.boot_time
    )


def _answered(snapshot: Snapshot) -> tuple[Approval, ...]:
    """The approvals, with those that expire at this tick already counted as refusals."""
    return tuple(
        replace(approval, state=ApprovalState.EXPIRED)
        if approval.state is ApprovalState.PENDING and approval.expires_at <= snapshot.now
        else approval
        for approval in snapshot.approvals
    )


def _closed_approvals(
    snapshot: Snapshot, asks: tuple[OverrunRequest, ...]
) -> tuple[CloseApproval, ...]:
    asked = {ask.scope for ask in asks}
    buying = None not in (snapshot.queue, snapshot.instances) and not snapshot.halted_because
    closed = []
    for approval in snapshot.approvals:
        if approval.state is not ApprovalState.PENDING:
            continue
        if approval.expires_at <= snapshot.now:
            closed.append(CloseApproval(approval.id, ApprovalState.EXPIRED, "nobody answered"))
        elif buying and approval.scope not in asked:
            reason = "its jobs no longer need the money"
            closed.append(CloseApproval(approval.id, ApprovalState.WITHDRAWN, reason))
    return tuple(closed)


def _wake_at(
    snapshot: Snapshot,
    scaling: Scaling,
    leases: list[DraftLease],
    transitions: tuple[Transition, ...],
    also_due: list[Moment],
    deferring: bool,
) -> Moment | None:
    now = snapshot.now
    moments = [due for each in leases for due in scale_down.due_moments(each, now, scaling)]
    moments += also_due
    states = {node.id: node.state for node in snapshot.nodes} | {m.node: m.to for m in transitions}
    leaving = {NodeState.RETIRING, NodeState.TERMINATING} & set(states.values())
    recalling = any(each.claim != each.granted for each in leases)
    if leaving or recalling or deferring:
        moments.append(now + min(scale_down.CONFIRM_SECONDS, scaling.closing_seconds))
    return min((moment for moment in moments if moment > now), default=None)
