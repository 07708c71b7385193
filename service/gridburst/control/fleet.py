"""Carry each node from the state that was recorded for it to the next.

Every step can be repeated, so a tick that dies anywhere is finished by the one after it.
"""

import random
from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import delete
from sqlalchemy.orm import Session

from gridburst.cloud.refusals import Blame, Refused
from gridburst.control.alarms import Alarms
from gridburst.control.record import identify
from gridburst.control.rescue import rescue_jobs
from gridburst.control.site import Site
from gridburst.core.actions import Decision
from gridburst.core.errors import Unavailable
from gridburst.core.lifecycle import match_instances
from gridburst.core.snapshot import Snapshot
from gridburst.core.states import NodeState
from gridburst.core.units import HOUR
from gridburst.store import events
from gridburst.store.ledger import Ledger
from gridburst.store.nodes import live_nodes
from gridburst.store.tables import NodeRow, RestRow

CONSOLE_CHARACTERS = 16_000
ADMISSION_FAILURES = 3
"""One bad host must not block the rest, but with qmaster down each try costs a timeout."""
_ENDING = (NodeState.TERMINATING, NodeState.VACATING)


class Fleet:
    def __init__(self, site: Site, alarms: Alarms) -> None:
        self._site = site
        self._alarms = alarms
        self._rows: dict[str, NodeRow] = {}

    def advance(self, calls: Sequence[str]) -> None:
        """What saves money comes first, and an ended node's name is freed before it is reused."""
        with self._site.database.read() as session:
            self._rows = {row.id: row for row in live_nodes(session)}
        # Leases that have run out are ended before Grid Engine, which may be slow, is called.
        with self._alarms.catching():
            self._terminate(self._in(NodeState.TERMINATING))
        with self._alarms.catching():
            self._close_and_retire()
        with self._alarms.catching():
            self._vacate()
        with self._alarms.catching():
            self._launch([self._rows[node] for node in calls])
        with self._alarms.catching():
            self._admit()

    def terminate_unrecorded(self, snapshot: Snapshot, decision: Decision) -> None:
        """With the database unwritable nothing is launched, but what is due to end still ends."""
        instances = match_instances(snapshot)[0]
        nodes = {node.id: node for node in snapshot.nodes}
        states = {id_: node.state for id_, node in nodes.items()}
        states |= {move.node: move.to for move in decision.moves}
        ending = [id_ for id_, state in states.items() if state is NodeState.TERMINATING]
        idle = [nodes[id_] for id_, state in states.items() if state is NodeState.RETIRING]
        with self._alarms.catching():
            busy = self._close_and_look([node.host or "" for node in idle]) if idle else set()
            ending += [node.id for node in idle if node.host not in busy]
        with self._alarms.catching():
            self._site.cloud.terminate([instances[id_].id for id_ in ending if id_ in instances])

    def _close_and_retire(self) -> None:
        hosts = self._site.grid.hosts
        if draining := self._in(NodeState.DRAINING):
            hosts.close([row.host or "" for row in draining])
        if not (retiring := self._in(NodeState.RETIRING)):
            return
        busy = self._close_and_look([row.host or "" for row in retiring])
        removed = []
        for row in retiring:
            if row.host in busy:
                self._move(row, NodeState.DRAINING, "a job landed on it as it was being retired")
                continue
            with self._alarms.catching():
                hosts.remove(row.host or "", row.pool)
                removed.append(self._move(row, NodeState.TERMINATING, row.reason))
        self._terminate(removed)

    def _close_and_look(self, hosts: list[str]) -> set[str]:
        """Return the hosts that got a job between the tick's reading of the queue and now."""
        self._site.grid.hosts.close(hosts)
        queue = self._site.grid.read_listing()
        return {host for host in hosts if queue.work_on(host)}

    def _terminate(self, rows: Sequence[NodeRow]) -> None:
        site = self._site
        by_instance = {row.instance_id: row for row in rows if row.instance_id}
        if not by_instance:
            return
        consoles = {row.id: self._console(row) for row in rows if row.fault and not row.console}
        ended = site.cloud.terminate(list(by_instance))
        with site.database.write() as session:
            ledger = Ledger(session, site.settings.budget, now := site.clock.now())
            for instance_id, seen in by_instance.items():
                row = session.get_one(NodeRow, seen.id)
                row.console = row.console or consoles.get(row.id)
                if instance_id in ended:
                    # The clock is rounded down, and the instance may have run into this second.
                    ledger.settle(row, now + row.meter.per_second, ended=True)
            ledger.flush()

    def _console(self, row: NodeRow) -> str | None:
        with suppress(Unavailable):
            return self._site.cloud.console_output(row.instance_id or "")[-CONSOLE_CHARACTERS:]
        return None

    def _vacate(self) -> None:
        """The instance is known to be gone, so a job that is requeued cannot be running twice."""
        if not (rows := self._in(NodeState.VACATING)):
            return
        queue = self._site.grid.read_listing()
        for row in rows:
            console = self._console(row) if row.fault and not row.console else row.console
            with self._alarms.catching():
                if row.host and not self._name_passed_on(row):
                    if queue.work_on(row.host):
                        rescue_jobs(self._site, row, queue)
                        # A parallel job has now left its other hosts too.
                        queue = self._site.grid.read_listing()
                    self._site.grid.hosts.remove(row.host, row.pool)
                self._move(row, NodeState.TERMINATED, row.end_cause or row.reason, console)

    def _name_passed_on(self, row: NodeRow) -> bool:
        """Whether this host name now belongs to a node that has been admitted under it."""
        serving = self._in(NodeState.JOINING, NodeState.READY, NodeState.DRAINING)
        return any(other.host == row.host for other in serving)

    def _launch(self, rows: Sequence[NodeRow]) -> None:
        site, refused = self._site, dict[tuple[str, str], Refused]()
        unanswered = False
        for row in rows:
            try:
                if earlier := refused.get((row.pool, row.subnet)):
                    self._drop(row, f"not tried, since EC2 had just refused: {earlier}")
                elif unanswered:  # each further call could cost a whole timeout
                    self._drop(row, "not tried, since EC2 was not answering")
                else:
                    self._launch_one(row)
            except Refused as refusal:
                self._alarms.raise_(f"EC2 refused pool {row.pool}. {refusal}")
                self._drop(row, f"EC2 refused it: {refusal}")
                with site.database.write() as session:
                    refused |= dict.fromkeys(self._rest(session, row, refusal), refusal)
                site.request_tick()  # to try elsewhere
            except Unavailable as error:
                self._alarms.raise_(str(error))
                unanswered = True

    def _launch_one(self, seen: NodeRow) -> None:
        site = self._site
        instance = site.cloud.launch(seen.request or {})
        with site.database.write() as session:
            row = self._rows[seen.id] = session.get_one(NodeRow, seen.id)
            identify(row, instance)
            reason = f"EC2 started {instance.id}"
            events.move(session, row, NodeState.BOOTING, reason, site.clock.now())
            session.execute(delete(RestRow).filter_by(pool=row.pool, subnet=row.subnet))

    def _drop(self, seen: NodeRow, reason: str) -> None:
        """Give a launch up and free its money, unless an earlier call for it may have arrived."""
        if seen.calls > 1:
            return
        with self._site.database.write() as session:
            row, now = session.get_one(NodeRow, seen.id), self._site.clock.now()
            ledger = Ledger(session, self._site.settings.budget, now)
            ledger.settle(row, row.settled_until, ended=True)
            ledger.flush()
            row.request = None
            events.move(session, row, NodeState.TERMINATED, reason, now)

    def _rest(self, session: Session, row: NodeRow, refusal: Refused) -> list[tuple[str, str]]:
        """Leave alone whatever the refusal blames, for twice as long each time that it recurs."""
        settings = self._site.settings
        everywhere = refusal.blame is not Blame.PLACE
        pools = [p.name for p in settings.pools] if refusal.blame is Blame.ACCOUNT else [row.pool]
        subnets = settings.cloud.subnets if everywhere else (row.subnet,)
        places = [(pool, subnet) for pool in pools for subnet in subnets]
        jitter = random.Random(row.launched_at).uniform(1, 1.25)
        for pool, subnet in places:
            rest = session.get(RestRow, (pool, subnet))
            rest = rest or RestRow(pool=pool, subnet=subnet, refusals=0)
            seconds = min(refusal.rest_seconds * 2**rest.refusals, HOUR // 2)
            rest.until = self._site.clock.now() + round(seconds * jitter)
            rest.refusals, rest.reason = min(rest.refusals + 1, 10), str(refusal)
            session.add(rest)
        return places

    def _admit(self) -> None:
        failures = 0
        for row in self._in(NodeState.BOOTING, NodeState.REOPENING):
            if not row.host or self._name_is_taken(row):
                continue
            try:
                resources = {"slots": row.slots, **row.resources}
                self._site.grid.hosts.admit(row.host, row.pool, resources, row.spot)
                if row.booking and row.state is NodeState.BOOTING:
                    self._site.grid.hosts.close([row.host])  # until its reservation exists
            except Unavailable as error:
                self._alarms.raise_(str(error))
                if (failures := failures + 1) == ADMISSION_FAILURES:
                    return
                continue
            if row.state is NodeState.BOOTING:
                self._move(row, NodeState.JOINING, f"Grid Engine expects it as {row.host}")
            else:
                self._move(row, NodeState.READY, row.reason)

    def _name_is_taken(self, row: NodeRow) -> bool:
        """EC2 reuses an address at once, and may go on listing its old owner as running."""
        return any(
            other.host == row.host
            and other.state is not NodeState.TERMINATED
            and (other.number < row.number or other.state in _ENDING)
            for other in self._rows.values()
        )

    def _in(self, *states: NodeState) -> list[NodeRow]:
        return [row for row in self._rows.values() if row.state in states]

    def _move(
        self, seen: NodeRow, to: NodeState, reason: str, console: str | None = None
    ) -> NodeRow:
        with self._site.database.write() as session:
            row = self._rows[seen.id] = session.get_one(NodeRow, seen.id)
            events.move(session, row, to, reason, self._site.clock.now())
            row.console = row.console or console
            if to is NodeState.TERMINATING:
                row.end_cause = reason
        return row
