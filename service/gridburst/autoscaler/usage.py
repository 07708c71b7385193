"""Keep a record of what ran on each node, by which its cost is shared out.

The queue shows a parallel job's slots on each host. Accounting has the exact times, and the tasks
that came and went between two ticks.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache, partial

from sqlalchemy import select
from sqlalchemy.orm import Session

from gridburst.autoscaler import timings
from gridburst.budget.chargeback import UNSHARED
from gridburst.budget.groups import home_project
from gridburst.cluster.queue import Queue
from gridburst.common.alarms import Alarms
from gridburst.common.billing import NOBODY, Payer
from gridburst.common.settings import Budget
from gridburst.common.states import NodeState
from gridburst.common.units import MINUTE, Moment, Seconds
from gridburst.grid.accounting import Record
from gridburst.grid.accounting_files import Cursor
from gridburst.site import Site
from gridburst.store.database import site_row
from gridburst.store.tables import NodeRow, RunRow

START_SLACK: Seconds = MINUTE
"""The queue and accounting give a task's start from two hosts' clocks."""


def follow_usage(
    site: Site, queue: Queue | None, warm: Collection[str], read_at: Moment, alarms: Alarms
) -> None:
    """Note what the queue showed at `read_at`, and accounting's records since the last tick.

    The time that a node is kept `warm` counts as a run of the site's own, in all of its slots.
    """
    with site.database.read() as session:
        stored = site_row(session).usage_cursor
        if not (session.scalar(UNSHARED.limit(1)) or stored):
            return
    records, end = list[Record](), site.grid.accounting_end()
    with alarms.catching():
        records += site.grid.accounting_after(Cursor(**stored)) if stored else ()
        stored = (end or Cursor())._asdict()
    with site.database.write() as session:
        nodes = session.scalars(UNSHARED).all()
        if queue:
            _note_listing(session, nodes, queue, warm, read_at)
        _note_records(
            session, nodes, (each for each in records if each.ended_at), site.settings.budget
        )
        site_row(session).usage_cursor = stored if nodes else None


def _note_listing(
    session: Session, nodes: Sequence[NodeRow], queue: Queue, warm: Collection[str], now: Moment
) -> None:
    still_open = session.scalars(select(RunRow).where(RunRow.ended_at.is_(None)))
    unseen = {(run.node, run.job, run.task, run.started_at): run for run in still_open}
    warm_since = {node: start for node, job, _, start in unseen if job == NOBODY.job}
    for node in (node for node in nodes if node.state is not NodeState.TERMINATED):
        slots = Counter[tuple[Payer, int, Moment]]()  # a task is listed once for each of its queues
        for work in queue.work_on(node.host):
            slots.update(
                {(work.payer, task, work.since): work.request.slots for task in work.tasks}
            )
        if node.id in warm:
            slots[NOBODY, 0, warm_since.get(node.id, now)] = node.slots
        for (payer, task, start), count in slots.items():
            key = node.id, payer.job, task, start
            is_known = unseen.pop(key, None) or session.get(RunRow, key)
            if node.could_have_run(start) and not is_known:
                run = RunRow(node=node.id, task=task, started_at=start, slots=count)
                run.job, run.user, run.project = payer
                session.add(run)
    for run in unseen.values():
        run.ended_at = now


def _note_records(
    session: Session, nodes: Sequence[NodeRow], records: Iterable[Record], budget: Budget
) -> None:
    by_host: Mapping[str | None, list[NodeRow]] = defaultdict(list)
    for each in nodes:
        by_host[each.host].append(each)
    ends = {node.id: node.ended_at for node in nodes if node.ended_at}
    project_of, waits = cache(partial(home_project, budget)), []
    for record in records:
        master = by_host[(record.result.host or "").partition(".")[0]]
        if not (master or record.slots > 1):
            continue
        own = select(RunRow).filter_by(job=record.job, task=record.task, user=record.owner)
        start, end = record.started_at, record.ended_at
        runs = session.scalars(own.where(RunRow.started_at.between(start - START_SLACK, end))).all()
        # A quick rerun must not be taken for the run before it, whose node had ended.
        runs = [run for run in runs if ends.get(run.node, start) >= start]
        runs = [run for run in runs if run.accounted_start in (None, start)]
        node = next((node for node in reversed(master) if node.could_have_run(start)), None)
        if node and not runs:
            run = RunRow(node=node.id, job=record.job, task=record.task, started_at=start)
            run.user, run.project = record.owner, record.project or project_of(record.owner)
            run.slots = min(record.slots, node.slots)
            runs = [session.merge(run)]
        if any(run.accounted_start is None for run in runs):
            waits.append(start - record.submitted_at)
        for run in runs:
            run.accounted_start, run.ended_at = start, end
    timings.count(session, timings.TO_START, waits)
