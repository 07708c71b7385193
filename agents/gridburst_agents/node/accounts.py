"""Give this node the campus's users and groups, after the image's own."""

from __future__ import annotations

import re
import threading
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

from gridburst_agents.node.processes import FIRST_USER_ID, NOBODY

USERS_GROUP = 100
_FIELD = re.compile(r"[^:,\x00-\x1f]*")


class Account(TypedDict):
    uid: int
    gid: int
    home: str
    shell: str
    groups: dict[str, int]


class Accounts:
    def __init__(self, folder: Path = Path("/etc")) -> None:
        self._images = {name: (folder / name).read_text() for name in ("passwd", "group")}
        self._folder = folder
        self._users: list[str] = []
        self._lock = threading.Lock()

    def add_system_user(self, name: str) -> None:
        """Add a user for a daemon's local files, under a free id, unless there is one already."""
        with self._lock:
            if name not in (uids := _ids(self._images["passwd"] + "\n" + "".join(self._users))):
                uid = max(set(range(FIRST_USER_ID)) - set(uids.values()))
                line = f"{name}:*:{uid}:{NOBODY}::/:/bin/false\n"
                self._images["passwd"] = self._images["passwd"].rstrip("\n") + "\n" + line
                self._write("passwd", self._users)

    def install(self, accounts: Mapping[str, Account | None]) -> list[str]:
        """Write the accounts, and return the users who cannot be here as they are on campus."""
        uids, gids = (_ids(self._images[name]) for name in ("passwd", "group"))
        # On this system such a number means another user, or a right such as that of `disk`.
        system_uids = {uid for uid in uids.values() if uid < FIRST_USER_ID}
        system_gids = {gid for gid in gids.values() if gid < FIRST_USER_ID} - {USERS_GROUP}
        users, members, lacking = [], defaultdict(list), []
        for name, account in accounts.items():
            if not account or name in uids:
                is_sound = name in uids and (not account or account["uid"] == uids[name])
            else:
                fields = [name, account["home"], account["shell"]]
                is_free = account["uid"] not in system_uids and account["gid"] not in system_gids
                if is_sound := is_free and all(map(_FIELD.fullmatch, fields)):
                    users.append(
                        "{name}:*:{uid}:{gid}::{home}:{shell}\n".format(name=name, **account)
                    )
            if not is_sound:
                lacking.append(name)
            for group, gid in account["groups"].items() if account and is_sound else ():
                if gid not in system_gids and _FIELD.fullmatch(group):
                    members[group, gid].append(name)
        groups = [f"{group}:x:{gid}:{','.join(own)}\n" for (group, gid), own in members.items()]
        with self._lock:
            self._write("group", groups)
            self._write("passwd", users)
            self._users = users
        return lacking

    def _write(self, name: str, lines: list[str]) -> None:
        """Overwrite in place: the file may be a mount point, and must never be seen empty."""
        with (self._folder / name).open("r+") as file:
            file.write(self._images[name].rstrip("\n") + "\n" + "".join(lines))
            file.truncate()


def _ids(text: str) -> dict[str, int]:
    return {name: int(number) for name, number in re.findall(r"(?m)^([^:\n]+):[^:]*:(\d+):", text)}
