"""Start surveys and trainings, and find them. To a member, another's does not exist."""

import re
from collections.abc import Collection, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from gridburst.auth.tokens import Caller
from gridburst.budget.totals import spent_by
from gridburst.common.errors import Conflict, Invalid, NotFound
from gridburst.common.states import JOB_ENDS, JobState
from gridburst.common.units import Micros, Moment
from gridburst.grid.script import Submission
from gridburst.jobs import operations as jobs
from gridburst.jobs.results import keyed_job
from gridburst.jobs.submit import refuse_root, submit
from gridburst.plans import operations as plans
from gridburst.plans import quotes
from gridburst.plans.states import PlanState
from gridburst.site import Site
from gridburst.store.database import Database
from gridburst.store.job_tables import JobRow
from gridburst.store.paging import Page, Window
from gridburst.workloads.tables import Kind, WorkloadRow, jobs_of, workload_of
from gridburst_agents.backprop.folder import MODEL
from gridburst_agents.backprop.job import job_script
from gridburst_agents.backprop.training import Training
from gridburst_agents.survey.folder import LOGS, POSTS
from gridburst_agents.survey.recipe import Recipe
from gridburst_agents.survey.stages import stages


class RunOptions(NamedTuple):
    """How a workload of either kind is to be run."""

    python: str
    cap: Micros | None
    deadline: Moment | None
    key: str | None


def start_survey(
    site: Site, caller: Caller, recipe: Recipe, left: Collection[int] | None, options: RunOptions
) -> str:
    """Start a survey, or only the tasks numbered `left`, in a folder that has its posts."""
    workdir, posts = recipe.out / LOGS, recipe.data if left is None else recipe.out / POSTS
    data_bytes = _set_up(site, caller, [posts], workdir)
    steps = [_step(workdir, *each) for each in stages(recipe, options.python, left, data_bytes)]
    return _start(site, caller, WorkloadRow(kind=Kind.SURVEY, out=str(recipe.out)), steps, options)


def start_training(
    site: Site,
    caller: Caller,
    training: Training,
    pe: str,
    runtime: float | None,
    overwrite: bool,
    options: RunOptions,
) -> str:
    if not overwrite:
        _refuse_to_overwrite(site, caller, training.out, options.key)
    step = _step(training.out, job_script(training, options.python, pe, overwrite), runtime)
    _set_up(site, caller, [*filter(None, (training.data, training.code))], training.out)
    row = WorkloadRow(kind=Kind.TRAINING, out=str(training.out), epochs=training.epochs)
    return _start(site, caller, row, [step], options)


def names(database: Database, caller: Caller, kind: Kind, window: Window) -> Page[str]:
    """List the ids of one kind, newest first."""
    query = select(WorkloadRow).filter_by(kind=kind).order_by(WorkloadRow.id.desc())
    if not caller.is_admin:
        query = query.filter_by(user=caller.user)
    with database.read() as session:
        return window.of_query(session, query, lambda row: row.label)


def standing(database: Database, caller: Caller, kind: Kind, name: str) -> dict[str, Any]:
    """Return the fields that need no file."""
    with database.read() as session:
        row = _visible(session, caller, kind, name)
        own = jobs_of(session, row)
        cost = spent_by(session, own)
    plan = plans.get_plan(database, caller, f"p{row.plan}") if row.plan else None
    state, reason = (plan.state, plan.reason) if plan else _state_of_chain(row, own[-1])
    return {
        "id": row.label,
        "user": row.user,
        "out": row.out,
        "state": state,
        "reason": reason,
        "plan": plan,
        "jobs": jobs.views(session, own),
        "cost": cost,
        "total_epochs": row.epochs,
    }


def of_job(database: Database, caller: Caller, job: str) -> WorkloadRow | None:
    with database.read() as session:
        return workload_of(session, jobs.visible(session, caller, job))


def of_plan(database: Database, caller: Caller, plan: str) -> WorkloadRow | None:
    with database.read() as session:
        number = plans.visible(session, caller, plan).id
        return session.scalar(select(WorkloadRow).filter_by(plan=number))


def _refuse_to_overwrite(site: Site, caller: Caller, out: Path, key: str | None) -> None:
    """Refuse an `out` that holds a model, unless this is a retry, which starts nothing."""
    refuse_root(site.settings, caller.user)
    with site.database.read() as session:
        if keyed_job(session, caller.user, key):
            return
    try:
        site.grid.file_size(caller.user, str(out / MODEL))
    except Invalid:
        return
    raise Conflict(f"{out} holds a finished model. Choose another `out`, or set `overwrite`.")


def _set_up(site: Site, caller: Caller, sources: Sequence[Path], workdir: Path) -> int:
    refuse_root(site.settings, caller.user)
    size = sum(site.grid.file_size(caller.user, str(path)) for path in sources)
    site.grid.make_folder(caller.user, str(workdir))
    return size


def _step(workdir: Path, script: str, task_seconds: float | None) -> quotes.Step:
    return quotes.Step(Submission("", script, str(workdir), "job.sh", [], {}), task_seconds)


def _start(
    site: Site,
    caller: Caller,
    row: WorkloadRow,
    steps: Sequence[quotes.Step],
    options: RunOptions,
) -> str:
    row.user = caller.user
    if options.deadline is not None:
        offer = quotes.offer(site, caller, steps, options.deadline, options.cap)
        with site.database.write() as session:
            row.plan = plans.visible(session, caller, offer.id).id
            session.add(row)
        return row.label
    first, *later = (step.submission for step in steps)
    job = submit(site, caller, first, options.cap, options.key)
    with site.database.write() as session:
        if earlier := workload_of(session, job):
            return earlier.label
        row.cap, row.jobs, row.to_submit = options.cap, [job.label], [*map(asdict, later)] or None
        session.add(row)
    return row.label


def _visible(session: Session, caller: Caller, kind: Kind, name: str) -> WorkloadRow:
    match = re.fullmatch(rf"{kind[0]}([0-9]{{1,15}})", name)
    row = session.get(WorkloadRow, int(match[1])) if match else None
    if not row or row.kind is not kind or not (caller.is_admin or row.user == caller.user):
        raise NotFound(f"There is no {kind} {name} of yours. An offer is kept for a day.")
    return row


def _state_of_chain(row: WorkloadRow, last: JobRow) -> tuple[PlanState, str | None]:
    if last.state is JobState.CANCELLED:
        return PlanState.CANCELLED, f"job {last.label} was cancelled"
    if row.stopped_because:
        return PlanState.FAILED, row.stopped_because
    if row.to_submit or last.state not in JOB_ENDS:
        return PlanState.ACTIVE, None
    if last.state is JobState.SUCCEEDED:
        return PlanState.SUCCEEDED, None
    return PlanState.FAILED, f"job {last.label} {last.state}: {last.reason}"
