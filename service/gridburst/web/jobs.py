from contextlib import suppress
from typing import Annotated, Literal

from fastapi import Query, Response

from gridburst.api.context import LARGEST_NUMBER, Name, Offset
from gridburst.api.turns import in_turn, in_turn_to_cancel
from gridburst.autoscaler import explain
from gridburst.autoscaler import operations as autoscaler
from gridburst.autoscaler.views import Explanation
from gridburst.common.errors import GridburstError
from gridburst.common.states import JobState
from gridburst.grid.engine import MAX_OUTPUT_BYTES
from gridburst.jobs import operations as jobs
from gridburst.jobs import views
from gridburst.plans import operations as plans
from gridburst.store.paging import Window
from gridburst.web.frame import PAGE_SIZE, Posted, TheVisit, Visit, go_to, page_router
from gridburst.workloads import operations as workloads

router = page_router()


@router.get("/jobs")
def job_list(visit: TheVisit, state: JobState | None = None, offset: Offset = 0) -> Response:
    page = jobs.list_jobs(visit.site, visit.caller, state, Window(PAGE_SIZE, offset))
    return visit.page("jobs.html", jobs=page, state=state, offset=offset)


@router.get("/jobs/{id}")
def job_page(
    visit: TheVisit, id: Name, state: JobState | None = None, offset: Offset = 0
) -> Response:
    site, caller = visit.site, visit.caller
    job = jobs.get_job(site, caller, id)
    return visit.page(
        "job.html",
        job=job,
        why=_why(visit, job),
        plan=plans.get_plan(site, caller, job.plan) if job.plan else None,
        workload=workloads.of_job(site, caller, job.id),
        tasks=jobs.list_tasks(site, caller, job.id, state, Window(PAGE_SIZE, offset)),
        state=state,
        offset=offset,
        events=autoscaler.list_events(site, caller, job.id, Window(20)).items,
    )


@router.get("/jobs/{id}/output")
@in_turn
def output(
    visit: TheVisit,
    id: Name,
    task: Annotated[int | None, Query(ge=1, le=LARGEST_NUMBER)] = None,
    stream: Literal["stdout", "stderr"] = "stdout",
    offset: Offset = 0,
) -> Response:
    job = jobs.get_job(visit.site, visit.caller, id)
    chunk = jobs.read_output(visit.site, visit.caller, job.id, task, stream, offset)
    more = offset + len(chunk) if len(chunk) == MAX_OUTPUT_BYTES else None
    text = chunk.decode(errors="replace")
    return visit.page("output.html", job=job, task=task, stream=stream, text=text, more=more)


@router.post("/jobs/{id}/cancel")
@in_turn_to_cancel
def cancel(visit: Posted, id: Name) -> Response:
    return go_to(f"/jobs/{jobs.cancel(visit.site, visit.caller, id).id}")


def _why(visit: Visit, job: views.Job) -> Explanation | None:
    if job.task_counts.keys() & {JobState.QUEUED, JobState.HELD}:
        with suppress(GridburstError):  # it has just left the queue, or the queue is unreadable
            return explain.explain(visit.site, visit.caller, job.id)
    return None
