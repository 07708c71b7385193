import sys
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Self

from fastapi import APIRouter
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator

from gridburst.api.context import (
    LARGEST_NUMBER,
    NO_NUL,
    IdempotencyKey,
    Name,
    TheCaller,
    TheSite,
    TheWindow,
)
from gridburst.api.jobs import Cap, absolute
from gridburst.api.plans import Deadline, TaskRuntime, moment_of
from gridburst.api.turns import in_turn
from gridburst.auth.tokens import Caller
from gridburst.common.units import micros
from gridburst.site import Site
from gridburst.store.paging import Page
from gridburst.workloads import classifier, results
from gridburst.workloads import operations as workloads
from gridburst.workloads.tables import Kind
from gridburst_agents.backprop.training import DecimalMark, Layout, Optimiser, Precision, Training
from gridburst_agents.survey.grid import MAX_FITS
from gridburst_agents.survey.posts import MAX_CLASSES, MAX_LABEL_CHARACTERS, MAX_POST_CHARACTERS
from gridburst_agents.survey.recipe import Recipe

MOST_POSTS = 1000
MOST_CHARACTERS = 500_000

router = APIRouter(tags=["workloads"])


def _on_the_cluster(path: Path) -> Path:
    if len(absolute(str(path))) > 4096:
        raise ValueError("a path may be at most 4,096 characters")
    return path


ClusterPath = Annotated[Path, AfterValidator(_on_the_cluster)]
Short = Annotated[str, Field(max_length=1000, pattern=NO_NUL)]


class NewWorkload(BaseModel):
    model_config = ConfigDict(extra="forbid")

    python: ClusterPath | None = Field(
        default=None, description="which has Gridburst on every node; by default, the service's"
    )
    cap: Cap = None
    deadline: Deadline | None = None

    def options(self, site: Site, key: str | None) -> workloads.RunOptions:
        return workloads.RunOptions(
            python=str(self.python or sys.executable),
            cap=None if self.cap is None else micros(self.cap),
            deadline=None if self.deadline is None else moment_of(self.deadline, site.clock.now()),
            key=key,
        )


class NewSurvey(NewWorkload, Recipe):
    """As the options of `gridburst survey run`."""

    data: ClusterPath
    text: Short
    label: Short
    out: ClusterPath
    encoding: Short = "utf-8"
    tasks: set[int] | None = Field(
        default=None, description="to do in an `out` that has its posts; `data` is then not read"
    )

    @model_validator(mode="after")
    def _suits_its_grid(self) -> Self:
        if (fits := self.grid.fits()) > MAX_FITS:
            raise ValueError(f"the grid asks for {fits:,} fits, and the limit is {MAX_FITS:,}")
        if self.tasks and not self.tasks <= {task.number for task in self.grid.tasks()}:
            raise ValueError(f"the grid's tasks are numbered 1 to {len(self.grid.tasks())}")
        return self

    def start(self, site: Site, caller: Caller, options: workloads.RunOptions) -> str:
        return workloads.start_survey(site, caller, self, self.tasks, options)


class NewTraining(NewWorkload):
    """As the options of `gridburst train`."""

    data: ClusterPath
    out: ClusterPath
    label: Short | None = None
    ignore: tuple[Short, ...] = Field(default=(), max_length=1000)
    encoding: Short = Training.encoding
    decimal: DecimalMark | None = None
    image_size: int = Training.image_size
    hold_back: float = Training.hold_back
    hidden: tuple[int, ...] = Training.hidden
    code: ClusterPath | None = None
    epochs: int = Field(default=Training.epochs, le=LARGEST_NUMBER)
    batch: int | None = Field(default=Training.batch, description="null is the full batch")
    optimiser: Optimiser = Training.optimiser
    rate: float | None = None
    precision: Precision = Training.precision
    seed: int = Training.seed
    layout: Layout = Training.layout
    ranks: int = Training.ranks
    grid_rows: int | None = None
    balance: bool = Training.balance
    stall_seconds: int = Training.stall_seconds
    pe: Short = "mpi"
    overwrite: bool = Field(default=False, description="replace a finished model in `out`")
    task_runtime: TaskRuntime = None

    def start(self, site: Site, caller: Caller, options: workloads.RunOptions) -> str:
        training = Training(**{field.name: getattr(self, field.name) for field in fields(Training)})
        return workloads.start_training(
            site, caller, training, self.pe, self.task_runtime, self.overwrite, options
        )


class Posts(BaseModel):
    model_config = ConfigDict(extra="forbid")

    posts: list[Annotated[str, Field(max_length=MAX_POST_CHARACTERS)]] = Field(
        min_length=1, max_length=MOST_POSTS
    )
    flag: list[Annotated[str, Field(max_length=MAX_LABEL_CHARACTERS)]] = Field(
        default=[], max_length=MAX_CLASSES, description="the labels that the model is to flag"
    )
    threshold: float = Field(
        default=0.5, gt=0, le=1, description="what their scores must add up to"
    )
    notify: bool = Field(default=False, description="send flagged posts to the webhook and to you")

    @field_validator("posts")
    @classmethod
    def _are_few_enough(cls, posts: list[str]) -> list[str]:
        if sum(map(len, posts)) > MOST_CHARACTERS:
            raise ValueError(f"the limit is {MOST_CHARACTERS:,} characters in all; send fewer")
        return posts


@router.post("/surveys", status_code=201)
@in_turn
def start_survey(
    site: TheSite, caller: TheCaller, survey: NewSurvey, idempotency_key: IdempotencyKey = None
) -> results.Survey:
    """With a deadline, nothing runs until an option of its `plan` is accepted."""
    name = survey.start(site, caller, survey.options(site, idempotency_key))
    return results.get_survey(site, caller, name)


@router.get("/surveys")
@in_turn
def list_surveys(site: TheSite, caller: TheCaller, window: TheWindow) -> Page[results.Workload]:
    return results.list_workloads(site, caller, Kind.SURVEY, window)


@router.get("/surveys/{id}")
@in_turn
def get_survey(site: TheSite, caller: TheCaller, id: Name) -> results.Survey:
    return results.get_survey(site, caller, id)


@router.post("/trainings", status_code=201)
@in_turn
def start_training(
    site: TheSite, caller: TheCaller, asked: NewTraining, idempotency_key: IdempotencyKey = None
) -> results.Training:
    """With a deadline, nothing runs until an option of its `plan` is accepted."""
    name = asked.start(site, caller, asked.options(site, idempotency_key))
    return results.get_training(site, caller, name)


@router.get("/trainings")
@in_turn
def list_trainings(site: TheSite, caller: TheCaller, window: TheWindow) -> Page[results.Workload]:
    return results.list_workloads(site, caller, Kind.TRAINING, window)


@router.get("/trainings/{id}")
@in_turn
def get_training(site: TheSite, caller: TheCaller, id: Name) -> results.Training:
    return results.get_training(site, caller, id)


@router.post("/classify")
def classify_posts(site: TheSite, caller: TheCaller, asked: Posts) -> classifier.Classification:
    """Label posts with the promoted model. 409 means that the service has none that it can use."""
    found = classifier.classify(site.settings, asked.posts, asked.flag, asked.threshold)
    if asked.notify:
        classifier.report_flagged(site, caller, asked.posts, found)
    return found
