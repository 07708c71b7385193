"""The request body of a new job, which the API and the dashboard's form share."""

from decimal import Decimal
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator

from gridburst.api.context import NO_NUL
from gridburst.common.units import Micros, micros
from gridburst.grid.script import MAX_SCRIPT_BYTES, Submission

Word = Annotated[str, Field(max_length=128 * 1024, pattern=NO_NUL)]
VariableName = Annotated[str, Field(max_length=1000, pattern=r"^[^\x00=]+$")]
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
