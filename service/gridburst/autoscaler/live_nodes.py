"""The live nodes as one tick works through them, and the time that it may take."""

from collections.abc import Iterator, Sequence

from gridburst.common.states import NodeState
from gridburst.common.units import Seconds
from gridburst.site import Site
from gridburst.store import events
from gridburst.store.nodes import live_nodes
from gridburst.store.tables import NodeRow

BATCH = 10
LEAST_TIME: Seconds = 15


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

    def batches(self, rows: Sequence[NodeRow]) -> Iterator[Sequence[NodeRow]]:
        """At least one, so that every step makes progress. The next tick does what is left."""
        for start in range(0, len(rows), BATCH):
            if start and self.is_out_of_time():
                self._site.request_tick()
                return
            yield rows[start : start + BATCH]

    def transition(
        self, seen: NodeRow, to: NodeState, reason: str, **fields: str | None
    ) -> NodeRow:
        """A node whose lease has meanwhile been ended stays as it is."""
        with self._site.database.write() as session:
            row = self.rows[seen.id] = session.get_one(NodeRow, seen.id)
            if row.state is seen.state:
                events.transition(session, row, to, reason, self._site.clock.now())
                for name, value in fields.items():
                    setattr(row, name, value)
        return row
