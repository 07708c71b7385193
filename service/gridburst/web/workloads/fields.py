"""The fields of the forms that start a survey and a training. Each has its name in the API."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gridburst.common.deadlines import parse_runtime
from gridburst.workloads.tables import Kind
from gridburst_agents.backprop.training import DecimalMark, Layout, Optimiser, Precision, Training
from gridburst_agents.survey.grid import parse_grid


@dataclass(frozen=True)
class Field:
    name: str
    label: str
    hint: object = ""
    """What leaving it blank means, or else an example."""
    control: str = "text"  # or path, lines or tick
    choices: Sequence[str] = ()
    read: Callable[[str], object] = str
    is_required: bool = False


def _widths(text: str) -> list[str]:
    return re.split(r"\s*[,\s-]\s*", text)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


_OUT = Field("out", "Folder for the results", "a new one", "path", is_required=True)
_DEADLINE = Field("deadline", "Deadline", "09:00, 2h or 2026-03-10 09:00")
_CAP = Field("cap", "Ask me past ($)", "no cap of its own", read=lambda text: text.lstrip("$"))
_COMMON = (
    Field("encoding", "Encoding", Training.encoding),
    Field("seed", "Seed", Training.seed),
    Field("python", "Python", "the service's own", "path"),
)

USUAL = {
    Kind.SURVEY: (
        Field("data", "File of posts", "CSV, TSV, JSON Lines or xlsx", "path", is_required=True),
        Field("text", "Column of posts", is_required=True),
        Field("label", "Column of labels", is_required=True),
        _OUT,
        _DEADLINE,
        _CAP,
    ),
    Kind.TRAINING: (
        Field("data", "Data", "an .npz, a table or a folder of images", "path", is_required=True),
        _OUT,
        Field("label", "Column of classes", "label, class or target"),
        Field("hidden", "Hidden layers", "64; or such as 256,64", read=_widths),
        Field("epochs", "Epochs", Training.epochs),
        Field("ranks", "Ranks", Training.ranks),
        _DEADLINE,
        Field("task_runtime", "It takes about", "10m; or from its history", read=parse_runtime),
        _CAP,
        Field("overwrite", "Overwrite a finished model", control="tick"),
    ),
}
FURTHER = {
    Kind.SURVEY: (
        Field("grid", "Grid", "c = [0.2, 0.8]", "lines", read=lambda text: parse_grid(text, "It")),
        *_COMMON,
    ),
    Kind.TRAINING: (
        Field("batch", "Batch", "32; or full", read=lambda text: None if text == "full" else text),
        Field("optimiser", "Optimiser", choices=[*Optimiser]),
        Field("rate", "Rate", "0.002 for adam, 0.02 for momentum"),
        Field("precision", "Precision", choices=[*Precision]),
        Field("hold_back", "Fraction to hold back", Training.hold_back),
        Field("layout", "Layout", choices=[*Layout]),
        Field("grid_rows", "Rows of the grid layout", "the squarest"),
        Field("pe", "Parallel environment", "mpi"),
        Field("stall_seconds", "Most seconds for a step", Training.stall_seconds),
        Field("ignore", "Columns to ignore", "such as id, date", read=_names),
        Field("decimal", "Decimal mark", choices=["", *DecimalMark]),
        Field("image_size", "Image size", Training.image_size),
        Field("code", "Your own network or loss", "a Python file", "path"),
        *_COMMON,
    ),
}
