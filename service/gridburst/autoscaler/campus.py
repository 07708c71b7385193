"""What a node must know so that a job finds it like a local host: accounts, time zone and mail.

Ticks keep it in the database, under a version. A node is sent it whenever its heartbeat names
another version, and gets no permit for a user until it has that user's account.
"""

import grp
import os
import pwd
import re
import subprocess
from collections.abc import Iterable, Set
from contextlib import suppress
from itertools import islice
from pathlib import Path

from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from gridburst.common.errors import Unavailable
from gridburst.common.units import MINUTE, Moment, Seconds
from gridburst.site import Site
from gridburst.store.database import site_row
from gridburst.store.tables import NodeRow

REREAD_AFTER: Seconds = 10 * MINUTE
PEOPLE = range(1000, 65534)
MOST_LISTED = 2000
"""Of a larger directory, only those who have submitted a job are sent."""


class Account(BaseModel):
    uid: int
    gid: int
    home: str
    shell: str
    groups: dict[str, int]


class Campus(BaseModel):
    version: int = 0
    accounts: dict[str, Account | None] = {}  # None for a user whom this host does not know
    known_since: dict[str, int] = {}  # the version that brought each user
    environment: dict[str, str] = {}
    mailer: str | None = None
    spool: str | None = None
    boot_script: str | None = None

    def is_at_home(self, user: str, node: NodeRow) -> bool:
        """Whether the node has this user. One with no version yet gets the latest before a job."""
        has_heard = not node.campus_version or self.known_since.get(user, 0) <= node.campus_version
        return has_heard and user not in (node.lacking_users or ())


class Mail(BaseModel):
    to: str = Field(pattern=r"^\w[\w.+'=$-]*(@[\w.-]+)?$", max_length=254)
    subject: str = Field(pattern=r"^[^\x00-\x1f]*$", max_length=500)
    body: str


def stored_campus(session: Session) -> Campus:
    return Campus.model_validate(site_row(session).campus or {})


class CampusReader:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._read_at: Moment = 0
        self.campus = Campus()

    def refresh(self, owners: Set[str]) -> None:
        """Look up any new owner at once, and everything else every few minutes."""
        site, nodes = self._site, self._site.settings.nodes
        is_due = not 0 <= (now := site.clock.now()) - self._read_at < REREAD_AFTER
        is_changed = nodes.boot_script != self.campus.boot_script
        if not (is_due or is_changed or owners - self.campus.accounts.keys()):
            return
        with site.database.read() as session:
            before = stored_campus(session)
        after = before.model_copy(update={"boot_script": nodes.boot_script})
        users = {*owners, *nodes.required_users} - before.accounts.keys()
        if is_due:
            listed = (each.pw_name for each in pwd.getpwall() if each.pw_uid in PEOPLE)
            users |= {*before.accounts, *islice(listed, MOST_LISTED)}
            after.environment = _environment()
            with suppress(Unavailable):  # the tick has said so already
                cell = site.grid.configuration()
                after.mailer, after.spool = cell["mailer"], cell["execd_spool_dir"]
                self._read_at = now
        # A directory that is down must not take away the accounts that running jobs have.
        found = {user: _account(user) or before.accounts.get(user) for user in sorted(users)}
        after.accounts = before.accounts | found
        if after != before:
            after.version += 1
            changed = (
                u for u in found if u not in before.accounts or found[u] != before.accounts[u]
            )
            after.known_since = before.known_since | dict.fromkeys(changed, after.version)
            with site.database.write() as session:
                row = site_row(session)
                row.campus, row.campus_version = after.model_dump(), after.version
        self.campus = after


def deliver(mailer: str, mail: Mail, timeout: Seconds) -> None:
    """Hand a job's mail to the cell's own mailer, as a local `sge_execd` would."""
    body = re.sub(r"(?m)^~", " ~", mail.body)  # some mailers run such a line as a command
    try:
        command = [mailer, "-s", mail.subject, mail.to]
        subprocess.run(
            command, input=body.encode(), env={"PATH": os.defpath}, timeout=timeout, check=True
        )
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        raise Unavailable(f"The mailer {mailer} failed on the service's host: {error}") from error


def _account(user: str) -> Account | None:
    try:
        entry = pwd.getpwnam(user)
    except KeyError:
        return None
    groups = dict(_named(os.getgrouplist(user, entry.pw_gid)))
    return Account(
        uid=entry.pw_uid, gid=entry.pw_gid, home=entry.pw_dir, shell=entry.pw_shell, groups=groups
    )


def _named(gids: Iterable[int]) -> Iterable[tuple[str, int]]:
    for gid in sorted(gids):
        try:
            yield grp.getgrgid(gid).gr_name, gid
        except KeyError:
            yield f"group{gid}", gid


def _environment() -> dict[str, str]:
    zone = str(Path("/etc/localtime").resolve()).partition("/zoneinfo/")[2]
    found = {"TZ": os.environ.get("TZ", zone), "LANG": os.environ.get("LANG", "")}
    return {name: value for name, value in found.items() if value}
