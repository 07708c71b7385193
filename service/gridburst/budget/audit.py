"""Check the running balances against the ledger, one day of it at a time."""

from gridburst.budget import totals
from gridburst.clock import Clock
from gridburst.common.alarms import Alarms
from gridburst.common.billing import period_start
from gridburst.common.settings import Settings
from gridburst.common.units import DAY, HOUR, Seconds, utc
from gridburst.store.database import Database, site_row

PERIOD: Seconds = 3 * HOUR
"""A day of 100 nodes takes most of a second to sum."""


def audit(database: Database, clock: Clock, settings: Settings, alarms: Alarms) -> None:
    """The days of the budget period take turns, up to tomorrow, which leases reach into."""
    now = clock.now()
    days = range(period_start(settings.budget.period, now), now + DAY + 1, DAY)
    day = days[now // PERIOD % len(days)]
    with database.read() as session:
        if (site_row(session).audited_at or 0) // PERIOD == now // PERIOD:
            return
        agreed = totals.agree_with_ledger(session, day)
    with database.write() as session:
        site_row(session).audited_at = now
        # Without the lock, a writer may have come between the two sums.
        if not (agreed or totals.agree_with_ledger(session, day)):
            totals.rebuild(session, day)
            alarms.raise_(
                f"The balances of {utc(day):%Y-%m-%d} differed from the ledger, and were summed "
                "from it again. Compare `gridburst budget` with AWS's bill."
            )
