"""Limits on buying, money apart: whether a task may get a node yet, and when it launches."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from gridburst.autoscaler.decision import health
from gridburst.autoscaler.decision.demand import Wanted
from gridburst.autoscaler.decision.leases import DraftLease
from gridburst.autoscaler.decision.lifecycle import NodeChecks
from gridburst.autoscaler.decision.offerings import Offering
from gridburst.autoscaler.decision.snapshot import Snapshot
from gridburst.budget.allocator import Funding
from gridburst.cluster.needs import Need
from gridburst.cluster.reasons import Code, PendingReason, because
from gridburst.common.settings import Scaling
from gridburst.common.states import ARRIVING, NodeState
from gridburst.common.units import duration


class Throttle:
    """One tick's limits on buying. Only `count` changes it."""

    def __init__(self, snapshot: Snapshot, scaling: Scaling) -> None:
        self._snapshot = snapshot
        self._patience = scaling.patience_seconds
        self._patient = because(Code.PATIENT, patience=duration(self._patience))
        self._obstacle = _obstacle(snapshot)
        self._untried = health.untried_nodes(snapshot)
        self._has_ordered = False
        self._launches = 0

    def due_slots(self, wanted: Sequence[Wanted], below_target: Collection[int]) -> list[int]:
        """Return the slots of each item that has waited long enough for a node, and else 0."""
        due_if_before = self._snapshot.now - self._patience if self._patience else math.inf
        # The jobs ahead of one with a capacity target would take its nodes, so they are due too.
        targeted = (i for i, each in enumerate(wanted) if each.work.job in below_target)
        hurried = max(targeted, default=-1) if below_target else -1
        return [
            count * need.request.slots if index <= hurried or work.since <= due_if_before else 0
            for index, (work, need, count) in enumerate(wanted)
        ]

    def refusal(self, is_due: bool) -> PendingReason | None:
        """Return why a task may have no new node now."""
        if self._obstacle:
            return self._obstacle
        if self._snapshot.failed_boots and self._has_ordered:
            return because(Code.PROBING)
        return None if is_due else self._patient

    def deferral(
        self, need: Need, offering: Offering, on_nodes: int, funding: Funding
    ) -> Code | None:
        """Return why funded nodes must wait for a later tick. `on_nodes` hold part of the task."""
        pool = offering.host_type.pool.name
        untried, most = self._untried[pool], health.most_untried(self._snapshot.health.get(pool))
        # A job that spans more hosts than a trial has could never start, so it may be the trial.
        if untried + offering.nodes > most and (need.shape.pieces == 1 or untried > on_nodes):
            return Code.ON_TRIAL
        if self._launches >= self._snapshot.launch_limit:
            return Code.NEXT_BATCH
        return Code.MONEY_RETURNING if funding is Funding.SOON else None

    def count(self, offering: Offering, deferral: Code | None) -> None:
        self._has_ordered = True
        self._untried[offering.host_type.pool.name] += offering.nodes
        self._launches += 0 if deferral in (Code.ON_TRIAL, Code.NEXT_BATCH) else offering.nodes


def halt_if_unsafe(snapshot: Snapshot, checks: NodeChecks) -> Snapshot:
    """Stop buying for this tick if an orphan was found, or a node has just failed to join."""
    if checks.orphans:
        return replace(snapshot, halted_because="an unrecorded instance was found")
    if not snapshot.halted_because and any(t.failed_boot for t in checks.transitions.values()):
        return replace(snapshot, halted_because="a node has just failed to join")
    return snapshot


def replays(snapshot: Snapshot, scaling: Scaling, leases: Iterable[DraftLease]) -> tuple[str, ...]:
    """Return the unanswered launches to repeat. A repeat may launch, so it must be of use."""
    if snapshot.instances is None or snapshot.halted_because:
        return ()
    return tuple(
        node.id
        for node in (
            lease.node for lease in leases if lease.node and (lease.wanted or lease.is_kept)
        )
        if node.state is NodeState.LAUNCHING
        and (node.pool, node.subnet) not in snapshot.backed_off
        and snapshot.now + scaling.boot_time + scaling.closing_seconds < node.told_until
        and snapshot.now < node.meter.started_at + scaling.join_deadline - scaling.boot_time
    )


def _obstacle(snapshot: Snapshot) -> PendingReason | None:
    if snapshot.halted_because:
        return because(Code.HALTED, cause=snapshot.halted_because)
    if snapshot.instances is None:
        return because(Code.EC2_UNREADABLE)
    if snapshot.failed_boots and any(node.state in ARRIVING for node in snapshot.nodes):
        return because(Code.PROBING)
    return None
