"""Tell a node that fails every job at once from jobs that fail at once wherever they run.

Such a node is always free, so Grid Engine feeds it the whole queue.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import takewhile

from gridburst.autoscaler.decision.snapshot import Node, Snapshot
from gridburst.cluster.runtimes import Run
from gridburst.common.units import Seconds

INSTANT: Seconds = 10
FEWEST_FAILURES = 3
BY_CHANCE = 0.01
"""A node is blamed once its failures in a row are less likely than this on a sound host."""
UNLIKE_JOBS = 0.5
"""How other jobs fare says little of this one, so its chance to fail is taken to be no less."""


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
    """The owner of all that failed on it, if nothing shows that those jobs can work at all."""
    failures, elsewhere = _latest_failures(node, snapshot), _runs_elsewhere(node, snapshot)
    sound = [run for runs in elsewhere for run in runs if not is_instant_failure(run)]
    owners = {run.owner for run in failures}
    is_cleared = any(_speaks_for(failure, run) for failure in failures for run in sound)
    return owners.pop() if len(owners) == 1 and not is_cleared else None


def _latest_failures(node: Node, snapshot: Snapshot) -> list[Run]:
    return list(takewhile(is_instant_failure, reversed(snapshot.runs_on(node))))


def _speaks_for(failure: Run, other: Run) -> bool:
    """An owner's earlier jobs do not, since the script may have been edited in between."""
    is_no_older = other.job == failure.job or other.submitted_at >= failure.submitted_at
    return other.owner == failure.owner and is_no_older


def _runs_elsewhere(node: Node, snapshot: Snapshot) -> list[list[Run]]:
    """By host. A task that is still running has outlasted an instant, which is what matters."""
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
    """On a sound host, judged by the most similar jobs that have run on others."""

    def alike(is_alike: Callable[[Run], bool]) -> list[list[Run]]:
        return [own for runs in elsewhere if (own := list(filter(is_alike, runs)))]

    if same := alike(lambda other: other.name == run.name and _speaks_for(run, other)):
        # Other black holes are no evidence, so a job that fails everywhere has none.
        return _rate([runs for runs in same if not all(map(is_instant_failure, runs))])
    return max(_rate(alike(partial(_speaks_for, run)) or elsewhere), UNLIKE_JOBS)


def _rate(by_host: list[list[Run]]) -> float:
    """By Laplace's rule, so that a few good runs prove little. Without any, nothing is known."""
    failed = [is_instant_failure(run) for runs in by_host for run in runs]
    return 1 if all(failed) else (sum(failed) + 1) / (len(failed) + 2)
