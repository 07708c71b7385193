"""One tick: observe, decide, record, act."""

from collections import Counter
from dataclasses import replace
from typing import Any

from gridburst.control import why
from gridburst.control.alarms import Alarms
from gridburst.control.chains import follow_chains
from gridburst.control.fleet import Fleet
from gridburst.control.follow import follow_plans
from gridburst.control.observe import observe
from gridburst.control.record import record
from gridburst.control.site import Site
from gridburst.control.watch import watch_jobs
from gridburst.core.actions import Decision
from gridburst.core.decide import decide
from gridburst.core.errors import Unavailable
from gridburst.core.preview import shadowed
from gridburst.core.queue import Activity, Queue
from gridburst.core.snapshot import Snapshot
from gridburst.core.units import Moment, Seconds
from gridburst.store import events, samples
from gridburst.store.database import site_row


class Controller:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._has_barred = False

    def tick(self, blind_seconds: Seconds = 0) -> Decision:
        """`blind_seconds` is for a caller that cannot come back when something falls due."""
        with self._site.database.lock("tick", wait=True):
            return self.tick_holding_lock(blind_seconds)

    def tick_holding_lock(self, blind_seconds: Seconds = 0) -> Decision:
        site, alarms = self._site, Alarms()
        epoch, began = self._take_epoch(alarms), site.clock.now()
        snapshot = observe(site, alarms, blind_seconds)
        decision = self._decide(snapshot)
        try:
            calls = record(site, snapshot, decision, epoch, alarms)
        except Unavailable:
            Fleet(site, alarms).terminate_unrecorded(snapshot, decision)
            raise
        with alarms.catching():
            self._steer(snapshot, decision)
        Fleet(site, alarms).advance(calls)
        with alarms.catching():
            watch_jobs(site, snapshot.queue, began, decision.verdicts, alarms)
        with alarms.catching():
            follow_plans(site, snapshot, alarms)
            follow_chains(site, alarms)
        self._report(snapshot, decision, began, alarms)
        return decision

    def _decide(self, snapshot: Snapshot) -> Decision:
        settings = self._site.settings
        if not settings.scaling.shadow:
            return decide(snapshot, settings)
        if snapshot.nodes:  # left from before, and still to be seen through their jobs
            return decide(replace(snapshot, halted_because="shadow mode is on"), settings)
        return shadowed(decide(snapshot, settings), snapshot, settings)

    def _steer(self, snapshot: Snapshot, decision: Decision) -> None:
        """Tell Grid Engine who may use the nodes."""
        hosts = self._site.grid.hosts
        if not snapshot.queue:
            return
        if decision.spot_users is not None:
            hosts.allow_on_spot(decision.spot_users)
        if not self._has_barred:  # the settings may have changed since these were admitted
            if admitted := snapshot.queue.hosts.keys() & {node.host for node in snapshot.nodes}:
                hosts.bar_local_work(sorted(admitted))
            self._has_barred = True

    def _take_epoch(self, alarms: Alarms) -> int | None:
        """Only the newest tick may spend, even if an older one wrongly thinks it has the lock."""
        with alarms.catching(), self._site.database.write() as session:
            row = site_row(session)
            row.epoch += 1
            return row.epoch
        return None

    def _report(
        self, snapshot: Snapshot, decision: Decision, began: Moment, alarms: Alarms
    ) -> None:
        queue = snapshot.queue
        verdicts = why.digest(queue, decision.verdicts, began) if queue else None
        with self._site.database.write() as session:
            row, now = site_row(session), self._site.clock.now()
            before = row.report or {}
            said = {"notes": list(decision.notes), "alarms": alarms.messages}
            for kind, messages in said.items():
                for message in messages:
                    if message not in before.get(kind, ()):
                        events.note(session, "site", message, now, warning=kind == "alarms")
            report: dict[str, Any] = said | {
                "queue": _tally(queue) if queue else None,
                "tunnels": {tunnel.address: tunnel.up for tunnel in snapshot.tunnels},
            }
            row.report, row.verdicts, row.ticked_at = report, verdicts, now
            samples.take(session, snapshot, (report["queue"] or {}).get("tasks", {}))


def _tally(queue: Queue) -> dict[str, Any]:
    """Tasks by activity, and the slots in use on each host."""
    tasks = Counter[str]()
    for work in queue.pending:
        tasks[work.activity] += len(work.tasks)
    tasks[Activity.RUNNING] = queue.running_tasks().total()
    used = {name: host.used_slots for name, host in queue.hosts.items()}
    return {"tasks": {activity.value: tasks[activity] for activity in Activity}, "used": used}
