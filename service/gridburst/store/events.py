"""Every change of state goes through here, is checked against its table, and leaves an event."""

import logging

from sqlalchemy.orm import Session

from gridburst.common.states import State, check_transition
from gridburst.common.units import Moment
from gridburst.market.tables import ContractRow, OrderRow
from gridburst.plans.tables import PlanRow
from gridburst.store.tables import ApprovalRow, EventRow, JobRow, NodeRow

log = logging.getLogger("gridburst.events")
log.addHandler(logging.NullHandler())  # only `serve` prints events


def transition(
    session: Session,
    row: NodeRow | JobRow | ApprovalRow | PlanRow | OrderRow | ContractRow,
    to: State,
    reason: str | None,
    now: Moment,
) -> None:
    check_transition(row.subject, row.state, to)
    row.state, row.reason = to, reason
    note(session, row.subject, reason or "", now, to)


def note(
    session: Session,
    subject: str,
    message: str,
    now: Moment,
    state: State | None = None,
    warning: bool = False,
) -> None:
    session.add(EventRow(at=now, subject=subject, state=state, message=message))
    log.log(
        logging.WARNING if warning else logging.INFO,
        message,
        extra={"subject": subject, "state": state},
    )
