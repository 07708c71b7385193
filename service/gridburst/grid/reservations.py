"""Advance reservations, and what the market must know in order to promise them."""

import os
import pwd
import re
from collections.abc import Collection
from typing import NamedTuple

from gridburst.core.units import Moment, utc
from gridburst.grid.cell import Cell

_SUMMARY = re.compile(r"<id>(\d+)</id>\s*<name>([^<]*)</name>.*?<state>(\w*)</state>", re.DOTALL)
_INSTANCE = re.compile(r"<name>([^<@]+)@([^<]+)</name>.*?<slots_total>(\d+)(.*?)</Q", re.DOTALL)


class QueueInstance(NamedTuple):
    queue: str
    host: str
    slots: int
    is_open: bool

    @property
    def short_host(self) -> str:
        return self.host.partition(".")[0]


class Reservation(NamedTuple):
    name: str
    places: Collection[QueueInstance]  # from which Grid Engine picks the slots
    slots: int
    start: Moment | None  # None for now
    end: Moment
    users: Collection[str]


class Reservations:
    def __init__(self, cell: Cell) -> None:
        self._cell = cell

    def by_name(self) -> dict[str, int]:
        """The service's own, less those that are being deleted. Anyone could copy a name."""
        return {name: int(id_) for id_, name, state in self._own() if state != "d"}

    def impaired(self) -> set[int]:
        """Those that have begun, with a queue that is out of touch, disabled or in error."""
        return {int(id_) for id_, _, state in self._own() if state == "E"}

    def make(self, wanted: Reservation) -> None:
        options = {
            "-N": wanted.name,
            "-q": ",".join(f"{each.queue}@{each.host}" for each in wanted.places),
            "-u": ",".join(wanted.users),
            "-e": _stamp(wanted.end),
            **({"-a": _stamp(wanted.start)} if wanted.start else {}),
        }
        # Only a parallel environment can ask for several slots. Serial jobs may then use them.
        width = ("-pe", "*", str(wanted.slots)) if wanted.slots > 1 else ()
        self._cell.run("qrsub", *(word for pair in options.items() for word in pair), *width)

    def delete(self, reservation: int) -> None:
        """Grid Engine deletes its jobs with it."""
        self._cell.run("qrdel", str(reservation), harmless=("does not exist",))

    def in_use(self) -> set[int]:
        """Those in which some job is running."""
        jobs = set(re.findall(r"(?m)^ *(\d+) ", self._cell.run("qstat", "-s", "rs", "-u", "*")))
        asked = ("qstat", "-j", ",".join(jobs))
        report = self._cell.run(*asked, harmless=("do not exist",)) if jobs else ""
        return set(map(int, re.findall(r"(?m)^ar_id: +(\d+)$", report)))

    def places(self) -> list[QueueInstance]:
        """The instances of the queues that cloud nodes also serve."""
        listing = self._cell.run("qstat", "-f", "-xml", "-u", "gridburst-nobody")
        return [
            QueueInstance(queue, host, int(slots), is_open=_is_open(rest))
            for queue, host, slots, rest in _INSTANCE.findall(listing)
            if queue in self._cell.settings.queues
        ]

    def projects(self) -> set[str]:
        return set(self._cell.run("qconf", "-sprjl", harmless=("no project",)).split())

    def _own(self) -> list[tuple[str, str, str]]:
        user = pwd.getpwuid(os.getuid()).pw_name
        return _SUMMARY.findall(self._cell.run("qrstat", "-xml", "-u", user))


def _is_open(fields: str) -> bool:
    """Grid Engine would reserve a dead or disabled host too. A load alarm passes by itself."""
    return not re.search(r"<state>\w*[udEco]", fields)


def _stamp(moment: Moment) -> str:
    return f"{utc(moment):%Y%m%d%H%M.%S}"
