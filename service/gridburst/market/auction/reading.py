"""Read a book from a JSON file, or say in one sentence what is wrong with it."""

import json
import unicodedata
from collections import Counter
from decimal import Decimal
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from gridburst.common.errors import Invalid
from gridburst.market.auction.orders import Book

MAX_FILE_BYTES = 16 * 2**20

_ADVICE = {
    "missing": "it is missing",
    "extra_forbidden": "there is no such key; check its spelling",
    "model_type": "write an object, in { }",
    "tuple_type": "write a list, in [ ]",
    "too_short": "list at least {min_length}",
    "too_long": "list at most {max_length:,}",
    "string_type": "write text, in quotes",
    "string_too_short": "it is empty",
    "string_too_long": "write at most {max_length} characters",
    "int_type": "write a whole number, with no quotes or decimal point",
    "decimal_type": 'write a number, such as "0.5"',
    "decimal_parsing": 'write a plain number, such as "1200.5"',
}


def read_book(path: Path) -> Book:
    try:
        book = Book.model_validate(_read_json(path))
    except ValidationError as error:
        raise Invalid(f"In {path}: {first_problem(error)}.") from error
    _refuse_lookalikes(book, path)
    return book


def first_problem(error: ValidationError) -> str:
    """Describe the most helpful problem, as in ``buys[2].value: it is missing``."""
    problems = error.errors()
    # A misspelt key is also reported as a missing one, which helps less.
    problem = next((each for each in problems if each["type"] == "extra_forbidden"), problems[0])
    if advice := _ADVICE.get(problem["type"]):
        message = advice.format_map(problem.get("ctx", {}))
    else:
        message = problem["msg"].removeprefix("Value error, ").replace("Input should", "it must")
    place = "".join(
        f".{part}" if str(part).isidentifier() else f"[{part!r}]" for part in problem["loc"]
    )
    return f"{place.lstrip('.'):.100}: {message}" if place else message


def _read_json(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise Invalid(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if len(data) > MAX_FILE_BYTES:
        raise Invalid(f"{path} is over {MAX_FILE_BYTES // 2**20} MiB. Split the book.")
    try:
        return json.loads(data, parse_float=Decimal, object_pairs_hook=_without_repeats)
    except RecursionError as error:
        raise Invalid(f"{path} is nested too deeply. A book has five levels.") from error
    except ArithmeticError as error:
        raise Invalid(f"{path} holds a number that is out of range. Correct it.") from error
    except ValueError as error:
        raise Invalid(f"{path} is not valid UTF-8 JSON: {error}.") from error


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(table := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key[:100]!r} is repeated in one object")
    return table


def _refuse_lookalikes(book: Book, path: Path) -> None:
    """Refuse services named like ``CPU`` and ``cpu``: a lost bid would look like a real result."""
    services = [sell.service for sell in book.sells]
    services += [item.service for buy in book.buys for item in buy.items]
    spellings: dict[str, str] = {}
    for service in dict.fromkeys(services):
        plain = "".join(unicodedata.normalize("NFKC", service).casefold().split()).rstrip(".")
        if (first := spellings.setdefault(plain, service)) != service:
            raise Invalid(
                f"In {path}: the services {first!r} and {service!r} look alike. "
                "Spell them the same, or more differently."
            )
