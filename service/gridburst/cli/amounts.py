"""Options that take dollars. They stay text, so that no float rounds a cap."""

from decimal import Decimal, InvalidOperation
from typing import Any

import typer


def dollars_option(help: str) -> Any:
    return typer.Option(metavar="DOLLARS", help=help, callback=_checked)


def dollars_argument(help: str) -> Any:
    return typer.Argument(metavar="DOLLARS", help=help, callback=_checked)


def _checked(text: str | None) -> str | None:
    try:
        Decimal("0" if text is None else text)
    except InvalidOperation as error:
        raise typer.BadParameter(f"{text!r} is not an amount. Write it as in 1200.50.") from error
    return text
