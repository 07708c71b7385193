"""Close nodes, end their instances, and clear Grid Engine of them.

Every step can be repeated, so a tick that dies anywhere is finished by the one after it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

from sqlalchemy import select
from sqlalchemy.orm import Session

from gridburst.autoscaler.decision.actions import Decision
from gridburst.autoscaler.decision.lifecycle import match_instances
from gridburst.autoscaler.decision.snapshot import Snapshot
from gridburst.autoscaler.requeue import requeue_jobs
from gridburst.budget.ledger import Ledger
from gridburst.cloud.ec2 import EC2
from gridburst.cluster.instances import Instance, Power
from gridburst.common.alarms import Alarms
from gridburst.common.errors import Unavailable
from gridburst.common.states import NodeState
from gridburst.common.units import Seconds, counted
from gridburst.grid.engine import GridEngine
from gridburst.site import Site
from gridburst.store import events
from gridburst.store.database import live_nodes, nodes_by_id
from gridburst.store.tables import NodeRow

CONSOLE_CHARACTERS = 16_000
_HOSTS_LEFT = select(NodeRow).where(NodeRow.host_left.is_not(None)).order_by(NodeRow.number)
HOSTS_PER_COMMAND = 500
LEAST_TIME: Seconds = 15

Step = TypeVar("Step")


class Change(NamedTuple):
    seen: NodeRow
    to: NodeState
    reason: str
    fields: Mapping[str, object] = {}


class LiveNodes:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._stop_at = site.clock.now() + max(site.settings.scaling.shutdown_seconds, LEAST_TIME)
        with site.database.read() as session:
            self.rows = {row.id: row for row in live_nodes(session)}

    def in_state(self, *states: NodeState) -> list[NodeRow]:
        return [row for row in self.rows.values() if row.state in states]

    def is_out_of_time(self) -> bool:
        return self._site.clock.now() >= self._stop_at

    def in_time(self, steps: Iterable[Step]) -> Iterator[Step]:
        """Yield steps until the tick is out of time, but always at least one."""
        for number, step in enumerate(steps):
            if number and self.is_out_of_time():
                self._site.request_tick()
                return
            yield step

    def batches(self, rows: Sequence[NodeRow]) -> Iterator[Sequence[NodeRow]]:
        starts = self.in_time(range(0, len(rows), HOSTS_PER_COMMAND))
        return (rows[start : start + HOSTS_PER_COMMAND] for start in starts)

    def reload(self, session: Session, seen: Iterable[NodeRow]) -> list[NodeRow]:
        ids = [row.id for row in seen]
        self.rows |= {row.id: row for row in nodes_by_id(session, ids)}
        return [self.rows[node] for node in ids]

    def transition(self, changes: Sequence[Change]) -> list[NodeRow]:
        """Change nodes' states, but not of one that the lease keeper has changed meanwhile."""
        if not changes:
            return []
        with self._site.database.write() as session:
            rows, now = self.reload(session, (c.seen for c in changes)), self._site.clock.now()
            for row, (seen, to, reason, fields) in zip(rows, changes, strict=True):
                if row.state is seen.state:
                    events.transition(session, row, to, reason, now)
                    for name, value in fields.items():
                        setattr(row, name, value)
        return rows


class Teardown:
    def __init__(self, site: Site, nodes: LiveNodes, alarms: Alarms) -> None:
        self._site = site
        self._nodes = nodes
        self._alarms = alarms

    def end_leases(self, listed: Iterable[Instance]) -> None:
        """End the nodes that are due. Call this before Grid Engine, which may be slow."""
        going = {instance.id for instance in listed if instance.power is Power.GOING}
        due = self._nodes.in_state(NodeState.TERMINATING)
        with self._alarms.catching():
            terminate(self._site, [row for row in due if row.instance_id not in going])

    def advance(self) -> None:
        for step in (self._close_and_retire, self._vacate, self._retry_removal):
            with self._alarms.catching():
                step()

    def _close_and_retire(self) -> None:
        nodes = self._nodes
        if draining := nodes.in_state(NodeState.DRAINING):
            self._site.grid.hosts.close(_hosts(draining))
        if not (retiring := nodes.in_state(NodeState.RETIRING)):
            return
        busy = close_and_look(self._site.grid, _hosts(retiring))
        changed = nodes.transition(
            [
                Change(row, NodeState.DRAINING, "a job landed on it as it was being retired")
                if row.host in busy
                else Change(row, NodeState.TERMINATING, row.reason, {"end_cause": row.reason})
                for row in retiring
            ]
        )
        terminate(self._site, [row for row in changed if row.host not in busy])

    def _vacate(self) -> None:
        """Clear the hosts of ended instances. Only now can a requeued job not run twice."""
        site, nodes = self._site, self._nodes
        gone = nodes.in_state(NodeState.VACATING)
        in_use = nodes.in_state(NodeState.JOINING, NodeState.READY, NodeState.DRAINING)
        not_theirs = {None, *_hosts(in_use)}
        self._finish([row for row in gone if row.host in not_theirs])
        if not (named := [row for row in gone if row.host not in not_theirs]):
            return
        site.grid.hosts.close(_hosts(named))  # or a requeued job could be sent straight back
        queue = site.grid.read_listing()
        for row in nodes.in_time([row for row in named if queue.work_on(row.host)]):
            if queue.work_on(row.host):  # else it went with another node of a parallel job
                with self._alarms.catching():
                    queue = requeue_jobs(site, row, queue)
                    site.request_tick()  # to tell the owners, and to find the jobs a place
        for batch in nodes.batches([row for row in named if not queue.work_on(row.host)]):
            for pool in sorted({row.pool for row in batch}):
                self._remove([row for row in batch if row.pool == pool])

    def _remove(self, rows: Sequence[NodeRow]) -> None:
        """Delete hosts. One that Grid Engine will not delete stays closed, and blocks nothing."""
        refusal, middle = self._refusal_to_remove(rows), len(rows) // 2
        if refusal and middle:  # it may concern only one of them
            for half in self._nodes.in_time((rows[:middle], rows[middle:])):
                self._remove(half)
        else:
            self._finish(rows, refusal)

    def _refusal_to_remove(self, rows: Sequence[NodeRow]) -> str | None:
        try:
            self._site.grid.hosts.remove(_hosts(rows), rows[0].pool)
        except Unavailable as error:
            return str(error)
        return None

    def _finish(self, rows: Sequence[NodeRow], host_left: str | None = None) -> None:
        changes = []
        for row in rows:
            fields = {"console": _console(self._site.cloud, row), "host_left": host_left}
            changes.append(Change(row, NodeState.TERMINATED, row.end_cause or row.reason, fields))
        self._nodes.transition(changes)

    def _retry_removal(self) -> None:
        """Retry the deletion of one leftover host, unless a new node has taken its name."""
        site = self._site
        with site.database.read() as session:
            if not (rows := session.scalars(_HOSTS_LEFT).all()):
                return
        live = (row for row in self._nodes.rows.values() if row.state is not NodeState.TERMINATED)
        taken = set(_hosts(live))
        refusals = {row.id: None if row.host in taken else row.host_left for row in rows}
        turn = rows[site.clock.now() // site.settings.scaling.interval % len(rows)]
        refusals[turn.id] = refusals[turn.id] and self._refusal_to_remove([turn])
        with site.database.write() as session:
            for node, refusal in refusals.items():
                session.get_one(NodeRow, node).host_left = refusal
        if left := [row for row in rows if refusals[row.id]]:
            self._alarms.raise_(
                f"Grid Engine keeps {counted(len(left), 'closed host')} whose instance has ended, "
                f"such as {left[0].host}. {refusals[left[0].id]}"
            )


def terminate(site: Site, rows: Sequence[NodeRow]) -> None:
    """End the nodes' instances, and first those that still bill, as EC2 takes only so many."""
    launched = sorted((row for row in rows if row.instance_id), key=lambda row: bool(row.ended_at))
    if not launched:
        return
    consoles = {row.id: _console(site.cloud, row) for row in launched}
    ended = site.cloud.terminate([row.instance_id or "" for row in launched])
    with site.database.write() as session:
        ledger = Ledger(session, site.settings.budget, now := site.clock.now())
        for row in nodes_by_id(session, list(consoles)):
            row.console = row.console or consoles[row.id]
            if row.instance_id in ended:
                # The clock is rounded down, and the instance may have run into this second.
                ledger.settle(row, now + row.meter.per_second, ended=True)
        ledger.flush()


def terminate_unrecorded(
    site: Site, snapshot: Snapshot, decision: Decision, alarms: Alarms
) -> None:
    """End the nodes that are due to end although the database cannot be written."""
    instances = match_instances(snapshot)[0]
    nodes = {node.id: node for node in snapshot.nodes}
    states = {id_: node.state for id_, node in nodes.items()}
    states |= {transition.node: transition.to for transition in decision.transitions}
    ending = [id_ for id_, state in states.items() if state is NodeState.TERMINATING]
    idle = [nodes[id_] for id_, state in states.items() if state is NodeState.RETIRING]
    with alarms.catching():
        busy = close_and_look(site.grid, [node.host or "" for node in idle]) if idle else set()
        ending += [node.id for node in idle if node.host not in busy]
    with alarms.catching():
        site.cloud.terminate([instances[id_].id for id_ in ending if id_ in instances])


def close_and_look(grid: GridEngine, hosts: list[str]) -> set[str]:
    """Close the hosts, and return those that got a job since the tick read the queue."""
    grid.hosts.close(hosts)
    queue = grid.read_listing()
    return {host for host in hosts if queue.work_on(host)}


def _console(cloud: EC2, row: NodeRow) -> str | None:
    """Return the console output to keep, if the node failed to join."""
    if row.fault and not row.console:
        with suppress(Unavailable):
            return cloud.console_output(row.instance_id or "")[-CONSOLE_CHARACTERS:]
    return row.console


def _hosts(rows: Iterable[NodeRow]) -> list[str]:
    return [row.host for row in rows if row.host]
