"""How the market takes part in a tick: its contracts for cloud nodes are capacity reservations."""

from threading import Event

from sqlalchemy.orm import Session

from gridburst.autoscaler.extensions import Commitments, Extension
from gridburst.budget.ledger import Ledger
from gridburst.cluster.queue import Request
from gridburst.common.units import Moment
from gridburst.market import broker, holds
from gridburst.market.tables import BINDING, ContractRow


class Market(Extension):
    def commitments(self, session: Session, now: Moment) -> Commitments:
        reservations = holds.in_force(session, now)  # they outlive the market's being turned off
        # A reserved node needs the configuration though no job waits, and may be sold any moment.
        may_launch = reservations or self.site.settings.market.enabled
        requests = frozenset([Request(owner="")] if may_launch else [])
        return Commitments(reservations=reservations, requests=requests)

    def release_hold(self, session: Session, ledger: Ledger, reservation: int) -> bool:
        row = session.get_one(ContractRow, reservation)
        holds.release(row, ledger, min(row.holds, 1))
        return row.state in BINDING

    def run(self, stopping: Event) -> None:
        broker.run(self.site, stopping)


EXTENSION = Market
