import uuid
from contextlib import suppress
from typing import Annotated, Literal

from fastapi import Form, Response
from pydantic import BaseModel, Field

from gridburst.api.context import Name, Offset
from gridburst.api.jobs import NewJob, Text
from gridburst.api.turns import in_turn, in_turn_to_cancel
from gridburst.autoscaler import explain
from gridburst.autoscaler import operations as autoscaler
from gridburst.autoscaler.explain import Explanation
from gridburst.common.errors import GridburstError
from gridburst.common.states import JobState
from gridburst.grid.helpers import unix_account
from gridburst.jobs import operations as jobs
from gridburst.jobs.search import Filter, find_jobs
from gridburst.jobs.submit import submit
from gridburst.store.paging import Window
from gridburst.web.filters import PAGE_SIZE
from gridburst.web.frame import Posted, TheVisit, Visit, go_to
from gridburst.web.routing import page_router

router = page_router()


class Typed(BaseModel):
    """The form as it was typed."""

    script: str = ""
    name: str = "job.sh"
    workdir: str = ""
    deadline: str = ""
    runtime: str = ""
    cap: str = ""
    key: str = Field(default_factory=lambda: uuid.uuid4().hex, pattern=r"^\w{1,64}$")


@router.get("/submit")
def form(visit: TheVisit) -> Response:
    blank = Typed(workdir=unix_account(visit.caller.user).pw_dir)
    typed = {name: text for name, text in visit.typed.items() if name != "key"}
    return visit.page("submit.html", typed=blank.model_dump() | typed)


@router.post("/submit")
@in_turn
def send(visit: Posted, typed: Annotated[Typed, Form()]) -> Response:
    return go_to(_send(visit, typed))


@router.get("/jobs")
def job_list(
    visit: TheVisit,
    search: Text = None,
    state: JobState | Literal[""] = "",
    user: Text = None,
    project: Text = None,
    offset: Offset = 0,
) -> Response:
    user, project = (user or "").strip(), (project or "").strip()
    wanted = Filter(state or None, user, project, search=search)
    found = find_jobs(visit.site.database, visit.caller, wanted, Window(PAGE_SIZE, offset))
    return visit.page("jobs.html", jobs=found, wanted=wanted, states=list(JobState))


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
        events=autoscaler.list_events(site, caller, job.id, Window(20)).items,
    )


@router.post("/jobs/{id}/cancel")
@in_turn_to_cancel
def cancel(visit: Posted, id: Name) -> Response:
    job = jobs.get_job(visit.site.database, visit.caller, id)
    whose = "" if job.user == visit.caller.user else f" of {job.user}"
    loss = "This ends its plan too." if job.plan else "Its running tasks are killed."
    visit.ask_first(f"Cancel job {job.id} ({job.name}){whose}? {loss}", "Cancel it")
    jobs.cancel(visit.site, visit.caller, job.id)
    return go_to(f"/jobs/{job.id}")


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
