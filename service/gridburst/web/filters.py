"""The templates, and how they spell money and time. Times are in the service's own zone."""

import time
from datetime import datetime
from decimal import Decimal

from jinja2 import Environment, PackageLoader, StrictUndefined

from gridburst import optional
from gridburst.cluster.tasks import spell_out
from gridburst.common.units import about, counted, duration, micros, time_of_day


def money(amount: str) -> str:
    return about(micros(Decimal(amount)))


def when(moment: datetime | None) -> str:
    return f"{(local := moment.astimezone()).day} {local:%b %H:%M:%S}" if moment else ""


def clock(moment: datetime | None, now: int) -> str:
    return time_of_day(moment.timestamp(), now) if moment else "unknown"


templates = Environment(
    loader=PackageLoader("gridburst.web"), autoescape=True, undefined=StrictUndefined
)
templates.filters.update(
    money=money, when=when, clock=clock, counted=counted, duration=duration, spell_out=spell_out
)
templates.globals.update(zone=lambda: time.strftime("%Z"), installed=optional.INSTALLED)
templates.globals.update(asking=(), plan=None, workload=None)  # unless a capability gives them
