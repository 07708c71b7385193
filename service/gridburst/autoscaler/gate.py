"""Tell Grid Engine who may start on each node."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from gridburst.autoscaler.campus import Campus
from gridburst.autoscaler.decision.actions import Bars
from gridburst.cluster.permits import JobClass, Permit
from gridburst.cluster.queue import Queue
from gridburst.cluster.tasks import spell_out
from gridburst.common.alarms import Alarms
from gridburst.common.errors import Unavailable
from gridburst.common.states import SERVING, NodeState
from gridburst.site import Site
from gridburst.store.tables import NodeRow

JOBS_PER_CALL = 500


class Gate:
    """One tick's permits, by node. With none, it closes every node."""

    def __init__(
        self,
        site: Site,
        queue: Queue | None,
        permits: Mapping[str, Sequence[Permit]],
        campus: Campus,
    ) -> None:
        self._campus = campus
        self._grid, self._queue, self._permits = site.grid, queue or Queue(), permits
        self._withheld: set[JobClass] = set()
        self._enforced: Mapping[str, Sequence[Permit]] | None = None

    @property
    def is_in_force(self) -> bool:
        return self._enforced is not None

    def change_bars(self, bars: Bars, alarms: Alarms) -> None:
        """Bar and unbar jobs. A class keeps its permits only if all of its bars are in place."""
        by_request, changing = defaultdict(set), bars.add | bars.lift | bars.ordinary.keys()
        for work in self._queue.pending if changing else ():
            if (job := work.job) in changing:
                is_barred = job in bars.add or (work.request.is_barred and job not in bars.lift)
                is_ordinary = bars.ordinary.get(job, work.request.is_ordinary)
                by_request[work.request._replace(is_barred=is_barred, is_ordinary=is_ordinary)].add(
                    job
                )
        for request, jobs in by_request.items():
            resources, numbers = request.in_full(), sorted(jobs)
            try:
                for first in range(0, len(numbers), JOBS_PER_CALL):
                    self._grid.set_resources(numbers[first : first + JOBS_PER_CALL], resources)
            except Unavailable as error:
                alarms.raise_(f"Job {spell_out(jobs)[:200]} cannot be barred or let in. {error}")
                self._withheld.add(JobClass.of(request))

    def withhold_for(self, hosts: Iterable[str | None]) -> None:
        """Withhold the permits that the jobs on these hosts could use once they are requeued."""
        running = (work for host in hosts for work in self._queue.work_on(host))
        self._withheld.update(JobClass.of(work.request) for work in running)

    def ensure_closed(self) -> None:
        """Raise unless a new host would be closed to all jobs as it joins its queues."""
        if not self.is_in_force:
            self.enforce([])

    def enforce(self, nodes: Collection[NodeRow]) -> None:
        """Put in force the permits of the nodes that Grid Engine has hosts for."""
        known = [row for row in nodes if row.state in SERVING | {NodeState.JOINING}]
        permits = {
            row.host: [
                each
                for each in own
                if each.job_class not in self._withheld
                and self._campus.is_at_home(each.job_class.owner, row)
            ]
            for row in known
            if row.host and (own := self._permits.get(row.id))
        }
        if permits != self._enforced:
            longest = {row.host or "": row.resources.get("h_rt", "") for row in known}
            self._grid.permits.enforce(permits, longest, self._queue.config.can_bar_jobs)
            self._enforced = permits
