"""Every change of state goes through here, is checked against its table, and leaves an event."""

import logging
from enum import StrEnum
from typing import Any, Protocol

from sqlalchemy.orm import Session

from gridburst.common.states import check_transition
from gridburst.common.units import Moment
from gridburst.store.tables import EventRow

log = logging.getLogger("gridburst.events")
log.addHandler(logging.NullHandler())  # only `serve` prints events


class Stateful(Protocol):
    state: Any
    reason: Any

    @property
    def subject(self) -> str: ...


def transition(
    session: Session, row: Stateful, to: StrEnum, reason: str | None, now: Moment
) -> None:
    check_transition(row.subject, row.state, to)
    row.state, row.reason = to, reason
    note(session, row.subject, reason or "", now, to)


def note(
    session: Session,
    subject: str,
    message: str,
    now: Moment,
    state: StrEnum | None = None,
    warning: bool = False,
) -> None:
    session.add(EventRow(at=now, subject=subject, state=state, message=message))
    log.log(
        logging.WARNING if warning else logging.INFO,
        message,
        extra={"subject": subject, "state": state},
    )
