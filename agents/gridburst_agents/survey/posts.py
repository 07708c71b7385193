"""Read posts, with or without labels, from a table or from JSON Lines."""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from gridburst_agents.errors import WorkloadError
from gridburst_agents.sheets import MAX_ROWS, Row, read_sheet, read_text

MAX_POST_CHARACTERS = 100_000
MAX_LABEL_CHARACTERS = 100
MAX_CLASSES = 50
MAX_TITLE_ROWS = 20


class Post(NamedTuple):
    text: str
    label: str


@dataclass(frozen=True)
class Labelled:
    posts: list[Post]
    skipped_lines: list[int]
    """Of the rows that have no text or no label."""


def read_texts(path: Path, text: str, encoding: str = "utf-8") -> dict[int, str]:
    """The column `text` of each row that is not blank, by the row's line."""
    return {row.line: row.cells[0] for row in _read_columns(path, [text], encoding)}


def read_labelled(path: Path, text: str, label: str, encoding: str = "utf-8") -> Labelled:
    if folded(text) == folded(label):
        raise WorkloadError(f"--text and --label are both {text!r}. Name two columns.")
    rows = _read_columns(path, [text, label], encoding)
    whole = [row.cells for row in rows if all(row.cells)]
    if not whole:
        raise WorkloadError(f"No row of {path} has both {text!r} and {label!r} filled in.")
    spellings = Counter(written for _, written in whole)
    # The commonest spelling comes last, and so names the class.
    names = {
        folded(each): each for each in sorted(spellings, key=lambda each: (spellings[each], each))
    }
    if len(names) > MAX_CLASSES or max(map(len, spellings)) > MAX_LABEL_CHARACTERS:
        raise WorkloadError(
            f"The column {label!r} has {len(names):,} different values. The limit is {MAX_CLASSES} "
            f"classes, each named in {MAX_LABEL_CHARACTERS} characters. Is it the right --label?"
        )
    return Labelled(
        [Post(post, names[folded(written)]) for post, written in whole],
        [row.line for row in rows if not all(row.cells)],
    )


def normalised(text: str) -> str:
    """Full-width letters and half-width kana as their usual forms."""
    return unicodedata.normalize("NFKC", text)


def folded(text: str) -> str:
    """What is left when case, width and spacing do not matter."""
    return " ".join(normalised(text).casefold().split())


def _read_columns(path: Path, names: Sequence[str], encoding: str) -> list[Row]:
    read = _json_rows if path.suffix.lower() in (".jsonl", ".ndjson", ".json") else _table_rows
    rows = list(read(path, names, encoding))
    if not rows:
        raise WorkloadError(f"{path} holds no posts.")
    for line, cells in rows:
        if len(cells[0]) > MAX_POST_CHARACTERS:
            raise WorkloadError(
                f"{path}, line {line}: the post is over {MAX_POST_CHARACTERS:,} characters, "
                "the limit. Shorten it."
            )
    return rows


def _table_rows(path: Path, names: Sequence[str], encoding: str) -> Iterator[Row]:
    def has_columns(rows: list[Row]) -> bool:
        return any(_as_header(row, names)[0] == len(names) for row in rows[: MAX_TITLE_ROWS + 1])

    sheet = read_sheet(path, encoding, has_columns)
    if not sheet.rows:
        return
    header = max(sheet.rows[: MAX_TITLE_ROWS + 1], key=lambda row: _as_header(row, names))
    places = [_place(name, header.cells, f"{path}, line {header.line}") for name in names]
    for line, cells in sheet.rows:
        # Files that were joined end to end repeat their header.
        if line <= header.line or (len(cells) > 1 and cells == header.cells):
            continue
        if sheet.delimiter and len(cells) > len(header.cells):
            raise WorkloadError(
                f"{path}, line {line} has {len(cells)} cells, but the header has "
                f"{len(header.cells)}. Quote text that holds {sheet.delimiter!r}, "
                "or name every column."
            )
        yield Row(line, [cells[place] if place < len(cells) else "" for place in places])


def _as_header(row: Row, names: Sequence[str]) -> tuple[int, bool]:
    """How like a header the row is: it has the names, and is more than a title's one cell."""
    found = set(map(folded, names)) & set(map(folded, row.cells))
    return len(found), len(row.cells) > 1


def _place(name: str, columns: Sequence[str], where: str) -> int:
    alike = [place for place, column in enumerate(columns) if folded(column) == folded(name)]
    places = [place for place in alike if columns[place] == name] or alike
    if not places:
        known = ", ".join(repr(column[:20]) for column in columns[:20])
        raise WorkloadError(f"{where} has no column {name!r}. Choose among {known}.")
    if len(places) > 1:
        raise WorkloadError(f"{where} has {len(places)} columns named {name!r}. Rename one.")
    return places[0]


def _json_rows(path: Path, names: Sequence[str], encoding: str) -> Iterator[Row]:
    lines = read_text(path, encoding).rstrip().split("\n", MAX_ROWS)
    if len(lines) > MAX_ROWS:
        raise WorkloadError(f"{path} has over {MAX_ROWS:,} lines, the limit. Use a part.")
    keys: dict[str, None] = {}
    for line, source in enumerate(lines, 1):
        if source.strip():
            where = f"{path}, line {line}"
            record = _json_object(source, where)
            keys |= dict.fromkeys(record)
            yield Row(line, [_json_cell(record, name, where) for name in names])
    for name in names:
        if keys and folded(name) not in map(folded, keys):
            _place(name, list(keys), str(path))


def _json_object(source: str, where: str) -> dict[str, object]:
    try:
        record = json.loads(source)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise WorkloadError(f"{where} is not a JSON object. Write one whole object on each line.")
    return record


def _json_cell(record: dict[str, object], name: str, where: str) -> str:
    alike = (value for key, value in record.items() if folded(key) == folded(name))
    match record[name] if name in record else next(alike, None):
        case str(text):
            # Half of an emoji, where a post was cut short, could not be written out again.
            return text.encode(errors="replace").decode().strip()
        case float(number) if number.is_integer():
            return str(int(number))
        case list() | dict():
            raise WorkloadError(f"{where}: {name!r} holds several values. Give it one.")
        case value:
            # pandas writes a missing value as NaN, which alone differs from itself.
            return "" if value is None or value != value else json.dumps(value)
