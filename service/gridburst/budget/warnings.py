"""Warn people that money is running out: a budget's, by its forecast, or a running job's."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from sqlalchemy import select
from sqlalchemy.orm import Session

from gridburst.budget.approvals import owners_of
from gridburst.budget.scopes import LIFETIME, Account, Balances
from gridburst.cluster.tasks import spell_out
from gridburst.common.billing import Payer, period_end
from gridburst.common.settings import Settings
from gridburst.common.units import Micros, Moment, about, time_of_day
from gridburst.notify import outbox
from gridburst.notify.outbox import Notice
from gridburst.store import events
from gridburst.store.tables import WarningRow

WARN_PERCENT = 80
SHORTEST_BASIS = 0.1
"""A forecast spreads the spend over at least this part of the period, lest one burst rule it."""


def forecast(balances: Balances, account: Account, now: Moment) -> Micros | None:
    """Return the period's spend if it went on as it has so far. A job's cap has no period."""
    if account.period == LIFETIME:
        return None
    length, spent = period_end(balances.period, now) - account.period, balances.spent[account]
    elapsed = now - account.period
    return spent + round(spent * (length - elapsed) / max(elapsed, SHORTEST_BASIS * length))


def warn_of_low_budgets(
    session: Session, settings: Settings, balances: Balances, now: Moment
) -> None:
    """Warn once for each budget and period, and again if its limit has been raised since."""
    low = [
        account
        for account, spent in balances.spent.items()
        if account == balances.account(account.scope, now)
        and account.period != LIFETIME
        and 0 < WARN_PERCENT * balances.limit(account) <= 100 * spent
    ]
    if not low:
        return
    rows = session.scalars(select(WarningRow).filter_by(period=low[0].period))
    warned = {row.scope: row.limit for row in rows}
    for account in low:
        if (limit := balances.limit(account)) > warned.get(account.scope, 0):
            session.merge(WarningRow(scope=account.scope, period=account.period, limit=limit))
            notice = _notice(session, settings, balances, account, now)
            events.note(session, "site", f"{notice.title}. {notice.text}", now)
            outbox.post(session, settings, notice, now)


def warn_of_risks(
    session: Session,
    settings: Settings,
    at_risk: Mapping[Payer, Moment],
    warned: Collection[int],
    now: Moment,
) -> None:
    """Tell each owner of the jobs that have come to be at risk since the last tick."""
    by_owner: dict[str, dict[int, Moment]] = defaultdict(dict)
    for payer, stops_at in at_risk.items():
        if payer.job not in warned:
            by_owner[payer.user][payer.job] = stops_at
    for owner, jobs in by_owner.items():
        noun, verb = ("Job", "is") if len(jobs) == 1 else ("Jobs", "are")
        title = f"{noun} {spell_out(jobs)[:200]} of {owner} {verb} at risk"
        text = (
            f"The money runs out at about {time_of_day(min(jobs.values()), now)}. Unless more is "
            "approved, what still runs then is stopped, and requeued or held."
        )
        events.note(session, "site", f"{title}. {text}", now, warning=True)
        outbox.post(
            session, settings, Notice("job.at_risk", title, text, "/approvals", [owner]), now
        )


def _notice(
    session: Session, settings: Settings, balances: Balances, account: Account, now: Moment
) -> Notice:
    scope, spent, limit = account.scope, balances.spent[account], balances.limit(account)
    title = f"The {scope} budget is {100 * spent // limit}% spent"
    text = (
        f"{about(spent)} of {about(limit)} is spent. At this rate the period would come to "
        f"{about(forecast(balances, account, now) or 0)} by its end, "
        f"{time_of_day(period_end(balances.period, now), now)}. Past the cap, jobs wait."
    )
    owners = owners_of(session, scope, settings.budget)
    users = [scope.name] if scope.kind == "user" else owners
    return Notice("budget.low", title, text, "/spend", users, to_admins=not owners)
