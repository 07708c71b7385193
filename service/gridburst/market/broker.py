"""Run the market on a thread of its own, so that a slow solver never holds up a tick.

It runs while the market is off too, to close the orders and see the contracts to their ends.
"""

import logging
import threading
from contextlib import suppress

from sqlalchemy import func, select

from gridburst.common.errors import Conflict, GridburstError
from gridburst.market import orders
from gridburst.market.delivery import deliver
from gridburst.market.rounds import clear_round
from gridburst.market.tables import ContractRow, Venue
from gridburst.market.timetable import Timetable
from gridburst.site import Site

LONGEST_PAUSE_SECONDS = 5
STEPS_PER_GRACE = 10

log = logging.getLogger(__name__)


def run(site: Site, stopping: threading.Event) -> None:
    """Step the market under a lock, or two services would both make each reservation."""
    pause = min(max(site.settings.market.grace // STEPS_PER_GRACE, 1), LONGEST_PAUSE_SECONDS)
    broker = Broker(site)
    while not stopping.wait(pause):
        try:
            with site.database.lock("market", wait=False) as is_ours:
                if is_ours:
                    broker.step()
        except GridburstError as error:
            log.error("The market will try again. %s", error)
        except Exception:
            log.exception("The market will try again.")


class Broker:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._round_at = 0  # one may have been missed while the service was down
        # The contracts up to this one are settled, and have no reservations. A database that was
        # restored may know of none, so a market that is on begins by looking.
        self._finished = None if site.settings.market.enabled else 0

    def step(self) -> None:
        try:
            orders.expire(self._site)
            if self._site.settings.market.enabled:
                self._clear()
        finally:  # contracts are kept whatever becomes of a round
            self._deliver()

    def _deliver(self) -> None:
        """Deliver the contracts, but call Grid Engine only while some contract needs it."""
        with self._site.database.read() as session:
            newest = session.scalar(select(func.max(ContractRow.id))) or 0
        if newest != self._finished and not deliver(self._site):
            self._finished = newest

    def _clear(self) -> None:
        """Clear the rounds that are due. One whose book changed is tried at the next step."""
        timetable = Timetable.of(self._site)
        with suppress(Conflict):
            clear_round(self._site, Venue.SPOT)
        if timetable.now >= self._round_at:
            with suppress(Conflict):
                clear_round(self._site, Venue.FORWARD)
                self._round_at = timetable.next_round
