"""A decision told rather than carried out: for `gridburst plan`, and for shadow mode."""

from collections import Counter
from dataclasses import replace

from gridburst.core import verdicts
from gridburst.core.actions import Decision
from gridburst.core.settings import Settings
from gridburst.core.snapshot import Snapshot
from gridburst.core.units import Micros, counted, dollars, micros


def purchase(decision: Decision) -> Counter[str]:
    """By pool, with the launches that are only put off to the next few ticks."""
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
    for ask in decision.asks:
        lines.append(
            f"It would ask for ${dollars(ask.amount)} over the {ask.scope} cap, for {ask.buys}."
        )
    for move in decision.moves:
        lines.append(f"It would make node {move.node} {move.to}: {move.reason}.")
    return lines


def shadowed(decision: Decision, snapshot: Snapshot, settings: Settings) -> Decision:
    """For a cluster with no node, where not launching and not asking is changing nothing."""
    would_buy = (verdicts.BOOTING, verdicts.NEXT_BATCH, verdicts.ON_TRIAL, verdicts.ASKING)
    told = {job: verdicts.SHADOW if v in would_buy else v for job, v in decision.verdicts.items()}
    lines = (f"Shadow mode: {line}" for line in intentions(decision, snapshot, settings))
    return replace(
        decision,
        launches=(),
        deferred={},
        asks=(),
        spot_users=None,
        verdicts=told,
        notes=(*lines, *verdicts.summarise(told)) if snapshot.queue else decision.notes,
        wake_at=None,
    )
