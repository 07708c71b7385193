"""`gridburst survey` and `classify`. They import scikit-learn only when they run."""

import json
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gridburst.cli.output import Json, cell, progress_bar, say, show_list
from gridburst.cli.submit import Cap, Deadline, Option
from gridburst.cli.workloads.submitting import (
    PANEL,
    Encoding,
    Limit,
    Local,
    Out,
    Submitter,
    cost_sentence,
    id_and_cost,
    require_extra,
    show_latest,
)
from gridburst.common.errors import Invalid
from gridburst.common.units import HOUR, counted, time_of_day

if TYPE_CHECKING:
    from gridburst_agents.survey.folder import Survey
    from gridburst_agents.survey.recipe import Recipe
    from gridburst_agents.survey.registry import Version

LINES_TO_NAME = 5

Data = Annotated[Path, typer.Argument(help="CSV, TSV, JSON Lines or xlsx.")]
Text = Annotated[str, typer.Option(metavar="COLUMN", help="The column of posts.")]
Label = Annotated[str, typer.Option(metavar="COLUMN", help="The column of labels.")]
GridFile = Annotated[Path | None, typer.Option(help="A TOML file of the parameters to try.")]
Seed = Annotated[int, typer.Option(help="For the split.")]
RegistryFolder = Annotated[Path, typer.Option(help="The folder of versioned models.")]

app = typer.Typer()
surveys = typer.Typer(help="Find the best classifier for labelled posts.", no_args_is_help=True)
app.add_typer(surveys, name="survey", rich_help_panel=PANEL)


@surveys.callback()
def _require_extra() -> None:
    require_extra("survey")


@surveys.command()
def run(
    data: Data,
    text: Text,
    label: Label,
    out: Out,
    grid: GridFile = None,
    seed: Seed = 0,
    encoding: Encoding = "utf-8",
    local: Local = False,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Processes for --local; one a core by default.")
    ] = None,
    cap: Cap = None,
    deadline: Deadline = None,
    option: Option = None,
    as_json: Json = False,
) -> None:
    """Try a grid of classifiers on growing shares of the data. A second run does what is left."""
    if workers and not local:
        raise Invalid("--workers is only for --local. Add that, or leave it out.")
    submitter = Submitter.of(local, cap, deadline, option, as_json)
    recipe, survey, skipped_lines = _prepare(data, text, label, out, grid, seed, encoding)

    from gridburst_agents.survey.summary import read_findings, summarise
    from gridburst_agents.survey.tasks import run_locally

    pending, run = [task.number for task in survey.pending()], {}
    if local:
        done = survey.permille_done
        with progress_bar("Surveying", None, 1000, done(), speed_estimate_period=HOUR) as update:
            run_locally(survey, workers, lambda: update(completed=done()))
    elif not read_findings(survey):
        paths = {"data": str(data.absolute()), "out": str(survey.folder)}
        body = recipe.model_dump(exclude={*paths}) | paths | {"tasks": pending}
        advice = f"See {survey.logs}. A second run does only what is left."
        progress = _Progress(survey)
        run = submitter.run("/surveys", body, lambda _: progress.describe(), advice)
    found = summarise(survey)
    winner = ", ".join(f"{name} {value}" for name, value in found.parameters.items())
    this_run = {"tasks_run": len(pending), "skipped_lines": skipped_lines, **id_and_cost(run)}
    say(
        as_json,
        found.model_dump(mode="json") | this_run,
        f"Ran {len(pending)} of {counted(len(survey.tasks), 'task')}.{cost_sentence(run)} "
        f"The winner has {winner}.\n"
        f"Its macro F1 is {found.test_macro_f1:.3f} on {found.posts['test']:,} held-back posts.\n"
        f"{found.verdict.text}\nThe model is {survey.model}, and the report is {survey.report}.",
    )


@surveys.command()
def prepare(
    data: Data,
    text: Text,
    label: Label,
    out: Out,
    grid: GridFile = None,
    seed: Seed = 0,
    encoding: Encoding = "utf-8",
    as_json: Json = False,
) -> None:
    """Write a survey's folder and its two scripts for qsub, and run nothing."""
    _, survey, skipped_lines = _prepare(data, text, label, out, grid, seed, encoding)
    scripts, pending = [str(survey.tasks_script), str(survey.summary_script)], len(survey.pending())
    say(
        as_json,
        {"scripts": scripts, "pending_tasks": pending, "skipped_lines": skipped_lines},
        f"{counted(pending, 'task')} to do. Give qsub {scripts[0]}, and then {scripts[1]}.",
    )


@surveys.command()
def promote(
    folder: Annotated[Path, typer.Argument(help="A finished survey.")],
    registry: RegistryFolder,
    force: Annotated[bool, typer.Option("--force", help="Even if it is worse.")] = False,
    as_json: Json = False,
) -> None:
    """Put a survey's model in service, unless it is worse than the current one."""
    from gridburst_agents.survey.folder import Survey
    from gridburst_agents.survey.registry import Registry

    _announce(as_json, Registry(registry).promote(Survey(folder), force))


@surveys.command()
def rollback(registry: RegistryFolder, as_json: Json = False) -> None:
    """Return to the model that was in service before."""
    from gridburst_agents.survey.registry import Registry

    _announce(as_json, Registry(registry).roll_back())


@surveys.command()
def models(registry: RegistryFolder, as_json: Json = False) -> None:
    """List the versions in a registry."""
    from gridburst_agents.survey.registry import Registry

    if not registry.is_dir():
        raise Invalid(f"There is no folder {registry}. `gridburst survey promote` makes one.")
    index = Registry(registry).index()
    items = []
    for each in index.versions:
        item = each.model_dump(mode="json") | {"in_service": each == index.current}
        brief = {"test_macro_f1": f"{each.test_macro_f1:.3f}", "data_hash": each.data_hash[:12]}
        items.append(item if as_json else item | brief)
    columns = ("version", "in_service", "test_macro_f1", "name", "data_hash", "added_at")
    show_list(as_json, items, columns, "No models. `gridburst survey promote` adds one.")


@app.command("surveys", rich_help_panel=PANEL)
def list_surveys(limit: Limit = 50, as_json: Json = False) -> None:
    """List your surveys on the cluster, or as an admin, everyone's."""
    show_latest("/surveys", limit, as_json)


@app.command(rich_help_panel=PANEL)
def classify(
    model: Annotated[Path, typer.Argument(help="A model.skops, or a registry's folder.")],
    data: Data,
    text: Text,
    flag: Annotated[
        list[str] | None, typer.Option(metavar="LABEL", help="A label to flag. May be repeated.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(help="The score at which --flag applies; 0.5 by default.")
    ] = None,
    encoding: Encoding = "utf-8",
    as_json: Json = False,
) -> None:
    """Label posts, and flag those with chosen labels, e-mail addresses or phone numbers."""
    require_extra("survey")
    if threshold is not None and not flag:
        raise Invalid("--threshold needs --flag, to say which labels it is for.")

    from gridburst_agents.survey.posts import read_texts

    texts = read_texts(data, text, encoding)

    from gridburst_agents.survey import classification
    from gridburst_agents.survey.model import Model
    from gridburst_agents.survey.registry import Registry

    loaded = Registry(model).model() if model.is_dir() else Model.load(model)
    judged = classification.classify(
        loaded, list(texts.values()), flag or (), 0.5 if threshold is None else threshold
    )
    if as_json:
        labels, scores, flags = zip(*judged, strict=True)
        print(json.dumps({"labels": labels, "scores": scores, "flags": flags, "lines": [*texts]}))
        return
    print("   LINE  SCORE  FLAGS              LABEL")
    for line, each in zip(texts, judged, strict=True):
        flagged = ",".join(each.flags) or "-"
        print(f"{line:7}  {each.score:.3f}  {flagged:17}  {cell('', each.label)}")


def _prepare(
    data: Path, text: str, label: str, out: Path, grid: Path | None, seed: int, encoding: str
) -> tuple["Recipe", "Survey", list[int]]:
    from gridburst_agents.survey.grid import Grid, read_grid
    from gridburst_agents.survey.recipe import Recipe

    tried = read_grid(grid) if grid else Grid()
    recipe = Recipe(
        data=data, text=text, label=label, out=out, grid=tried, seed=seed, encoding=encoding
    )
    survey, skipped = recipe.prepare()
    if skipped:
        lines = ", ".join(map(str, skipped[:LINES_TO_NAME])) + "…" * (len(skipped) > LINES_TO_NAME)
        rows = counted(len(skipped), "row")
        print(f"Skipped {rows} with no text or no label, at line {lines}.", file=sys.stderr)
    return recipe, survey, skipped


def _announce(as_json: bool, version: "Version") -> None:
    text = f"Version {version.version}, from {version.name}, is in service."
    say(as_json, version.model_dump(mode="json"), cell("", text))


class _Progress:
    """Describes a survey's progress and end, timed from the first new result, not the queue."""

    def __init__(self, survey: "Survey") -> None:
        self._survey, self._before = survey, survey.permille_done()
        self._first: tuple[float, int] | None = None

    def describe(self) -> str | None:
        now, done = time.time(), self._survey.permille_done()
        if done == self._before:
            return None
        since, first = self._first = self._first or (now, done)
        if not first < done < 1000:
            return f"{done // 10}% of the fitting"
        end = now + (1000 - done) * (now - since) / (done - first)
        return f"{done // 10}% of the fitting, which ends about {time_of_day(end, now)}"
