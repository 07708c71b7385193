"""Run the market on a thread of its own, so that a slow solver never holds up a tick."""

import logging
import threading
from contextlib import suppress

from gridburst.control.market import orders
from gridburst.control.market.clearing import clear_round
from gridburst.control.market.delivery import deliver
from gridburst.control.market.timetable import Timetable
from gridburst.control.site import Site
from gridburst.core.errors import Conflict, GridburstError
from gridburst.store.market_tables import Venue

LONGEST_PAUSE_SECONDS = 5
STEPS_PER_GRACE = 10

log = logging.getLogger(__name__)


def run(site: Site, stopping: threading.Event) -> None:
    """A second service on the same database stands by, or both would make each reservation."""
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

    def step(self) -> None:
        try:
            orders.expire(self._site)
            self._clear()
        finally:  # contracts are kept whatever becomes of a round
            deliver(self._site)

    def _clear(self) -> None:
        """A round that was overtaken is due again at the next step."""
        timetable = Timetable.of(self._site)
        with suppress(Conflict):
            clear_round(self._site, Venue.SPOT)
        if timetable.now >= self._round_at:
            with suppress(Conflict):
                clear_round(self._site, Venue.FORWARD)
                self._round_at = timetable.next_round
