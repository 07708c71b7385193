import uuid
from contextlib import suppress
from typing import Annotated, Literal

from fastapi import Form, Query, Response
from pydantic import BaseModel, Field, ValidationError

from gridburst.api.context import LARGEST_NUMBER, Name, Offset
from gridburst.api.jobs import NewJob
from gridburst.api.problems import describe
from gridburst.api.turns import in_turn, in_turn_to_cancel
from gridburst.autoscaler import explain
from gridburst.autoscaler import operations as autoscaler
from gridburst.autoscaler.explain import Explanation
from gridburst.common.errors import GridburstError, Invalid
from gridburst.common.states import JobState
from gridburst.grid.engine import MAX_OUTPUT_BYTES
from gridburst.grid.helpers import unix_account
from gridburst.jobs import operations as jobs
from gridburst.jobs.submit import submit
from gridburst.store.paging import Window
from gridburst.web.frame import PAGE_SIZE, Posted, TheVisit, Visit, go_to, page_router

router = page_router()


class Typed(BaseModel):
    """The form as it was typed, so that it can be shown again."""

    script: str = ""
    name: str = "job.sh"
    workdir: str = ""
    deadline: str = ""
    runtime: str = ""
    cap: str = ""
    key: str = Field(default_factory=lambda: uuid.uuid4().hex, pattern=r"^\w{1,64}$")


@router.get("/submit")
def form(visit: TheVisit) -> Response:
    return visit.page("submit.html", typed=Typed(workdir=unix_account(visit.caller.user).pw_dir))


@router.post("/submit")
@in_turn
def send(visit: Posted, typed: Annotated[Typed, Form()]) -> Response:
    try:
        return go_to(_send(visit, typed))
    except ValidationError as error:
        return visit.page("submit.html", Invalid(describe(error.errors())), typed=typed)
    except GridburstError as error:
        return visit.page("submit.html", error, typed=typed)


@router.get("/jobs")
def job_list(visit: TheVisit, state: JobState | None = None, offset: Offset = 0) -> Response:
    page = jobs.list_jobs(visit.site.database, visit.caller, state, Window(PAGE_SIZE, offset))
    return visit.page("jobs.html", jobs=page, state=state, offset=offset)


@router.get("/jobs/{id}")
def job_page(
    visit: TheVisit, id: Name, state: JobState | None = None, offset: Offset = 0
) -> Response:
    site, caller = visit.site, visit.caller
    job = jobs.get_job(site.database, caller, id)
    return visit.page(
        "job.html",
        job=job,
        why=_why(visit, job),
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
    job = jobs.get_job(visit.site.database, visit.caller, id)
    chunk = jobs.read_output(visit.site, visit.caller, job.id, task, stream, offset)
    more = offset + len(chunk) if len(chunk) == MAX_OUTPUT_BYTES else None
    text = chunk.decode(errors="replace")
    return visit.page("output.html", job=job, task=task, stream=stream, text=text, more=more)


@router.post("/jobs/{id}/cancel")
@in_turn_to_cancel
def cancel(visit: Posted, id: Name) -> Response:
    return go_to(f"/jobs/{jobs.cancel(visit.site, visit.caller, id).id}")


def _why(visit: Visit, job: jobs.Job) -> Explanation | None:
    if job.task_counts.keys() & {JobState.QUEUED, JobState.HELD}:
        with suppress(GridburstError):  # it has just left the queue, or the queue is unreadable
            return explain.explain(visit.site, visit.caller, job.id)
    return None


def _send(visit: Visit, typed: Typed) -> str:
    fields = {
        "script": typed.script.replace("\r\n", "\n"),  # which is how browsers send every line
        "name": typed.name.strip(),
        "workdir": typed.workdir.strip(),
        "cap": typed.cap.strip().removeprefix("$") or None,
    }
    if typed.deadline.strip():
        from gridburst.web.plans import offer

        return offer(visit, fields, typed.deadline, typed.runtime)
    job = NewJob.model_validate(fields)
    row = submit(visit.site, visit.caller, job.submission(job), job.cap_micros, typed.key)
    return f"/jobs/{row.label}"
