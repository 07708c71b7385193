"""What an overrun would gain, in time."""

import math
from typing import NamedTuple

from gridburst.autoscaler.decision.snapshot import Snapshot
from gridburst.budget.overruns import OverrunRequest
from gridburst.budget.scopes import SITE
from gridburst.common.billing import NOBODY
from gridburst.common.settings import Settings
from gridburst.common.units import Moment
from gridburst.plans.forecast.backlog import Backlog
from gridburst.plans.forecast.outlook import money_to_count_on, on_demand_matcher


class Benefit(NamedTuple):
    """When the last of a request's jobs is done; None if there is no end in sight."""

    if_approved: Moment | None
    if_denied: Moment | None


def benefit(ask: OverrunRequest, snapshot: Snapshot, settings: Settings) -> Benefit:
    if not snapshot.queue:
        return Benefit(None, None)
    waiting, matcher = snapshot.queue.pending, on_demand_matcher(snapshot, settings)
    funded, unfunded = (Backlog(snapshot, settings.scaling, matcher, 0) for _ in range(2))
    unfunded.money = max(money_to_count_on(snapshot, unfunded, NOBODY)[SITE], 0)
    funded.money = unfunded.money + ask.amount
    funded.serve(waiting)
    unfunded.serve(waiting, ask.jobs)
    planned = {job: each.finish_at for job, each in snapshot.targets.items() if each.finish_at}
    still_waiting = ask.jobs & {work.job for work in waiting}
    return Benefit(
        _last([planned.get(job) or funded.ends.get(job, math.inf) for job in ask.jobs]),
        # A job that only runs is asked for because its node would be ended under it.
        _last([unfunded.ends.get(job, math.inf) for job in still_waiting] or [math.inf]),
    )


def _last(moments: list[float]) -> Moment | None:
    return math.ceil(max(moments)) if math.isfinite(max(moments)) else None
