"""Launch the nodes that were recorded, and admit them to Grid Engine.

The two take turns, so nodes are bought no faster than Grid Engine can take them in.
"""

import random
from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import delete
from sqlalchemy.orm import Session

from gridburst.autoscaler.actuate import BATCH, LiveNodes
from gridburst.autoscaler.gate import Gate
from gridburst.autoscaler.record import identify
from gridburst.budget.ledger import Ledger
from gridburst.cloud.refusals import Blame, Refused
from gridburst.common.alarms import Alarms
from gridburst.common.errors import Unavailable
from gridburst.common.states import NodeState
from gridburst.common.units import HOUR
from gridburst.site import Site
from gridburst.store import events
from gridburst.store.tables import BackoffRow, NodeRow

ADMISSION_FAILURES = 3
"""One bad host must not block the rest, but with qmaster down each try costs a timeout."""
_ENDING = (NodeState.TERMINATING, NodeState.VACATING)


class Launcher:
    def __init__(self, site: Site, nodes: LiveNodes, gate: Gate, alarms: Alarms) -> None:
        self._site = site
        self._gate = gate
        self._nodes = nodes
        self._alarms = alarms
        self._refused: dict[tuple[str, str], Refused] = {}  # by pool and subnet
        self._is_unanswered = False
        self._admission_failures = 0
        self._dropped: dict[str, str] = {}  # by node, why

    def advance(self, calls: Sequence[str]) -> int:
        """Admit booted nodes and make the launch calls. Return how many there was time for."""
        nodes, made = self._nodes, 0
        earlier = nodes.in_state(NodeState.BOOTING, NodeState.REOPENING)
        with self._alarms.catching():
            for batch in nodes.batches(earlier):
                self._admit(batch)
        is_behind = len(earlier) > BATCH and nodes.is_out_of_time()
        for batch in nodes.batches([] if is_behind else [nodes.rows[node] for node in calls]):
            made += len(batch)
            with self._alarms.catching():
                for row in batch:
                    self._try_launch(row)
                launched = (nodes.rows[row.id] for row in batch)
                self._admit([row for row in launched if row.state is NodeState.BOOTING])
        self._dropped |= dict.fromkeys(calls[made:], "not tried, since the tick ran out of time")
        self._free_dropped()
        return made

    def _try_launch(self, row: NodeRow) -> None:
        try:
            if earlier := self._refused.get((row.pool, row.subnet)):
                self._dropped[row.id] = f"not tried, since EC2 had just refused: {earlier}"
            elif self._is_unanswered:  # each further call could cost a whole timeout
                self._dropped[row.id] = "not tried, since EC2 was not answering"
            else:
                self._launch(row)
        except Refused as refusal:
            self._alarms.raise_(f"EC2 refused pool {row.pool}. {refusal}")
            self._dropped[row.id] = f"EC2 refused it: {refusal}"
            with self._site.database.write() as session:
                self._refused |= dict.fromkeys(self._back_off(session, row, refusal), refusal)
            self._site.request_tick()  # to try elsewhere
        except Unavailable as error:
            self._alarms.raise_(str(error))
            self._is_unanswered = True

    def _launch(self, seen: NodeRow) -> None:
        site = self._site
        instance = site.cloud.launch(seen.request or {})
        with site.database.write() as session:
            row = self._nodes.rows[seen.id] = session.get_one(NodeRow, seen.id)
            identify(row, instance)
            if row.state is NodeState.LAUNCHING:
                reason = f"EC2 started {instance.id}"
                events.transition(session, row, NodeState.BOOTING, reason, site.clock.now())
            session.execute(delete(BackoffRow).filter_by(pool=row.pool, subnet=row.subnet))

    def _free_dropped(self) -> None:
        """Give launches up and free their money, unless an earlier call may have arrived."""
        if not self._dropped:
            return
        with self._site.database.write() as session:
            ledger = Ledger(session, self._site.settings.budget, now := self._site.clock.now())
            for node, reason in self._dropped.items():
                row = session.get_one(NodeRow, node)
                if row.calls == 1 and row.state is NodeState.LAUNCHING:
                    ledger.settle(row, row.settled_until, ended=True)
                    row.request = None
                    events.transition(session, row, NodeState.TERMINATED, reason, now)
            ledger.flush()

    def _back_off(self, session: Session, row: NodeRow, refusal: Refused) -> list[tuple[str, str]]:
        """Back off from whatever the refusal blames, for twice as long each time it recurs."""
        settings = self._site.settings
        everywhere = refusal.blame is not Blame.PLACE
        pools = [p.name for p in settings.pools] if refusal.blame is Blame.ACCOUNT else [row.pool]
        subnets = settings.subnets if everywhere else (row.subnet,)
        places = [(pool, subnet) for pool in pools for subnet in subnets]
        # Each refusal moves a pool on to its next type, and a shortage waits for them all.
        own = (len(pool.instance_types) for pool in settings.pools if pool.name == row.pool)
        types = 1 if everywhere else next(own, 1)
        jitter = random.Random(row.launched_at).uniform(1, 1.25)
        for pool, subnet in places:
            backoff = session.get(BackoffRow, (pool, subnet))
            backoff = backoff or BackoffRow(pool=pool, subnet=subnet, refusals=0)
            rounds, tried = divmod(backoff.refusals, types)
            seconds = min(refusal.backoff_seconds * 2 ** min(rounds, 10), HOUR // 2)
            backoff.until = self._site.clock.now() + round(seconds * jitter) * (tried == types - 1)
            backoff.refusals, backoff.reason = backoff.refusals + 1, str(refusal)
            session.add(backoff)
        return places

    def _admit(self, rows: Sequence[NodeRow]) -> None:
        by_pool = defaultdict(list)
        for row in rows:
            if row.host and not self._name_is_taken(row) and self._create(row):
                by_pool[row.pool].append(row)
        for pool, created in by_pool.items():
            with self._alarms.catching():
                self._open(pool, created)

    def _create(self, row: NodeRow) -> bool:
        if self._admission_failures >= ADMISSION_FAILURES:
            return False
        try:
            resources = {"slots": row.slots, **row.resources}
            self._site.grid.hosts.create(row.host or "", resources)
        except Unavailable as error:
            self._alarms.raise_(str(error))
            self._admission_failures += 1
            return False
        return True

    def _open(self, pool: str, rows: Sequence[NodeRow]) -> None:
        hosts, now = self._site.grid.hosts, self._site.clock.now()
        self._gate.ensure_closed()
        hosts.admit([row.host or "" for row in rows], pool)
        if booked := [
            row.host or "" for row in rows if row.reservation and row.state is NodeState.BOOTING
        ]:
            hosts.close(booked)  # until their reservation exists
        for row in rows:
            if row.state is NodeState.BOOTING:
                reason = f"Grid Engine expects it as {row.host}"
                self._nodes.transition(row, NodeState.JOINING, reason, joined_at=now)
            else:
                self._nodes.transition(row, NodeState.READY, row.reason)

    def _name_is_taken(self, row: NodeRow) -> bool:
        """Whether another node still has this host name. EC2 reuses an address at once."""
        return any(
            other.host == row.host
            and other.state is not NodeState.TERMINATED
            and (other.number < row.number or other.state in _ENDING)
            for other in self._nodes.rows.values()
        )
