"""Read a table from CSV, TSV or xlsx, as spreadsheets and editors save them."""

import csv
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from gridburst_agents.errors import WorkloadError

MAX_BYTES = 256 * 2**20
"""Of a file, and of a workbook once unpacked."""
MAX_ROWS = 2**20
"""As many as a spreadsheet holds."""

_DELIMITERS = "\t;,"
"""The first wins a tie, so that `1,5;2,5` is two numbers."""
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 2**22
_DECLARATION = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)


class Row(NamedTuple):
    line: int
    """Where the row begins, counted from 1 as an editor or a spreadsheet does."""
    cells: list[str]
    """Without the space around each, and without empty ones at the end."""


@dataclass(frozen=True)
class Sheet:
    rows: list[Row]
    """All but the blank ones. Titles and headers are rows like any other."""
    delimiter: str | None
    """None for a workbook, whose numbers always have a decimal point."""


def read_sheet(
    path: Path, encoding: str = "utf-8", suits: Callable[[list[Row]], bool] = bool
) -> Sheet:
    """Of a workbook, the sheet that was left showing, unless only another's rows suit."""
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise WorkloadError(f"Cannot read {path.suffix} files. Save {path} as .xlsx or CSV.")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return Sheet(_workbook_rows(path, suits), None)
    text = read_text(path, encoding)
    if declared := _DECLARATION.match(text):
        delimiter, text = declared[1], text[declared.end() :]
    else:
        delimiter = _likeliest_delimiter(text)
    return Sheet(_delimited(path, text, delimiter), delimiter)


def read_text(path: Path, encoding: str = "utf-8") -> str:
    """The whole file less any byte-order mark, with every line ending in a line feed."""
    advice = "Save it as UTF-8, or name its encoding, as in --encoding cp1252, cp932 or utf-16."
    try:
        text = _read_bytes(path).decode(encoding)
    except LookupError as error:
        raise WorkloadError(f"There is no text encoding {encoding!r}. Try cp932.") from error
    except UnicodeError:
        raise WorkloadError(f"{path} is not {encoding} text. {advice}") from None
    if "\0" in text:
        raise WorkloadError(f"{path} is not {encoding} text: it holds NUL bytes. {advice}")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise WorkloadError(f"Cannot read {path}: {error.strerror}.") from error
    _check_size(path, len(data))
    return data


def _check_size(path: Path, size_bytes: int) -> None:
    if size_bytes > MAX_BYTES:
        raise WorkloadError(f"{path} holds over {MAX_BYTES >> 20} MiB, the limit. Use a part.")


def _filled(path: Path, rows: Iterable[Row]) -> list[Row]:
    kept = []
    for count, (line, raw) in enumerate(rows, 1):
        if count > MAX_ROWS:
            raise WorkloadError(f"{path} has over {MAX_ROWS:,} rows, the limit. Use a part.")
        cells = [cell.strip() for cell in raw]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            kept.append(Row(line, cells))
    return kept


def _likeliest_delimiter(text: str) -> str:
    """The one that divides the most rows, and then the most evenly.

    `csv.Sniffer` counts characters, and so is misled by prose, titles and decimal commas.
    """
    lines = list(islice(filter(str.strip, io.StringIO(text[:_SAMPLE_CHARACTERS])), _SAMPLE_LINES))

    def fit(delimiter: str) -> tuple[float, float]:
        try:
            widths = [len(row) for row in csv.reader(lines, delimiter=delimiter)]
        except csv.Error:
            return 0, 0
        divided = Counter(width for width in widths if width > 1)
        rows = len(widths) or 1
        return divided.total() / rows, max(divided.values(), default=0) / rows

    best = max(_DELIMITERS, key=fit)
    is_one_column = fit(best)[0] <= 1 / 2
    return min(reversed(_DELIMITERS), key=fit) if is_one_column else best


def _delimited(path: Path, text: str, delimiter: str) -> list[Row]:
    try:
        return _filled(path, _quoted_rows(path, text, delimiter))
    except WorkloadError:
        # Programs, unlike spreadsheets, write TSV in which a quotation mark means nothing.
        lines = text.split("\n")
        if delimiter != "\t" or len({line.count("\t") for line in lines if line}) > 1:
            raise
        return _filled(path, (Row(n, line.split("\t")) for n, line in enumerate(lines, 1)))


def _quoted_rows(path: Path, text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise WorkloadError(
            f"{path}, line {line}: a quotation mark is out of place, or a cell is over "
            f"{csv.field_size_limit():,} characters. Quote the cell and double the marks in it."
        ) from error


def _workbook_rows(path: Path, suits: Callable[[list[Row]], bool]) -> list[Row]:
    try:
        import openpyxl
    except ImportError as error:
        raise WorkloadError(
            f"Reading {path} needs openpyxl. In Gridburst's checkout: pip install '.[survey]'"
        ) from error

    file = io.BytesIO(_read_bytes(path))
    try:
        _check_size(path, sum(member.file_size for member in zipfile.ZipFile(file).infolist()))
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = sorted(book.worksheets, key=lambda sheet: sheet is not book.active)
        tables = (_filled(path, _sheet_rows(sheet)) for sheet in sheets)
        showing = next(tables)
        return showing if suits(showing) else next(filter(suits, tables), showing)
    except WorkloadError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise WorkloadError(
            f"{path} is damaged, has a password, or is not a workbook. Save it again, or as CSV."
        ) from error


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs record them wrongly
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        yield Row(line, [_cell_text(value) for value in values])


def _cell_text(value: object) -> str:
    from openpyxl.utils.escape import unescape

    if value is None:
        return ""
    # Excel stores a carriage return as `_x000D_`.
    return unescape(str(value)).replace("\r\n", "\n").replace("\r", "\n")
