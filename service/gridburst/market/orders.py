"""Place, list and cancel orders. One that is refused changes nothing."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from gridburst.auth.tokens import Caller
from gridburst.common.errors import Conflict, GridburstError, Invalid, NotFound, TooOften
from gridburst.common.settings import Settings
from gridburst.common.units import MINUTE, Micros, Moment, counted, dollars
from gridburst.market import credits, projects, views
from gridburst.market.capacity import promised
from gridburst.market.rounds import clear_round
from gridburst.market.tables import LOCAL, OrderRow, OrderState, Side, Venue
from gridburst.market.timetable import ItemRequest, Timetable, as_lot, as_lots, last_call, venue_of
from gridburst.site import Site
from gridburst.store import events
from gridburst.store.paging import Page, Window
from gridburst.store.secrets import digest

MOST_OPEN = 1000
MOST_OPEN_PER_PROJECT = 100
MOST_PER_MINUTE = 60
"""By one user. Each spot order costs a round."""

_IS_OPEN = OrderRow.state == OrderState.OPEN


def buy(
    site: Site,
    caller: Caller,
    project: str,
    value: Micros,
    requests: Sequence[ItemRequest],
    key: str | None = None,
) -> views.Order:
    """Bid for all of the items or none, at no more than `value`, which goes into escrow."""
    settings, timetable = site.settings, Timetable.of(site)
    row = _new(Side.BUY, key, project, value, requests)
    with site.database.write() as session:
        if earlier := _earlier(settings, session, caller, row):
            return earlier
        row.items = lots = as_lots(requests, timetable, settings.pools)
        row.value, (row.market, row.expires_at) = value, venue_of(lots, timetable)
        buyer = projects.acting_for(site.settings, session, caller, project)
        if not projects.traders(settings.budget, buyer):
            raise Conflict(f"{project} has no trader who could use a reservation. Grant it one.")
        if project in settings.local_only.projects and any(lot.service != LOCAL for lot in lots):
            raise Invalid(f"{project} is in local_only.projects, so bid for local slots only.")
        if (available := credits.balances(session)[project].available) < value:
            raise Conflict(
                f"{project} has ${dollars(available)} available, so it cannot bid "
                f"${dollars(value)}. Bid less, cancel an order, or ask an admin for credits."
            )
        _enter(session, row, caller, project, timetable.now)
        credits.escrow(session, project, value, row.subject, timetable.now)
    return _arrived(site, caller, row)


def sell(
    site: Site,
    caller: Caller,
    project: str,
    price: Micros,
    request: ItemRequest,
    key: str | None = None,
) -> views.Order:
    """Offer any part of some local slots, for at least `price` a slot-hour."""
    timetable = Timetable.of(site)
    row = _new(Side.SELL, key, project, price, [request])
    with site.database.write() as session:
        if earlier := _earlier(site.settings, session, caller, row):
            return earlier
        lot = as_lot(request, timetable, ())
        row.items, row.price, row.expires_at = [lot], price, last_call(lot, timetable)
        row.market = Venue.SPOT if lot.start <= timetable.now else Venue.FORWARD
        held = projects.acting_for(site.settings, session, caller, project).slots
        taken = promised(session, timetable, project)
        most = max(taken[slot] for slot in timetable.within(lot.start, lot.end))
        if most + lot.slots > held:
            raise Conflict(
                f"{project} holds {counted(held, 'slot')}, and has offered or sold {most} of them "
                f"in that time, so it cannot offer {lot.slots}. Offer fewer, or cancel an order."
            )
        _enter(session, row, caller, project, timetable.now)
    return _arrived(site, caller, row)


def cancel(site: Site, caller: Caller, order: str) -> views.Order:
    """Cancel an order. What it has sold stays sold, and a repeat changes nothing."""
    with site.database.write() as session:
        row = _find(site.settings, session, caller, order)
        if row.state is not OrderState.CANCELLED:
            _withdraw(session, row, f"by {caller.user}", site.clock.now())
    return views.Order.model_validate(row)


def expire(site: Site) -> None:
    """Close the orders whose time has passed, or all of them if the market is off."""
    now, due = site.clock.now(), select(OrderRow).where(_IS_OPEN)
    if site.settings.market.enabled:
        due = due.where(OrderRow.expires_at <= now)
    with site.database.read() as session:
        if not session.scalar(due.limit(1)):
            return
    with site.database.write() as session:
        for row in session.scalars(due).all():
            if row.expires_at <= now:
                _close(session, row, OrderState.EXPIRED, row.reason or "its time has passed", now)
            else:
                _withdraw(session, row, "the market was turned off", now)


def get_order(site: Site, caller: Caller, order: str) -> views.Order:
    with site.database.read() as session:
        return views.Order.model_validate(_find(site.settings, session, caller, order))


def list_orders(
    site: Site, caller: Caller, state: OrderState | None, window: Window
) -> Page[views.Order]:
    """List the open orders first, then the newest."""
    query = select(OrderRow).order_by(_IS_OPEN.desc(), OrderRow.id.desc())
    if state:
        query = query.filter_by(state=state)
    with site.database.read() as session:
        query = query.where(projects.visible(site.settings, session, caller, OrderRow.project))
        return window.of_query(session, query, views.Order.model_validate)


def _new(
    side: Side, key: str | None, project: str, limit: Micros, requests: Sequence[ItemRequest]
) -> OrderRow:
    fingerprint = digest(json.dumps([side, project, limit, requests])) if key else None
    return OrderRow(side=side, idempotency_key=key, fingerprint=fingerprint)


def _earlier(
    settings: Settings, session: Session, caller: Caller, new: OrderRow
) -> views.Order | None:
    """Return the order that the caller has already placed under this one's key."""
    same = select(OrderRow).filter_by(user=caller.user, idempotency_key=new.idempotency_key)
    if not new.idempotency_key or not (row := session.scalar(same)):
        return None
    if row.fingerprint != new.fingerprint:
        raise Conflict(
            f"That Idempotency-Key was used for a different order, {row.label}. Use a new one."
        )
    return views.Order.model_validate(_find(settings, session, caller, row.label))


def _enter(session: Session, row: OrderRow, caller: Caller, project: str, now: Moment) -> None:
    def count(*conditions: ColumnElement[bool]) -> int:
        return session.scalar(select(func.count(OrderRow.id)).where(*conditions)) or 0

    if count(OrderRow.user == caller.user, OrderRow.placed_at > now - MINUTE) >= MOST_PER_MINUTE:
        raise TooOften(f"You may place {MOST_PER_MINUTE} orders a minute. Wait a little.")
    if count(_IS_OPEN, OrderRow.project == project) >= MOST_OPEN_PER_PROJECT:
        raise Conflict(f"{project} has {MOST_OPEN_PER_PROJECT} open orders. Cancel one first.")
    if count(_IS_OPEN) >= MOST_OPEN:
        raise TooOften(f"The book is full, with {MOST_OPEN:,} orders. Try after the next round.")
    row.state, row.project, row.user, row.placed_at = OrderState.OPEN, project, caller.user, now
    session.add(row)
    session.flush()
    events.note(session, row.subject, f"a {row.side} for {project}, by {row.user}", now, row.state)


def _arrived(site: Site, caller: Caller, row: OrderRow) -> views.Order:
    if row.market is Venue.SPOT:
        with suppress(GridburstError):  # the order stands, and the broker clears it shortly
            clear_round(site, Venue.SPOT)
    return get_order(site, caller, row.label)


def _find(settings: Settings, session: Session, caller: Caller, order: str) -> OrderRow:
    own = select(OrderRow).where(projects.visible(settings, session, caller, OrderRow.project))
    number = re.fullmatch(r"o([0-9]{1,15})", order)
    if row := number and session.scalar(own.filter_by(id=int(number[1]))):
        return row
    raise NotFound("You have no such order. See `gridburst market orders`.")


def _withdraw(session: Session, row: OrderRow, cause: str, now: Moment) -> None:
    sales = f"; {row.reason}" if row.side is Side.SELL and row.reason else ""
    _close(session, row, OrderState.CANCELLED, cause + sales, now)


def _close(session: Session, row: OrderRow, to: OrderState, reason: str, now: Moment) -> None:
    events.transition(session, row, to, reason, now)
    credits.give_back(session, row.project, row.value or 0, row.subject, now)
