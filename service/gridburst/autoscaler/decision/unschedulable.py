"""Notice the jobs that Grid Engine will not start where we expect it to, whatever the reason.

The sign is that a job goes on waiting beside a host with room for it. If the host is local, local
slots stop counting for that job. If it is a node, the job buys and holds nothing for a while.
"""

from collections import Counter
from collections.abc import Iterable, Mapping

from gridburst.autoscaler.decision.snapshot import Snapshot
from gridburst.cluster.queue import Work
from gridburst.common.settings import Scaling
from gridburst.common.units import HOUR, Moment, Seconds

RETRY_AFTER: Seconds = 6 * HOUR
ENOUGH_ALIKE = 3
"""Once so many jobs with one request are declined, the rest with it are not tried one by one."""

_LOCAL, _CLOUD, _SEEN, _ON = "local", "cloud", "seen", " on "


class Unschedulable:
    def __init__(self, snapshot: Snapshot, scaling: Scaling) -> None:
        self._now = snapshot.now
        self._queue_is_known = snapshot.queue is not None
        # Holding a node for longer than a boot takes costs more than buying it again would.
        patience = max(scaling.boot_time, scaling.interval)
        self._offered_at = offered_at = _not_taken(snapshot)
        # Nobody knows who had the nodes' slots while no tick was looking.
        seen_at = offered_at.pop(_SEEN, snapshot.now)
        if snapshot.now - seen_at > scaling.longest_tick_gap:
            for key in [key for key in offered_at if key.endswith(_CLOUD)]:
                offered_at[key] += snapshot.now - seen_at
        # A job that was offered a node's slot only once may just have lost it to another.
        unproven = {k for k, at in snapshot.offered_at.items() if at == seen_at and _CLOUD in k}
        self._ignored = {
            key: since
            for key, since in offered_at.items()
            if patience <= snapshot.now - since < RETRY_AFTER and key not in unproven
        }
        pending = snapshot.queue.pending if snapshot.queue and self._ignored else ()
        self._declined = {
            place: {work for work in pending if _key(work, place) in self._ignored}
            for place in (_LOCAL, _CLOUD)
        }
        self.locally = _with_their_like(self._declined[_LOCAL], pending)
        self.in_the_cloud = _with_their_like(self._declined[_CLOUD], pending)

    def remembering(
        self, local: Iterable[Work], cloud: Mapping[Work, Iterable[str]]
    ) -> Mapping[str, Moment]:
        """Return the next snapshot's `offered_at`, given what could start now, and where."""
        if not self._queue_is_known:
            return self._ignored
        kept = [_key(work, place) for place, works in self._declined.items() for work in works]
        offered = [*(_key(w, _LOCAL) for w in local), *(_key(w, _CLOUD) for w in cloud)]
        since = {key: self._offered_at.get(key, self._now) for key in (*kept, *offered)}
        since = {
            key: at if self._now - at < RETRY_AFTER else self._now for key, at in since.items()
        }
        hosts = (f"{_key(work, _CLOUD)}{_ON}{host}" for work in cloud for host in cloud[work])
        return since and since | dict.fromkeys((_SEEN, *hosts), self._now)


def _not_taken(snapshot: Snapshot) -> dict[str, Moment]:
    """Leave out the offers of nodes on which another job has started, since that proves nothing."""
    offers = {key: at for key, at in snapshot.offered_at.items() if _ON not in key}
    for entry, at in snapshot.offered_at.items():
        key, _, host = entry.partition(_ON)
        if snapshot.queue and any(work.since >= at for work in snapshot.queue.work_on(host)):
            offers.pop(key, None)
    return offers


def _with_their_like(declined: set[Work], pending: Iterable[Work]) -> set[int]:
    counts = Counter(work.request for work in declined)
    return {
        work.job for work in pending if work in declined or counts[work.request] >= ENOUGH_ALIKE
    }


def _key(work: Work, place: str) -> str:
    """Name a job with its waiting tasks, so that an array that starts one is a new case."""
    return f"{work.job}.{work.tasks} {place}"
