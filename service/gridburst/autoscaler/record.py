"""Write a decision down, in one transaction, before any of it is carried out."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from sqlalchemy.orm import Session

from gridburst.autoscaler import halts, intents, timings
from gridburst.autoscaler.decision.actions import Decision, Review, Transition
from gridburst.autoscaler.decision.health import is_stopped
from gridburst.autoscaler.decision.lifecycle import match_instances
from gridburst.autoscaler.decision.snapshot import Snapshot
from gridburst.autoscaler.extensions import Extension
from gridburst.autoscaler.halts import BREAKER_FAILURES
from gridburst.budget import approvals, traffic
from gridburst.budget.ledger import Ledger
from gridburst.cluster.configuration import host_name
from gridburst.cluster.instances import Instance, Power
from gridburst.cluster.permits import Permit
from gridburst.common.alarms import Alarms
from gridburst.common.billing import NOBODY
from gridburst.common.errors import Conflict, Unavailable
from gridburst.common.pools import Pool
from gridburst.common.settings import Budget, Settings
from gridburst.common.states import ApprovalState, NodeState
from gridburst.common.units import Moment
from gridburst.notify import outbox
from gridburst.site import Site
from gridburst.store import events
from gridburst.store.database import live_nodes, site_row
from gridburst.store.tables import ApprovalRow, NodeRow

ORPHAN = (
    "EC2 has an instance of ours that the database does not know, so past spending may be "
    "missing too; compare `gridburst budget` with AWS's bill, then `gridburst resume`"
)
REFUSED = (
    "The ledger refused money that the tick had counted on, so a lease or a launch was not "
    "granted. If this lasts, it is a bug."
)


class Recorded(NamedTuple):
    calls: Sequence[Sequence[str]]  # the nodes of each call to make to EC2
    permits: Mapping[str, Sequence[Permit]]  # by node, where the ledger has granted their money


def record(
    site: Site,
    extensions: Sequence[Extension],
    snapshot: Snapshot,
    decision: Decision,
    epoch: int | None,
    alarms: Alarms,
) -> Recorded:
    """Store the decision, and return what is now to be done."""
    if epoch is None:
        raise Unavailable(f"Nothing can be recorded. {alarms.messages[0]}")
    makings, now = intents.look_up(site, decision.launches, alarms), snapshot.now
    with site.database.write() as session:
        if site_row(session).epoch != epoch:
            raise Conflict("Another controller has taken over, so this tick was dropped.")
        rows = {row.id: row for row in live_nodes(session)}
        ledger = Ledger(session, site.settings.budget, now)

        for node, instance in match_instances(snapshot)[0].items():
            identify(rows[node], instance)
        for settle in decision.settlements:
            ledger.settle(rows[settle.node], settle.until, settle.ended, settle.users)
        traffic.count(
            session, site.settings, [(rows[s.node], s.users) for s in decision.settlements], now
        )
        for node, busy_at in decision.busy_at.items():
            rows[node].busy_at = busy_at
        # The keeper may have ended a lease since the snapshot.
        seen = {node.id for node in snapshot.nodes if rows[node.id].state is node.state}
        for transition in decision.transitions:
            if transition.node in seen:
                transition_node(site.settings, session, rows[transition.node], transition, now)
        _record_review(site.settings, session, snapshot, decision.review, alarms)
        for instance in decision.orphans:
            _adopt(site.settings.priced_pools(snapshot.prices), session, ledger, instance, now)
        permits = {node: own for node, own in decision.permits.items() if node in seen}
        for lease in decision.leases:
            if lease.node in seen and not ledger.lease(rows[lease.node], lease.until, lease.shares):
                permits.pop(lease.node, None)
                alarms.raise_(REFUSED)
        for row in rows.values():
            row.retire_margin = row.retire_margin or site.settings.scaling.retire_margin

        funded = []
        for launch in decision.launches:
            if makings and launch.pool.name in makings.root_volumes:
                held = launch.reservation
                is_on = not held or any(e.release_hold(session, ledger, held) for e in extensions)
                if is_on and (new := intents.reserve(site.settings, session, ledger, launch, now)):
                    funded.append((new, launch))
                    permits[new.id] = launch.permits
                else:
                    alarms.raise_(REFUSED)
        calls = intents.repeatable(rows[node] for node in decision.replays if node in seen)
        calls += intents.store_calls(site, session, funded, makings) if makings else []
        for row in chain.from_iterable(calls):
            row.calls, row.called_at = row.calls + 1, now
        ledger.flush()
        _record_approvals(session, site.settings.budget, snapshot, decision)
        _forget_departed(session, snapshot)
        return Recorded([[row.id for row in call] for call in calls], permits)


def identify(row: NodeRow, instance: Instance) -> None:
    row.instance_id, row.zone, row.request = instance.id, instance.zone or row.zone, None
    if instance.address and not row.host:
        row.host = host_name(instance.address)


def _record_review(
    settings: Settings, session: Session, snapshot: Snapshot, review: Review, alarms: Alarms
) -> None:
    for node, usefulness in review.usefulness.items():
        session.get_one(NodeRow, node).usefulness = usefulness
    for node, reason in review.cordoned_because.items():
        row = session.get_one(NodeRow, node)
        row.cordoned_because = row.cordoned_because or reason
        alarms.raise_(f"{row.host} takes no more jobs, since {reason}.")
    for pool, health in review.health.items():
        halts.write_health(session, pool, health)
        if is_stopped(health) and not is_stopped(snapshot.health[pool]):
            outbox.post(session, settings, halts.pool_notice(pool, health), snapshot.now)


def transition_node(
    settings: Settings, session: Session, row: NodeRow, transition: Transition, now: Moment
) -> None:
    site = site_row(session)
    if transition.failed_boot:
        site.failed_boots += 1
        row.fault = transition.reason
        if site.failed_boots == BREAKER_FAILURES:
            outbox.post(
                session, settings, halts.breaker_notice(site.failed_boots, transition.reason), now
            )
    elif row.state is NodeState.JOINING and transition.to is NodeState.READY:
        site.failed_boots = 0
        timings.count(session, timings.TO_JOIN, [now - row.launched_at])
    if transition.to in (NodeState.TERMINATING, NodeState.VACATING, NodeState.TERMINATED):
        row.end_cause, row.request = row.end_cause or transition.reason, None
    events.transition(session, row, transition.to, transition.reason, now)


def _adopt(
    pools: list[Pool], session: Session, ledger: Ledger, instance: Instance, now: Moment
) -> None:
    """Give an unrecorded instance a record, so that it is paid for, ended and cleaned up after."""
    priced = (pool for pool in pools if pool.price_per_hour)
    pools = sorted(priced, key=lambda pool: (pool.name == instance.pool, pool.price_per_hour))
    site_row(session).paused_because = ORPHAN
    if not pools:  # there is no price to book it at; its own lease will end it
        return
    row = intents.new_row(session, pools[-1], "", NOBODY, min(instance.launched_at, now))
    row.state, row.pool = NodeState.TERMINATING, instance.pool
    row.reason = row.end_cause = "the database had no record of it"
    identify(row, instance)
    if instance.power is not Power.ON:
        row.host = None  # its address may be another node's by now
    ledger.settle(row, min(instance.ended_at or now, now), ended=instance.power is not Power.ON)
    session.add(row)
    events.note(session, row.subject, row.reason, now, row.state)


def _record_approvals(
    session: Session, budget: Budget, snapshot: Snapshot, decision: Decision
) -> None:
    pending = {
        seen.id: session.get_one(ApprovalRow, seen.id)
        for seen in snapshot.approvals
        if seen.state is ApprovalState.PENDING
    }
    # Someone may have answered since the snapshot. Asking again would then ask twice.
    answered = {row.scope for row in pending.values() if row.state is not ApprovalState.PENDING}
    for closing in decision.closed_approvals:
        if (row := pending[closing.approval]).scope not in answered:
            row.jobs = row.jobs if closing.only_for is None else sorted(closing.only_for)
            approvals.close(session, row, closing.to, closing.reason, snapshot.now)
    for request in decision.overruns:
        if request.scope not in answered:
            approvals.ask(session, request, budget, snapshot.now)


def _forget_departed(session: Session, snapshot: Snapshot) -> None:
    """Drop the jobs that have left the queue from old answers, unless a plan still needs one."""
    answered = [a for a in snapshot.approvals if a.jobs and a.state is not ApprovalState.PENDING]
    if not (answered and snapshot.queue):
        return
    listed = {work.job for work in snapshot.queue.all_work()} | snapshot.targets.keys()
    for approval in answered:
        if departed := approval.jobs - listed:
            approvals.forget(session, approval.id, departed)
