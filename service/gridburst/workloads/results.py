"""A survey or a training with what its folder holds, which is read as its owner and not trusted."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from gridburst.auth.tokens import Caller
from gridburst.common.errors import Forbidden, GridburstError, Invalid, NotFound
from gridburst.grid.engine import GridEngine
from gridburst.jobs.operations import Job
from gridburst.plans.operations import Plan
from gridburst.plans.states import PlanState
from gridburst.site import Site
from gridburst.store.paging import Money
from gridburst.workloads.operations import standing
from gridburst.workloads.tables import Kind
from gridburst_agents.backprop.folder import LOSS, RESULT
from gridburst_agents.backprop.training import Layout
from gridburst_agents.survey.findings import Count, Findings, Score
from gridburst_agents.survey.folder import FINDINGS

MAX_FILE_BYTES = 2 * 2**20

Parsed = TypeVar("Parsed", bound=BaseModel)


class Workload(BaseModel):
    id: str = Field(examples=["s4"])
    user: str
    out: str
    state: PlanState
    reason: str | None
    plan: Plan | None = Field(description="with a deadline: the offer, and then its course")
    jobs: list[Job]
    cost: Money = Field(description="what the ledger has settled for its jobs so far")
    unreadable: str | None = Field(default=None, description="why results are left out")


class Survey(Workload):
    findings: Findings | None = None


class Epoch(BaseModel):
    epoch: Count
    loss: FiniteFloat
    test_accuracy: Score | None
    seconds: FiniteFloat


class Result(BaseModel):
    test_accuracy: Score
    final_loss: FiniteFloat
    epochs: Count
    resumed_after_epoch: Count | None
    layout: Layout
    ranks: Count
    train_samples: Count
    test_samples: Count
    model: str


class Training(Workload):
    epochs: list[Epoch] = []
    result: Result | None = None


def get_survey(site: Site, caller: Caller, name: str) -> Survey:
    survey = Survey(**standing(site.database, caller, Kind.SURVEY, name))
    if survey.state is PlanState.SUCCEEDED:
        with _noting_trouble(survey):
            survey.findings = _parsed(Findings, site, caller, survey, FINDINGS)
    return survey


def get_training(site: Site, caller: Caller, name: str) -> Training:
    training = Training(**standing(site.database, caller, Kind.TRAINING, name))
    if training.jobs:
        with _noting_trouble(training):
            training.epochs = _epochs(_read(site.grid, caller, training, LOSS), training)
    if training.state is PlanState.SUCCEEDED:
        with _noting_trouble(training):
            training.result = _parsed(Result, site, caller, training, RESULT)
    return training


@contextmanager
def _noting_trouble(workload: Workload) -> Iterator[None]:
    try:
        yield
    except GridburstError as error:
        may_be_missing = workload.state is not PlanState.SUCCEEDED
        if not (may_be_missing and isinstance(error, NotFound)):
            workload.unreadable = str(error)


def _parsed(kind: type[Parsed], site: Site, caller: Caller, of: Workload, name: str) -> Parsed:
    try:
        return kind.model_validate_json(_read(site.grid, caller, of, name))
    except ValidationError:
        raise _damaged(of, name) from None


def _epochs(log: bytes, of: Training) -> list[Epoch]:
    """Read the loss log. Torn lines are skipped, and a resumed run replaces later epochs."""
    *lines, _unfinished = log.split(b"\n")
    epochs: list[Epoch] = []
    for line in filter(None, lines):
        with suppress(ValidationError):
            latest = Epoch.model_validate_json(line)
            while epochs and epochs[-1].epoch >= latest.epoch:
                epochs.pop()
            epochs.append(latest)
    if lines and not epochs:
        raise _damaged(of, LOSS)
    return epochs


def _read(grid: GridEngine, caller: Caller, of: Workload, name: str) -> bytes:
    if caller.user != of.user:
        raise Forbidden(f"Only {of.user} may read its results.")
    path = Path(of.out, name)
    content = grid.read_file(of.user, str(path), MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise Invalid(f"{path} is over 2 MiB, the most that the service reads. Open it there.")
    return content


def _damaged(of: Workload, name: str) -> Invalid:
    return Invalid(f"{Path(of.out, name)} is damaged. The same command writes it again.")
