"""Change a cell for cloud nodes, keeping a journal from which it can be changed back."""

import re
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from ipaddress import IPv4Network
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from gridburst.cluster.configuration import host_name
from gridburst.common.errors import Conflict, Invalid
from gridburst.common.settings import Settings
from gridburst.grid.cell import Cell
from gridburst.grid.changes import Change, Step, changes, for_service
from gridburst.grid.permits import QUOTA_SET

MOST_NAMES = 65_536
_BEGIN, _END = "# Gridburst's nodes: begin\n", "# Gridburst's nodes: end\n"


class Item(NamedTuple):
    text: str
    carry_out: Callable[[], None]


@dataclass
class Journal:
    undo: list[Step] = field(default_factory=list)  # in the order in which the changes were made
    hosts_file: Path | None = None


class Installation:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._cell = Cell(settings.grid)
        self._file = settings.service.state_dir.expanduser() / "installation.json"
        try:
            stored = self._file.read_bytes() if self._file.exists() else b"{}"
            self._journal = TypeAdapter(Journal).validate_json(stored)
        except ValidationError as error:
            raise Invalid(f"{self._file} is damaged, so nothing was changed.") from error

    def install(self, user: str, subnets: Sequence[IPv4Network], hosts_file: Path) -> list[Item]:
        wanted = changes(self._cell, self._settings)
        wanted += for_service(self._cell, user, socket.gethostname())
        work = [Item(str(each.do), partial(self._make, each)) for each in wanted]
        addresses = [str(address) for subnet in subnets for address in subnet.hosts()]
        if len(addresses) > MOST_NAMES:
            raise Invalid(f"The subnets have over {MOST_NAMES:,} addresses. Use smaller ones.")
        block = "".join(f"{address} {host_name(address)}\n" for address in addresses)
        # A site may name the addresses in its DNS instead.
        if block not in hosts_file.read_text() and not all(map(is_named, subnets)):
            span = f"{host_name(addresses[0])} to {host_name(addresses[-1])}"
            text = f"{hosts_file}: name {len(addresses):,} addresses, {span}"
            work.append(Item(text, partial(self._write_hosts, hosts_file, _BEGIN + block + _END)))
        return work

    def uninstall(self) -> list[Item]:
        groups = [name for name in self._cell.names("-shgrpl") if name.startswith("@gridburst.")]
        if any(self._cell.show("-shgrp", group)["hostlist"] != "NONE" for group in groups):
            raise Conflict("The cell has cloud nodes. Run `gridburst drain`, and wait for them.")
        work = [Item(str(step), self._undo_last) for step in reversed(self._journal.undo)]
        if QUOTA_SET in self._cell.names("-srqsl"):  # which the service makes
            step = Step("qconf", ("-drqs", QUOTA_SET))
            work.insert(0, Item(str(step), partial(step.take, self._cell)))
        if file := self._journal.hosts_file:
            work.append(
                Item(f"{file}: remove the nodes' names", partial(self._write_hosts, file, ""))
            )
        return work

    def _make(self, change: Change) -> None:
        """Make a change, journalling its undo first: undoing what was never done is harmless."""
        if change.undo and change.undo not in self._journal.undo:
            self._journal.undo.append(change.undo)
            self._save()
        change.do.take(self._cell)

    def _undo_last(self) -> None:
        self._journal.undo[-1].take(self._cell, undoing=True)
        self._journal.undo.pop()
        self._save()

    def _write_hosts(self, file: Path, block: str) -> None:
        """Replace our block of the hosts file in place, since /etc/hosts is often a mount point."""
        self._journal.hosts_file = file
        self._save()
        own = re.sub(f"(?s){_BEGIN}.*?{_END}", "", file.read_text())
        with file.open("r+") as stream:
            stream.write(own + ("\n" if block and own[-1:] not in "\n" else "") + block)
            stream.truncate()
        self._journal.hosts_file = file if block else None
        self._save()

    def _save(self) -> None:
        self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = self._file.with_suffix(".new")
        draft.write_bytes(TypeAdapter(Journal).dump_json(self._journal, indent=2))
        draft.replace(self._file)


def is_named(subnet: IPv4Network) -> bool:
    """Whether a subnet's names resolve, by the first and last address that AWS gives out."""
    return _resolves(str(subnet[4])) and _resolves(str(subnet[-2]))


def _resolves(address: str) -> bool:
    """Whether an address and its name resolve both ways, as Grid Engine demands."""
    try:
        name = socket.gethostbyaddr(address)[0].partition(".")[0]
        return name == host_name(address) and socket.gethostbyname(name) == address
    except OSError:
        return False
