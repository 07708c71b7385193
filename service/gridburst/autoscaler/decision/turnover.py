"""Let the next jobs in line onto busy nodes ahead of time, where tasks may be about to end.

A freed slot otherwise stands idle until the next tick. That matters only for short tasks, so it is
done only where a task is young.
"""

from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TypeVar

from gridburst.autoscaler.decision.admission import Admission, with_permit
from gridburst.autoscaler.decision.demand import Wanted
from gridburst.autoscaler.decision.leases import DraftLease
from gridburst.autoscaler.decision.set_asides import SetAsides
from gridburst.autoscaler.decision.snapshot import Snapshot
from gridburst.budget.allocator import Allocator, Funding
from gridburst.cluster.permits import JobClass
from gridburst.cluster.queue import Request, Work
from gridburst.common.settings import Scaling
from gridburst.common.states import NodeState

YOUNG_TICKS = 10

Key = TypeVar("Key")


def admit_successors(
    snapshot: Snapshot,
    scaling: Scaling,
    waiting: Sequence[Wanted],
    leases: Mapping[Key, DraftLease],
    allocator: Allocator,
) -> tuple[dict[Key, DraftLease], set[int]]:
    """Give each young task's slots a successor. Return the leases, and the successors' jobs."""
    result, successors = dict(leases), set[int]()
    young = {key: tasks for key in leases if (tasks := _young(leases[key], snapshot, scaling))}
    if not (young and waiting):
        return result, successors
    admission = Admission(snapshot, scaling, allocator)
    set_asides, refused = SetAsides(snapshot, scaling, allocator), set[tuple[Request, str]]()

    def admit(key: Key, wanted: Wanted) -> bool:
        (work, need, _), lease = wanted, result[key]
        assert lease.node
        if any(each.job_class != JobClass.of(work.request) for each in lease.permits):
            return False  # it could take the free slot that another class has just been given
        if (place := (work.request, lease.node.pool)) in refused:
            return False
        seconds = (safe := set_asides.safe(work)).seconds
        fits = any(host_type.pool.name == lease.node.pool for host_type in need.pools)
        fits = fits and not admission.is_too_new(lease, work)
        if not fits or admission.funding(lease, work, seconds) is not Funding.NOW:
            refused.add(place)
            return False
        _, (lease,) = admission.fund([lease], work, safe)
        own = JobClass.of(work.request)
        slots = sum(each.request.slots for each in young[key] if JobClass.of(each.request) != own)
        result[key] = with_permit(lease, work, seconds, slots)
        successors.add(work.job)
        return True

    # Nobody knows which task ends first, so a short line goes round until every node has one.
    left, line, turned_away = list(young), deque[Wanted](), set[Request]()
    for wanted in _in_turn(waiting, line):
        if (request := wanted.work.request) in turned_away:
            continue
        if (key := next((key for key in left if admit(key, wanted)), None)) is None:
            turned_away.add(request)
        else:
            left.remove(key)
            line.append(wanted)
        if not left:
            break
    return result, successors


def _in_turn(waiting: Collection[Wanted], again: deque[Wanted]) -> Iterator[Wanted]:
    """Yield each waiting job, and then whatever the caller has put in line `again`."""
    yield from waiting
    while again:
        yield again.popleft()


def _young(lease: DraftLease, snapshot: Snapshot, scaling: Scaling) -> list[Work]:
    if not lease.node or lease.node.state is not NodeState.READY or lease.node.cordoned_because:
        return []
    oldest = snapshot.now - YOUNG_TICKS * scaling.interval
    return [work for work in lease.running if work.since > oldest]
