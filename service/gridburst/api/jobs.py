from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from gridburst.api.bodies import NewJob
from gridburst.api.context import (
    LARGEST_NUMBER,
    IdempotencyKey,
    Name,
    Offset,
    TheCaller,
    TheSite,
    TheWindow,
)
from gridburst.api.turns import in_turn, in_turn_to_cancel
from gridburst.autoscaler import explain
from gridburst.autoscaler.views import Explanation
from gridburst.common.states import JobState
from gridburst.common.views import Page
from gridburst.jobs import operations as jobs
from gridburst.jobs import views
from gridburst.jobs.submit import submit

router = APIRouter(prefix="/jobs", tags=["jobs"])


@router.post("", status_code=201)
@in_turn
def submit_job(
    site: TheSite,
    caller: TheCaller,
    job: NewJob,
    response: Response,
    idempotency_key: IdempotencyKey = None,
) -> views.Job:
    """Submit a script as `qsub` would. 202 means that Grid Engine's answer is still unknown."""
    row = submit(site, caller, job.submission(job), job.cap_micros, idempotency_key)
    if row.state is JobState.SUBMITTING:
        response.status_code = 202
    return views.Job.model_validate(row)


@router.get("")
def list_jobs(
    site: TheSite, caller: TheCaller, window: TheWindow, state: JobState | None = None
) -> Page[views.Job]:
    return jobs.list_jobs(site.database, caller, state, window)


@router.get("/{id}")
def get_job(site: TheSite, caller: TheCaller, id: Name) -> views.Job:
    return jobs.get_job(site.database, caller, id)


@router.get("/{id}/why")
def explain_job(site: TheSite, caller: TheCaller, id: Name) -> Explanation:
    """Why a job waits, as of the last tick. It answers for plain `qsub` jobs too."""
    return explain.explain(site, caller, id)


@router.get("/{id}/tasks")
def list_tasks(
    site: TheSite, caller: TheCaller, id: Name, window: TheWindow, state: JobState | None = None
) -> Page[views.Task]:
    return jobs.list_tasks(site, caller, id, state, window)


@router.get("/{id}/output", response_class=Response)
@in_turn
def read_output(
    site: TheSite,
    caller: TheCaller,
    id: Name,
    task: Annotated[int | None, Query(ge=1, le=LARGEST_NUMBER)] = None,
    stream: Literal["stdout", "stderr"] = "stdout",
    offset: Offset = 0,
) -> Response:
    """Up to 1 MiB, from the byte `offset`."""
    return Response(
        jobs.read_output(site, caller, id, task, stream, offset), media_type="text/plain"
    )


@router.post("/{id}/cancel")
@in_turn_to_cancel
def cancel_job(site: TheSite, caller: TheCaller, id: Name) -> views.Job:
    return jobs.cancel(site, caller, id)
