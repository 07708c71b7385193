"""Read posts, with or without labels, from a table or from JSON Lines."""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from gridburst_agents.errors import WorkloadError
from gridburst_agents.sheets import MAX_ROWS, Row, find_columns, folded, read_table, read_text

MAX_POST_CHARACTERS = 100_000
MAX_LABEL_CHARACTERS = 100
MAX_CLASSES = 50


class Post(NamedTuple):
    text: str
    label: str


@dataclass(frozen=True)
class Labelled:
    posts: list[Post]
    skipped_lines: list[int]
    """The lines of the rows that have no text or no label."""


def read_texts(path: Path, text: str, encoding: str = "utf-8") -> dict[int, str]:
    """Return the column `text` of each row that is not blank, keyed by the row's line."""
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
    """Convert full-width letters and half-width kana to their usual forms (NFKC)."""
    return unicodedata.normalize("NFKC", text)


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
    table = read_table(path, names, encoding)
    indexes = [table.column(name, prefer_exact=True) for name in names]
    for row in table.rows:
        # Files that were joined end to end repeat their header.
        if len(row.cells) == 1 or row.cells != table.header.cells:
            yield Row(row.line, [row.cell(index) for index in indexes])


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
    if keys:
        for name in names:
            find_columns(name, list(keys), str(path))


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
            # Replace lone surrogates, left where a post was cut mid-emoji: they cannot be saved.
            return text.encode(errors="replace").decode().strip()
        case float(number) if number.is_integer():
            return str(int(number))
        case list() | dict():
            raise WorkloadError(f"{where}: {name!r} holds several values. Give it one.")
        case value:
            # pandas writes a missing value as NaN, the only value that differs from itself.
            return "" if value is None or value != value else json.dumps(value)
