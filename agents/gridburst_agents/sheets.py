"""Read a table with a header from CSV, TSV or xlsx, as spreadsheets and editors save them."""

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from statistics import median_high
from typing import Any, NamedTuple

from gridburst_agents.errors import WorkloadError

MAX_BYTES = 256 * 2**20
"""The largest file, and the largest workbook once it is unpacked."""
MAX_ROWS = 2**20
"""The number of rows in a spreadsheet."""
MAX_TITLE_ROWS = 20

_DELIMITERS = "\t;,"
"""The first wins a tie, so that `1,5;2,5` is two numbers."""
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 2**22
_NUMBER = re.compile(r"[-+]?[\d.,]+")
_DECLARATION = re.compile(r'"?sep=([^"\n])"?[,;\t]*(?=\n)', re.IGNORECASE)


class Row(NamedTuple):
    line: int
    """Where the row begins, counted from 1 as an editor or a spreadsheet does."""
    cells: list[str]
    """The cells, stripped of spaces. Empty ones at the end are dropped."""

    def cell(self, index: int) -> str:
        return self.cells[index] if index < len(self.cells) else ""


class Table(NamedTuple):
    path: Path
    header: Row
    rows: list[Row]
    """The rows below the header, except blank ones."""
    delimiter: str | None
    """None for a workbook, whose numbers always have a decimal point."""

    def column(self, name: str, prefer_exact: bool = False) -> int:
        """Return a column's index. `prefer_exact` tells `Text` from `text` if there are both."""
        indexes = find_columns(name, self.header.cells, self.where(self.header))
        if prefer_exact:
            indexes = [index for index in indexes if self.header.cells[index] == name] or indexes
        if len(indexes) > 1:
            raise WorkloadError(
                f"{self.where(self.header)} has {len(indexes)} columns named {name!r}. Rename one."
            )
        return indexes[0]

    def where(self, row: Row) -> str:
        return f"{self.path}, line {row.line}"


def read_table(
    path: Path, names: Sequence[str], encoding: str = "utf-8", any_of: Collection[str] = ()
) -> Table:
    """Read the table whose header has all of `names` and, if possible, one of `any_of`."""
    wanted, alternatives = set(map(folded, names)), set(map(folded, any_of))

    def missing(row: Row) -> int:
        found = set(map(folded, row.cells))
        return len(wanted - found) + (bool(alternatives) and alternatives.isdisjoint(found))

    def has_header(rows: list[Row]) -> bool:
        return bool(rows) and not missing(_find_header(rows, missing))

    rows, delimiter = read_rows(path, encoding, has_header)
    if not rows:
        raise WorkloadError(f"{path} is empty.")
    header = _find_header(rows, missing)
    table = Table(path, header, rows[rows.index(header) + 1 :], delimiter)
    for name in names:
        find_columns(name, header.cells, table.where(header))
    for row in table.rows:
        # In a workbook, a cell beyond the header cannot have shifted the others.
        if delimiter and len(row.cells) > len(header.cells):
            raise WorkloadError(
                f"{table.where(row)} has {len(row.cells)} cells, but the header has "
                f"{len(header.cells)}. Quote each cell that holds {delimiter!r}, "
                "or name every column."
            )
    return table


def find_columns(name: str, columns: Sequence[str], where: str) -> list[int]:
    """Return the indexes of the columns with this name. Raises `WorkloadError` if none has it."""
    key, keys = folded(name), [folded(column) for column in columns]
    if key not in keys:
        known = ", ".join(repr(column[:20]) for column in columns[:20])
        near = get_close_matches(key, keys, 1)
        hint = f"Is it {near[0]!r}?" if near else "If those are values, add a header."
        raise WorkloadError(f"{where} has no column {name!r}. Choose among {known}. {hint}")
    return [index for index, each in enumerate(keys) if each == key]


def folded(text: str) -> str:
    """Return the form in which texts are compared, which ignores case, width and spacing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def read_rows(
    path: Path, encoding: str = "utf-8", accept: Callable[[list[Row]], bool] = bool
) -> tuple[list[Row], str | None]:
    """Return the rows that are not blank, titles and header included, and the delimiter.

    A workbook gives its active sheet, unless `accept` refuses that one and takes another.
    """
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise WorkloadError(f"Cannot read {path.suffix} files. Save {path} as .xlsx or CSV.")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _workbook_rows(path, accept), None
    text = read_text(path, encoding)
    if declared := _DECLARATION.match(text):
        delimiter, text = declared[1], text[declared.end() :]
    else:
        delimiter = _find_delimiter(text)
    return _delimited_rows(path, text, delimiter), delimiter


def read_text(path: Path, encoding: str = "utf-8") -> str:
    """Return the file's text with line feeds for line ends, and with no byte-order mark."""
    advice = "Save it as UTF-8, or name its encoding, as in --encoding cp1252, cp932 or utf-16."
    try:
        text = io.TextIOWrapper(_read_bytes(path), encoding).read()
    except LookupError as error:
        raise WorkloadError(f"There is no text encoding {encoding!r}. Try cp932.") from error
    except UnicodeError:
        raise WorkloadError(f"{path} is not {encoding} text. {advice}") from None
    if "\0" in text:
        raise WorkloadError(f"{path} is not {encoding} text: it holds NUL bytes. {advice}")
    return text.removeprefix("\ufeff")


def _find_header(rows: list[Row], missing: Callable[[Row], int]) -> Row:
    """Return the first row that lacks the fewest names and is as wide as a typical row.

    A title may mention the names too, but it is narrower than the table. So may a row of values,
    but it holds numbers too.
    """
    width = max(2, median_high(len(row.cells) for row in rows[:_SAMPLE_LINES]))
    nameless = missing(Row(0, []))

    def unlikeness(row: Row) -> tuple[int, bool, bool, int]:
        is_values = missing(row) < nameless and any(map(_NUMBER.fullmatch, row.cells))
        return missing(row), len(row.cells) == 1, is_values, -min(len(row.cells), width)

    return min(rows[: MAX_TITLE_ROWS + 1], key=unlikeness)


def _find_delimiter(text: str) -> str:
    """Return the delimiter that splits the most rows, and then splits them most evenly.

    `csv.Sniffer` is misled by prose, titles and decimal commas. CleverCSV splits a single
    column of prose.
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


def _delimited_rows(path: Path, text: str, delimiter: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1

    def numbered() -> Iterator[tuple[int, list[str]]]:
        nonlocal line
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1

    try:
        return _without_blanks(path, numbered())
    except csv.Error as error:
        # Programs, unlike spreadsheets, write TSV in which a quotation mark is plain text.
        lines = text.split("\n")
        if delimiter == "\t" and len({each.count("\t") for each in lines if each}) == 1:
            return _without_blanks(path, enumerate((each.split("\t") for each in lines), 1))
        raise WorkloadError(
            f"{path}, line {line}: a quotation mark is out of place, or a cell is over "
            f"{csv.field_size_limit():,} characters. Quote the cell and double the marks in it."
        ) from error


def _workbook_rows(path: Path, accept: Callable[[list[Row]], bool]) -> list[Row]:
    try:
        import openpyxl
        from openpyxl.utils.escape import unescape
    except ImportError as error:
        raise WorkloadError(
            f"Reading {path} needs openpyxl. In Gridburst's checkout: pip install '.[survey]'"
        ) from error

    def cell_text(value: object) -> str:
        # Excel stores a carriage return as `_x000D_`.
        return "" if value is None else re.sub("\r\n?", "\n", unescape(str(value)))

    def rows_of(sheet: Any) -> list[Row]:
        sheet.reset_dimensions()  # some programs record them wrongly
        rows = (map(cell_text, values) for values in sheet.iter_rows(values_only=True))
        return _without_blanks(path, enumerate(rows, 1))

    file = _read_bytes(path)
    try:
        _check_size(path, sum(member.file_size for member in zipfile.ZipFile(file).infolist()))
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = map(rows_of, sorted(book.worksheets, key=lambda sheet: sheet is not book.active))
        active = next(sheets)
        return active if accept(active) else next(filter(accept, sheets), active)
    except WorkloadError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise WorkloadError(
            f"{path} is damaged, has a password, or is not a workbook. Save it again, or as CSV."
        ) from error


def _without_blanks(path: Path, rows: Iterable[tuple[int, Iterable[str]]]) -> list[Row]:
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


def _read_bytes(path: Path) -> io.BytesIO:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise WorkloadError(f"Cannot read {path}: {error.strerror}.") from error
    _check_size(path, len(data))
    return io.BytesIO(data)


def _check_size(path: Path, size_bytes: int) -> None:
    if size_bytes > MAX_BYTES:
        raise WorkloadError(f"{path} holds over {MAX_BYTES >> 20} MiB, the limit. Use a part.")
