"""Notice jobs that Grid Engine will not start on a cloud node, whatever the reason.

Demand counts slots, but a job may lack a licence, a quota or some resource. The sign is that it
goes on waiting beside a node with room for it. Such a job then buys and holds nothing for a while.
"""

from collections.abc import Iterable, Mapping

from gridburst.core.queue import Work
from gridburst.core.settings import Scaling
from gridburst.core.snapshot import Snapshot
from gridburst.core.units import HOUR, Moment, Seconds

RETRY_AFTER: Seconds = 6 * HOUR
DECLINED = "passed over, since Grid Engine did not use a free cloud slot (qstat -j says why)"


class Declines:
    def __init__(self, snapshot: Snapshot, scaling: Scaling) -> None:
        self._now = snapshot.now
        self._offered_at = snapshot.offered_at
        # Holding a node for longer than a boot takes costs more than buying it again would.
        patience = max(scaling.boot_time, scaling.interval)
        queue = snapshot.queue
        waiting = set(map(_key, queue.pending)) if queue and self._offered_at else self._offered_at
        self._declined = {
            key: since
            for key, since in snapshot.offered_at.items()
            if key in waiting and patience <= snapshot.now - since < RETRY_AFTER
        }

    def __contains__(self, work: Work) -> bool:
        return bool(self._declined) and _key(work) in self._declined

    def remembering(self, offered: Iterable[Work]) -> Mapping[str, Moment]:
        """The next snapshot's `offered_at`, given the work that has room on a ready node now."""
        fresh = {key: self._offered_at.get(key, self._now) for key in map(_key, offered)}
        return self._declined | {
            key: self._now if self._now - since >= RETRY_AFTER else since
            for key, since in fresh.items()
        }


def _key(work: Work) -> str:
    """An array that starts a task has made progress, and is a new case."""
    return f"{work.job}.{work.tasks}"
