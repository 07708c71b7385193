"""Plotly figures, as plain data. `live.js` gives them their common look.

A colour is the name of a variable of the style sheet, so that it follows light and dark.
"""

import html
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from gridburst.common.units import MICROS_PER_DOLLAR, utc

Figure = dict[str, Any]


def over_time(samples: Sequence[Any]) -> dict[str, Figure]:
    moments = [local(utc(each.at)) for each in samples]

    def line(name: str, field: str, colour: str, unit: int = 1, **style: Any) -> Figure:
        values = [None if (v := getattr(each, field)) is None else v / unit for each in samples]
        return series(name, moments, values, colour, shape="hv", **style)

    dollars = {"xaxis": {"type": "date"}, "yaxis": {"tickprefix": "$", "hoverformat": ",.2f"}}
    spend = [
        line("Spent", "spent", "accent", MICROS_PER_DOLLAR),
        line("Reserved too", "committed", "accent-soft", MICROS_PER_DOLLAR),
        line("Cap", "limit", "ink", MICROS_PER_DOLLAR, dash="dash", width=1),
    ]
    tasks = [line("Waiting", "waiting", "warn"), line("Running", "running", "accent")]
    return {
        "queue": _of_counts(tasks),
        "nodes": _of_counts([line("Cloud nodes", "nodes", "accent")]),
        "spend": {"data": spend, "layout": dollars},
    }


def series(name: str, x: Iterable[Any], y: Iterable[Any], colour: str, **line: Any) -> Figure:
    """Return one line of a chart. Its name is escaped, since Plotly reads some HTML there."""
    style = {"color": f"--{colour}", **line}
    return {"name": html.escape(name), "x": [*x], "y": [*y], "mode": "lines", "line": style}


def local(moment: datetime) -> str:
    """Format a moment in the local zone, since Plotly has no time zones."""
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


def _of_counts(lines: list[Figure]) -> Figure:
    """Return a chart of counts, with no ticks between whole numbers."""
    most = max((value or 0 for line in lines for value in line["y"]), default=0)
    ticks = {"dtick": 1} if most < 4 else {"nticks": 4}
    layout = {"xaxis": {"type": "date"}, "yaxis": {"tickformat": ",d", **ticks}}
    return {"data": lines, "layout": layout}
