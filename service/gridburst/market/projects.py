"""Who trades: Grid Engine's projects, with what an admin has granted them."""

from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress

from sqlalchemy import ColumnElement, select, true
from sqlalchemy.orm import InstrumentedAttribute, Session

from gridburst.auth.tokens import Caller
from gridburst.common.errors import Conflict, Forbidden, Invalid, Unavailable
from gridburst.common.settings import Budget, Settings
from gridburst.common.units import Micros, counted, dollars
from gridburst.grid.helpers import unix_account
from gridburst.market import credits, views
from gridburst.market.capacity import local_places, promised
from gridburst.market.tables import ContractRow, ProjectRow
from gridburst.market.timetable import Timetable
from gridburst.site import Site
from gridburst.store import events
from gridburst.store.database import site_row


def grant(
    site: Site,
    caller: Caller,
    project: str,
    amount: Micros = 0,
    slots: int | None = None,
    users: Collection[str] = (),
    removed: Collection[str] = (),
) -> views.Balance:
    """Add to a project's credits and traders, remove traders, and set its slots if given."""
    caller.require_admin("grant credits or slots")
    if project not in site.grid.reservations.projects():
        raise Invalid(f"Grid Engine has no project {project}. See `qconf -sprjl`.")
    for user in users:
        unix_account(user)
    existing = _local_slots(site) if slots else 0
    with site.database.write() as session:
        now = site.clock.now()
        row = session.get(ProjectRow, project) or ProjectRow(name=project, slots=0, traders=[])
        if slots is not None:
            _check_slots(session, Timetable.of(site), row, slots, existing)
            row.slots = slots
        _check_removals(site.settings.budget, row, users, removed)
        row.traders = sorted({*row.traders, *users} - {*removed})
        if (available := credits.balances(session)[project].available) + amount < 0:
            raise Conflict(f"Only ${dollars(available)} of {project}'s credits can be taken back.")
        session.add(row)
        credits.grant(session, project, amount, now)
        change = f"{caller.user} granted ${dollars(amount)}; it holds {counted(row.slots, 'slot')}"
        names = ", ".join(row.traders) or "none"
        events.note(session, f"project {project}", f"{change}; traders: {names}", now)
        view = _view(site.settings.budget, row, credits.balances(session), credits.due(session))
        in_force = select(ContractRow.id).where(ContractRow.reservation.is_not(None))
        has_reservation = session.scalar(in_force.filter_by(project=project).limit(1))
    if has_reservation:
        with suppress(Unavailable):  # the broker does the same at its next step
            allow_traders(site, project)
    return view


def balances(site: Site, caller: Caller) -> list[views.Balance]:
    """List the caller's projects. An admin also sees the cloud's, so that the sums add up."""
    with site.database.read() as session:
        amounts, rows = credits.balances(session), _rows(site.settings, session, caller)
        due = credits.due(session)
    if caller.is_admin and credits.CLOUD in amounts:
        rows.append(ProjectRow(name=credits.CLOUD, slots=0, traders=[]))
    return [_view(site.settings.budget, row, amounts, due) for row in rows]


def traders(budget: Budget, row: ProjectRow) -> list[str]:
    owners = budget.projects[row.name].owners if row.name in budget.projects else ()
    return sorted({*row.traders, *owners})


def allow_traders(site: Site, project: str) -> str:
    """Bring the access list of a project's reservations up to date, and return its name."""
    keeper = _keeper(site)
    with site.database.read() as session:
        users = traders(site.settings.budget, session.get_one(ProjectRow, project))
    site.grid.reservations.allow(name := f"{keeper}_{project}", users, keeper)
    return name


def delete_access_lists(site: Site) -> None:
    site.grid.reservations.delete_access_lists(_keeper(site))


def acting_for(settings: Settings, session: Session, caller: Caller, project: str) -> ProjectRow:
    for row in _rows(settings, session, caller):
        if row.name == project:
            return row
    if caller.is_admin:
        raise Forbidden(
            f"The market has no project {project}. See `gridburst market balances`, or grant it."
        )
    raise Forbidden(
        f"You do not trade for a project {project}. "
        "An admin can run `gridburst market grant PROJECT --trader USER`."
    )


def visible(
    settings: Settings, session: Session, caller: Caller, project: InstrumentedAttribute[str]
) -> ColumnElement[bool]:
    """Select the rows of the projects that the caller trades for, since bids are sealed."""
    if caller.is_admin:
        return true()
    return project.in_([row.name for row in _rows(settings, session, caller)])


def _rows(settings: Settings, session: Session, caller: Caller) -> list[ProjectRow]:
    rows = session.scalars(select(ProjectRow).order_by(ProjectRow.name))
    budget = settings.budget
    return [row for row in rows if caller.is_admin or caller.user in traders(budget, row)]


def _keeper(site: Site) -> str:
    with site.database.read() as session:
        return f"gridburst_{site_row(session).installation}_traders"


def _check_removals(
    budget: Budget, row: ProjectRow, added: Collection[str], removed: Collection[str]
) -> None:
    """Refuse a removal that would leave the user trading, or that may be a slip of the pen."""
    for user in removed:
        if user in added:
            raise Invalid(f"Either add {user} or remove them, but not both.")
        if row.name in budget.projects and user in budget.projects[row.name].owners:
            raise Conflict(f"{user} trades as one of {row.name}'s `owners`. Change the settings.")
        if user not in row.traders:
            raise Conflict(f"{user} does not trade for {row.name}. Check the name.")


def _local_slots(site: Site) -> int:
    """Count the local slots, by each host's largest queue, since queues share processors."""
    by_host = Counter[str]()
    for place in local_places(site):
        by_host[place.host] = max(by_host[place.host], place.slots)
    return by_host.total()


def _check_slots(
    session: Session, timetable: Timetable, row: ProjectRow, slots: int, existing: int
) -> None:
    others = sum(session.scalars(select(ProjectRow.slots).where(ProjectRow.name != row.name)))
    if slots > row.slots and slots + others > existing:
        raise Conflict(
            f"The cluster has {counted(existing, 'local slot')}, and other projects hold "
            f"{others}. Grant at most {max(existing - others, 0)}."
        )
    if slots < (offered := max(promised(session, timetable, row.name).values(), default=0)):
        raise Conflict(
            f"{row.name} has offered or sold {counted(offered, 'slot')}. "
            "Cancel its sell orders, or wait for them to end."
        )


def _view(
    budget: Budget, row: ProjectRow, amounts: Mapping[str, credits.Balance], due: Counter[str]
) -> views.Balance:
    fields = {"project": row.name, "slots": row.slots, "traders": traders(budget, row)}
    return views.Balance.model_validate(
        fields | amounts[row.name]._asdict() | {"due": due[row.name]}
    )
