"""Tokens, and who may do what."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from pydantic import Field
from sqlalchemy import select

from gridburst.clock import Clock
from gridburst.common.errors import Conflict, Forbidden, NotFound, Unauthenticated
from gridburst.grid.helpers import unix_account
from gridburst.store import events
from gridburst.store.database import Database
from gridburst.store.paging import View
from gridburst.store.secrets import digest, new_secret
from gridburst.store.tables import Role, TokenRow

MOST_TOKENS = 50


@dataclass(frozen=True, slots=True)
class Caller:
    user: str
    role: Role
    token: int | None = None  # the id of the one that they have shown

    @property
    def is_admin(self) -> bool:
        return self.role is Role.ADMIN

    def require_admin(self, to: str) -> None:
        if not self.is_admin:
            raise Forbidden(f"Only an admin may {to}.")


HOST = Caller("", Role.ADMIN)
"""Whoever runs a command on the service's host, with its settings."""


class Token(View):
    id: int
    user: str
    role: Role
    created_at: datetime
    revoked_at: datetime | None


class NewToken(Token):
    token: str = Field(description="shown this once")


def create_token(database: Database, clock: Clock, user: str, role: Role) -> tuple[TokenRow, str]:
    """Make a token. Its secret is returned this once, and only its hash is kept."""
    unix_account(user)
    secret, now = new_secret(), clock.now()
    with database.write() as session:
        row = TokenRow(hash=digest(secret), user=user, role=role, created_at=now, revoked_at=None)
        session.add(row)
        session.flush()
        events.note(session, f"token {row.id}", f"created for {user} ({role})", now)
    return row, secret


def create_own_token(database: Database, clock: Clock, caller: Caller, role: Role) -> NewToken:
    """Make a token for the caller. One for another user is made only on the service's host."""
    if role is Role.ADMIN:
        caller.require_admin("make an admin's token")
    own = (row for row in list_tokens(database, caller) if row.user == caller.user)
    if sum(row.revoked_at is None for row in own) >= MOST_TOKENS:
        raise Conflict(f"You have {MOST_TOKENS} tokens, which is the limit. Revoke one first.")
    row, secret = create_token(database, clock, caller.user, role)
    return NewToken(**dict(Token.model_validate(row)), token=secret)


def list_tokens(database: Database, caller: Caller = HOST) -> Sequence[TokenRow]:
    query = select(TokenRow).order_by(TokenRow.id.desc())
    with database.read() as session:
        return session.scalars(
            query if caller.is_admin else query.filter_by(user=caller.user)
        ).all()


def revoke_token(
    database: Database, clock: Clock, token_id: int, caller: Caller = HOST
) -> TokenRow:
    with database.write() as session:
        row = session.get(TokenRow, token_id)
        if not row or not (caller.is_admin or row.user == caller.user):
            raise NotFound(f"There is no token {token_id}. See `gridburst token list`.")
        if row.revoked_at is None:
            row.revoked_at = clock.now()
            events.note(session, f"token {row.id}", "revoked", row.revoked_at)
    return row


def authenticate(database: Database, secret: str) -> Caller:
    with database.read() as session:
        row = session.scalar(select(TokenRow).where(TokenRow.hash == digest(secret)))
    if not row or row.revoked_at is not None:
        raise Unauthenticated(
            "The token is missing, wrong or revoked. Make one on the dashboard, which "
            "`gridburst login` opens."
        )
    return Caller(row.user, row.role, row.id)
