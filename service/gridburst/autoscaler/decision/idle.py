"""Keep nodes that no job needs: for a while after their last job, or warm by the pool's schedule.

They have only the money that running and waiting jobs leave, and nobody is ever asked for more.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from gridburst.autoscaler.decision.actions import Launch
from gridburst.autoscaler.decision.demand import Demand
from gridburst.autoscaler.decision.leases import DraftLease, LeaseSizer, with_share
from gridburst.autoscaler.decision.offerings import Offerings
from gridburst.autoscaler.decision.provisioning import Provisioning
from gridburst.autoscaler.decision.snapshot import Node, Snapshot
from gridburst.autoscaler.decision.throttle import Throttle
from gridburst.budget.allocator import Allocator, Funding, Use
from gridburst.budget.scopes import Scope
from gridburst.common.billing import NOBODY, Payer
from gridburst.common.settings import Scaling, Settings
from gridburst.common.states import NodeState
from gridburst.common.units import Moment

Key = TypeVar("Key")


class Kept(NamedTuple, Generic[Key]):
    leases: dict[Key, DraftLease]
    warm: frozenset[str]  # the nodes that are idle at the site's cost


def keep_idle_nodes(
    snapshot: Snapshot, scaling: Scaling, leases: Mapping[Key, DraftLease], allocator: Allocator
) -> Kept[Key]:
    """Fund, until the next tick, each idle node that is kept warm or may soon have more work."""
    kept, warm, sizer = dict(leases), set[str](), LeaseSizer(snapshot, scaling)
    lacking = Counter(snapshot.warm)
    may_keep = snapshot.may_buy and (lacking or scaling.idle_seconds)
    for key in sorted(leases, key=lambda key: not leases[key].wanted) if may_keep else ():
        if not (node := (lease := leases[key]).node) or node.cordoned_because:
            continue
        is_warm = lacking[node.pool] > 0
        if not lease.wanted:
            payer = NOBODY if is_warm else _payer_of_wait(lease, node, snapshot, scaling)
            if not payer or not (is_warm or allocator.is_ample(payer)):
                continue
            extension = [(lease.claim, until := sizer.for_next_tick(lease))]
            if allocator.funding(extension, payer, Use.STARTING) is not Funding.NOW:
                continue
            funding = allocator.allocate(extension, payer, Use.STARTING)
            lease = with_share(lease, until, payer, funding, allocator)
            warm |= {node.id} if is_warm else set()
        kept[key] = lease._replace(is_kept=is_warm or not lease.wanted)
        lacking[node.pool] -= 1
    return Kept(kept, frozenset(warm))


def launch_warm_nodes(
    snapshot: Snapshot,
    settings: Settings,
    demand: Demand,
    bought: Provisioning,
    reserved: Sequence[Launch],
    allocator: Allocator,
) -> list[Launch]:
    """Launch the nodes that a pool lacks of its warm ones, beside those bought for jobs."""
    if not (lacking := Counter(snapshot.warm)) or bought.shortfalls:
        return []
    ordered = [node.launch(bought.leases[node]) for node in bought.nodes]
    launched = [*reserved, *ordered]
    lacking.subtract(each.pool.name for each in ordered)
    lacking.subtract(
        node.pool for node in snapshot.nodes if not (node.ended_at or node.reservation)
    )
    offerings, launches = Offerings(snapshot, settings, launched), list[Launch]()
    sizer, throttle = LeaseSizer(snapshot, settings.scaling), Throttle(snapshot, settings.scaling)
    for host_type in (each for each in demand.matcher.pools if each.pool.price_per_hour):
        lease = DraftLease.of_new_node((pool := host_type.pool).meter(snapshot.now))
        extension = [(lease.claim, until := sizer.for_waiting_task(lease, 0).full)]
        for _ in range(lacking[pool.name]):
            subnet, count = offerings.subnet_for(pool, 1), len(launched) + len(launches)
            is_probing = snapshot.failed_boots and count
            if (
                subnet is None
                or throttle.refusal(is_due=True)
                or is_probing
                or count >= snapshot.launch_limit
            ):
                break
            if allocator.funding(extension, NOBODY, Use.STARTING) is not Funding.NOW:
                break
            allocator.allocate(extension, NOBODY, Use.STARTING)
            offerings.take(pool, subnet, 1)
            terms = NOBODY, dict[Payer, Moment](), until, until
            launches.append(Launch(pool, subnet, host_type.values, *terms, "it is to be kept warm"))
    return launches


def busy_moments(snapshot: Snapshot, leases: Collection[DraftLease]) -> dict[str, Moment]:
    """Return the next snapshot's `busy_at`, which is 0 where no more work is to be waited for."""
    return {
        lease.node.id: 0 if _has_no_room(lease, snapshot) else snapshot.now
        for lease in leases
        if lease.node and lease.wanted
    }


def _payer_of_wait(
    lease: DraftLease, node: Node, snapshot: Snapshot, scaling: Scaling
) -> Payer | None:
    """Return one of the node's last jobs to vouch for its wait for more work, if it is to wait."""
    if not (scaling.idle_seconds and node.meter.per_second and node.state is NodeState.READY):
        return None
    # Its last job ended at some moment in the interval after that.
    busy_at = node.meter.started_at if node.busy_at is None else node.busy_at
    is_over = snapshot.now >= busy_at + scaling.interval + scaling.idle_seconds
    return (
        None if is_over or _has_no_room(lease, snapshot) else next(iter(lease.claim.shares), None)
    )


def _has_no_room(lease: DraftLease, snapshot: Snapshot) -> bool:
    """Whether a payer has a plan's quote or a cap of its own, which leave nothing for idle time."""
    jobs, caps = (payer.job for payer in lease.claim.shares), snapshot.balances.caps
    return any(job in snapshot.targets or Scope.of("job", job) in caps for job in jobs)
