"""Turn a table into samples: one for each row, with numbers for features and a label."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gridburst_agents.backprop.arrays import Array
from gridburst_agents.backprop.numerals import read_numbers
from gridburst_agents.backprop.samples import Samples
from gridburst_agents.backprop.training import DecimalMark, Training
from gridburst_agents.errors import WorkloadError
from gridburst_agents.sheets import Table, folded, read_table

USUAL_LABELS = ("label", "class", "target")
"""The default label columns. `y` is not one: it may be a coordinate, or a "yes" in a first row."""
_SUMMARIES = {"total", "totals", "grand total", "subtotal", "sum", "average", "mean"}
_NO_LABEL = {"", "#n/a", "#value!", "#ref!", "#div/0!", "#name?"}


def read_labelled(training: Training) -> Samples:
    """Read every column as a feature, except the label, ignored columns and row numbers."""
    names, any_of = ([training.label], ()) if training.label else ([], USUAL_LABELS)
    table = read_table(training.data, [*names, *training.ignore], training.encoding, any_of)
    label = training.label or _usual_label(table)
    _check_unnamed_columns(table)
    unused = set(map(folded, (label, *training.ignore)))
    columns = tuple(name for name in table.header.cells if name and folded(name) not in unused)
    if not columns:
        raise WorkloadError(f"{training.data} has no column to learn from, beside {label!r}.")
    labels = _labels(table, label)
    return Samples(_numbers(table, columns, training.decimal), labels, columns)


def read_columns(
    path: Path, columns: Sequence[str], encoding: str, decimal: DecimalMark | None
) -> Samples:
    if not columns:
        raise WorkloadError(f"The model was not trained on a table, so it cannot read {path}.")
    return Samples(_numbers(read_table(path, columns, encoding), columns, decimal))


def _usual_label(table: Table) -> str:
    found = [name for name in table.header.cells if folded(name) in USUAL_LABELS]
    if len(found) != 1:
        raise WorkloadError(
            f"Which column of {table.path} holds the classes? Name it with --label. "
            "The table needs a header."
        )
    return found[0]


def _check_unnamed_columns(table: Table) -> None:
    """Refuse values under no name, except the row numbers that pandas and R put first."""
    last = max((len(row.cells) for row in table.rows), default=1) - 1
    for index in (*range(len(table.header.cells)), last):
        cells = [] if table.header.cell(index) else [row.cell(index) for row in table.rows]
        if any(cells) and (index or len(set(cells)) < len(cells)):
            raise WorkloadError(f"{table.path}: column {index + 1} has no name. Give it one.")


def _labels(table: Table, column: str) -> Array:
    index, labels = table.column(column), []
    spellings: dict[str, str] = {}
    for row in table.rows:
        written = " ".join(unicodedata.normalize("NFC", row.cell(index)).split())
        label = re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", written)
        key, place = folded(label), f"{table.where(row)}, column {column!r}"
        if key in _NO_LABEL:
            raise WorkloadError(f"{place}: there is no class. Fill it in, or delete the row.")
        is_summary = key in _SUMMARIES and key not in spellings and row is table.rows[-1]
        if is_summary or key == folded(column):
            raise WorkloadError(f"{place}: {label!r} looks like no sample. Delete the row.")
        # A letter's upper and lower case may be two classes.
        if spellings.setdefault(key, label) != label and len(label) > 1:
            raise WorkloadError(f"{place}: {label!r} is {spellings[key]!r} above. Choose one.")
        labels.append(label)
    return np.array(labels, dtype=object)


def _numbers(table: Table, columns: Sequence[str], decimal: DecimalMark | None) -> Array:
    if not table.rows:
        raise WorkloadError(f"{table.path} has no rows below its header.")
    indexes = {table.column(name): name for name in columns}
    places: dict[str, str] = {}
    for row in table.rows:
        row.cells.extend([""] * (len(table.header.cells) - len(row.cells)))
        for index, name in indexes.items():
            if (text := row.cells[index]) not in places:
                places[text] = f"{table.where(row)}, column {name!r}"
    values = read_numbers(places, decimal, table.delimiter)
    cells = (values[row.cells[index]] for row in table.rows for index in indexes)
    return np.fromiter(cells, float).reshape(len(table.rows), len(columns))
