"""`gridburst survey` and `classify`. They import scikit-learn only when they run."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gridburst.cli import client
from gridburst.cli.output import Json, cell, headline, say, show_list
from gridburst.cli.submit import send
from gridburst.cli.waiting import POLL_SECONDS
from gridburst.core.errors import GridburstError, Invalid
from gridburst.core.states import JOB_ENDS, JobState
from gridburst.core.units import HOUR, counted

if TYPE_CHECKING:
    from gridburst_agents.survey.folder import Survey
    from gridburst_agents.survey.registry import Version

PANEL = "On any machine"
LINES_TO_NAME = 5

Data = Annotated[Path, typer.Argument(help="CSV, TSV, JSON Lines or xlsx.")]
Text = Annotated[str, typer.Option(metavar="COLUMN", help="The column of posts.")]
Label = Annotated[str, typer.Option(metavar="COLUMN", help="The column of labels.")]
Out = Annotated[Path, typer.Option(help="The survey's folder, which nodes must see too.")]
GridFile = Annotated[Path | None, typer.Option(help="A TOML file of the parameters to try.")]
Seed = Annotated[int, typer.Option(help="For the split.")]
Encoding = Annotated[str, typer.Option(help="Such as cp932, for Shift-JIS.")]
RegistryFolder = Annotated[Path, typer.Option(help="The folder of versioned models.")]

app = typer.Typer()
surveys = typer.Typer(help="Find the best classifier for labelled posts.", no_args_is_help=True)
app.add_typer(surveys, name="survey", rich_help_panel=PANEL)


@surveys.callback()
def require_extra() -> None:
    if not all(map(find_spec, ("sklearn", "skops"))):
        raise Invalid("This needs scikit-learn and skops: pip install 'gridburst[survey]'")


@surveys.command()
def run(
    data: Data,
    text: Text,
    label: Label,
    out: Out,
    grid: GridFile = None,
    seed: Seed = 0,
    encoding: Encoding = "utf-8",
    local: Annotated[bool, typer.Option("--local", help="Use only this machine.")] = False,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Processes for --local; one a core by default.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Try a grid of classifiers on growing shares of the data. A second run does what is left."""
    if workers and not local:
        raise Invalid("--workers is only for --local. Add that, or leave it out.")
    survey, skipped_lines = _prepare(data, text, label, out, grid, seed, encoding)

    from gridburst_agents.survey.summary import read_findings, summarise
    from gridburst_agents.survey.tasks import run_locally

    tasks_run = len(survey.pending())
    with _progress_bar(survey) as show_progress:
        if local:
            run_locally(survey, workers, show_progress)
        elif not read_findings(survey):
            _run_on_cluster(survey, show_progress)
        found = summarise(survey)
    winner = ", ".join(f"{name} {value}" for name, value in found.parameters.items())
    say(
        as_json,
        found.model_dump(mode="json") | {"tasks_run": tasks_run, "skipped_lines": skipped_lines},
        f"Ran {tasks_run} of {counted(len(survey.tasks), 'task')}. The winner has {winner}.\n"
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
    survey, skipped_lines = _prepare(data, text, label, out, grid, seed, encoding)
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

    index = Registry(registry).index()
    items = []
    for each in index.versions:
        item = each.model_dump(mode="json") | {"in_service": each == index.current}
        brief = {"test_macro_f1": f"{each.test_macro_f1:.3f}", "data_hash": each.data_hash[:12]}
        items.append(item if as_json else item | brief)
    columns = ("version", "in_service", "test_macro_f1", "name", "data_hash", "added_at")
    show_list(as_json, items, columns, "No models. `gridburst survey promote` adds one.")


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
    require_extra()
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
) -> tuple["Survey", list[int]]:
    from gridburst_agents.survey.folder import Survey
    from gridburst_agents.survey.grid import Grid, read_grid
    from gridburst_agents.survey.posts import read_labelled
    from gridburst_agents.survey.scripts import write_scripts

    parameters = read_grid(grid) if grid else Grid()
    labelled = read_labelled(data, text, label, encoding)
    survey = Survey.prepare(out, data.name, labelled.posts, parameters, seed)
    write_scripts(survey)
    if skipped := labelled.skipped_lines:
        lines = ", ".join(map(str, skipped[:LINES_TO_NAME])) + "…" * (len(skipped) > LINES_TO_NAME)
        rows = counted(len(skipped), "row")
        print(f"Skipped {rows} with no text or no label, at line {lines}.", file=sys.stderr)
    return survey, skipped


def _run_on_cluster(survey: "Survey", show_progress: Callable[[], None]) -> None:
    from gridburst_agents.survey.scripts import summary_script, tasks_script

    def submit(script: str) -> dict[str, str]:
        job: Any = send({"script": script, "workdir": str(survey.logs)}, None, None, None, False)
        while job["state"] == JobState.SUBMITTING:
            time.sleep(POLL_SECONDS)
            job = client.get(f"/jobs/{job['id']}")
        if not job["grid_id"]:
            raise GridburstError(headline(job))
        print(headline(job), file=sys.stderr)
        return dict(job)

    jobs = [submit(tasks_script(survey))] if survey.pending() else []
    jobs.append(submit(summary_script(survey, after=jobs[0]["grid_id"] if jobs else None)))
    try:
        for job in jobs:
            while (job := client.get(f"/jobs/{job['id']}"))["state"] not in JOB_ENDS:
                show_progress()
                time.sleep(POLL_SECONDS)
            if job["state"] != JobState.SUCCEEDED:
                raise GridburstError(
                    f"{headline(job)}\nSee {survey.logs}. A second run does only what is left."
                )
    except KeyboardInterrupt:
        print("The jobs go on. `gridburst cancel JOB` ends each.", file=sys.stderr)
        raise


@contextmanager
def _progress_bar(survey: "Survey") -> Iterator[Callable[[], None]]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, disable=not console.is_terminal, speed_estimate_period=HOUR
    ) as bar:
        task = bar.add_task("Surveying", total=1000, completed=survey.permille_done())
        yield lambda: bar.update(task, completed=survey.permille_done())


def _announce(as_json: bool, version: "Version") -> None:
    text = f"Version {version.version}, from {version.name}, is in service."
    say(as_json, version.model_dump(mode="json"), cell("", text))
