"""Whether nodes do what they were bought for, and what follows for their pool.

A node is useless if it has joined, has finished no job, and then cannot take one, is left idle by
Grid Engine, or is lost, all while jobs wait. The cause does not matter, so causes that nobody has
thought of are caught too. A black hole fails every job at once. It is always free, so Grid Engine
feeds it the whole queue, and it must be told from jobs that fail wherever they run.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from gridburst.autoscaler.decision.actions import Review, Transition
from gridburst.autoscaler.decision.snapshot import Node, PoolHealth, Snapshot
from gridburst.cluster.configuration import QueueConfig
from gridburst.cluster.queue import Activity, Queue
from gridburst.cluster.runtimes import Run
from gridburst.common.pools import Pool
from gridburst.common.settings import Cloud
from gridburst.common.states import ARRIVING, SERVING, NodeState, Usefulness
from gridburst.common.units import Seconds

TRIAL_NODES = 10
"""So many untried nodes may run at once until one has run a job. After a useless one, just one."""
USELESS_LIMIT = 3
"""So many useless nodes in a row stop their pool."""

BLACK_HOLE = "it fails every job at once, while other hosts do not"
BOUNCES = "every job that is sent to it is requeued unstarted, as by a prolog that exits 99"
INSTANT: Seconds = 10
FEWEST_FAILURES = 3
BY_CHANCE = 0.01
"""A node is blamed once its failures in a row are less likely than this on a sound host."""
UNLIKE_JOBS = 0.5
"""How other jobs fare says little of this one, so its chance to fail is taken to be no less."""


class Fault(NamedTuple):
    cause: str
    incident: str | None = None  # nodes that one job, user or outage made useless count as one


def image_of(pool: Pool, cloud: Cloud) -> str:
    return f"{cloud.image_of(pool)} {pool.instance_type}"


def is_stopped(health: PoolHealth | None) -> bool:
    return health is not None and health.useless_nodes >= USELESS_LIMIT


def untried_nodes(snapshot: Snapshot) -> Counter[str]:
    return Counter(
        node.pool
        for node in snapshot.nodes
        if node.state in ARRIVING | SERVING
        and not (node.usefulness or node.cordoned_because or node.reservation)
        and (health := snapshot.health.get(node.pool))
        and node.image == health.image
    )


def most_untried(health: PoolHealth | None) -> float:
    if health is None or health.proven:
        return math.inf
    return 1 if health.useless_nodes else TRIAL_NODES


def review_health(
    snapshot: Snapshot, transitions: Mapping[str, Transition], declined: Collection[int]
) -> Review:
    """Judge each node and pool. `declined` jobs were left waiting beside a free node."""
    if not (snapshot.queue and snapshot.health):
        return Review()
    queue, health = snapshot.queue, dict(snapshot.health)
    jobs_wait = any(work.activity is Activity.QUEUED for work in queue.pending)
    usefulness, closed = {}, {}
    for node in snapshot.nodes:
        if node.state not in SERVING | {NodeState.JOINING}:
            continue
        shown, fault = _shown(node, snapshot, queue), None
        if not node.cordoned_because and bounces_every_job(node, snapshot):
            fault, closed[node.id] = Fault(BOUNCES), BOUNCES
        elif not node.cordoned_because and is_black_hole(node, snapshot):
            owner = sole_witness(node, snapshot)
            fault, closed[node.id] = Fault(BLACK_HOLE, owner and f"jobs of {owner}"), BLACK_HOLE
        elif not (node.cordoned_because or node.reservation):
            fault = _fault(node, transitions.get(node.id), snapshot, jobs_wait, declined)
        if fault and shown is not Usefulness.FINISHED:
            shown = Usefulness.USELESS
        if shown and shown is not node.usefulness:
            usefulness[node.id] = shown
            if (before := health.get(node.pool)) and before.image == node.image:
                health[node.pool] = _after(before, shown, node, fault)
    changed = {pool: each for pool, each in health.items() if each != snapshot.health[pool]}
    return Review(usefulness, closed, changed)


def apply_review(snapshot: Snapshot, found: Review) -> Snapshot:
    nodes = (
        replace(
            node,
            usefulness=found.usefulness.get(node.id, node.usefulness),
            cordoned_because=found.cordoned_because.get(node.id, node.cordoned_because),
        )
        if node.id in found.usefulness or node.id in found.cordoned_because
        else node
        for node in snapshot.nodes
    )
    return replace(snapshot, nodes=tuple(nodes), health={**snapshot.health, **found.health})


def is_instant_failure(run: Run) -> bool:
    return not run.succeeded and run.seconds < INSTANT


def is_black_hole(node: Node, snapshot: Snapshot) -> bool:
    if len(failures := _latest_failures(node, snapshot)) < FEWEST_FAILURES:
        return False
    elsewhere = _runs_elsewhere(node, snapshot)
    return math.prod(_chance_to_fail(run, elsewhere) for run in failures) < BY_CHANCE


def bounces_every_job(node: Node, snapshot: Snapshot) -> bool:
    latest = snapshot.runs_on(node)[-FEWEST_FAILURES:]
    return sum(run.bounced for run in latest) == FEWEST_FAILURES


def sole_witness(node: Node, snapshot: Snapshot) -> str | None:
    """Return the one owner of the node's failed jobs, if those have worked nowhere else."""
    failures, elsewhere = _latest_failures(node, snapshot), _runs_elsewhere(node, snapshot)
    sound = [run for runs in elsewhere for run in runs if not is_instant_failure(run)]
    owners = {run.owner for run in failures}
    is_cleared = any(_speaks_for(failure, run) for failure in failures for run in sound)
    return owners.pop() if len(owners) == 1 and not is_cleared else None


def _shown(node: Node, snapshot: Snapshot, queue: Queue) -> Usefulness | None:
    if node.usefulness is Usefulness.FINISHED:
        return node.usefulness
    if any(not is_instant_failure(run) for run in snapshot.runs_on(node)):
        return Usefulness.FINISHED
    # A node may be retired before the record of its last job has been written.
    host = snapshot.host_of(node)
    is_clear = host and host.reachable and not (host.work or host.unusable_because)
    if node.usefulness is Usefulness.STARTED and is_clear and not snapshot.runs_on(node):
        return Usefulness.FINISHED
    has_started = any(
        snapshot.now - work.since >= INSTANT and (work.job, task) not in queue.in_transfer
        for work in queue.work_on(node.host)
        for task in work.tasks
    )
    return node.usefulness or (Usefulness.STARTED if has_started else None)


def _fault(
    node: Node,
    transition: Transition | None,
    snapshot: Snapshot,
    jobs_wait: bool,
    declined: Collection[int],
) -> Fault | None:
    queue, host = snapshot.queue or Queue(), snapshot.host_of(node)
    if transition and transition.lost and (jobs_wait or queue.work_on(node.host)):
        return Fault(transition.reason, f"lost at {snapshot.now}")
    is_open = (transition.to if transition else node.state) is NodeState.READY
    if not (is_open and jobs_wait) or queue.work_on(node.host):
        return None
    if _are_all_closed(queue.config.queues.get(node.pool, ())):
        return None  # so nothing is being bought, and the pool is not to blame
    if not host or host.unusable_because:
        return Fault((host and host.unusable_because) or "it is in no queue")
    # Where the pool has run other jobs, the job is to blame, and `unschedulable` deals with it.
    is_proven = (health := snapshot.health.get(node.pool)) and health.proven
    if (job := node.payer.job) in declined and not is_proven:
        return Fault(f"Grid Engine did not start job {job} there; see `qstat -j`", f"job {job}")
    return None


def _are_all_closed(queues: Sequence[QueueConfig]) -> bool:
    return bool(queues) and all(each.closed_because for each in queues)


def _after(health: PoolHealth, shown: Usefulness, node: Node, fault: Fault | None) -> PoolHealth:
    if shown is Usefulness.FINISHED:
        return PoolHealth(health.image, proven=True)
    if not fault:
        return replace(health, proven=True)
    is_new = not fault.incident or fault.incident != health.incident
    cause = f"{node.host}: {fault.cause}"
    return PoolHealth(health.image, False, health.useless_nodes + is_new, cause, fault.incident)


def _latest_failures(node: Node, snapshot: Snapshot) -> list[Run]:
    return list(takewhile(is_instant_failure, reversed(snapshot.runs_on(node))))


def _speaks_for(failure: Run, other: Run) -> bool:
    """Whether a run is evidence about a failure. An older job may have had another script."""
    is_no_older = other.job == failure.job or other.submitted_at >= failure.submitted_at
    return other.owner == failure.owner and is_no_older


def _runs_elsewhere(node: Node, snapshot: Snapshot) -> list[list[Run]]:
    """Return each other host's runs. A task that has run for a while counts as a success."""
    now, queue = snapshot.now, snapshot.queue
    by_host = {name: list(runs) for name, runs in snapshot.runs.items()}
    for name, host in queue.hosts.items() if queue else ():
        by_host.setdefault(name, []).extend(
            Run(work.job, work.request.owner, work.name, work.since, now, now - work.since, True)
            for work in host.work
            if now - work.since >= INSTANT
        )
    return [runs for name, runs in by_host.items() if name != node.host]


def _chance_to_fail(run: Run, elsewhere: list[list[Run]]) -> float:
    """Estimate how likely a run is to fail on a sound host, from the most similar jobs."""

    def alike(is_alike: Callable[[Run], bool]) -> list[list[Run]]:
        return [own for runs in elsewhere if (own := list(filter(is_alike, runs)))]

    if same := alike(lambda other: other.name == run.name and _speaks_for(run, other)):
        # Other black holes are no evidence, so a job that fails everywhere has none.
        return _rate([runs for runs in same if not all(map(is_instant_failure, runs))])
    return max(_rate(alike(partial(_speaks_for, run)) or elsewhere), UNLIKE_JOBS)


def _rate(by_host: list[list[Run]]) -> float:
    """Estimate the failure rate by Laplace's rule, so that a few good runs prove little."""
    failed = [is_instant_failure(run) for runs in by_host for run in runs]
    return 1 if all(failed) else (sum(failed) + 1) / (len(failed) + 2)
