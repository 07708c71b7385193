"""Put cloud nodes into Grid Engine and take them out. Every step may be repeated."""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress

from gridburst.cluster.configuration import host_group
from gridburst.common.errors import Unavailable
from gridburst.common.settings import LocalOnly
from gridburst.grid.cell import Cell

LOCAL_USERS = "gridburst_local_only"

_NO_CHANGE = ("already in the specified state", "changed state of", "invalid queue")


class Hosts:
    def __init__(self, cell: Cell, local_only: LocalOnly) -> None:
        self._cell = cell
        self._local_users = local_only.users
        self._exclusions = {
            "xuser_lists": LOCAL_USERS,
            "xprojects": ",".join(local_only.projects) or "NONE",
        }
        self._written: dict[str, frozenset[str]] = {}  # the members of each user list

    def bar_local_work(self, hosts: Sequence[str]) -> None:
        """Update the excluded users and projects of hosts that joined under other settings.

        The hosts already name the user list. Naming it again with `-rattr` would abort qmaster if
        one of them has an advance reservation.
        """
        self._write_list(LOCAL_USERS, self._local_users)
        self._cell.run(
            "qconf", "-rattr", "exechost", "xprojects", self._exclusions["xprojects"], *hosts
        )

    def create(self, resources: Mapping[str, Mapping[str, object]]) -> dict[str, str]:
        """Create the execution hosts for nodes, so that a node need never be an admin host.

        Each is created with its exclusions, so if they cannot be set, it never gets a job. Return
        why, for each host that Grid Engine refused.
        """
        self._write_list(LOCAL_USERS, self._local_users)
        objects = {host: self._host_object(host, own) for host, own in resources.items()}
        if not self._add(objects.values()):
            return {}
        missing, refusals = self._missing(objects), dict[str, str]()
        if again := objects.keys() - missing:  # may be an earlier node's, with its resources
            self._cell.load("-Me", *(objects[host] for host in again))
        # qconf stops at the first name that it cannot resolve.
        give_up_at = time.monotonic() + self._cell.settings.timeout
        while missing and (refusal := self._add(objects[host] for host in missing)):
            missing = self._missing(missing)
            refused = missing[: 1 if time.monotonic() < give_up_at else None]
            refusals |= dict.fromkeys(refused, refusal)
            missing = missing[len(refused) :]
        return refusals

    def admit(self, hosts: Sequence[str], pool: str) -> None:
        """Put hosts that have been created into their pool's queues, and open them."""
        self._group("-aattr", hosts, pool)
        self._qmod("-e", hosts)

    def close(self, hosts: Sequence[str]) -> None:
        """Disable the hosts in every queue. Once this returns, no job starts on them."""
        self._qmod("-d", hosts)

    def purge(self, host: str) -> None:
        """Drop the jobs that are still listed on a host that is gone. They leave no record."""
        self._cell.run("qconf", "-cq", f"*@{host}")

    def remove(self, hosts: Sequence[str], pool: str) -> None:
        """Delete hosts. Grid Engine refuses while one has a job, or anything refers to it."""
        self._group("-dattr", hosts, pool)
        try:
            self._cell.run("qconf", "-de", ",".join(hosts), harmless=("does not exist",))
        except Unavailable:
            # Mark them as out of contact, or the next node of the same name would be sent jobs
            # before its sge_execd is up, and they would hang in `t`.
            with suppress(Unavailable):
                self._cell.run("qconf", "-ke", ",".join(hosts))
            raise

    def _add(self, objects: Iterable[Mapping[str, object]]) -> str | None:
        """Return why not, if any was not added."""
        try:
            self._cell.load("-Ae", *objects)
        except Unavailable as error:
            return str(error)
        return None

    def _missing(self, hosts: Iterable[str]) -> list[str]:
        existing = {name.partition(".")[0] for name in self._cell.names("-sel")}
        return [host for host in hosts if host not in existing]

    def _host_object(self, host: str, resources: Mapping[str, object]) -> dict[str, object]:
        unset = ("load_scaling", "user_lists", "projects", "usage_scaling", "report_variables")
        return {
            "hostname": host,
            "complex_values": ",".join(f"{name}={value}" for name, value in resources.items()),
            **self._exclusions,
            **dict.fromkeys((*unset, *self._cell.flavour.host_fields), "NONE"),
        }

    def _write_list(self, name: str, users: Collection[str]) -> None:
        if self._written.get(name) == frozenset(users):
            return
        self._written.pop(name, None)
        try:
            self._cell.load("-Au", user_list(name, users))
        except Unavailable as error:
            if "already exists" not in str(error):
                raise
            self._cell.load("-Mu", user_list(name, users))
        self._written[name] = frozenset(users)

    def _group(self, flag: str, hosts: Sequence[str], pool: str) -> None:
        self._cell.run("qconf", flag, "hostgroup", "hostlist", " ".join(hosts), host_group(pool))

    def _qmod(self, flag: str, hosts: Sequence[str]) -> None:
        self._cell.run("qmod", flag, *(f"*@{host}" for host in hosts), harmless=_NO_CHANGE)


def user_list(name: str, users: Collection[str]) -> dict[str, object]:
    entries = ",".join(sorted(users)) or "NONE"
    return {"name": name, "type": "ACL", "fshare": 0, "oticket": 0, "entries": entries}
