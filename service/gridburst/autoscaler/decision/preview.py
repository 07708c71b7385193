"""A decision told rather than carried out: for `gridburst plan`, and for shadow mode."""

from collections import Counter
from dataclasses import replace

from gridburst.autoscaler.decision.actions import Bars, Decision
from gridburst.autoscaler.decision.snapshot import Snapshot
from gridburst.cluster.reasons import Code, because, summarise
from gridburst.common.settings import Settings
from gridburst.common.units import Micros, counted, dollars, micros


def purchase(decision: Decision) -> Counter[str]:
    """Count the launches by pool, with those that are deferred to the next few ticks."""
    return Counter(launch.pool.name for launch in decision.launches) + Counter(decision.deferred)


def hourly_cost(decision: Decision, snapshot: Snapshot, settings: Settings) -> Micros:
    nodes = purchase(decision)
    pools = settings.priced_pools(snapshot.prices)
    return sum(nodes[pool.name] * micros(pool.price_per_hour) for pool in pools)


def intentions(decision: Decision, snapshot: Snapshot, settings: Settings) -> list[str]:
    lines = []
    if nodes := purchase(decision):
        kinds = ", ".join(counted(count, f"{pool} node") for pool, count in nodes.items())
        cost = dollars(hourly_cost(decision, snapshot, settings))
        lines.append(f"It would launch {kinds}, at ${cost} an hour.")
    for ask in decision.overruns:
        lines.append(
            f"It would ask for ${dollars(ask.amount)} over the {ask.scope} cap, for {ask.buys}."
        )
    for transition in decision.transitions:
        lines.append(f"It would make node {transition.node} {transition.to}: {transition.reason}.")
    return lines


def shadowed(decision: Decision, snapshot: Snapshot, settings: Settings) -> Decision:
    """Strip a decision of its launches and requests, and tell of them in its notes instead."""
    would_buy = (Code.BOOTING, Code.NEXT_BATCH, Code.ON_TRIAL, Code.TRIED_AT_RISK, Code.ASKING)
    told = {
        job: because(Code.SHADOW) if reason.code in would_buy else reason
        for job, reason in decision.pending_reasons.items()
    }
    lines = (f"Shadow mode: {line}" for line in intentions(decision, snapshot, settings))
    return replace(
        decision,
        launches=(),
        deferred={},
        overruns=(),
        bars=Bars(),
        pending_reasons=told,
        notes=(*lines, *summarise(told)) if snapshot.queue else decision.notes,
        wake_at=None,
    )
