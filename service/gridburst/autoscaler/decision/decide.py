"""The one function that says what a tick does."""

from gridburst.autoscaler.decision.actions import Decision
from gridburst.autoscaler.decision.admission import permits_by_node
from gridburst.autoscaler.decision.bars import guard_permits
from gridburst.autoscaler.decision.demand import find_demand
from gridburst.autoscaler.decision.headroom import add_headroom
from gridburst.autoscaler.decision.health import apply_review, review_health
from gridburst.autoscaler.decision.idle import busy_moments, keep_idle_nodes, launch_warm_nodes
from gridburst.autoscaler.decision.lifecycle import check_nodes
from gridburst.autoscaler.decision.provisioning import provision
from gridburst.autoscaler.decision.renewal import changed_leases, keep_booting_nodes, renew_leases
from gridburst.autoscaler.decision.reservations import honour_reservations
from gridburst.autoscaler.decision.scale_down import scale_down
from gridburst.autoscaler.decision.snapshot import Snapshot
from gridburst.autoscaler.decision.throttle import halt_if_unsafe, replays
from gridburst.autoscaler.decision.turnover import admit_successors
from gridburst.autoscaler.decision.unfunded import closings, request_overruns, told_truly
from gridburst.autoscaler.decision.unschedulable import Unschedulable
from gridburst.autoscaler.decision.wakeups import next_wake
from gridburst.budget.allocator import Allocator
from gridburst.budget.grants import Grants
from gridburst.budget.overruns import requests_for
from gridburst.cluster.reasons import summarise, with_risks
from gridburst.common.settings import Scaling, Settings

_NO_QUEUE = "The queue cannot be read: nothing is bought."


def decide(snapshot: Snapshot, settings: Settings) -> Decision:
    """Run the phases, which get money in their order. Only the allocator is ever changed."""
    settings = snapshot.as_measured(settings)
    scaling, backoff = settings.scaling, Unschedulable(snapshot, settings.scaling)
    checks = check_nodes(snapshot, scaling)
    review = review_health(snapshot, checks.transitions, backoff.in_the_cloud)
    snapshot = halt_if_unsafe(apply_review(snapshot, review), checks)

    allocator = _allocator(snapshot)
    settlements, booked, funded = renew_leases(snapshot, scaling, checks, allocator)
    reserved = honour_reservations(snapshot, settings, booked, allocator)
    demand = find_demand(snapshot, settings, backoff)
    bought = provision(snapshot, settings, demand, funded, reserved.launches, allocator)
    leases = keep_booting_nodes(snapshot, scaling, bought.leases, allocator)
    overruns = request_overruns(snapshot, bought.shortfalls, leases.values(), allocator)
    leases, next_up = admit_successors(snapshot, scaling, bought.waiting, leases, allocator)
    admitted, waiting = bought.admitted | next_up, bought.waiting
    leases, bars = guard_permits(snapshot, scaling, demand, waiting, admitted, leases, allocator)
    leases, warm = keep_idle_nodes(snapshot, scaling, leases, allocator)
    warming = launch_warm_nodes(snapshot, settings, demand, bought, reserved.launches, allocator)
    leases = add_headroom(snapshot, scaling, leases, allocator)
    retirements = scale_down(snapshot, scaling, leases.values())

    transitions = (*checks.transitions.values(), *retirements, *reserved.transitions)
    reasons = told_truly(demand.passed_over | bought.reasons, overruns)
    due = [*bought.due_at, *reserved.due_at]
    return Decision(
        settlements=settlements,
        transitions=transitions,
        orphans=checks.orphans,
        leases=changed_leases(leases.values()),
        launches=(*reserved.launches, *(n.launch(leases[n]) for n in bought.nodes), *warming),
        deferred=bought.deferred,
        replays=replays(snapshot, scaling, [*leases.values(), *booked]),
        overruns=overruns,
        closed_approvals=closings(snapshot, scaling, reasons, overruns),
        offered_at=backoff.remembering(bought.offered_local, bought.offered_nodes),
        permits=permits_by_node(leases.values()),
        bars=bars,
        busy_at=busy_moments(snapshot, leases.values()),
        warm=warm,
        at_risk=funded.at_risk,
        evictions=tuple(funded.evictions),
        pending_reasons=with_risks(reasons, funded.at_risk, snapshot.now),
        notes=summarise(reasons) if snapshot.queue else (_NO_QUEUE,),
        wake_at=next_wake(snapshot, scaling, leases.values(), transitions, due),
        review=review,
    )


def decide_leases(snapshot: Snapshot, scaling: Scaling) -> Decision:
    """Run only the phases that renew leases and retire nodes, and let no waiting job start.

    This is the fallback for when `decide` fails, or has to wait for Grid Engine.
    """
    checks, allocator = check_nodes(snapshot, scaling), _allocator(snapshot)
    settlements, _, funded = renew_leases(snapshot, scaling, checks, allocator)
    leases = keep_booting_nodes(snapshot, scaling, funded.leases, allocator)
    overruns = requests_for(funded.shortfalls, allocator)
    leases = add_headroom(snapshot, scaling, leases, allocator)
    joined = [lease for lease in leases.values() if lease.has_joined]
    transitions = (*checks.transitions.values(), *scale_down(snapshot, scaling, joined))
    return Decision(
        settlements=settlements,
        transitions=transitions,
        orphans=checks.orphans,
        leases=changed_leases(leases.values()),
        overruns=overruns,
        at_risk=funded.at_risk,
        evictions=tuple(funded.evictions),
        wake_at=next_wake(snapshot, scaling, leases.values(), transitions, []),
    )


def _allocator(snapshot: Snapshot) -> Allocator:
    return Allocator(snapshot.balances, Grants(snapshot.approvals, snapshot.now), snapshot.now)
