"""Gather a snapshot from Grid Engine, EC2 and the database, changing nothing."""

from collections import defaultdict, deque
from dataclasses import replace

from sqlalchemy import select
from sqlalchemy.orm import Session

from gridburst.cloud.ec2 import Listing
from gridburst.control.alarms import Alarms
from gridburst.control.clock import TOLERATED_SKEW
from gridburst.control.site import Site
from gridburst.core.queue import Activity, Queue
from gridburst.core.snapshot import Instance, Power, Snapshot
from gridburst.core.states import NodeState
from gridburst.core.units import MINUTE, Seconds, counted, duration
from gridburst.store import approvals, ledger
from gridburst.store.database import site_row
from gridburst.store.nodes import as_node, live_nodes
from gridburst.store.tables import JobRow, NodeRow, RestRow

BREAKER_FAILURES = 3
HISTORY_BYTES = 8 * 1024 * 1024
"""How much of the end of the accounting file is read at start: some 25,000 jobs."""
HISTORY_RUNS = 10


class Observer:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._history_offset: int | None = None
        self._runs: dict[tuple[str, str], deque[Seconds]] = defaultdict(
            lambda: deque(maxlen=HISTORY_RUNS)
        )

    def observe(self, alarms: Alarms, blind_seconds: Seconds) -> Snapshot:
        site, budget = self._site, self._site.settings.budget
        # The queue is read last, since it is the one whose age can waste money.
        listing: Listing | None = None
        queue: Queue | None = None
        with alarms.catching():
            self._read_history()
        with alarms.catching():
            listing = site.cloud.list_instances()
            site.clock.align(listing.answered_at)
        with alarms.catching():
            queue = site.grid.read_queue()

        now = site.clock.now()
        with site.database.read() as session:
            row = site_row(session)
            rests = session.scalars(select(RestRow).where(RestRow.until > now)).all()
            for rest in rests:
                alarms.raise_(f"EC2 refused pool {rest.pool}. {rest.reason}")
            return Snapshot(
                now=now,
                books=ledger.read_books(session, budget, now),
                queue=queue and _holding_unidentified(session, queue),
                instances=_unsettled(session, listing.ours) if listing else None,
                nodes=tuple(map(as_node, live_nodes(session))),
                approvals=approvals.in_force(session, budget, now),
                runtimes=self._runtimes(queue),
                resting=frozenset((rest.pool, rest.subnet) for rest in rests),
                offered_at=row.offered_at,
                failed_boots=row.failed_boots,
                halted_because=row.paused_because or self._doubt(listing, row.failed_boots, alarms),
                blind_seconds=blind_seconds,
            )

    def _doubt(self, listing: Listing | None, failed_boots: int, alarms: Alarms) -> str | None:
        """A reason to think that money spent now would be wasted, or wrongly counted."""
        doubt = None
        if (skew := self._site.clock.skew()) > TOLERATED_SKEW:
            doubt = (
                f"the system clock is about {duration(skew // MINUTE * MINUTE)} off; set it right"
            )
        elif listing and listing.foreign:
            doubt = (
                f"another database has {counted(listing.foreign, 'instance')} running under this "
                "cloud.cluster; give each installation its own name, or let them end"
            )
        elif failed_boots >= BREAKER_FAILURES:
            doubt = (
                f"{failed_boots} nodes in a row failed to join; see `gridburst nodes --all` and "
                "`gridburst console NODE`, mend the cause, then `gridburst resume`"
            )
        if doubt:
            alarms.raise_(f"Nothing is bought, because {doubt}.")
        return doubt

    def _read_history(self) -> None:
        grid = self._site.grid
        if self._history_offset is None:
            self._history_offset = max(0, grid.accounting_end() - HISTORY_BYTES)
        records, self._history_offset = grid.accounting_after(self._history_offset)
        for record in records:
            if not record.result.failure:
                self._runs[record.owner, record.name].append(max(record.runtime, 1))

    def _runtimes(self, queue: Queue | None) -> dict[tuple[str, str], Seconds]:
        """The longest of the recent runs: a lease that is too long costs nothing."""
        keys = {(work.owner, work.name) for work in queue.all_work()} if queue else set()
        return {key: max(self._runs[key]) for key in keys & self._runs.keys()}


def _holding_unidentified(session: Session, queue: Queue) -> Queue:
    """A job's own cap applies once we know its number. Until then its look-alikes buy nothing."""
    capped = (JobRow.watched, JobRow.grid_id.is_(None), JobRow.cap.is_not(None))
    if not (
        names := set(map(tuple, session.execute(select(JobRow.user, JobRow.name).where(*capped))))
    ):
        return queue
    pending = (
        replace(work, activity=Activity.HELD) if (work.owner, work.name) in names else work
        for work in queue.pending
    )
    return replace(queue, pending=tuple(pending))


def _unsettled(session: Session, instances: tuple[Instance, ...]) -> tuple[Instance, ...]:
    """Leave out the ended instances that EC2 still lists, but whose books are closed."""
    ended = [each.id for each in instances if each.power in (Power.GOING, Power.GONE)]
    closed = select(NodeRow.instance_id).where(
        NodeRow.instance_id.in_(ended), NodeRow.state == NodeState.TERMINATED
    )
    closed_ids = set(session.scalars(closed)) if ended else set()
    return tuple(instance for instance in instances if instance.id not in closed_ids)
