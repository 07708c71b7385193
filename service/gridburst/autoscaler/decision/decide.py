"""The one function that says what a tick does."""

from gridburst.autoscaler.decision.actions import Decision
from gridburst.autoscaler.decision.admission import halt_if_unsafe, replays
from gridburst.autoscaler.decision.capacity import find_cordons
from gridburst.autoscaler.decision.demand import find_demand
from gridburst.autoscaler.decision.health import apply_review, review_health
from gridburst.autoscaler.decision.lifecycle import check_nodes
from gridburst.autoscaler.decision.provisioning import provision
from gridburst.autoscaler.decision.renewal import (
    add_headroom,
    changed_leases,
    keep_booting_nodes,
    renew_leases,
)
from gridburst.autoscaler.decision.reservations import honour_reservations
from gridburst.autoscaler.decision.scale_down import scale_down
from gridburst.autoscaler.decision.snapshot import Snapshot
from gridburst.autoscaler.decision.unfunded import request_overruns
from gridburst.autoscaler.decision.unschedulable import Unschedulable
from gridburst.autoscaler.decision.wakeups import next_wake
from gridburst.budget.allocator import Allocator
from gridburst.budget.grants import Grants
from gridburst.budget.overruns import close_approvals, requests_for
from gridburst.cluster.reasons import summarise
from gridburst.common.settings import Scaling, Settings

_NO_QUEUE = "The queue cannot be read: nothing is bought."


def decide(snapshot: Snapshot, settings: Settings) -> Decision:
    """Run the phases in turn. Each returns a value, and only the allocator is changed.

    Money goes to the phases in their order: running jobs, reservations, new nodes, headroom.
    """
    scaling, backoff = settings.scaling, Unschedulable(snapshot, settings.scaling)
    checks = check_nodes(snapshot, scaling)
    review = review_health(snapshot, checks.transitions, backoff.in_the_cloud)
    snapshot = halt_if_unsafe(apply_review(snapshot, review), checks)

    allocator = Allocator(snapshot.balances, Grants(snapshot.approvals, snapshot.now))
    renewal = renew_leases(snapshot, scaling, checks, allocator)
    reserved = honour_reservations(snapshot, settings, renewal.reserved, allocator)
    demand = find_demand(snapshot, settings, backoff)
    cordons = find_cordons(snapshot, scaling, renewal.leases, demand, allocator)
    bought = provision(snapshot, settings, demand, renewal, cordons, reserved.launches, allocator)
    leases = keep_booting_nodes(snapshot, scaling, bought.leases, allocator)
    overruns = request_overruns(snapshot, bought.shortfalls, leases.values(), allocator)
    leases = add_headroom(snapshot, scaling, leases, allocator)
    retirements = scale_down(snapshot, scaling, leases.values(), cordons)

    transitions = (*checks.transitions.values(), *retirements, *reserved.transitions)
    reasons, due = demand.passed_over | bought.reasons, [*bought.due_at, *reserved.due_at]
    needed = overruns if snapshot.may_buy else None
    return Decision(
        settlements=tuple(checks.settlements.values()),
        transitions=transitions,
        orphans=checks.orphans,
        leases=changed_leases(leases.values()),
        launches=(*reserved.launches, *(node.launch(leases[node]) for node in bought.nodes)),
        deferred=bought.deferred,
        replays=replays(snapshot, scaling, [*leases.values(), *renewal.reserved]),
        overruns=overruns,
        closed_approvals=close_approvals(snapshot.approvals, needed, snapshot.now),
        offered_at=backoff.remembering(bought.offered_local, bought.offered_nodes),
        spot_users=demand.spot_users,
        pending_reasons=reasons,
        notes=summarise(reasons) if snapshot.queue else (_NO_QUEUE,),
        wake_at=next_wake(snapshot, scaling, leases.values(), transitions, due),
        review=review,
    )


def decide_leases(snapshot: Snapshot, scaling: Scaling) -> Decision:
    """Run only the phases that renew leases and retire nodes, and ignore the jobs that wait.

    This is the fallback for when `decide` fails, or has to wait for Grid Engine.
    """
    checks = check_nodes(snapshot, scaling)
    allocator = Allocator(snapshot.balances, Grants(snapshot.approvals, snapshot.now))
    renewal = renew_leases(snapshot, scaling, checks, allocator)
    leases = keep_booting_nodes(snapshot, scaling, renewal.leases, allocator)
    overruns = requests_for(renewal.shortfalls, allocator) if snapshot.queue else ()
    leases = add_headroom(snapshot, scaling, leases, allocator)
    joined = [lease for lease in leases.values() if lease.has_joined]
    transitions = (*checks.transitions.values(), *scale_down(snapshot, scaling, joined, {}))
    return Decision(
        settlements=tuple(checks.settlements.values()),
        transitions=transitions,
        orphans=checks.orphans,
        leases=changed_leases(leases.values()),
        overruns=overruns,
        wake_at=next_wake(snapshot, scaling, leases.values(), transitions, []),
    )
