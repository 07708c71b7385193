from decimal import Decimal
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator

from gridburst.api.context import (
    LARGEST_NUMBER,
    NO_NUL,
    IdempotencyKey,
    Name,
    TheCaller,
    TheSite,
    TheWindow,
)
from gridburst.api.turns import in_turn, in_turn_to_cancel
from gridburst.autoscaler import explain
from gridburst.autoscaler.explain import Explanation
from gridburst.common.states import JobState
from gridburst.common.units import Micros, micros
from gridburst.grid.script import MAX_SCRIPT_BYTES, Submission
from gridburst.jobs import operations as jobs
from gridburst.jobs import output
from gridburst.jobs.output import Output, Stream
from gridburst.jobs.search import Filter, Jobs, Source, find_jobs
from gridburst.jobs.submit import submit
from gridburst.store.paging import Page

router = APIRouter(prefix="/jobs", tags=["jobs"])
Word = Annotated[str, Field(max_length=128 * 1024, pattern=NO_NUL)]
VariableName = Annotated[str, Field(max_length=1000, pattern=r"^[^\x00=]+$")]
Text = Annotated[str | None, Query(max_length=255, pattern=NO_NUL)]
TaskNumber = Annotated[int | None, Query(ge=1, le=LARGEST_NUMBER)]
SignedOffset = Annotated[int, Query(ge=-LARGEST_NUMBER, le=LARGEST_NUMBER)]
Cap = Annotated[Decimal | None, Field(ge=0, le=10**9, description="dollars, for this alone")]


def absolute(path: str) -> str:
    if not path.startswith("/") or not path.isprintable():
        raise ValueError("give an absolute path, without control characters")
    return path


class Script(BaseModel):
    model_config = ConfigDict(extra="forbid")

    script: str = Field(examples=["#!/bin/sh\n#$ -cwd -t 1-40\nsleep 600\n"])
    name: str = Field(
        default="STDIN",
        description="the script's file name, which names the job unless it has `-N`",
    )
    args: list[Word] = Field(default=[], max_length=1000)

    def submission(self, job: "NewJob") -> Submission:
        return Submission("", self.script, job.workdir, self.name, self.args, job.env)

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

    @field_validator("name")
    @classmethod
    def _is_a_file_name(cls, name: str) -> str:
        if "/" in name or name in ("", ".", "..") or not name.isprintable():
            raise ValueError("give a file name, without its folder")
        if len(name.encode()) > 255:
            raise ValueError("a file name may be at most 255 bytes")
        return name


class NewJob(Script):
    workdir: Annotated[str, AfterValidator(absolute)] = Field(
        max_length=4096, description="where `qsub` would have been typed", examples=["/tmp"]
    )
    env: dict[VariableName, Word] = Field(
        default={}, max_length=1000, description="what `-V` and `-v NAME` export"
    )
    cap: Cap = None

    @property
    def cap_micros(self) -> Micros | None:
        return None if self.cap is None else micros(self.cap)


@router.post("", status_code=201)
@in_turn
def submit_job(
    site: TheSite,
    caller: TheCaller,
    job: NewJob,
    response: Response,
    idempotency_key: IdempotencyKey = None,
) -> jobs.Job:
    """Submit a script as `qsub` would. 202 means that Grid Engine's answer is still unknown."""
    row = submit(site, caller, job.submission(job), job.cap_micros, idempotency_key)
    if row.state is JobState.SUBMITTING:
        response.status_code = 202
    return jobs.Job.of(row)


@router.get("")
def list_jobs(
    site: TheSite,
    caller: TheCaller,
    window: TheWindow,
    state: JobState | None = None,
    user: Text = None,
    project: Text = None,
    source: Source | None = None,
    search: Text = None,
) -> Jobs:
    """Newest first, plain `qsub` jobs included.

    `search` is either number, or the start of a name, in which `*` stands for any text.
    """
    wanted = Filter(state, user, project, source, search)
    return find_jobs(site.database, caller, wanted, window)


@router.get("/{id}")
def get_job(site: TheSite, caller: TheCaller, id: Name) -> jobs.Job:
    return jobs.get_job(site.database, caller, id)


@router.get("/{id}/why")
def explain_job(site: TheSite, caller: TheCaller, id: Name) -> Explanation:
    """Why a job waits, as of the last tick."""
    return explain.explain(site, caller, id)


@router.get("/{id}/tasks")
def list_tasks(
    site: TheSite, caller: TheCaller, id: Name, window: TheWindow, state: JobState | None = None
) -> Page[jobs.Task]:
    return jobs.list_tasks(site, caller, id, state, window)


@router.get("/{id}/output", response_class=Response)
@in_turn
def read_output(
    site: TheSite,
    caller: TheCaller,
    id: Name,
    task: TaskNumber = None,
    stream: Stream = "stdout",
    offset: SignedOffset = 0,
) -> Response:
    """Up to 1 MiB, from the byte `offset`. A negative one counts from the end.

    The header `Next-Offset` tells where to go on from.
    """
    part = output.read_output(site, caller, Output(id, task, stream), offset)
    return Response(part.content, media_type="text/plain", headers={"Next-Offset": str(part.end)})


@router.post("/{id}/cancel")
@in_turn_to_cancel
def cancel_job(site: TheSite, caller: TheCaller, id: Name) -> jobs.Job:
    return jobs.cancel(site, caller, id)
