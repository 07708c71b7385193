"""Deal with the jobs that Grid Engine still shows on a node that is gone."""

from collections.abc import Iterable

from sqlalchemy import func, select

from gridburst.control.site import Site
from gridburst.core.queue import Work
from gridburst.core.units import counted
from gridburst.grid.engine import TaskId
from gridburst.store import events
from gridburst.store.tables import InterruptionRow, NodeRow


def rescue_jobs(site: Site, node: NodeRow, running: Iterable[Work]) -> None:
    """Requeue the rerunnable ones, a bounded number of times, and fail the rest with the cause."""
    cause = f"{node.host} ended under it: {node.end_cause or node.reason}"
    for task in sorted({(work.job, number) for work in running for number in work.tasks}):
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
