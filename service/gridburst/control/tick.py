"""One tick: observe, decide, record, act."""

from collections import Counter
from typing import Any

from gridburst.control.alarms import Alarms
from gridburst.control.fleet import Fleet
from gridburst.control.observe import Observer
from gridburst.control.record import record
from gridburst.control.site import Site
from gridburst.control.watch import watch_jobs
from gridburst.core.actions import Decision
from gridburst.core.decide import decide
from gridburst.core.errors import Unavailable
from gridburst.core.queue import Activity, Queue
from gridburst.core.snapshot import Snapshot
from gridburst.core.units import Seconds
from gridburst.store import events
from gridburst.store.database import site_row


class Controller:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._observer = Observer(site)

    def tick(self, blind_seconds: Seconds = 0) -> Decision:
        """`blind_seconds` is for a caller that cannot come back when something falls due."""
        with self._site.database.lock("tick", wait=True):
            return self.tick_holding_lock(blind_seconds)

    def tick_holding_lock(self, blind_seconds: Seconds = 0) -> Decision:
        site, alarms = self._site, Alarms()
        epoch, began = self._take_epoch(alarms), site.clock.now()
        snapshot = self._observer.observe(alarms, blind_seconds)
        decision = decide(snapshot, site.settings)
        try:
            calls = record(site, snapshot, decision, epoch, alarms)
        except Unavailable:
            Fleet(site, alarms).terminate_unrecorded(snapshot, decision)
            raise
        Fleet(site, alarms).advance(calls)
        with alarms.catching():
            watch_jobs(site, snapshot.queue, began, decision.waiting, alarms)
        self._report(snapshot, decision, alarms)
        return decision

    def _take_epoch(self, alarms: Alarms) -> int | None:
        """Only the newest tick may spend, even if an older one wrongly thinks it has the lock."""
        with alarms.catching(), self._site.database.write() as session:
            row = site_row(session)
            row.epoch += 1
            return row.epoch
        return None

    def _report(self, snapshot: Snapshot, decision: Decision, alarms: Alarms) -> None:
        with self._site.database.write() as session:
            row, now = site_row(session), self._site.clock.now()
            before = row.report or {}
            said = {"notes": list(decision.notes), "alarms": alarms.messages}
            for kind, messages in said.items():
                for message in messages:
                    if message not in before.get(kind, ()):
                        events.note(session, "site", message, now, warning=kind == "alarms")
            row.report = said | {"queue": _tally(snapshot.queue) if snapshot.queue else None}
            row.ticked_at = now


def _tally(queue: Queue) -> dict[str, Any]:
    """Tasks by activity, and the slots in use on each host."""
    tasks = Counter[str]()
    for work in queue.pending:
        tasks[work.activity] += len(work.tasks)
    running = {(work.job, work.tasks) for host in queue.hosts.values() for work in host.work}
    tasks[Activity.RUNNING] = len(running)
    used = {name: sum(work.slots for work in host.work) for name, host in queue.hosts.items()}
    return {"tasks": {activity.value: tasks[activity] for activity in Activity}, "used": used}
