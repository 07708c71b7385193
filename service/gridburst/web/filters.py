"""The templates, and how they spell money and time. Times are in the service's own zone."""

import re
import time
from collections.abc import Mapping
from datetime import date, datetime
from decimal import Decimal
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup, escape

from gridburst import optional
from gridburst.cluster.tasks import spell_out
from gridburst.common.units import about, counted, duration, few, micros, time_of_day

PAGE_SIZE = 50


def money(amount: str) -> str:
    return about(micros(Decimal(amount)))


@pass_context
def when(context: Context, moment: datetime | None) -> str:
    """Spell a time as the tick's own messages do, so that a page has one spelling."""
    return time_of_day(moment.timestamp(), context["now"]) if moment else ""


def day(moment: date) -> str:
    return f"{moment.day} {moment:%b %Y}"


def with_code(message: object) -> Markup:
    """Set what a message has between backticks as code. All of it is escaped first."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(message or ""))))


def query_with(query: Mapping[str, object], **changes: object) -> str:
    """Make a link to this page, with some of its query changed. None leaves a field out."""
    fields = {**query, **changes}
    return "?" + urlencode({name: each for name, each in fields.items() if each not in (None, "")})


templates = Environment(
    loader=PackageLoader("gridburst.web"), autoescape=True, undefined=StrictUndefined
)
templates.filters.update(
    money=money, when=when, day=day, query_with=query_with, with_code=with_code
)
templates.filters.update(counted=counted, duration=duration, spell_out=spell_out, few=few)
templates.globals.update(zone=lambda: time.strftime("%Z"), installed=optional.INSTALLED)
templates.globals.update(PAGE_SIZE=PAGE_SIZE, notice="", confirmation=None)
templates.globals.update(asking=(), plan=None, workload=None)  # unless a capability gives them
