"""When a spot node is worth its risk. An interrupted job starts again, and both runs are paid."""

import math
from bisect import bisect_left
from collections.abc import Sequence

from gridburst.cluster.queue import Queue
from gridburst.cluster.runtimes import LONGEST_PLANNED
from gridburst.common.settings import Pool
from gridburst.common.units import Seconds

_HOPELESS = 50.0


def rework(pool: Pool, runtime: Seconds) -> float:
    """The expected time paid for, as a multiple of one undisturbed run."""
    if not (pool.spot and runtime):
        return 1.0
    interruptions = min(runtime / pool.spot_lifetime, _HOPELESS)
    return math.expm1(interruptions) / interruptions


def longest_worthwhile(pool: Pool, pools: Sequence[Pool]) -> Seconds | None:
    """The run time at which a slot here costs as much as on the most alike on-demand pool."""
    rivals = [each for each in pools if each.price_per_hour and not each.spot]
    if not (pool.spot and pool.price_per_hour and rivals):
        return None
    rival = min(
        rivals,
        key=lambda each: (each.instance_type != pool.instance_type, _slot_price(each)),
    )
    saving = _slot_price(rival) / _slot_price(pool)
    runtime = bisect_left(range(LONGEST_PLANNED), saving, key=lambda each: rework(pool, each))
    return runtime if runtime < LONGEST_PLANNED else None


def spot_users(queue: Queue) -> frozenset[str]:
    """Grid Engine can keep a user off a host, but not a job for being unable to run again."""
    owners = {work.request.owner for work in queue.pending}
    at_risk = {work.request.owner for work in queue.pending if work.job not in queue.rerunnable}
    return frozenset(owners - at_risk)


def _slot_price(pool: Pool) -> float:
    return float(pool.price_per_hour) / pool.slots
