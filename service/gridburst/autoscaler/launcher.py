"""Make the launch calls that were recorded, and give up the nodes that EC2 does not start."""

import random
from collections.abc import Sequence

from sqlalchemy import delete
from sqlalchemy.orm import Session

from gridburst.autoscaler.actuate import LiveNodes
from gridburst.autoscaler.decision.lifecycle import LISTING_LAG
from gridburst.autoscaler.record import identify
from gridburst.budget.ledger import Ledger
from gridburst.cloud.limits import LAUNCHED_INSTANCES
from gridburst.cloud.refusals import Blame, Refused, shortage
from gridburst.common.alarms import Alarms
from gridburst.common.errors import Unavailable
from gridburst.common.states import NodeState
from gridburst.common.units import HOUR
from gridburst.site import Site
from gridburst.store import events
from gridburst.store.database import site_row
from gridburst.store.tables import BackoffRow, NodeRow

SHRINKING = 4
"""A batch that was over a quota is followed by one this many times smaller."""


class Launcher:
    def __init__(self, site: Site, nodes: LiveNodes, alarms: Alarms) -> None:
        self._site = site
        self._nodes = nodes
        self._alarms = alarms
        self._refused: dict[tuple[str, str], Refused] = {}  # by pool and subnet
        self._is_unanswered = False
        self._dropped: dict[str, str] = {}  # by node, why
        self._asked_for = 0  # instances, in the calls that EC2 did not refuse

    def launch(self, calls: Sequence[Sequence[str]], is_behind: bool) -> bool:
        """Make the calls that there is time for. Return whether no node had to be given up."""
        made = 0
        for call in self._nodes.in_time([] if is_behind else calls):
            made += 1
            with self._alarms.catching():
                self._try([self._nodes.rows[node] for node in call])
        for call in calls[made:]:
            self._drop([self._nodes.rows[node] for node in call], "the tick ran out of time")
        if calls:
            self._conclude()
        return not self._dropped

    def _try(self, rows: Sequence[NodeRow]) -> None:
        try:
            if earlier := self._refused.get((rows[0].pool, rows[0].subnet)):
                self._drop(rows, f"EC2 had just refused: {earlier}")
            elif self._is_unanswered:  # each further call could cost a whole timeout
                self._drop(rows, "EC2 was not answering")
            elif unfilled := self._call(rows):
                # The answer for a token is final, whatever became of earlier calls with it.
                self._note_refusal(unfilled, shortage(len(rows) - len(unfilled), len(rows)), True)
        except Refused as refusal:
            self._note_refusal(rows, refusal, is_final=rows[0].calls == 1)
        except Unavailable as error:
            self._alarms.raise_(str(error))
            self._asked_for += len(rows)
            self._is_unanswered = True

    def _call(self, seen: Sequence[NodeRow]) -> Sequence[NodeRow]:
        """Make one call, and return the nodes for which EC2 had no instance."""
        site, first = self._site, seen[0]
        instances = site.cloud.launch(first.request or {})
        with site.database.write() as session:
            rows, now = self._nodes.reload(session, seen), site.clock.now()
            for row, instance in zip(rows, instances, strict=False):
                identify(row, instance)
                if row.state is NodeState.LAUNCHING:
                    reason = f"EC2 started {instance.id}"
                    events.transition(session, row, NodeState.BOOTING, reason, now)
            if len(instances) == len(rows):
                session.execute(delete(BackoffRow).filter_by(pool=first.pool, subnet=first.subnet))
        self._asked_for += len(rows)
        return rows[len(instances) :]

    def _drop(self, rows: Sequence[NodeRow], since: str) -> None:
        """Give up nodes that were not tried, unless an earlier call for them may have arrived."""
        self._dropped |= {row.id: f"not tried, since {since}" for row in rows if row.calls == 1}

    def _note_refusal(self, rows: Sequence[NodeRow], refusal: Refused, is_final: bool) -> None:
        self._alarms.raise_(f"EC2 refused pool {rows[0].pool}. {refusal}")
        self._dropped |= {row.id: f"EC2 refused it: {refusal}" for row in rows if is_final}
        with self._site.database.write() as session:
            self._refused |= dict.fromkeys(self._back_off(session, rows, refusal), refusal)
        self._site.request_tick()  # to try elsewhere

    def _conclude(self) -> None:
        """Count what was asked for against EC2's allowance, and free the dropped nodes' money."""
        with self._site.database.write() as session:
            state, now = site_row(session), self._site.clock.now()
            state.launches_empty_at = LAUNCHED_INSTANCES.after_taking(
                self._asked_for,
                state.launches_empty_at or 0,
                now + 1,  # the clock is rounded down
            )
            if not self._dropped:
                return
            ledger = Ledger(session, self._site.settings.budget, now)
            for row in self._nodes.reload(session, [self._nodes.rows[n] for n in self._dropped]):
                if row.state is NodeState.LAUNCHING:
                    ledger.settle(row, row.settled_until, ended=True)
                    row.request, reason = None, self._dropped[row.id]
                    events.transition(session, row, NodeState.TERMINATED, reason, now)
            ledger.flush()

    def _back_off(
        self, session: Session, rows: Sequence[NodeRow], refusal: Refused
    ) -> list[tuple[str, str]]:
        """Back off from whatever the refusal blames, for twice as long each time it recurs."""
        settings, row, now = self._site.settings, rows[0], self._site.clock.now()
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
            backoff = backoff or BackoffRow(pool=pool, subnet=subnet, refusals=0, until=now)
            backoff.reason, backoff.most_nodes = str(refusal), None
            if refusal.blame is Blame.QUOTA and len(rows) > 1:
                backoff.most_nodes = max(len(rows) // SHRINKING, 1)
                if row.calls > 1:  # a repeat cannot shrink, so wait until its nodes are given up
                    backoff.until = now + LISTING_LAG
            else:
                rounds, tried = divmod(backoff.refusals, types)
                seconds = min(refusal.backoff_seconds * 2 ** min(rounds, 10), HOUR // 2)
                backoff.until = now + round(seconds * jitter) * (tried == types - 1)
                backoff.refusals += 1
            session.add(backoff)
        return places
