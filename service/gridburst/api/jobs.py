from decimal import Decimal
from typing import Annotated, Literal

from fastapi import APIRouter, Header, Query, Response
from pydantic import BaseModel, ConfigDict, Field, field_validator

from gridburst.api.context import (
    LARGEST_NUMBER,
    NO_NUL,
    Name,
    Offset,
    TheCaller,
    TheSite,
    TheWindow,
)
from gridburst.control import jobs, views, why
from gridburst.control.submit import submit
from gridburst.core.states import JobState
from gridburst.core.units import micros
from gridburst.grid.script import MAX_SCRIPT_BYTES, Submission

router = APIRouter(prefix="/jobs", tags=["jobs"])

Word = Annotated[str, Field(max_length=128 * 1024, pattern=NO_NUL)]
VariableName = Annotated[str, Field(max_length=1000, pattern=r"^[^\x00=]+$")]


class NewJob(BaseModel):
    model_config = ConfigDict(extra="forbid")

    script: str = Field(examples=["#!/bin/sh\n#$ -cwd\nhostname\n"])
    workdir: str = Field(max_length=4096, description="where `qsub` would have been typed")
    name: str = Field(
        default="STDIN",
        description="the script's file name, which names the job unless it has `-N`",
    )
    args: list[Word] = Field(default=[], max_length=1000)
    env: dict[VariableName, Word] = Field(
        default={}, max_length=1000, description="what `-V` and `-v NAME` export"
    )
    cap: Decimal | None = Field(default=None, ge=0, le=10**9, description="dollars, for this job")

    @field_validator("script")
    @classmethod
    def _is_a_script(cls, script: str) -> str:
        if not script:
            raise ValueError("it is empty")
        if len(script.encode()) > MAX_SCRIPT_BYTES:
            raise ValueError("a script may be at most 1 MiB; keep its data in a file")
        if "\0" in script:
            raise ValueError("it holds a NUL byte; submit a script that calls the program")
        return script

    @field_validator("workdir")
    @classmethod
    def _is_absolute(cls, workdir: str) -> str:
        if not workdir.startswith("/") or not workdir.isprintable():
            raise ValueError("give an absolute path, without control characters")
        return workdir

    @field_validator("name")
    @classmethod
    def _is_a_file_name(cls, name: str) -> str:
        if "/" in name or name in ("", ".", "..") or not name.isprintable():
            raise ValueError("give a file name, without its folder")
        if len(name.encode()) > 255:
            raise ValueError("a file name may be at most 255 bytes")
        return name


@router.post("", status_code=201)
def submit_job(
    site: TheSite,
    caller: TheCaller,
    job: NewJob,
    response: Response,
    idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None,
) -> views.Job:
    """Submit a script as `qsub` would. 202 means that Grid Engine's answer is still unknown."""
    submission = Submission("", job.script, job.workdir, job.name, job.args, job.env)
    cap = None if job.cap is None else micros(job.cap)
    row = submit(site, caller, submission, cap, idempotency_key)
    if row.state is JobState.SUBMITTING:
        response.status_code = 202
    return views.Job.model_validate(row)


@router.get("")
def list_jobs(
    site: TheSite, caller: TheCaller, window: TheWindow, state: JobState | None = None
) -> views.Page[views.Job]:
    return jobs.list_jobs(site, caller, state, window)


@router.get("/{id}")
def get_job(site: TheSite, caller: TheCaller, id: Name) -> views.Job:
    return jobs.get_job(site, caller, id)


@router.get("/{id}/why")
def explain_job(site: TheSite, caller: TheCaller, id: Name) -> views.Explanation:
    """Why a job waits, as of the last tick. It answers for plain `qsub` jobs too."""
    return why.explain(site, caller, id)


@router.get("/{id}/tasks")
def list_tasks(
    site: TheSite, caller: TheCaller, id: Name, window: TheWindow
) -> views.Page[views.Task]:
    return jobs.list_tasks(site, caller, id, window)


@router.get("/{id}/output", response_class=Response)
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
def cancel_job(site: TheSite, caller: TheCaller, id: Name) -> views.Job:
    return jobs.cancel(site, caller, id)
