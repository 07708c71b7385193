"""The one function that says what a tick does."""

from dataclasses import replace

from gridburst.core import health, lifecycle, retirement
from gridburst.core.actions import Ask, CloseApproval, Decision, Lease, Move
from gridburst.core.bookings import Bookings
from gridburst.core.declines import Declines
from gridburst.core.demand import demands
from gridburst.core.leases import Leases, Tenancy
from gridburst.core.needs import Matcher
from gridburst.core.platforms import pool_platforms
from gridburst.core.purchases import Purchases
from gridburst.core.purse import Claim, Purse
from gridburst.core.queue import Queue
from gridburst.core.settings import Scaling, Settings
from gridburst.core.shop import Shop
from gridburst.core.snapshot import Approval, Instance, Node, Snapshot
from gridburst.core.spot import spot_users
from gridburst.core.states import ARRIVING, SERVING, ApprovalState, NodeState
from gridburst.core.supply import closures, free_rooms
from gridburst.core.units import Moment
from gridburst.core.verdicts import AT_TASK_LIMIT, PLANNED, summarise


def decide(snapshot: Snapshot, settings: Settings) -> Decision:
    """Bookings have their money. The rest goes to running jobs, to launches, then to headroom."""
    scaling = settings.scaling
    fates, strays = _fates(snapshot, scaling)
    if strays:
        snapshot = replace(snapshot, halted_because="an unrecorded instance was found")
    elif not snapshot.halted_because and any(f.move and f.move.failed_boot for f in fates):
        snapshot = replace(snapshot, halted_because="a node has just failed to join")
    declines = Declines(snapshot, scaling)
    moved = {fate.move.node: fate.move for fate in fates if fate.move}
    review = health.review(snapshot, moved, declines.in_the_cloud)
    snapshot = health.reviewed(snapshot, review)

    purse = Purse(snapshot.books, _answered(snapshot))
    leases = Leases(snapshot, scaling, purse)
    fleet = _open_fleet(snapshot, fates, purse, leases)
    bookings = Bookings(snapshot, scaling, purse)
    booked = bookings.take_from(fleet)
    leases.renew(fleet.values())

    queue = snapshot.queue or Queue()
    platforms = pool_platforms(settings.priced_pools(snapshot.prices), queue.rules, settings.grid)
    shop = Shop(snapshot, settings.cloud)
    booked_launches = bookings.launches(platforms, shop)
    has_spot = snapshot.queue and any(pool.spot for pool in settings.pools)
    on_spot = spot_users(queue) if has_spot else None
    matcher = Matcher(
        queue, platforms, settings.local_only, on_spot or frozenset(), settings.grid.queues
    )
    waiting, passed_over = demands(queue, matcher, declines)
    closed = closures(fleet, platforms, waiting, leases)
    open_fleet = {node: tenancy for node, tenancy in fleet.items() if not closed[node]}
    supply = free_rooms(snapshot, open_fleet if waiting else {}, platforms, matcher, settings.grid)
    purchases = Purchases(snapshot, settings, purse, leases, matcher, supply, shop)
    purchases.provide_for(waiting)
    leases.keep_arrivals_alive(fleet.values())

    orders, deferred = purchases.orders, purchases.deferred
    tenancies = [*fleet.values(), *(order.tenancy for order in orders)]
    for pledge in snapshot.pledges.values():
        purse.want_in_all(
            pledge.payer, snapshot.now, pledge.needs, [each.claim for each in tenancies]
        )
    asks = purse.asks()
    leases.add_headroom(tenancies)

    standings = (
        retirement.standing(tenancy, node, closed[node], snapshot, scaling)
        if node.state in SERVING
        else retirement.cancellation(tenancy, node, snapshot)
        for node, tenancy in fleet.items()
    )
    moves = tuple(filter(None, [*(fate.move for fate in fates), *standings, *bookings.moves()]))
    verdicts = passed_over | purchases.verdicts
    verdicts |= {job: PLANNED for job in snapshot.pledges if verdicts.get(job) is AT_TASK_LIMIT}
    notes = summarise(verdicts)
    due = [purchases.next_due or 0, *bookings.due_moments()]
    return Decision(
        settlements=tuple(fate.settle for fate in fates),
        moves=moves,
        strays=strays,
        leases=_changed_leases(fleet),
        launches=(*booked_launches, *(order.launch() for order in orders)),
        deferred=deferred,
        replays=_replays(snapshot, fleet | booked, scaling),
        asks=asks,
        closed_approvals=_closed_approvals(snapshot, asks),
        offered_at=declines.remembering(purchases.offered_local, purchases.offered_nodes),
        spot_users=on_spot,
        verdicts=verdicts,
        notes=notes if snapshot.queue else ("The queue cannot be read: nothing is bought.",),
        wake_at=_wake_at(snapshot, scaling, tenancies, moves, due, purchases.is_impatient),
        review=review,
    )


def decide_leases(snapshot: Snapshot, scaling: Scaling) -> Decision:
    """Renew and end leases, and retire idle nodes, without a look at the jobs that wait.

    It is what remains when `decide` fails, or has to wait for Grid Engine.
    """
    fates, strays = _fates(snapshot, scaling)
    purse = Purse(snapshot.books, _answered(snapshot))
    leases = Leases(snapshot, scaling, purse)
    fleet = _open_fleet(snapshot, fates, purse, leases)
    Bookings(snapshot, scaling, purse).take_from(fleet)
    leases.renew(fleet.values())
    leases.keep_arrivals_alive(fleet.values())
    asks = purse.asks() if snapshot.queue else ()
    leases.add_headroom(fleet.values())
    standings = (
        retirement.standing(tenancy, node, node.closed_because, snapshot, scaling)
        for node, tenancy in fleet.items()
        if node.state in SERVING
    )
    moves = tuple(filter(None, [*(fate.move for fate in fates), *standings]))
    return Decision(
        settlements=tuple(fate.settle for fate in fates),
        moves=moves,
        strays=strays,
        leases=_changed_leases(fleet),
        launches=(),
        deferred={},
        replays=(),
        asks=asks,
        closed_approvals=(),
        offered_at={},
        spot_users=None,
        verdicts={},
        notes=(),
        wake_at=_wake_at(snapshot, scaling, list(fleet.values()), moves, [], deferring=False),
    )


def _fates(
    snapshot: Snapshot, scaling: Scaling
) -> tuple[list[lifecycle.Fate], tuple[Instance, ...]]:
    """Each node's, and the instances that belong to none."""
    instances, strays = lifecycle.match_instances(snapshot)
    nodes = snapshot.nodes
    return [lifecycle.fate(n, instances.get(n.id), snapshot, scaling) for n in nodes], strays


def _open_fleet(
    snapshot: Snapshot, fates: list[lifecycle.Fate], purse: Purse, leases: Leases
) -> dict[Node, Tenancy]:
    """Count what every node has cost and holds; return those that stay, as their fate left them."""
    fleet = {}
    for node, fate in zip(snapshot.nodes, fates, strict=True):
        settled_until = max(node.settled_until, fate.settle.until)
        purse.commit(Claim(node.meter, node.payer, node.settled_until, settled_until))
        moved = replace(node, state=fate.move.to) if fate.move else node
        if moved.state in ARRIVING | SERVING:
            fleet[moved] = leases.open(moved, settled_until)
        elif not fate.settle.ended:
            purse.commit(Claim(node.meter, node.payer, settled_until, 0, node.held_until))
    return fleet


def _changed_leases(fleet: dict[Node, Tenancy]) -> tuple[Lease, ...]:
    """Shortened leases come first, since they free the money for the longer ones."""
    nodes = sorted(fleet, key=lambda node: fleet[node].granted.until > node.lease_until)
    return tuple(
        Lease(node.id, claim.until, claim.payer)
        for node in nodes
        if ((claim := fleet[node].granted).until, claim.payer) != (node.lease_until, node.payer)
    )


def _replays(snapshot: Snapshot, fleet: dict[Node, Tenancy], scaling: Scaling) -> tuple[str, ...]:
    """A replay launches if the first call never arrived, so it must still be worth having."""
    if snapshot.instances is None or snapshot.halted_because:
        return ()
    return tuple(
        node.id
        for node, tenancy in fleet.items()
        if node.state is NodeState.LAUNCHING
        and tenancy.wanted
        and (node.pool, node.subnet) not in snapshot.resting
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


def _closed_approvals(snapshot: Snapshot, asks: tuple[Ask, ...]) -> tuple[CloseApproval, ...]:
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
    tenancies: list[Tenancy],
    moves: tuple[Move, ...],
    also_due: list[Moment],
    deferring: bool,
) -> Moment | None:
    now = snapshot.now
    moments = [due for each in tenancies for due in retirement.due_moments(each, now, scaling)]
    moments += also_due
    states = {node.id: node.state for node in snapshot.nodes} | {m.node: m.to for m in moves}
    leaving = {NodeState.RETIRING, NodeState.TERMINATING} & set(states.values())
    recalling = any(each.claim != each.granted for each in tenancies)
    if leaving or recalling or deferring:
        moments.append(now + min(retirement.CONFIRM_SECONDS, scaling.closing_seconds))
    return min((moment for moment in moments if moment > now), default=None)
