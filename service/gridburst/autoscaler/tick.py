"""One tick: observe, decide, record, act."""

import gc
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from gridburst.autoscaler import samples
from gridburst.autoscaler.actuate import LiveNodes, Teardown, terminate_unrecorded
from gridburst.autoscaler.campus import CampusReader
from gridburst.autoscaler.decision.actions import Decision
from gridburst.autoscaler.decision.decide import decide
from gridburst.autoscaler.decision.preview import shadowed
from gridburst.autoscaler.decision.snapshot import LAUNCHES_PER_TICK, Snapshot
from gridburst.autoscaler.extensions import load_extensions
from gridburst.autoscaler.gate import Gate
from gridburst.autoscaler.homecoming import Homecoming
from gridburst.autoscaler.intents import NODES_PER_CALL
from gridburst.autoscaler.isolation import decide_regardless
from gridburst.autoscaler.joining import admit
from gridburst.autoscaler.keeper import LeaseKeeper
from gridburst.autoscaler.launcher import Launcher
from gridburst.autoscaler.lease_tags import tag_leases
from gridburst.autoscaler.observe import observe
from gridburst.autoscaler.record import Recorded, record
from gridburst.autoscaler.requeue import evict, follow_interruptions
from gridburst.autoscaler.timings import Stopwatch
from gridburst.autoscaler.usage import follow_usage
from gridburst.budget import approvals
from gridburst.budget.chargeback import share_out
from gridburst.budget.totals import audit
from gridburst.budget.warnings import warn_of_low_budgets, warn_of_risks
from gridburst.cluster.queue import Activity, Queue
from gridburst.common.alarms import Alarms, describe
from gridburst.common.errors import Conflict, Unavailable
from gridburst.common.settings import LocalOnly
from gridburst.common.states import NodeState
from gridburst.common.units import Moment, Seconds
from gridburst.grid.helpers import hurried
from gridburst.jobs import pending
from gridburst.jobs.plain import follow_plain_jobs
from gridburst.jobs.sync import sync_jobs
from gridburst.site import Site
from gridburst.store import events
from gridburst.store.database import site_row
from gridburst.store.retention import prune


class Controller:
    def __init__(self, site: Site) -> None:
        self._site = site
        self.extensions = load_extensions(site)
        self._barred: LocalOnly | None = None
        self._campus, self._homecoming = CampusReader(site), Homecoming(site)
        self._launch_limit = LAUNCHES_PER_TICK
        self.keeper: LeaseKeeper | None = None  # of the tick that is under way

    def tick(self, blind_seconds: Seconds = 0) -> Decision:
        """Run one tick. `blind_seconds` is the time to the next, if none can be had sooner."""
        with self._site.database.lock("tick", wait=True):
            return self.tick_holding_lock(blind_seconds)

    def tick_holding_lock(self, blind_seconds: Seconds = 0) -> Decision:
        alarms = Alarms()
        epoch = self._take_epoch(alarms)
        self.keeper = LeaseKeeper(self._site, self.extensions, epoch, alarms)
        try:
            with self.keeper.on_duty(), _collector_paused():
                return self._run(epoch, blind_seconds, alarms)
        except Conflict:
            raise
        except Exception as error:
            self.keeper.round()
            self._report_failure(error, alarms)
            raise

    def _run(self, epoch: int | None, blind_seconds: Seconds, alarms: Alarms) -> Decision:
        site, began, watch = self._site, self._site.clock.now(), Stopwatch()
        snapshot = observe(site, self.extensions, alarms)
        limit = min(snapshot.launch_limit, self._launch_limit)
        snapshot = replace(snapshot, launch_limit=limit, blind_seconds=blind_seconds)
        watch.lap("observe")
        decision = decide_regardless(self._decide, snapshot, site.settings.scaling, alarms)
        watch.lap("decide")
        try:
            todo = record(site, self.extensions, snapshot, decision, epoch, alarms)
        except Unavailable:
            terminate_unrecorded(site, snapshot, decision, alarms)
            raise
        watch.lap("record")
        self._act(snapshot, decision, todo, alarms)
        watch.lap("act")
        self._follow_up(snapshot, decision, began, alarms)
        watch.lap("follow_up")
        self._report(snapshot, decision, began, watch.laps, alarms)
        return decision

    def _act(self, snapshot: Snapshot, decision: Decision, todo: Recorded, alarms: Alarms) -> None:
        site = self._site
        if snapshot.queue:
            with alarms.catching():
                follow_interruptions(site, snapshot.queue, alarms)
        with alarms.catching():
            self._bar_local_work(snapshot)
        if snapshot.queue and (snapshot.nodes or todo.calls):
            with alarms.catching():
                self._campus.refresh({work.request.owner for work in snapshot.queue.pending})
        nodes, gate = LiveNodes(site), Gate(site, snapshot.queue, todo.permits, self._campus.campus)
        # Nodes end before others are launched, so that a host name is freed before it is reused.
        self._scale_down(snapshot, decision, nodes, gate, alarms)
        with alarms.catching():
            self._scale_up(todo.calls, nodes, gate, alarms)
        if gate.is_in_force:
            self._enforce(gate, nodes, alarms)
        if snapshot.instances:
            with alarms.catching():
                tag_leases(site, snapshot.instances, LiveNodes(site))

    def _follow_up(
        self, snapshot: Snapshot, decision: Decision, began: Moment, alarms: Alarms
    ) -> None:
        """Bring the records of jobs and of money up to date."""
        site = self._site
        with hurried():
            if snapshot.queue and not site.settings.scaling.shadow:
                self._homecoming.send_back(snapshot.queue, alarms)
            with alarms.catching():
                sync_jobs(site, snapshot.queue, began, decision.pending_reasons, alarms)
            for extension in self.extensions:
                with alarms.catching():
                    extension.after_tick(snapshot, decision, alarms)
        with alarms.catching():
            follow_usage(site, snapshot.queue, decision.warm, snapshot.now, alarms)
            share_out(site, alarms)
        if snapshot.queue:
            with alarms.catching():
                follow_plain_jobs(site, snapshot.queue, alarms)
        with alarms.catching():
            audit(site.database, site.clock, site.settings, alarms)
        with alarms.catching():
            prune(site.database, site.settings.service.retention, site.clock.now())

    def _scale_down(
        self, snapshot: Snapshot, decision: Decision, nodes: LiveNodes, gate: Gate, alarms: Alarms
    ) -> None:
        teardown = Teardown(self._site, nodes, alarms)
        teardown.end_leases(snapshot.instances or ())
        with alarms.catching():
            gate.change_bars(decision.bars, alarms)
        evicting = (nodes.rows[each.node] for each in decision.evictions)
        gate.withhold_for(row.host for row in (*nodes.in_state(NodeState.VACATING), *evicting))
        is_enforced = self._enforce(gate, nodes, alarms)
        # A job is blamed for not starting only once its permit is known to have been in force.
        with alarms.catching(), self._site.database.write() as session:
            site_row(session).offered_at = dict(decision.offered_at) if is_enforced else {}
        for eviction in decision.evictions:
            with alarms.catching():
                evict(self._site, nodes.rows[eviction.node], eviction.job, eviction.reason)
        teardown.advance()

    def _scale_up(
        self, calls: Sequence[Sequence[str]], nodes: LiveNodes, gate: Gate, alarms: Alarms
    ) -> None:
        """Admit earlier nodes first, so that none are bought faster than Grid Engine takes them."""
        site, earlier = self._site, nodes.in_state(NodeState.BOOTING, NodeState.REOPENING)
        admit(site, nodes, earlier, gate, alarms)
        is_behind = len(earlier) > NODES_PER_CALL and nodes.is_out_of_time()
        if not Launcher(site, nodes, alarms).launch(calls, is_behind):
            self._launch_limit = NODES_PER_CALL  # or each try would drop a thousand nodes
        elif calls:
            self._launch_limit = min(3 * self._launch_limit, LAUNCHES_PER_TICK)
        launched = (nodes.rows[node] for call in calls for node in call)
        admit(site, nodes, [r for r in launched if r.state is NodeState.BOOTING], gate, alarms)

    def _enforce(self, gate: Gate, nodes: LiveNodes, alarms: Alarms) -> bool:
        """Put the permits in force, and return whether that worked."""
        try:
            if nodes.rows:
                gate.enforce(nodes.rows.values())
        except Unavailable as error:
            alarms.raise_(str(error))
            return False
        return True

    def _decide(self, snapshot: Snapshot) -> Decision:
        settings = self._site.settings
        if not settings.scaling.shadow:
            return decide(snapshot, settings)
        if snapshot.nodes:  # left from before, and still to be seen through their jobs
            return decide(replace(snapshot, halted_because="shadow mode is on"), settings)
        return shadowed(decide(snapshot, settings), snapshot, settings)

    def _bar_local_work(self, snapshot: Snapshot) -> None:
        """Update the hosts' exclusions, since they may have joined under other settings."""
        if snapshot.queue and self._barred != (local_only := self._site.settings.local_only):
            if joined := snapshot.queue.hosts.keys() & {node.host for node in snapshot.nodes}:
                self._site.grid.hosts.bar_local_work(sorted(joined))
            self._barred = local_only

    def _take_epoch(self, alarms: Alarms) -> int | None:
        """Take a fencing token: only the newest tick may spend, even if an older one runs on."""
        with alarms.catching(), self._site.database.write() as session:
            row = site_row(session)
            row.epoch += 1
            return row.epoch
        return None

    def _report(
        self,
        snapshot: Snapshot,
        decision: Decision,
        began: Moment,
        phases: dict[str, float],
        alarms: Alarms,
    ) -> None:
        queue = snapshot.queue
        pending_reasons = pending.digest(queue, decision.pending_reasons, began) if queue else None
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
                "phases": phases,
            }
            warned = set(before.get("at_risk", ()))
            warn_of_risks(session, self._site.settings, decision.at_risk, warned, now)
            if queue and warned:
                warned &= {work.job for work in queue.all_work()}
            report["at_risk"] = sorted(warned | {payer.job for payer in decision.at_risk})
            warn_of_low_budgets(session, self._site.settings, snapshot.balances, snapshot.now)
            row.report, row.pending_reasons, row.ticked_at = report, pending_reasons, now
            if decision.overruns:
                approvals.announce(session, self._site.settings, now)
            samples.take(session, snapshot, (report["queue"] or {}).get("tasks", {}))

    def _report_failure(self, error: Exception, alarms: Alarms) -> None:
        """Store the alarms but not `ticked_at`, so that the service soon shows as unhealthy."""
        alarms.raise_(f"The tick failed, so nothing is bought. {describe(error)}")
        if not self._site.settings.scaling.shadow:
            with alarms.catching():
                Gate(self._site, None, {}, self._campus.campus).ensure_closed()
        with alarms.catching(), self._site.database.write() as session:
            row = site_row(session)
            row.report = (row.report or {}) | {"alarms": list(alarms.messages)}


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A tick's objects live until it ends, so looking among them for cycles is time wasted."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _tally(queue: Queue) -> dict[str, Any]:
    """Tasks by activity, and the slots in use on each host."""
    tasks = Counter[str]()
    for work in queue.pending:
        tasks[work.activity] += len(work.tasks)
    tasks[Activity.RUNNING] = queue.running_tasks().total()
    used = {name: host.used_slots for name, host in queue.hosts.items()}
    return {"tasks": {activity.value: tasks[activity] for activity in Activity}, "used": used}
