"""How the running stage of a plan is getting on."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median

from gridburst.common.units import Seconds
from gridburst.plans.forecast.finish import Stage
from gridburst.plans.forecast.outlook import Outlook

SLOW_FACTOR = 2.5
SLOW_EVIDENCE = 2
"""One long task may only have had harder work. So many make it the node's fault."""
PEER_TASKS = 3

Times = Mapping[str, Sequence[Seconds]]
"""By host."""


def as_it_stands(stage: Stage, outlook: Outlook, finished: Times) -> Stage:
    """Update a stage from its running tasks, and from the run times of the `finished` ones."""
    now, nodes = outlook.now, outlook.cloud_hosts()
    running = {host: [work.since for work in works] for host, works in outlook.running().items()}
    elapsed = {host: [now - since for since in starts] for host, starts in running.items()}
    slow = _slow(finished, {host: times for host, times in elapsed.items() if host in nodes})
    stuck_until = {host: max(running[host]) + 2 * longest for host, longest in slow.items()} | {
        host: math.inf
        for host in running
        # A node that is known to have ended needs no question: its tasks are dealt with.
        if not outlook.queue.hosts[host].reachable and (host not in nodes or outlook.runs(host))
    }
    estimate = stage.estimate.refined(
        [each for host in finished.keys() - slow.keys() for each in finished[host]],
        [each for host in elapsed.keys() - stuck_until.keys() for each in elapsed[host]],
    )
    waiting = outlook.waiting_tasks()
    return replace(
        stage, tasks=waiting, estimate=estimate, running=running, stuck_until=stuck_until
    )


def _slow(finished: Times, elapsed: Times) -> dict[str, float]:
    """Return the hosts on which tasks take far longer than elsewhere, with the longest time."""
    runs = [each for times in finished.values() for each in times]
    if len(runs) < PEER_TASKS:
        return {}
    too_long, slow = SLOW_FACTOR * max(median(runs), 1), {}
    for host, times in elapsed.items():
        seen = [*finished.get(host, ()), *(each for each in times if each > too_long)]
        if len(seen) >= SLOW_EVIDENCE and min(seen) > too_long:
            slow[host] = float(max(seen))
    return slow
