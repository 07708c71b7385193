"""A survey or a training with what its folder holds, which is read as its owner and not trusted."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from gridburst.auth.tokens import Caller
from gridburst.common.errors import Conflict, Forbidden, GridburstError, Invalid, NotFound
from gridburst.grid.engine import GridEngine
from gridburst.jobs.operations import Job
from gridburst.plans.operations import Plan
from gridburst.plans.states import PlanState
from gridburst.site import Site
from gridburst.store.paging import Money, Page, Window
from gridburst.workloads.causes import explained
from gridburst.workloads.operations import names, standing
from gridburst.workloads.tables import Kind
from gridburst_agents.backprop.folder import LOSS, RESULT
from gridburst_agents.backprop.training import Layout
from gridburst_agents.survey.findings import Count, Findings, Score
from gridburst_agents.survey.folder import FINDINGS, SUMMARY_JOBS

MAX_FILE_BYTES = 2 * 2**20

Parsed = TypeVar("Parsed", bound=BaseModel)


class Workload(BaseModel):
    id: str = Field(examples=["s4"])
    user: str
    out: str
    state: PlanState
    reason: str | None = Field(description="for its owner, it ends with what a failed job said")
    plan: Plan | None = Field(description="with a deadline: the offer, and then its course")
    jobs: list[Job]
    cost: Money = Field(description="what the ledger has settled for its jobs so far")

    @property
    def grid_ids(self) -> set[int]:
        return {job.grid_id for job in self.jobs if job.grid_id}


class WithResults(Workload):
    unreadable: str | None = Field(default=None, description="why results are left out")


class Survey(WithResults):
    findings: Findings | None = None


class Epoch(BaseModel):
    epoch: Count
    loss: FiniteFloat
    test_accuracy: Score | None
    seconds: FiniteFloat
    job: int | None = Field(default=None, exclude=True)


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
    job: int | None = Field(default=None, exclude=True)


class Training(WithResults):
    total_epochs: int | None = Field(description="how many it is to run")
    epochs: list[Epoch] = []
    result: Result | None = None


def list_workloads(site: Site, caller: Caller, kind: Kind, window: Window) -> Page[Workload]:
    page, items = names(site.database, caller, kind, window), []
    for name in page.items:
        with suppress(NotFound):  # an offer that has just lapsed
            items.append(Workload(**_standing(site, caller, kind, name)))
    return Page(items=items, next_offset=page.next_offset)


def get_survey(site: Site, caller: Caller, name: str) -> Survey:
    survey = Survey(**_standing(site, caller, Kind.SURVEY, name))
    if survey.state is PlanState.SUCCEEDED:
        with _noting_trouble(survey):
            findings = _parsed(Findings, site, caller, survey, FINDINGS)
            _check_same_survey(site.grid, caller, survey)
            survey.findings = findings
    return survey


def get_training(site: Site, caller: Caller, name: str) -> Training:
    training = Training(**_standing(site, caller, Kind.TRAINING, name))
    if training.jobs:
        with _noting_trouble(training):
            training.epochs = _epochs(_read(site.grid, caller, training, LOSS), training)
    if training.state is PlanState.SUCCEEDED:
        with _noting_trouble(training):
            result = _parsed(Result, site, caller, training, RESULT)
            if result.job not in (None, *training.grid_ids):
                raise Conflict(f"A later run has replaced its model in {training.out}.")
            training.result, training.total_epochs = result, result.epochs
    return training


def _standing(site: Site, caller: Caller, kind: Kind, name: str) -> dict[str, Any]:
    fields = standing(site.database, caller, kind, name)
    if fields["state"] in (PlanState.ACTIVE, PlanState.FAILED) and fields["jobs"]:
        fields["reason"] = explained(site, caller, fields["jobs"][-1]) or fields["reason"]
    return fields


def _check_same_survey(grid: GridEngine, caller: Caller, survey: Survey) -> None:
    with suppress(NotFound):
        listed = _read(grid, caller, survey, SUMMARY_JOBS).split()
        if not any(b"%d" % job in listed for job in survey.grid_ids):
            raise Conflict(f"A later survey has replaced its results in {survey.out}.")


@contextmanager
def _noting_trouble(workload: WithResults) -> Iterator[None]:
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
    """Return a training's epochs, after those of the runs from whose checkpoint it resumed."""
    *lines, _unfinished = log.split(b"\n")
    logged = []
    for line in lines:
        with suppress(ValidationError):  # a node died as it wrote
            logged.append(Epoch.model_validate_json(line))
    if lines and not logged:
        raise _damaged(of, LOSS)

    own: set[int | None] = {*of.grid_ids}
    may_be_unstamped = of.total_epochs is None or of.state is PlanState.SUCCEEDED
    if may_be_unstamped and not any(each.job in own for each in logged):
        own = {None}
    first = next((place for place, each in enumerate(logged) if each.job in own), None)
    if first is None:
        return []
    epochs: list[Epoch] = []
    for latest in (*logged[:first], *(each for each in logged if each.job in own)):
        while epochs and epochs[-1].epoch >= latest.epoch:
            epochs.pop()
        epochs.append(latest)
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
