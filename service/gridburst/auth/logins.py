"""A browser's log-in, and the one-time link that opens one. Only their hashes are stored."""

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from gridburst.auth import unix
from gridburst.auth.tokens import Caller
from gridburst.clock import Clock
from gridburst.common.errors import Unauthenticated
from gridburst.common.settings import Auth
from gridburst.common.units import HOUR, MINUTE, Moment, Seconds
from gridburst.store.database import Database
from gridburst.store.secrets import digest, new_secret
from gridburst.store.tables import LoginRow, TokenRow

LOGIN_SECONDS: Seconds = 12 * HOUR
LINK_SECONDS: Seconds = 5 * MINUTE
PLEASE_LOG_IN = "Please log in."
_BAD_LINK = "That link has been used, or has expired. Run `gridburst login` for another."


def log_in(database: Database, clock: Clock, caller: Caller) -> str:
    """Return a cookie's value, so that the browser never holds a token itself."""
    with database.write() as session:
        return _add(session, caller.user, caller.token, clock.now(), is_link=False)


def logged_in(database: Database, clock: Clock, auth: Auth, cookie: str) -> Caller:
    with database.read() as session:
        row = _find(session, cookie, clock.now(), is_link=False)
        token = session.get(TokenRow, row.token) if row and row.token else None
    if not row or (token and token.revoked_at is not None):
        raise Unauthenticated(PLEASE_LOG_IN)
    return Caller(token.user, token.role, token.id) if token else unix.by_name(auth, row.user)


def log_out(database: Database, cookie: str) -> None:
    with database.write() as session:
        session.execute(delete(LoginRow).filter_by(hash=digest(cookie)))


def create_link(database: Database, clock: Clock, caller: Caller) -> str:
    """Return the secret of a link. It takes the place of the caller's earlier one."""
    with database.write() as session:
        session.execute(delete(LoginRow).filter_by(user=caller.user, is_link=True))
        return _add(session, caller.user, caller.token, clock.now(), is_link=True)


def user_of_link(database: Database, clock: Clock, link: str) -> str:
    with database.read() as session:
        if not (row := _find(session, link, clock.now(), is_link=True)):
            raise Unauthenticated(_BAD_LINK)
        return row.user


def use_link(database: Database, clock: Clock, link: str) -> str:
    """Exchange a link for a cookie's value."""
    with database.write() as session:
        if not (row := _find(session, link, clock.now(), is_link=True)):
            raise Unauthenticated(_BAD_LINK)
        session.delete(row)
        return _add(session, row.user, row.token, clock.now(), is_link=False)


def _add(session: Session, user: str, token: int | None, now: Moment, is_link: bool) -> str:
    secret, end = new_secret(), now + (LINK_SECONDS if is_link else LOGIN_SECONDS)
    session.execute(delete(LoginRow).where(LoginRow.expires_at <= now))
    session.add(
        LoginRow(hash=digest(secret), user=user, token=token, is_link=is_link, expires_at=end)
    )
    return secret


def _find(session: Session, secret: str, now: Moment, is_link: bool) -> LoginRow | None:
    found = select(LoginRow).filter_by(hash=digest(secret), is_link=is_link)
    return session.scalar(found.where(LoginRow.expires_at > now))
