"""Deal with the jobs that Grid Engine still shows on a node that is gone."""

from sqlalchemy import func, select

from gridburst.control.site import Site
from gridburst.core.queue import Queue
from gridburst.core.states import SERVING
from gridburst.core.tasks import TaskId
from gridburst.core.units import counted
from gridburst.store import events
from gridburst.store.nodes import live_nodes
from gridburst.store.tables import InterruptionRow, NodeRow


def rescue_jobs(site: Site, node: NodeRow, queue: Queue) -> None:
    """Requeue the rerunnable ones, a bounded number of times, and fail the rest with the cause."""
    cause = f"{node.host} ended under it: {node.end_cause or node.reason}"
    _drain_partners(site, node, queue)
    for task in sorted(_on(node.host, queue)):
        earlier = _earlier_interruptions(site, node, task)
        may_requeue = earlier < site.settings.jobs.max_requeues
        # The cause is stored before Grid Engine is told, since after that the task is not here.
        if may_requeue:
            _store(site, node, task, f"requeued, because {cause}", requeued=True)
            if site.grid.requeue(task, cause):
                continue
        why = "it is not rerunnable" if may_requeue else f"it had had {counted(earlier, 'requeue')}"
        _store(site, node, task, f"{cause}, and {why}", requeued=False)
        site.grid.abandon(task)


def _drain_partners(site: Site, lost: NodeRow, queue: Queue) -> None:
    """Close the other nodes of the lost one's parallel jobs, unless a contract holds them.

    A requeue leaves a job's old processes on them, and a job sent back there hangs in `t`.
    """
    tasks = _on(lost.host, queue)
    hosts = {host for host in queue.hosts if host != lost.host and tasks & _on(host, queue)}
    if not hosts:
        return
    with site.database.write() as session:
        serving = (row for row in live_nodes(session) if row.state in SERVING)
        partners = [row for row in serving if row.host in hosts and not row.booking]
        for row in partners:
            row.closed_because = row.closed_because or f"it shared a job with {lost.host}"
    if partners:
        site.grid.hosts.close([row.host or "" for row in partners])


def _on(host: str | None, queue: Queue) -> set[TaskId]:
    return {(work.job, number) for work in queue.work_on(host) for number in work.tasks}


def _earlier_interruptions(site: Site, node: NodeRow, task: TaskId) -> int:
    with site.database.read() as session:
        count = select(func.count()).where(
            InterruptionRow.grid_id == task[0],
            InterruptionRow.task == task[1],
            InterruptionRow.node != node.id,
        )
        return session.scalar(count) or 0


def _store(site: Site, node: NodeRow, task: TaskId, cause: str, requeued: bool) -> None:
    with site.database.write() as session:
        now = site.clock.now()
        session.merge(
            InterruptionRow(
                grid_id=task[0], task=task[1], node=node.id, at=now, cause=cause, requeued=requeued
            )
        )
        if not requeued:
            events.note(session, node.subject, f"Grid Engine job {task[0]} failed: {cause}", now)
