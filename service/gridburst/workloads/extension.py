"""After each tick, submit the next job of each unplanned workload, and correct trainings' plans."""

from collections.abc import Sequence

from sqlalchemy import select

from gridburst.autoscaler.decision.actions import Decision
from gridburst.autoscaler.decision.snapshot import Snapshot
from gridburst.autoscaler.extensions import Extension
from gridburst.common.alarms import Alarms
from gridburst.common.errors import Forbidden, Invalid
from gridburst.common.states import JOB_ENDS, JobState
from gridburst.grid.script import Submission
from gridburst.jobs.chains import submit_next
from gridburst.site import Site
from gridburst.store.job_tables import JobRow
from gridburst.workloads.forecasts import correct_forecasts
from gridburst.workloads.tables import WorkloadRow, jobs_of

_UNFINISHED = select(WorkloadRow).where(WorkloadRow.to_submit.is_not(None))


class Workloads(Extension):
    def after_tick(self, snapshot: Snapshot, decision: Decision, alarms: Alarms) -> None:
        with self.site.database.read() as session:
            chains = [(row, jobs_of(session, row)) for row in session.scalars(_UNFINISHED).all()]
        for workload, jobs in chains:
            if jobs[-1].state in JOB_ENDS:
                with alarms.catching():
                    _advance(self.site, workload, jobs)
        correct_forecasts(self.site, snapshot)


def _advance(site: Site, seen: WorkloadRow, jobs: Sequence[JobRow]) -> None:
    last, (due, *later), stopped_because = jobs[-1], seen.to_submit or [], None
    if last.cancelled_at or last.state is not JobState.SUCCEEDED:
        stopped_because = f"job {last.label} {last.state}: {last.reason}"
    else:
        try:
            jobs = [
                *jobs,
                submit_next(site, seen.subject, seen.user, Submission(**due), seen.cap, jobs),
            ]
        except (Invalid, Forbidden) as error:
            stopped_because = f"its next job was refused: {error}"
    with site.database.write() as session:
        workload = session.get_one(WorkloadRow, seen.id)
        workload.jobs, workload.stopped_because = [job.label for job in jobs], stopped_because
        workload.to_submit = None if stopped_because else later or None


EXTENSION = Workloads
