"""Correct the run time in each training's plan, from the pace that the training reports."""

from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import select

from gridburst.autoscaler.decision.snapshot import Snapshot
from gridburst.common.errors import GridburstError
from gridburst.plans.forecast.estimates import reported_estimate
from gridburst.plans.operations import correct_estimate
from gridburst.plans.quotes import FARTHEST_DEADLINE
from gridburst.plans.tables import running_jobs
from gridburst.site import Site
from gridburst.workloads.tables import Kind, WorkloadRow
from gridburst_agents.backprop.folder import PROGRESS
from gridburst_agents.backprop.pace import Progress

MOST_BYTES = 1024
_PROGRESS = TypeAdapter(Progress)


def correct_forecasts(site: Site, snapshot: Snapshot) -> None:
    if not (snapshot.queue and snapshot.targets):
        return
    with site.database.read() as session:
        running = {plan.id: (plan, job.grid_id) for plan, job in running_jobs(session)}
        planned = select(WorkloadRow).where(WorkloadRow.plan.in_(running))
        trainings = session.scalars(planned.filter_by(kind=Kind.TRAINING)).all()
    hosts = snapshot.queue.hosts.values() if trainings else ()
    starts = {work.job: work.since for host in hosts for work in host.work}
    for training in trainings:
        plan, job = running[training.plan or 0]
        if job in starts and (left := _seconds_left(site, training, job)) is not None:
            estimate = reported_estimate(snapshot.now - starts[job], left)
            correct_estimate(site.database, plan, estimate)


def _seconds_left(site: Site, training: WorkloadRow, job: int | None) -> float | None:
    """Return what this job reports. The file is its owner's, so it may hold anything."""
    with suppress(GridburstError, ValidationError):
        text = site.grid.read_file(training.user, str(Path(training.out, PROGRESS)), MOST_BYTES)
        progress = _PROGRESS.validate_json(text)
        if progress.job == job and progress.seconds_left >= 0:
            return min(progress.seconds_left, FARTHEST_DEADLINE)
    return None
