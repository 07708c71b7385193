"""Read a table's numbers, which spreadsheets write with either a decimal point or a comma."""

import math
import re
from collections.abc import Mapping

from gridburst_agents.backprop.training import DecimalMark
from gridburst_agents.errors import WorkloadError

_SPACES = " \u00a0\u202f'\u2019"
_MARKS = {DecimalMark.POINT: (".", "," + _SPACES), DecimalMark.COMMA: (",", "." + _SPACES)}
"""Each style's decimal mark, and the thousands separators that go with it."""
_PATTERNS = {
    style: re.compile(
        rf"[-+\u2212]?((\d+|[1-9]\d{{0,2}}([{groups}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
        r"([eE][-+]?\d+)?"
    )
    for style, (mark, groups) in _MARKS.items()
}
_TO_PYTHON = {
    style: str.maketrans(f"{mark}\u2212", ".-", groups) for style, (mark, groups) in _MARKS.items()
}


def read_numbers(
    places: Mapping[str, str], decimal: DecimalMark | None, delimiter: str | None
) -> dict[str, float]:
    """Parse each key of `places`, whose values say where it first occurs, for error messages."""
    style = decimal or _style_of(places, delimiter)
    values = {}
    for text, place in places.items():
        value = _number(text, style)
        if value is None:
            is_other_style = any(_number(text, other) is not None for other in DecimalMark)
            problem = f"{text[:40]!r} is not a number" if text else "the cell is empty"
            if is_other_style:
                problem += f" with a decimal {style}, as the others are taken to be"
            raise WorkloadError(f"{place}: {problem}. Correct it, or --ignore the column.")
        values[text] = value
    return values


def _style_of(places: Mapping[str, str], delimiter: str | None) -> DecimalMark:
    doubtful = None
    for text in places:
        point, comma = _number(text, DecimalMark.POINT), _number(text, DecimalMark.COMMA)
        if (point is None) != (comma is None):
            return DecimalMark.COMMA if point is None else DecimalMark.POINT
        # Spreadsheets that group thousands with points do not separate cells with commas.
        if point != comma and ("," in text or delimiter not in (",", None)):
            doubtful = doubtful or text
    if doubtful:
        raise WorkloadError(
            f"{places[doubtful]}: {doubtful} could be a fraction or thousands. "
            "Add --decimal point or --decimal comma."
        )
    return DecimalMark.POINT


def _number(text: str, style: DecimalMark) -> float | None:
    if not _PATTERNS[style].fullmatch(text):
        return None
    value = float(text.translate(_TO_PYTHON[style]))
    return value if math.isfinite(value) else None
