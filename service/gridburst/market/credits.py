"""The append-only record of the market's credits. They are granted, and then only change hands."""

from collections import Counter, defaultdict
from typing import NamedTuple

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from gridburst.common.units import Micros, Moment
from gridburst.market.tables import BINDING, ContractRow, CreditRow, TradeRow

CLOUD = "(cloud)"
"""The account that is paid for cloud nodes. No project can have this name."""


class Balance(NamedTuple):
    available: Micros = 0
    escrowed: Micros = 0  # for open bids, and for contracts that have not ended


def balances(session: Session) -> dict[str, Balance]:
    sums = select(CreditRow.project, func.sum(CreditRow.available), func.sum(CreditRow.escrowed))
    rows = session.execute(sums.group_by(CreditRow.project))
    return defaultdict(Balance, {name: Balance(int(free), int(held)) for name, free, held in rows})


def due(session: Session) -> Counter[str]:
    """Return what each seller earns if the contracts that have not ended are kept."""
    sums = select(TradeRow.seller, func.sum(TradeRow.amount)).join(ContractRow)
    rows = session.execute(sums.where(ContractRow.state.in_(BINDING)).group_by(TradeRow.seller))
    return Counter({seller: int(amount) for seller, amount in rows})


def grant(session: Session, project: str, amount: Micros, now: Moment) -> None:
    _append(session, project, Balance(available=amount), "grant", now)


def escrow(session: Session, project: str, amount: Micros, cause: str, now: Moment) -> None:
    _append(session, project, Balance(-amount, amount), cause, now)


def give_back(session: Session, project: str, amount: Micros, cause: str, now: Moment) -> None:
    _append(session, project, Balance(amount, -amount), cause, now)


def pay(session: Session, buyer: str, seller: str, amount: Micros, cause: str, now: Moment) -> None:
    _append(session, buyer, Balance(escrowed=-amount), cause, now)
    _append(session, seller, Balance(available=amount), cause, now)


def _append(session: Session, project: str, change: Balance, cause: str, now: Moment) -> None:
    if any(change):
        session.add(CreditRow(at=now, project=project, cause=cause, **change._asdict()))
