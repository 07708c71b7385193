"""Callers who are known by their Unix account, and so need no token."""

import grp
import os
import pwd
from contextlib import suppress

from gridburst.auth.tokens import Caller
from gridburst.common.errors import Unauthenticated
from gridburst.common.settings import Auth
from gridburst.store.tables import Role

OVERFLOW_UID = 65534
"""What the kernel reports for any user that the service's user namespace does not map."""


def by_uid(auth: Auth, uid: int) -> Caller:
    with suppress(KeyError):
        if uid != OVERFLOW_UID:
            return _caller(auth, pwd.getpwuid(uid))
    raise Unauthenticated(f"The service's host has no account with your user id, {uid}.")


def by_name(auth: Auth, user: str) -> Caller:
    try:
        return _caller(auth, pwd.getpwnam(user))
    except (KeyError, ValueError):
        raise Unauthenticated(f"The service's host has no account {user[:64]!r}.") from None


def groups_of(user: str) -> list[str]:
    """Return the names of a user's groups, the primary one first."""
    names = []
    with suppress(KeyError):
        primary = pwd.getpwnam(user).pw_gid
        for number in dict.fromkeys([primary, *os.getgrouplist(user, primary)]):
            with suppress(KeyError):
                names.append(grp.getgrgid(number).gr_name)
    return names


def _caller(auth: Auth, account: pwd.struct_passwd) -> Caller:
    """Root and the service's own user are admins, since either could edit the database."""
    user = account.pw_name
    names = {user, *(f"@{group}" for group in groups_of(user))} if auth.admins else set()
    is_admin = account.pw_uid in (0, os.getuid()) or not names.isdisjoint(auth.admins)
    return Caller(user, Role.ADMIN if is_admin else Role.MEMBER)
