"""Read the settings from one TOML file, with overrides from the environment."""

import os
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from gridburst.common.errors import Invalid
from gridburst.common.settings import Settings

if TYPE_CHECKING:
    from apscheduler.triggers.base import BaseTrigger

Table = dict[str, Any]

_FORMS = {"://": "a URL", "+@": "an e-mail address", "+:": "HOST:PORT", "^/": "a full path"}
"""What to call a pattern, by a sign that it holds."""


def load_settings(path: Path | None) -> Settings:
    return validate(read_table(path), path)


def read_table(path: Path | None) -> Table:
    try:
        table = tomllib.loads(path.read_bytes().decode("utf-8-sig")) if path else {}
    except OSError as error:
        raise Invalid(f"Cannot read {path}: {error.strerror}. Check --config.") from error
    except (ValueError, RecursionError) as error:
        raise Invalid(f"{path} is not valid UTF-8 TOML: {error}.") from error
    return merged(table, _overrides())


def _overrides() -> Table:
    """``GRIDBURST_BUDGET__CAP=50`` overrides ``cap`` under ``[budget]``."""
    prefixes = tuple(f"gridburst_{section}" for section in Settings.model_fields)
    if not any(name.lower().startswith(prefixes) for name in os.environ):
        return {}  # and save the tenth of a second that the import takes
    from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

    class Environment(BaseSettings, Settings):
        model_config = SettingsConfigDict(env_prefix="GRIDBURST_", env_nested_delimiter="__")

    try:
        return EnvSettingsSource(Environment)()
    except SettingsError as error:
        raise Invalid(f"A GRIDBURST_ variable is wrong: {error}.") from error


def merged(base: Table, overrides: Table) -> Table:
    return base | {
        key: merged(base[key], value)
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in overrides.items()
    }


def validate(table: Table, path: Path | None) -> Settings:
    try:
        settings = Settings.model_validate(table)
    except ValidationError as error:
        problems = "; ".join(_describe(problem) for problem in error.errors())
        raise Invalid(f"In {path or 'the settings'}: {problems}.") from error
    if settings.scaling.cron:
        cron_trigger(settings.scaling.cron)
    return settings


def cron_trigger(expression: str) -> "BaseTrigger":
    from apscheduler.triggers.combining import OrTrigger
    from apscheduler.triggers.cron import CronTrigger

    try:
        *fields, weekdays = expression.split()
        if any(character.isdigit() for character in weekdays):
            # APScheduler counts from Monday and cron from Sunday, so a number is ambiguous.
            raise ValueError("name the weekdays, as in mon-fri")
        lines = [[*fields, weekdays]]
        if len(fields) == 4 and "*" not in (fields[2][0], weekdays[0]):
            # Given both a day of the month and a weekday, cron runs on either.
            lines = [[*fields, "*"], [*fields[:2], "*", fields[3], weekdays]]
        return OrTrigger([CronTrigger.from_crontab(" ".join(line)) for line in lines])
    except ValueError as error:
        raise Invalid(f"scaling.cron {expression!r} cannot be used: {error}.") from error


def _describe(problem: Any) -> str:
    key = ".".join(str(part + 1 if isinstance(part, int) else part) for part in problem["loc"])
    if problem["type"] == "extra_forbidden":
        return f"{key} is not a setting"
    if key == "pool":
        return "each pool is a table that starts with [[pool]]"
    if problem["type"] == "string_pattern_mismatch":
        forms = (form for sign, form in _FORMS.items() if sign in problem["ctx"]["pattern"])
        return f"{key}: write it as {next(forms, 'ASCII letters, digits and _.-')}"
    message = problem["msg"].removeprefix("Value error, ")
    return f"{key}: {message}" if key else str(message)
