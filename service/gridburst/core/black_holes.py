"""Tell a node that fails every job at once from jobs that fail at once wherever they run.

Such a node is always free, so Grid Engine feeds it the whole queue.
"""

import math
from collections.abc import Callable, Hashable
from itertools import takewhile
from operator import attrgetter

from gridburst.core.snapshot import Node, Run, Snapshot
from gridburst.core.units import Seconds

INSTANT: Seconds = 10
FEWEST_FAILURES = 3
BY_CHANCE = 0.01
"""A node is blamed once its failures in a row are less likely than this on a sound host."""
UNLIKE_JOBS = 0.5
"""How other jobs fare says little of this one, so its chance to fail is taken to be no less."""


def is_instant_failure(run: Run) -> bool:
    return not run.succeeded and run.seconds < INSTANT


def is_black_hole(node: Node, snapshot: Snapshot) -> bool:
    failures = list(takewhile(is_instant_failure, reversed(snapshot.runs_on(node))))
    if len(failures) < FEWEST_FAILURES:
        return False
    elsewhere = _runs_elsewhere(node, snapshot)
    return math.prod(_chance_to_fail(run, elsewhere) for run in failures) < BY_CHANCE


def _runs_elsewhere(node: Node, snapshot: Snapshot) -> list[list[Run]]:
    """By host. A task that is still running has outlasted an instant, which is what matters."""
    now, queue = snapshot.now, snapshot.queue
    by_host = {name: list(runs) for name, runs in snapshot.runs.items()}
    for name, host in queue.hosts.items() if queue else ():
        by_host.setdefault(name, []).extend(
            Run(work.request.owner, work.name, now, now - work.since, succeeded=True)
            for work in host.work
            if now - work.since >= INSTANT
        )
    return [runs for name, runs in by_host.items() if name != node.host]


def _chance_to_fail(run: Run, elsewhere: list[list[Run]]) -> float:
    """On a sound host, judged by the most similar jobs that have run on others."""

    def alike(key: Callable[[Run], Hashable]) -> list[list[Run]]:
        return [[each for each in runs if key(each) == key(run)] for runs in elsewhere]

    if any(same := alike(attrgetter("owner", "name"))):
        # Other black holes are no evidence.
        return _rate([runs for runs in same if not all(map(is_instant_failure, runs))])
    of_owner = alike(attrgetter("owner"))
    return max(_rate(of_owner if any(of_owner) else elsewhere), UNLIKE_JOBS)


def _rate(by_host: list[list[Run]]) -> float:
    """By Laplace's rule, so that a few good runs prove little. Without any, nothing is known."""
    failed = [is_instant_failure(run) for runs in by_host for run in runs]
    return 1 if all(failed) else (sum(failed) + 1) / (len(failed) + 2)
