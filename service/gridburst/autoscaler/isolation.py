"""Reach a decision although some job makes `decide` fail."""

import logging
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from gridburst.autoscaler.decision.actions import Decision
from gridburst.autoscaler.decision.decide import decide_leases
from gridburst.autoscaler.decision.snapshot import Snapshot
from gridburst.cluster.queue import Activity, Queue, Request, Work
from gridburst.cluster.tasks import spell_out
from gridburst.common.alarms import Alarms
from gridburst.common.settings import Scaling

log = logging.getLogger(__name__)

MOST_TRIES = 60
"""Each is on half the requests of the one before, so together they cost a few decisions."""


def decide_regardless(
    decide: Callable[[Snapshot], Decision], snapshot: Snapshot, scaling: Scaling, alarms: Alarms
) -> Decision:
    """Decide without the jobs that make `decide` fail, or failing that, on leases alone."""
    try:
        return decide(snapshot)
    except Exception as error:
        log.exception("Deciding failed.")
        cause = f"a bug stopped the decision ({type(error).__name__}; see the log)"
    if queue := snapshot.queue:
        with suppress(Exception):
            masked = _masking(queue, _culprits(decide, snapshot, queue))
            decision = decide(replace(snapshot, queue=masked))
            alarms.raise_(passed_over(masked.unreadable - queue.unreadable, cause))
            return decision
    alarms.raise_(f"Nothing is bought, because {cause}. Leases are still renewed and ended.")
    try:
        decision = decide_leases(snapshot, scaling)
    except Exception:
        decision = decide_leases(replace(snapshot, queue=None), scaling)
    return replace(decision, offered_at=snapshot.offered_at)


def passed_over(jobs: Collection[int], because: str) -> str:
    return f"No node is bought for job {spell_out(jobs)[:200]}, since {because}."


def _culprits(
    decide: Callable[[Snapshot], Decision], snapshot: Snapshot, queue: Queue
) -> set[Request]:
    """Find the failing requests by bisection. Raises if a queue without any fails as well."""
    requests = list(dict.fromkeys(work.request for work in queue.all_work()))

    def decide_with(kept: Sequence[Request]) -> None:
        others = set(requests).difference(kept)
        pending = tuple(work for work in queue.pending if work.request not in others)
        decide(replace(snapshot, queue=_masking(replace(queue, pending=pending), others)))

    decide_with([])
    suspects, culprits = [requests], set[Request]()
    for _ in range(MOST_TRIES):
        if not suspects:
            break
        group = suspects.pop()
        try:
            decide_with(group)
        except Exception:
            if half := len(group) // 2:
                suspects += [group[:half], group[half:]]
            else:
                culprits.update(group)
    return culprits.union(*suspects)


def _masking(queue: Queue, requests: Collection[Request]) -> Queue:
    """Reduce the jobs with these requests to who runs where, and for how long."""

    def mask(work: Work) -> Work:
        if (request := work.request) not in requests:
            return work
        activity = Activity.HELD if work.activity is Activity.QUEUED else work.activity
        plain = Request(request.owner, request.slots, request.project, request.time_limit)
        return work._replace(activity=activity, request=plain)

    return replace(
        queue,
        hosts={
            n: replace(host, work=tuple(map(mask, host.work))) for n, host in queue.hosts.items()
        },
        pending=tuple(map(mask, queue.pending)),
        unreadable=queue.unreadable | {w.job for w in queue.all_work() if w.request in requests},
    )
