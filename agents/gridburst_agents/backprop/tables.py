"""Read samples from a table: a header, and then a row for each sample."""

import re
import unicodedata
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from gridburst_agents.backprop.arrays import Array
from gridburst_agents.backprop.numerals import read_numbers
from gridburst_agents.backprop.samples import Samples
from gridburst_agents.backprop.training import DecimalMark, Training
from gridburst_agents.errors import WorkloadError
from gridburst_agents.sheets import Row, read_sheet

USUAL_LABELS = ("label", "class", "target")
"""Not y, which may as well be a coordinate, or a yes in a table without a header."""
MOST_TITLE_ROWS = 20
_SUMMARIES = {"total", "totals", "grand total", "subtotal", "sum", "average", "mean"}
_NO_LABEL = {"", "#n/a", "#value!", "#ref!", "#div/0!", "#name?"}


def read_labelled(training: Training) -> Samples:
    """Every column is a feature, but for the label, those ignored, and unnamed row numbers."""
    table = _Table(training.data, training.encoding)
    label = training.label or table.usual_label()
    table.find_header([label, *training.ignore])
    table.check_unnamed_columns()
    unused = {_key(name) for name in (label, *training.ignore)}
    columns = tuple(name for name in table.header.cells if name and _key(name) not in unused)
    if not columns:
        raise WorkloadError(f"{training.data} has no column to learn from, beside {label!r}.")
    labels = table.labels(label)
    return Samples(table.numbers(columns, training.decimal), labels, columns)


def read_columns(
    path: Path, columns: Sequence[str], encoding: str, decimal: DecimalMark | None
) -> Samples:
    if not columns:
        raise WorkloadError(f"The model was not trained on a table, so it cannot read {path}.")
    table = _Table(path, encoding)
    table.find_header(columns)
    return Samples(table.numbers(columns, decimal))


class _Table:
    header: Row

    def __init__(self, path: Path, encoding: str) -> None:
        sheet = read_sheet(path, encoding)
        if not sheet.rows:
            raise WorkloadError(f"{path} is empty.")
        self._path, self._rows, self._delimiter = path, sheet.rows, sheet.delimiter

    def usual_label(self) -> str:
        for row in self._rows[:MOST_TITLE_ROWS]:
            found = [cell for cell in row.cells if _key(cell) in USUAL_LABELS]
            if len(found) == 1 and len(row.cells) > 1:
                return found[0]
        raise WorkloadError(
            f"Which column of {self._path} holds the classes? Name it with --label. "
            "The table needs a header."
        )

    def find_header(self, names: Sequence[str]) -> None:
        """It is the widest of the first rows to have these names. What is above it is a title."""
        wanted = set(map(_key, names))
        self.header = max(
            self._rows[:MOST_TITLE_ROWS],
            key=lambda row: (len(wanted.intersection(map(_key, row.cells))), len(row.cells)),
        )
        self._keys = [_key(cell) for cell in self.header.cells]
        if missing := [name for name in names if _key(name) not in self._keys]:
            near = get_close_matches(_key(missing[0]), self._keys, 1)
            advice = "Check the name, and that the table has a header."
            raise WorkloadError(
                f"{self._path} has no column {missing[0]!r}. Line {self.header.line} begins "
                f"{self.header.cells[:8]}. {f'Is it {near[0]!r}?' if near else advice}"
            )
        self._rows = [row for row in self._rows if row.line > self.header.line]
        if not self._rows:
            raise WorkloadError(f"{self._path} has no rows below its header.")
        for row in self._rows:
            if len(row.cells) > len(self._keys):
                raise WorkloadError(
                    f"{self._path}, line {row.line}: there are {len(row.cells)} cells, and the "
                    f"header has {len(self._keys)}. Name every column, and quote decimal commas."
                )
            row.cells.extend([""] * (len(self._keys) - len(row.cells)))

    def check_unnamed_columns(self) -> None:
        """pandas and R save row numbers in a first column without a name. No other may be lost."""
        for index in (index for index, key in enumerate(self._keys) if not key):
            cells = [row.cells[index] for row in self._rows]
            if any(cells) and (index or len(set(cells)) < len(cells)):
                raise WorkloadError(f"{self._path}: column {index + 1} has no name. Give it one.")

    def numbers(self, columns: Sequence[str], decimal: DecimalMark | None) -> Array:
        indexes = {self._index(name): name for name in columns}
        places: dict[str, str] = {}
        for row in self._rows:
            for index, name in indexes.items():
                if row.cells[index] not in places:
                    places[row.cells[index]] = self._place(row, name)
        values = read_numbers(places, decimal, self._delimiter)
        cells = (values[row.cells[index]] for row in self._rows for index in indexes)
        return np.fromiter(cells, float).reshape(len(self._rows), len(columns))

    def labels(self, column: str) -> Array:
        index, labels = self._index(column), []
        spellings: dict[str, str] = {}
        for row in self._rows:
            label = re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", _tidy(row.cells[index]))
            key, place = _key(label), self._place(row, column)
            if key in _NO_LABEL:
                raise WorkloadError(f"{place}: there is no class. Fill it in, or delete the row.")
            is_summary = key in _SUMMARIES and key not in spellings and row is self._rows[-1]
            if is_summary or key == _key(column):
                raise WorkloadError(f"{place}: {label!r} looks like no sample. Delete the row.")
            # Single letters may well be classes in both cases.
            if spellings.setdefault(key, label) != label and len(label) > 1:
                raise WorkloadError(f"{place}: {label!r} is {spellings[key]!r} above. Choose one.")
            labels.append(label)
        return np.array(labels, dtype=object)

    def _index(self, column: str) -> int:
        if self._keys.count(_key(column)) > 1:
            raise WorkloadError(f"{self._path} has two columns named {column!r}. Rename one.")
        return self._keys.index(_key(column))

    def _place(self, row: Row, column: str) -> str:
        return f"{self._path}, line {row.line}, column {column!r}"


def _key(name: str) -> str:
    return unicodedata.normalize("NFKC", _tidy(name)).casefold()


def _tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())
