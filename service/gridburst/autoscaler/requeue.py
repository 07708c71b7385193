"""Deal with the jobs that Grid Engine still shows on a node that is gone, or has no money.

Deleting such a job would be recorded as a success, and would start the jobs that depend on it.
So it is requeued if it may run again, and otherwise held for its owner to release or delete.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from gridburst.cluster.queue import Activity, Queue, Work
from gridburst.cluster.tasks import TaskId
from gridburst.common.alarms import Alarms
from gridburst.common.states import SERVING
from gridburst.common.units import MINUTE, Seconds, counted
from gridburst.notify import outbox
from gridburst.notify.outbox import Notice
from gridburst.site import Site
from gridburst.store import events
from gridburst.store.database import Database, live_nodes
from gridburst.store.job_tables import InterruptionRow
from gridburst.store.tables import NodeRow

TRANSFER_PATIENCE: Seconds = 5 * MINUTE
_IS_OPEN = InterruptionRow.closed_at.is_(None)
_OPEN = select(InterruptionRow).where(_IS_OPEN).order_by(InterruptionRow.at)
_HELD = select(InterruptionRow.grid_id, InterruptionRow.cause).where(_IS_OPEN, InterruptionRow.held)


def requeue_jobs(site: Site, node: NodeRow, queue: Queue) -> Queue:
    """Clear the host of a node that is gone, and return the queue as it is afterwards."""
    cause = f"{node.host} ended under it: {node.end_cause or node.reason}"
    _drain_partners(site, node, queue)
    return _interrupt(site, node, _on(node.host, queue), cause, queue)


def evict(site: Site, node: NodeRow, job: int, reason: str) -> None:
    """Take one job off a node that goes on running."""
    queue = site.grid.read_listing()
    if owners := {task: who for task, who in _on(node.host, queue).items() if task[0] == job}:
        _interrupt(site, node, owners, f"it was stopped on {node.host}: {reason}", queue)
        site.request_tick()


def _interrupt(
    site: Site, node: NodeRow, owners: Mapping[TaskId, str], cause: str, queue: Queue
) -> Queue:
    """Requeue or hold these tasks, and return the queue as it is afterwards.

    Each outcome is stored before Grid Engine is told, since after that the task is not here.
    """
    earlier = _earlier_interruptions(site.database, node, owners)
    fresh = {task for task in owners if earlier[task] < site.settings.jobs.max_requeues}

    deleted = f"{cause}, and Grid Engine was already deleting it"
    doomed = queue.in_deletion

    def store(causes: dict[TaskId, str], requeued: bool = False, held: bool = False) -> None:
        with site.database.write() as session:
            now = site.clock.now()
            for (job, task), why in causes.items():
                row = InterruptionRow(grid_id=job, task=task, node=node.id, owner=owners[job, task])
                row.at, row.requeued, row.held = now, requeued, held
                row.cause = deleted if (job, task) in doomed else why
                row.told, row.closed_at = False, None
                session.merge(row)

    if fresh:
        store(dict.fromkeys(fresh, f"requeued, because {cause}"), requeued=True)
    # A refusal that passes must not be taken for the job's own, so there is a second try.
    for _ in range(2):
        if tasks := sorted(fresh & _on(node.host, queue).keys()):
            site.grid.requeue(tasks, cause)
            queue = site.grid.read_listing()
    if left := sorted(owners.keys() & _on(node.host, queue)):
        had = {task: f"it had had {counted(earlier[task], 'requeue')}" for task in left}
        why = had | dict.fromkeys(fresh, "it is not rerunnable")
        store({task: f"{cause}, and {why[task]}" for task in left}, held=True)
        site.grid.hold_back(left, cause)
        queue = site.grid.read_listing()
        if gone := [task for task in left if not _is_listed(task, queue)]:
            store(dict.fromkeys(gone, deleted))
    there = _on(node.host, queue).keys()
    if (left := sorted(owners.keys() & there)) and (owners.keys() >= there or not node.ended_at):
        store(dict.fromkeys(left, f"{cause}, and it is interactive"))
        if node.ended_at:
            site.grid.hosts.purge(node.host or "")
        else:
            site.grid.delete(left)
        queue = site.grid.read_listing()
    return queue


def follow_interruptions(site: Site, queue: Queue, alarms: Alarms) -> None:
    """Track each interrupted task in a newer `queue`, and tell the owners of held ones."""
    with site.database.read() as session:
        if not (jobs := {row.grid_id for row in still_open(session)}):
            return
    listed = queue.work_by_job(jobs)
    with site.database.write() as session:
        now, untold = site.clock.now(), {}
        latest: dict[TaskId, tuple[InterruptionRow, Work]] = {}
        for row in still_open(session):
            if row.grid_id in queue.unreadable:
                continue
            if not (work := _find(row, listed.get(row.grid_id, ()))):
                row.closed_at = now
                continue
            latest[row.grid_id, row.task] = row, work
            if row.held and _was_released(row, work):
                row.held, row.requeued = False, True
            elif row.held and work.activity is Activity.HELD and not row.told:
                row.told, untold[row.grid_id] = True, row
        for job, row in untold.items():
            events.note(session, f"node {row.node}", f"Job {job} is held: {row.cause}", now)
            outbox.post(session, site.settings, _notice(job, row.owner or "", row.cause), now)
        stuck = [
            (task, row)
            for task, (row, work) in latest.items()
            if task in queue.in_transfer and row.at < work.since <= now - TRANSFER_PATIENCE
        ]
        for _, row in stuck:
            row.cause = "its node ended under it, and it then failed to start again"
            row.requeued, row.held, row.told = False, True, False
    for task, row in stuck:
        with alarms.catching():
            site.grid.hold_back([task], row.cause)


def still_open(session: Session) -> Sequence[InterruptionRow]:
    return session.scalars(_OPEN).all()


def of_jobs(session: Session, jobs: Collection[int]) -> Sequence[InterruptionRow]:
    return session.scalars(_OPEN.where(InterruptionRow.grid_id.in_(jobs))).all()


def held_jobs(session: Session) -> dict[int, str]:
    """Return the jobs that are held after an interruption, each with its cause."""
    return {row.grid_id: row.cause for row in session.execute(_HELD)}


def worn_out_jobs(session: Session, most: int) -> set[int]:
    """Return the jobs with a task that has been interrupted so many times."""
    tasks = select(InterruptionRow.grid_id).group_by(InterruptionRow.grid_id, InterruptionRow.task)
    return set(session.scalars(tasks.where(_IS_OPEN).having(func.count() >= most)))


def _find(row: InterruptionRow, listed: Sequence[Work]) -> Work | None:
    own = (work for work in listed if row.owner in (None, work.request.owner))
    return next((work for work in own if row.task in work.tasks), None)


def _was_released(row: InterruptionRow, work: Work) -> bool:
    runs_again = work.activity is Activity.RUNNING and work.since > row.at
    return runs_again or work.activity is Activity.QUEUED


def _drain_partners(site: Site, lost: NodeRow, queue: Queue) -> None:
    """Close the other nodes of the lost one's parallel jobs, unless a contract holds them.

    A requeue leaves a job's old processes on them, and a job sent back there hangs in `t`.
    """
    tasks = _on(lost.host, queue).keys()
    hosts = {host for host in queue.hosts if host != lost.host and tasks & _on(host, queue)}
    if not hosts:
        return
    with site.database.write() as session:
        serving = (row for row in live_nodes(session) if row.state in SERVING)
        partners = [row for row in serving if row.host in hosts and not row.reservation]
        for row in partners:
            row.cordoned_because = row.cordoned_because or f"it shared a job with {lost.host}"
    if partners:
        site.grid.hosts.close([row.host or "" for row in partners])


def _on(host: str | None, queue: Queue) -> dict[TaskId, str]:
    """Return each task on the host, with its owner."""
    running = queue.work_on(host)
    return {(work.job, task): work.request.owner for work in running for task in work.tasks}


def _is_listed(task: TaskId, queue: Queue) -> bool:
    job, number = task
    listed = queue.work_by_job([job])[job]
    return job in queue.unreadable or any(number in work.tasks for work in listed)


def _earlier_interruptions(
    database: Database, node: NodeRow, tasks: Collection[TaskId]
) -> Counter[TaskId]:
    with database.read() as session:
        rows = of_jobs(session, {job for job, _ in tasks})
        return Counter((row.grid_id, row.task) for row in rows if row.node != node.id)


def _notice(job: int, owner: str, cause: str) -> Notice:
    text = (
        f"{cause}. Its output may be incomplete, so jobs that depend on it go on waiting. "
        f"`qrls {job}` runs it again from the start; `qdel {job}` gives it up, and lets them run."
    )
    return Notice("job.cut_short", f"Job {job} was cut short, and is held", text, "/", [owner])
