"""Whether nodes do what they were bought for, and what follows for their pool.

A node is useless if it has joined, has finished no job, and then cannot take one, is left idle by
Grid Engine, or is lost, all while jobs wait. The cause does not matter, so causes that nobody has
thought of are caught too.
"""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from gridburst.core.actions import Move, Review
from gridburst.core.black_holes import INSTANT, is_black_hole, is_instant_failure
from gridburst.core.queue import Activity, Queue
from gridburst.core.rules import QueueRules
from gridburst.core.settings import Cloud, Pool
from gridburst.core.snapshot import Node, PoolHealth, Snapshot
from gridburst.core.states import ARRIVING, SERVING, NodeState, Worth

TRIAL_NODES = 10
"""So many untried nodes may run at once until one has run a job. After a useless one, just one."""
USELESS_LIMIT = 3
"""So many useless nodes in a row stop their pool."""

BLACK_HOLE = "it fails every job at once, while other hosts do not"


def image_of(pool: Pool, cloud: Cloud) -> str:
    return f"{cloud.image} {pool.instance_type}"


def is_stopped(health: PoolHealth | None) -> bool:
    return health is not None and health.useless_nodes >= USELESS_LIMIT


def untried_nodes(snapshot: Snapshot) -> Counter[str]:
    return Counter(
        node.pool
        for node in snapshot.nodes
        if node.state in ARRIVING | SERVING
        and not (node.worth or node.closed_because or node.booking)
        and (health := snapshot.health.get(node.pool))
        and node.image == health.image
    )


def most_untried(health: PoolHealth | None) -> float:
    if health is None or health.proven:
        return math.inf
    return 1 if health.useless_nodes else TRIAL_NODES


def review(snapshot: Snapshot, moves: Mapping[str, Move], declined: Collection[int]) -> Review:
    """`declined` are the jobs that Grid Engine leaves waiting beside a free node."""
    if not (snapshot.queue and snapshot.health):
        return Review()
    queue, health = snapshot.queue, dict(snapshot.health)
    jobs_wait = any(work.activity is Activity.QUEUED for work in queue.pending)
    worth, closed = {}, {}
    for node in snapshot.nodes:
        if node.state not in SERVING | {NodeState.JOINING}:
            continue
        shown, fault = _shown(node, snapshot, queue), None
        if not node.closed_because and is_black_hole(node, snapshot):
            fault = closed[node.id] = BLACK_HOLE
        elif not (node.closed_because or node.booking):
            fault = _fault(node, moves.get(node.id), queue, jobs_wait, declined)
        if fault and shown is not Worth.FINISHED:
            shown = Worth.USELESS
        if shown and shown is not node.worth:
            worth[node.id] = shown
            if (before := health.get(node.pool)) and before.image == node.image:
                health[node.pool] = _after(before, shown, f"{node.host}: {fault}")
    changed = {pool: each for pool, each in health.items() if each != snapshot.health[pool]}
    return Review(worth, closed, changed)


def reviewed(snapshot: Snapshot, found: Review) -> Snapshot:
    nodes = (
        replace(
            node,
            worth=found.worth.get(node.id, node.worth),
            closed_because=found.closed_because.get(node.id, node.closed_because),
        )
        if node.id in found.worth or node.id in found.closed_because
        else node
        for node in snapshot.nodes
    )
    return replace(snapshot, nodes=tuple(nodes), health={**snapshot.health, **found.health})


def _shown(node: Node, snapshot: Snapshot, queue: Queue) -> Worth | None:
    if node.worth is Worth.FINISHED:
        return node.worth
    if any(not is_instant_failure(run) for run in snapshot.runs_on(node)):
        return Worth.FINISHED
    # A node may be retired before the record of its last job has been written.
    host = queue.hosts.get(node.host or "")
    is_clear = host and host.reachable and not (host.work or host.unusable_because)
    if node.worth is Worth.STARTED and is_clear:
        return Worth.FINISHED
    has_started = any(
        snapshot.now - work.since >= INSTANT and (work.job, task) not in queue.in_transfer
        for work in queue.work_on(node.host)
        for task in work.tasks
    )
    return node.worth or (Worth.STARTED if has_started else None)


def _fault(
    node: Node, move: Move | None, queue: Queue, jobs_wait: bool, declined: Collection[int]
) -> str | None:
    host = queue.hosts.get(node.host or "")
    if move and move.lost and (jobs_wait or queue.work_on(node.host)):
        return move.reason
    is_open = (move.to if move else node.state) is NodeState.READY
    if not (is_open and jobs_wait) or queue.work_on(node.host):
        return None
    if _are_all_closed(queue.rules.queues.get(node.pool, ())):
        return None  # so nothing is being bought, and the pool is not to blame
    if not host or host.unusable_because:
        return host.unusable_because if host else "it is in no queue"
    if node.payer.job in declined:
        return f"Grid Engine did not start job {node.payer.job} there, and `qstat -j` says why"
    return None


def _are_all_closed(queues: Sequence[QueueRules]) -> bool:
    return bool(queues) and all(each.closed_because for each in queues)


def _after(health: PoolHealth, shown: Worth, cause: str) -> PoolHealth:
    if shown is Worth.FINISHED:
        return PoolHealth(health.image, proven=True)
    if shown is Worth.STARTED:
        return replace(health, proven=True)
    return PoolHealth(health.image, False, health.useless_nodes + 1, cause)
