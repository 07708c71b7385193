"""Run a trace through a cluster, with a policy acting at each tick."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from gridburst.core.settings import Settings
from gridburst.core.units import Micros, Seconds, round_up
from gridburst.sim.cluster import Cluster, Host, Run
from gridburst.sim.trace import Job, Trace


class Policy(Protocol):
    def tick(self, cluster: Cluster) -> Seconds | None:
        """Act, and say when to be called again even if nothing happens; None for no need."""


@dataclass(frozen=True, slots=True)
class Outcome:
    runs: Sequence[Run]  # the last run of each job that finished
    interrupted: Sequence[Run]
    stranded: Sequence[Job]  # never finished: too large for what the policy would buy, or unfunded
    nodes: Sequence[Host]
    end: Seconds

    @property
    def cost(self) -> Micros:
        return sum(node.cost(self.end) for node in self.nodes)

    @property
    def waits(self) -> list[Seconds]:
        """Sorted. A job that was interrupted counts as waiting until its last start."""
        return sorted(run.start - run.job.submit for run in self.runs)


def replay(
    trace: Trace,
    settings: Settings,
    policy: Policy,
    progress: Callable[[int], None] = lambda finished_jobs: None,
) -> Outcome:
    """Ticks fall on multiples of the interval. Those at which nothing can differ are skipped."""
    cluster, interval = Cluster(trace, settings.simulation), settings.scaling.interval
    tick_at: Seconds | None = None
    while moments := [each for each in (cluster.next_event(), tick_at) if each is not None]:
        cluster.advance_to(now := min(moments))
        tick_at = round_up(now, interval)
        if tick_at == now:
            wake_at = policy.tick(cluster)
            cluster.dispatch()
            tick_at = None if wake_at is None else round_up(max(wake_at, now + 1), interval)
            progress(len(cluster.finished))
    for node in list(cluster.nodes):
        cluster.terminate(node)
    return Outcome(
        cluster.finished, cluster.interrupted, cluster.waiting(), cluster.launched, cluster.now
    )
