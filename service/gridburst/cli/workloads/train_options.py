"""Options that `train`, `predict` and `speedup` share."""

import math
import re
from pathlib import Path
from typing import Annotated

import typer

from gridburst.common.errors import Invalid
from gridburst_agents.backprop.steptime import Link
from gridburst_agents.backprop.training import DecimalMark

VPN_LATENCY_MS = 10.0
VPN_BANDWIDTH_MBIT = 1000.0
_FORECAST = "For forecasts"

Hidden = Annotated[str, typer.Option(metavar="WIDTHS", help="Hidden layers, such as 256,64.")]
Batch = Annotated[str, typer.Option(metavar="N|full", help="Samples in each step.")]
Code = Annotated[Path | None, typer.Option(help="A Python file with your own network or loss.")]
Decimal = Annotated[DecimalMark | None, typer.Option(help="A CSV's, if it could be either.")]
SlotsPerNode = Annotated[
    int | None, typer.Option(min=1, help="By default, the cores here.", rich_help_panel=_FORECAST)
]
Latency = Annotated[
    float, typer.Option(help="One way, between nodes or over the VPN.", rich_help_panel=_FORECAST)
]
Bandwidth = Annotated[
    float, typer.Option(help="Megabits a second, on that link.", rich_help_panel=_FORECAST)
]


def widths(text: str, option: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[1-9][0-9]{0,9}([,-] ?[1-9][0-9]{0,9})*", text):
        raise Invalid(f"{option} takes widths such as 256,64, not {text!r}.")
    return tuple(map(int, re.split("[,-]", text)))


def batch_size(text: str) -> int | None:
    if text == "full":
        return None
    if not re.fullmatch(r"[1-9][0-9]{0,9}", text):
        raise Invalid(f"--batch takes a number from 1, or full, not {text!r}.")
    return int(text)


def link(latency_ms: float, bandwidth_mbit: float) -> Link:
    if not (0 <= latency_ms < math.inf and 0 < bandwidth_mbit < math.inf):
        raise Invalid("--latency-ms must be at least 0, and --bandwidth-mbit above 0.")
    return Link(latency_ms / 1e3, bandwidth_mbit * 1e6 / 8)
