"""How the market takes part in a tick: its contracts for cloud nodes are capacity reservations."""

from threading import Event

from sqlalchemy.orm import Session

from gridburst.autoscaler.extensions import Commitments, Extension
from gridburst.budget.ledger import Ledger
from gridburst.cluster.queue import Request
from gridburst.common.units import Moment
from gridburst.market import broker, cloud
from gridburst.market.tables import BINDING, ContractRow
from gridburst.site import Site


class Market(Extension):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        with site.database.read() as session:  # contracts outlive the market's being turned off
            has_contracts = bool(cloud.in_force(session, site.clock.now()))
        self._is_in_use = site.settings.market.enabled or has_contracts

    def commitments(self, session: Session, now: Moment) -> Commitments:
        if not self._is_in_use:
            return Commitments()
        anything = frozenset([Request(owner="")])  # a launch needs the configuration, job or no job
        return Commitments(reservations=cloud.in_force(session, now), requests=anything)

    def release_hold(self, session: Session, ledger: Ledger, reservation: int) -> bool:
        row = session.get_one(ContractRow, reservation)
        cloud.release(row, ledger, min(row.holds, 1))
        return row.state in BINDING

    def run(self, stopping: Event) -> None:
        broker.run(self.site, stopping)


EXTENSION = Market
