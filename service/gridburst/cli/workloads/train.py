"""`gridburst train` and `predict`. NumPy is imported only when one of them runs."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from gridburst.cli.output import Json, cell, say
from gridburst.cli.submit import Cap, Deadline, Option
from gridburst.cli.workloads import train_options
from gridburst.cli.workloads.sizing import USUAL_MOST_RANKS, Sizing, cores
from gridburst.cli.workloads.submitting import (
    PANEL,
    Encoding,
    IsOwn,
    Limit,
    Local,
    Out,
    Submitter,
    cost_sentence,
    id_and_cost,
    require_extra,
    show_latest,
    was_written_by,
)
from gridburst.common.errors import Conflict, Invalid
from gridburst_agents.backprop.folder import LOSS, MODEL, RESULT, Folder
from gridburst_agents.backprop.losslog import read_epochs
from gridburst_agents.backprop.training import Layout, Optimiser, Precision, Training
from gridburst_agents.stamps import this_job

app = typer.Typer()


@app.command(rich_help_panel=PANEL)
def train(
    data: Annotated[
        Path, typer.Argument(help="An .npz of x and y, a CSV, or a folder of images per class.")
    ],
    out: Out,
    hidden: train_options.Hidden = "64",
    layout: Annotated[
        Literal["data", "star", "complete", "grid", "auto"],
        typer.Option(help="What the ranks divide. auto also chooses how many to use."),
    ] = "data",
    ranks: Annotated[
        int | None, typer.Option(help="1 by default. With auto, the most to use.")
    ] = None,
    local: Local = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a finished model in --out.")
    ] = False,
    cap: Cap = None,
    deadline: Deadline = None,
    option: Option = None,
    seed: int = Training.seed,
    epochs: int = Training.epochs,
    batch: train_options.Batch = "32",
    optimiser: Optimiser = Training.optimiser,
    rate: Annotated[float | None, typer.Option(help="0.002 for adam, 0.02 for momentum.")] = None,
    precision: Precision = Training.precision,
    hold_back: Annotated[
        float, typer.Option(help="The fraction kept for testing.")
    ] = Training.hold_back,
    code: train_options.Code = None,
    label: Annotated[str | None, typer.Option(help="A table's column of classes.")] = None,
    ignore: Annotated[list[str] | None, typer.Option(help="A column to leave out.")] = None,
    encoding: Encoding = Training.encoding,
    decimal: train_options.Decimal = None,
    image_size: Annotated[int, typer.Option(help="The side to resize to.")] = Training.image_size,
    grid_rows: Annotated[int | None, typer.Option(help="The squarest by default.")] = None,
    balance: Annotated[bool, typer.Option(help="Fit data shares to the ranks' speeds.")] = True,
    stall_seconds: Annotated[
        int, typer.Option(help="Give up on a step that takes longer.")
    ] = Training.stall_seconds,
    pe: Annotated[str, typer.Option(help="The job's parallel environment.")] = "mpi",
    slots_per_node: train_options.SlotsPerNode = None,
    latency_ms: train_options.Latency = train_options.VPN_LATENCY_MS,
    bandwidth_mbit: train_options.Bandwidth = train_options.VPN_BANDWIDTH_MBIT,
    as_json: Json = False,
) -> None:
    """Train a classifier over MPI. If it is interrupted, the same command resumes."""
    require_extra("train")
    from gridburst_agents.backprop.supervise import check, supervise

    if layout == "auto" and (code or grid_rows):
        raise Invalid("--layout auto cannot go with --code or --grid-rows. Name a layout.")
    submitter = Submitter.of(local, cap, deadline, option, as_json)
    vpn = train_options.link(latency_ms, bandwidth_mbit)
    if ranks is None:
        ranks = USUAL_MOST_RANKS if layout == "auto" else 1
    training = Training(
        data=data.resolve(),
        out=out.resolve(),
        label=label,
        ignore=tuple(ignore or ()),
        encoding=encoding,
        decimal=decimal,
        image_size=image_size,
        hold_back=hold_back,
        hidden=train_options.widths(hidden, "--hidden"),
        code=code and code.resolve(),
        epochs=epochs,
        batch=train_options.batch_size(batch),
        optimiser=optimiser,
        rate=rate,
        precision=precision,
        seed=seed,
        layout=Layout.DATA if layout == "auto" else Layout(layout),
        ranks=min(ranks, cores()) if local and layout == "auto" else ranks,
        grid_rows=grid_rows,
        balance=balance,
        stall_seconds=stall_seconds,
    )
    if out.exists() and not out.is_dir():
        raise Invalid(f"{out} is a file. Choose another --out.")
    if (out / MODEL).exists() and not overwrite:
        raise Invalid(f"{out} holds a finished model. Choose another --out, or add --overwrite.")
    folder = Folder.of(training)
    dataset = check(training, folder)
    seconds = None
    if layout == "auto" or (deadline and not code):
        widths = dataset.schema.widths(training.hidden)
        slots = cores() if local else slots_per_node or cores()
        sizing = Sizing.measure(training, widths, len(dataset.y), slots, vpn)
        training = sizing.fitted(training, submitter.deadline) if layout == "auto" else training
        seconds = sizing.seconds(training) if deadline else None

    follower, run = _OutputFollower(training), {}
    if local:
        supervise(training, folder, overwrite, in_job=False, meanwhile=follower.show_loss)
    else:
        body = json.loads(training.to_json())
        body |= {"pe": pe, "overwrite": overwrite, "task_runtime": seconds}
        run = submitter.run("/trainings", body, follower.show_loss)
    result = json.loads((training.out / RESULT).read_text())
    if run and not was_written_by(run, result.get("job")):
        raise Conflict(f"Training {run['id']} succeeded, but a later run has replaced its model.")
    accuracy = f"{result['test_accuracy']:.1%} of {result['test_samples']:,} held-back samples"
    text = f"Right on {accuracy}. The model is {result['model']}.{cost_sentence(run)}"
    say(as_json, result | id_and_cost(run), text)


@app.command(rich_help_panel=PANEL)
def trainings(limit: Limit = 50, as_json: Json = False) -> None:
    """List your trainings on the cluster, or as an admin, everyone's."""
    show_latest("/trainings", limit, as_json)


@app.command(rich_help_panel=PANEL)
def predict(
    model: Annotated[Path, typer.Argument(help="A model.npz, or the folder that holds it.")],
    data: Annotated[Path, typer.Argument(help="An .npz of x, a CSV, an image or a folder.")],
    code: train_options.Code = None,
    encoding: Encoding = Training.encoding,
    decimal: train_options.Decimal = None,
    as_json: Json = False,
) -> None:
    """Print the class of each sample, by a model from `gridburst train`."""
    require_extra("train")
    from gridburst_agents.backprop.predict import predict

    found = predict(model, data, code, encoding, decimal)
    lines = [cell("", label) for label in found.labels]
    report: dict[str, Any] = {"labels": found.labels}
    if found.files:
        lines = [f"{line}\t{cell('', file)}" for line, file in zip(lines, found.files, strict=True)]
        report["files"] = found.files
    say(as_json, report, "\n".join(lines))


class _OutputFollower:
    """Shows, on standard error, what a run adds to its output folder from now on."""

    def __init__(self, training: Training) -> None:
        self._epochs = training.epochs
        self._loss = training.out / LOSS
        self._loss_read = self._loss.stat().st_size if self._loss.exists() else 0

    def show_loss(self, is_own: IsOwn = lambda job: job == this_job()) -> None:
        added, self._loss_read = read_epochs(self._loss, self._loss_read)
        if not (epochs := [each for each in added if is_own(each.job)]):
            return
        latest = epochs[-1]
        line = f"Epoch {latest.epoch} of {self._epochs}: loss {latest.loss:.4g}"
        if latest.test_accuracy is not None:
            line += f", held-back accuracy {latest.test_accuracy:.1%}"
        print(line, file=sys.stderr)
