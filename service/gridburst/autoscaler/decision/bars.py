"""Keep a job without money from using a permit that was given for another job of its owner.

A permit cannot name a job, and its limit on `h_rt` does not stop a job that has none. Such a job is
funded too if money is ample, and is otherwise barred from nodes by a request that is added to it.
Where a server JSV forbids that, its owner's other jobs wait instead.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from gridburst.autoscaler.decision.actions import Bars
from gridburst.autoscaler.decision.admission import Admission
from gridburst.autoscaler.decision.demand import Demand, Wanted
from gridburst.autoscaler.decision.leases import DraftLease, SetAside
from gridburst.autoscaler.decision.set_asides import SetAsides
from gridburst.autoscaler.decision.snapshot import Snapshot
from gridburst.budget.allocator import Allocator, Funding
from gridburst.cluster.permits import JobClass, Permit, is_within
from gridburst.cluster.queue import Activity, Queue, Work
from gridburst.common.pools import ORDINARY
from gridburst.common.settings import Scaling

Key = TypeVar("Key")


class Blockers:
    """The unfunded jobs that cannot be barred, and so keep their owners' other jobs off nodes."""

    def __init__(self, snapshot: Snapshot, wanted: Sequence[Wanted], set_asides: SetAsides) -> None:
        self._can_bar = not snapshot.queue or snapshot.queue.config.can_bar_jobs
        self._found: dict[JobClass, dict[Hashable, tuple[Work, SetAside]]] = defaultdict(dict)
        for work, need, _ in () if self._can_bar else wanted:
            if set_asides.was_told_no(work, need):  # it must not start even from the back
                # Permits add up, so one for a narrower job could come to hold this one.
                narrow = work._replace(request=work.request._replace(slots=1))
                self.add(narrow, set_asides.safe(work))

    def add(self, work: Work, set_aside: SetAside) -> None:
        if not self._can_bar:
            key = set_aside, work.request
            self._found[JobClass.of(work.request)].setdefault(key, (work, set_aside))

    def of(self, work: Work, set_aside: SetAside) -> int | None:
        """Return an unfunded job that a permit for this task would let in."""
        limit = max(set_aside.seconds, work.request.time_limit or 0)
        for other, its in self._found.get(JobClass.of(work.request), {}).values():
            is_alike = its[:2] == set_aside[:2] or other.job == work.job
            fits = other.request.slots <= work.request.slots and is_within(other.request, limit)
            if fits and not is_alike:
                return other.job
        return None


def guard_permits(
    snapshot: Snapshot,
    scaling: Scaling,
    demand: Demand,
    waiting: Sequence[Wanted],
    admitted: Collection[int],
    leases: Mapping[Key, DraftLease],
    allocator: Allocator,
) -> tuple[dict[Key, DraftLease], Bars]:
    """Fund or bar each `waiting` job that a permit lets in. `admitted` jobs must not be barred."""
    result, barred = dict(leases), set[int]()
    if not snapshot.queue:
        return result, Bars()
    admission = Admission(snapshot, scaling, allocator)
    set_asides = SetAsides(snapshot, scaling, allocator)
    can_bar, permits = snapshot.queue.config.can_bar_jobs, defaultdict(list)
    for key, lease in leases.items():
        for permit in lease.permits:
            permits[permit.job_class].append((key, permit))
    for work in demand.unwelcome if can_bar and permits else ():
        if not work.request.is_barred and JobClass.of(work.request) in permits:
            barred.add(work.job)
    for wanted, own, jobs in _groups(waiting, permits, admitted, set_asides):
        work, may_bar = wanted.work, can_bar and wanted.work.job not in admitted
        for key, permit in permits[JobClass.of(work.request)]:
            if _is_covered(lease := result[key], work, own) or not _lets_in(lease, permit, wanted):
                continue
            is_free = not allocator.extra(admission.extensions([lease], own.seconds), work.payer)
            may_pay = is_free or not may_bar or allocator.is_ample(work.payer)
            if may_pay and admission.funding(lease, work, own.seconds) is Funding.NOW:
                result[key] = lease if is_free else admission.fund([lease], work, own)[1][0]
            elif may_bar:
                barred.update(jobs)
                break
            # A job with funded tasks can be barred once those have started.
            elif (can_bar and not is_free) or set_asides.was_told_no(work, wanted.need):
                result[key] = lease._replace(permits=tuple(p for p in lease.permits if p != permit))
    can_mark = can_bar and ORDINARY in snapshot.queue.config.complexes
    ordinary = _ordinary(snapshot.queue, demand) if can_mark else {}
    return result, Bars(frozenset(barred), _to_lift(snapshot, admitted, leases.values()), ordinary)


def _ordinary(queue: Queue, demand: Demand) -> dict[int, bool]:
    """Mark the jobs that could take the slot of their owner's job in a scarce pool."""
    if all(each.only_for is None for each in demand.matcher.pools):
        return {}
    special = {work.job: work.request for work, need, _ in demand.wanted if need.is_for_scarce_pool}
    classes = set(map(JobClass.of, special.values()))
    return {
        work.job: not work.request.is_ordinary
        for work in (queue.pending if special else ())
        if work.activity is Activity.QUEUED and JobClass.of(work.request) in classes
        if work.request.is_ordinary == (work.job in special)
    }


class _Group(NamedTuple):
    """Waiting jobs of which the first can stand for all."""

    first: Wanted
    set_aside: SetAside
    jobs: list[int]


def _groups(
    waiting: Sequence[Wanted],
    classes: Collection[JobClass],
    admitted: Collection[int],
    set_asides: SetAsides,
) -> list[_Group]:
    """Group the jobs of these classes, longest first, since its money then covers the others."""
    owners, groups = {each.owner for each in classes}, dict[Hashable, _Group]()
    for wanted in waiting:
        work, is_admitted = wanted.work, wanted.work.job in admitted
        if work.request.owner in owners and (is_admitted or not work.request.is_barred):
            safe = set_asides.safe(work)
            key = safe, work.request, is_admitted
            groups.setdefault(key, _Group(wanted, safe, [])).jobs.append(work.job)
    return sorted(groups.values(), key=lambda group: -group.set_aside.seconds)


def _is_covered(lease: DraftLease, work: Work, own: SetAside) -> bool:
    """Whether the job, or one that draws on the same funds for as long, was let onto this node."""
    return any(
        job == work.job or (each.funds == own.funds and each.seconds >= own.seconds)
        for job, each in lease.admitted
    )


def _lets_in(lease: DraftLease, permit: Permit, wanted: Wanted) -> bool:
    """Whether Grid Engine could start the job under this permit."""
    work, need, _ = wanted
    if lease.node and all(each.pool.name != lease.node.pool for each in need.pools):
        return False
    # A parallel job is held only to its host's limit, which is that of the longest permit.
    limits = [each.time_limit for each in (lease.permits if need.shape.environment else [permit])]
    return need.shape.slots <= permit.slots and any(is_within(work.request, n) for n in limits)


def _to_lift(
    snapshot: Snapshot, admitted: Collection[int], leases: Collection[DraftLease]
) -> frozenset[int]:
    """Lift a bar once its job is funded, or its owner has left the cloud, and so seldom."""
    assert snapshot.queue
    in_the_cloud = {payer.user for lease in leases for payer in lease.claim.shares}
    return frozenset(
        work.job
        for work in snapshot.queue.pending
        if work.request.is_barred
        and (work.job in admitted or work.request.owner not in in_the_cloud)
    )
