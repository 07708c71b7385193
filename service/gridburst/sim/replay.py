"""Run a trace through a cluster, with a policy acting at each tick."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from gridburst.common.settings import Settings
from gridburst.common.units import DAY, Micros, Seconds, round_up
from gridburst.sim.cluster import Cluster, Host, Run
from gridburst.sim.trace import Job, Trace

GIVE_UP_AFTER: Seconds = 63 * DAY
"""The replay stops after two whole budget periods without work, since no job will ever start."""


class Policy(Protocol):
    def tick(self, cluster: Cluster) -> Seconds | None:
        """Launch and terminate nodes. Return when to tick even without an event, or None."""


@dataclass(frozen=True, slots=True)
class Outcome:
    runs: Sequence[Run]  # the last run of each job that finished
    interrupted: Sequence[Run]
    stranded: Sequence[Job]  # never finished: not bought for, unfunded, or interrupted too often
    nodes: Sequence[Host]
    end: Seconds

    @property
    def cost(self) -> Micros:
        return sum(node.cost(self.end) for node in self.nodes)

    @property
    def waits(self) -> list[Seconds]:
        """Return the sorted waits. An interrupted job counts as waiting until its last start."""
        return sorted(run.start - run.job.submit for run in self.runs)


def replay(
    trace: Trace,
    settings: Settings,
    policy: Policy,
    progress: Callable[[int], None] = lambda finished_jobs: None,
) -> Outcome:
    """Run the trace, ticking at multiples of the interval but skipping ticks with nothing new."""
    cluster, interval = Cluster(trace, settings.simulation), settings.scaling.interval
    tick_at: Seconds | None = None
    ticked_at, worked_at = -1, 0
    while moments := [each for each in (cluster.next_event(), tick_at) if each is not None]:
        now = min(moments)
        if cluster.has_work():
            worked_at = now
        elif now > worked_at + settings.scaling.max_wait + GIVE_UP_AFTER:
            break
        cluster.advance_to(now)
        # A job of no length ends in the second that it starts, which still has only one tick.
        tick_at = round_up(max(now, ticked_at + 1), interval)
        if tick_at == now and cluster.next_event() != now:
            ticked_at, wake_at = now, policy.tick(cluster)
            cluster.dispatch()
            tick_at = None if wake_at is None else round_up(max(wake_at, now + 1), interval)
            progress(len(cluster.finished))
    for node in list(cluster.nodes):
        cluster.terminate(node)
    stranded = cluster.given_up + cluster.waiting()
    return Outcome(cluster.finished, cluster.interrupted, stranded, cluster.launched, cluster.now)
