"""Budgets: what they hold, who has spent it, and top-ups."""

import csv
import io
from datetime import UTC, date, datetime, time
from typing import Literal, NamedTuple

from pydantic import Field
from sqlalchemy import func, or_, select

from gridburst.auth.tokens import Caller
from gridburst.budget import approvals, ledger, totals, traffic
from gridburst.budget.answers import OwnedScopes
from gridburst.budget.groups import home_project
from gridburst.budget.scopes import SITE, Balances, Scope
from gridburst.budget.warnings import forecast
from gridburst.common.billing import period_end, period_start
from gridburst.common.errors import Invalid, NotFound
from gridburst.common.settings import ANYONE
from gridburst.common.units import Micros, Moment, about, dollars, utc
from gridburst.site import Site
from gridburst.store import events
from gridburst.store.paging import Money, Page, View, Window
from gridburst.store.tables import BalanceRow, Entry, NodeBalanceRow, TrafficRow

Grouping = Literal["user", "job"]


class Budget(View):
    scope: str
    cap: Money
    approved: Money = Field(description="overruns and top-ups")
    spent: Money
    reserved: Money
    forecast: Money | None = Field(description="the period's spend, at its rate so far")
    period_start: datetime | None = Field(description="null for a job's cap, which has no period")
    period_end: datetime | None


class Spend(View):
    project: str | None
    user: str = Field(description="empty for what no job was charged")
    job: int | None = Field(default=None, description="Grid Engine's number")
    spent: Money


class Traffic(View):
    project: str | None
    user: str = Field(description="empty for what nodes sent while they had no job")
    job: int | None = Field(description="Grid Engine's number")
    bytes: int
    estimate: Money = Field(description="its cost, which is in no budget")


class Days(NamedTuple):
    """Some UTC days. By default they begin with a budget period, and end with the present one."""

    since: date | None = None
    before: date | None = None

    def moments(self, site: Site) -> tuple[Moment, Moment]:
        period, now = site.settings.budget.period, site.clock.now()
        end = _moment(self.before) if self.before else period_end(period, now)
        start = (
            _moment(self.since) if self.since else period_start(period, min(now, max(end - 1, 0)))
        )
        if self.since and self.before and start > end:
            raise Invalid(f"No day is both since {self.since} and before {self.before}.")
        return start, end


THIS_PERIOD = Days()


def budgets(site: Site, caller: Caller) -> list[Budget]:
    """List the site's budget first, then the others that the caller owns or falls under."""
    settings, now = site.settings.budget, site.clock.now()
    home = home_project(settings, caller.user)
    own = [Scope.of("user", caller.user), *([Scope.of("project", home)] if home else [])]
    with site.database.read() as session:
        balances = ledger.read_balances(session, settings, now)
        owned = OwnedScopes(settings, session, caller)
    in_use = sorted(
        {each.scope for each in (balances.spent + balances.reserved + balances.approved)}
    )
    return [
        _view(balances, scope, now)
        for scope in dict.fromkeys([*balances.caps, *in_use, *([] if caller.is_admin else own)])
        if balances.cap(scope) is not None
        and (caller.is_admin or scope in (SITE, *own) or scope in owned)
    ]


def top_up(site: Site, caller: Caller, name: str, amount: Micros) -> Budget:
    """Add to a budget for this period, for any job to use, and undo the budget's denials."""
    caller.require_admin("top up a budget")
    scope, settings = Scope(name), site.settings.budget
    with site.database.write() as session:
        balances = ledger.read_balances(session, settings, now := site.clock.now())
        if balances.cap(scope) is None or scope.name == ANYONE:
            raise NotFound(
                f"There is no budget {name}. Write site, project:NAME, user:NAME or job:NUMBER."
            )
        account = balances.account(scope, now)
        # Approved overruns may have taken the budget past its cap, and must not swallow this.
        used = min(balances.spent[account] + balances.reserved[account], balances.limit(account))
        usable = amount + max(-balances.left(account, used), 0)
        ledger.grant(session, account, amount, now)
        ledger.grant(session, account, usable, now, Entry.TOP_UP)
        approvals.make_way(session, account, amount, settings)
        events.note(session, "site", f"{caller.user} topped up {scope} by {about(amount)}", now)
        session.flush()
        balances = ledger.read_balances(session, settings, now)
    site.request_tick()
    return _view(balances, scope, now)


def spend(
    site: Site,
    caller: Caller,
    window: Window,
    days: Days = THIS_PERIOD,
    by: Grouping = "user",
    job: int | None = None,
) -> Page[Spend]:
    """List the spending, highest first. A member sees their own and their projects'."""
    if job or by == "job":
        start, end = (0, 2**62) if job and days == THIS_PERIOD else days.moments(site)
        query, project = totals.costs_by_job(start, end), NodeBalanceRow.project
        query = query.where(NodeBalanceRow.job == job) if job else query
        is_own = NodeBalanceRow.user == caller.user
    else:
        query, project = totals.costs_by_payer(*days.moments(site)), BalanceRow.project
        is_own = BalanceRow.scope == Scope.of("user", caller.user)
    with site.database.read() as session:
        if not caller.is_admin:
            query = query.where(
                or_(is_own, OwnedScopes(site.settings.budget, session, caller).owns(project))
            )
        rows = session.execute(query.limit(window.limit + 1).offset(window.offset)).mappings().all()
    return window.page(
        rows,
        lambda row: Spend.model_validate(
            {
                **row,
                "project": row["project"] or None,
                "spent": int(row["spent"]),
                "job": row.get("job") or None,
            }
        ),
    )


def list_traffic(
    site: Site, caller: Caller, window: Window, days: Days, by: Grouping
) -> Page[Traffic]:
    """List what nodes have sent, most first. A member sees their own and their projects'."""
    (start, end), sent = days.moments(site), func.sum(TrafficRow.bytes).label("sent")
    keys = [TrafficRow.project, TrafficRow.user, *([TrafficRow.job] if by == "job" else [])]
    query = select(*keys, sent).where(TrafficRow.day >= start, TrafficRow.day < end)
    with site.database.read() as session:
        if not caller.is_admin:
            owned = OwnedScopes(site.settings.budget, session, caller).owns(TrafficRow.project)
            query = query.where(or_(TrafficRow.user == caller.user, owned))
        query = query.group_by(*keys).order_by(sent.desc(), *keys)
        rows = session.execute(query.limit(window.limit + 1).offset(window.offset)).mappings().all()
    return window.page(
        rows,
        lambda row: Traffic(
            project=row["project"] or None,
            user=row["user"],
            job=row.get("job") or None,
            bytes=row["sent"],
            estimate=dollars(traffic.cost_of(int(row["sent"]), site.settings)),
        ),
    )


def ledger_csv(site: Site, caller: Caller, days: Days) -> str:
    """Export the spending by instance and payer."""
    caller.require_admin("export the ledger")
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(
        ("node", "instance_id", "pool", "launched_at", "ended_at", "project", "user", "job", "cost")
    )
    with site.database.read() as session:
        for row in session.execute(totals.costs_by_node(*days.moments(site))):
            moments = (utc(at).isoformat() if at else "" for at in (row.launched_at, row.ended_at))
            payer = (_as_text(row.project), _as_text(row.user), row.job or "")
            cost = dollars(int(row.cost))
            writer.writerow((row.node, row.instance_id, _as_text(row.pool), *moments, *payer, cost))
    return text.getvalue()


def _view(balances: Balances, scope: Scope, now: Moment) -> Budget:
    account = balances.account(scope, now)
    return Budget.model_validate(
        {
            "scope": scope,
            "cap": balances.cap(scope),
            "approved": balances.approved[account],
            "spent": balances.spent[account],
            "reserved": balances.reserved[account],
            "forecast": forecast(balances, account, now),
            "period_start": account.period or None,
            "period_end": period_end(balances.period, now) if account.period else None,
        }
    )


def _moment(day: date) -> int:
    return int(datetime.combine(day, time(), UTC).timestamp())


def _as_text(name: str | None) -> str:
    """Escape a cell that a spreadsheet would run as a formula."""
    return f"'{name}" if name and name[0] in "=+-@\t\r" else name or ""
