"""Start a survey or a training from a form. A refusal has a line for each field at fault."""

import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fastapi import Response
from pydantic import ValidationError

from gridburst.api.workloads import NewSurvey, NewTraining
from gridburst.common.deadlines import parse_deadline
from gridburst.common.errors import Conflict, Invalid
from gridburst.common.units import Moment
from gridburst.grid.helpers import unix_account
from gridburst.web.frame import Visit, flash_of
from gridburst.web.workloads.fields import FURTHER, USUAL, Field
from gridburst.workloads.operations import standing
from gridburst.workloads.tables import Kind
from gridburst_agents.errors import WorkloadError

MOST_KEY_CHARACTERS = 64
_SUBJECTS = {"deadline": "deadline", "pe": "parallel environment"}


def show(visit: Visit, kind: Kind) -> Response:
    lines = str(flash_of(visit.request).error or "").splitlines()
    return visit.page(
        "new_workload.html",
        kind=kind,
        usual=USUAL[kind],
        further=FURTHER[kind],
        typed=visit.typed,
        faults={label: fault for label, _, fault in (line.partition(": ") for line in lines)},
        home=unix_account(visit.caller.user).pw_dir,
        key=uuid.uuid4().hex,
    )


def send(visit: Visit, kind: Kind) -> str:
    """Start what the form describes. Return the path of its page, or of its offer."""
    site, caller, fields = visit.site, visit.caller, (*USUAL[kind], *FURTHER[kind])
    typed = {n: text for n, text in visit.request.state.fields.items() if isinstance(text, str)}
    values, faults = _read(fields, typed, unix_account(caller.user).pw_dir, site.clock.now())
    deadline = values.pop("deadline", None)
    try:
        asked = (NewSurvey if kind is Kind.SURVEY else NewTraining).model_validate(values)
    except ValidationError as error:
        for fault in error.errors():
            name = str(fault["loc"][0]) if fault["loc"] else ""
            faults.setdefault(name, fault["msg"].removeprefix("Value error, "))
    if faults:
        raise _refusal(fields, faults)

    key = "".join(filter(str.isalnum, typed.get("key", "")))[:MOST_KEY_CHARACTERS]
    options = asked.options(site, key or None)._replace(deadline=deadline)
    try:
        name = asked.start(site, caller, options)
    except (Conflict, Invalid, WorkloadError) as error:
        raise _refusal(fields, _blame(fields, values, str(error))) from None
    plan = standing(site.database, caller, kind, name)["plan"]
    return f"/plans/{plan.id}" if plan else f"/{kind}s/{name}"


def _read(
    fields: Sequence[Field], typed: Mapping[str, str], home: str, now: Moment
) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the values of the fields that are not blank, and the faults of those unreadable."""
    values: dict[str, Any] = {}
    faults = {}
    for field in fields:
        if not (text := typed.get(field.name, "").strip()):
            continue
        try:
            if field.name == "deadline":
                values[field.name] = parse_deadline(text, now)
            elif field.control == "path":
                values[field.name] = Path(home, text.removeprefix("~/"))
            else:
                values[field.name] = field.read(text)
        except (Invalid, WorkloadError) as error:
            faults[field.name] = str(error)
    return values, faults


def _blame(fields: Sequence[Field], values: Mapping[str, Any], message: str) -> dict[str, str]:
    """Find the field that a message is about: by its flag, its path or its subject."""
    for field in fields:
        if message.startswith(flag := f"--{field.name.replace('_', '-')} "):
            return {field.name: f"It {message.removeprefix(flag)}"}
    paths = {name: str(value) for name, value in values.items() if isinstance(value, Path)}
    named = [name for name, path in paths.items() if path in message]
    named.sort(key=lambda name: len(paths[name]), reverse=True)
    named += [name for name, words in _SUBJECTS.items() if words in message.lower()]
    return {named[0] if named else "": message}


def _refusal(fields: Sequence[Field], faults: Mapping[str, str]) -> Invalid:
    labels = {field.name: f"{field.label}: " for field in fields}
    lines = (labels.get(name, "") + " ".join(text.split()) for name, text in faults.items())
    return Invalid("\n".join(f"{line.removesuffix('.')}." for line in lines))
