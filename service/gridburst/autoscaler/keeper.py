"""Renew and end leases while a tick is kept waiting, or after it has failed.

It asks neither Grid Engine nor EC2 for anything first. Heartbeats say which nodes are busy.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from gridburst.autoscaler.actuate import terminate
from gridburst.autoscaler.decision.decide import decide_leases
from gridburst.autoscaler.extensions import Extension
from gridburst.autoscaler.observe import recall
from gridburst.autoscaler.record import transition_node
from gridburst.budget.ledger import Ledger
from gridburst.common.alarms import Alarms
from gridburst.common.settings import Scaling
from gridburst.common.states import NodeState
from gridburst.common.units import Seconds
from gridburst.site import Site
from gridburst.store.database import live_nodes, site_row


class LeaseKeeper:
    def __init__(
        self, site: Site, extensions: Sequence[Extension], epoch: int | None, alarms: Alarms
    ) -> None:
        self._site = site
        self._extensions = extensions
        self._epoch = epoch
        self._alarms = alarms

    @staticmethod
    def period_of(scaling: Scaling) -> Seconds:
        return max(min(scaling.interval, scaling.shutdown_seconds) // 2, 1)

    @contextmanager
    def on_duty(self) -> Iterator[None]:
        done = threading.Event()

        def rounds() -> None:
            while not done.wait(self.period_of(self._site.settings.scaling)):
                self.round()

        thread = threading.Thread(target=rounds, name="keeper", daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def round(self) -> None:
        site = self._site
        with self._alarms.catching():
            with site.database.write() as session:
                if site_row(session).epoch != self._epoch:
                    return
                rows = {row.id: row for row in live_nodes(session)}
                snapshot = recall(
                    session, site.settings.budget, site.clock, self._extensions, self._alarms
                )
                decision = decide_leases(snapshot, site.settings.scaling)
                ending = [
                    transition
                    for transition in decision.transitions
                    if transition.to is NodeState.TERMINATING
                ]
                for transition in ending:
                    row = rows[transition.node]
                    blamed = replace(transition, failed_boot=bool(row.fault))
                    transition_node(site.settings, session, row, blamed, snapshot.now)
                ledger = Ledger(session, site.settings.budget, snapshot.now)
                for lease in decision.leases:
                    ledger.lease(rows[lease.node], lease.until, lease.shares)
                ledger.flush()
            due = (row for row in rows.values() if row.state is NodeState.TERMINATING)
            terminate(site, [row for row in due if row.ended_at is None])
