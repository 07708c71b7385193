"""List the changes that a cell needs for cloud nodes, each with the step that undoes it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from gridburst.cluster.configuration import UNBORN_HOST, host_group
from gridburst.common.errors import Invalid
from gridburst.common.pools import CLOUD, LOCAL_ONLY, ORDINARY, UNFUNDED
from gridburst.common.settings import Settings
from gridburst.grid.cell import Cell
from gridburst.grid.configuration import parse_complexes
from gridburst.grid.hosts import LOCAL_USERS, user_list

CLOUD_SEQUENCE = 9000
"""Queue instances are filled in order of this number, so it is above any that a site would use."""

ANCHORS = 3
"""With several, a queue is not taken to be disabled when one local host is."""

_ALREADY_UNDONE = ("does not exist", "not found", "no attribute", "is not a", "not in")


@dataclass(frozen=True, slots=True)
class Step:
    """A `qconf` command, or an edit of an object that `qconf` takes only as a whole."""

    kind: Literal["qconf", "group", "list", "scheduler", "complex"]
    words: tuple[str, ...]

    def __str__(self) -> str:
        text = " ".join(self.words)
        return {
            "qconf": f"qconf {text}",
            "group": f"qconf -ahgrp {text}  # with no hosts",
            "list": f"qconf -mu {text}  # a new, empty access list",
            "scheduler": f"qconf -msconf  # {text}",
            "complex": f"qconf -mc  # {'add' if self.words[1:] else 'remove'} {text}",
        }[self.kind]

    def take(self, cell: Cell, undoing: bool = False) -> None:
        name, *rest = self.words
        match self.kind:
            case "qconf":
                cell.run("qconf", *self.words, harmless=_ALREADY_UNDONE if undoing else ())
            case "group":
                cell.load("-Ahgrp", {"group_name": name, "hostlist": "NONE"})
            case "list":
                cell.load("-Au", user_list(name, ()))
            case "scheduler":
                cell.load("-Msconf", cell.show("-ssconf") | {name: rest[0]})
            case "complex":
                table = re.sub(rf"(?m)^{name}\s.*\n", "", cell.run("qconf", "-sc"))
                cell.load_text("-Mc", table + (_complex_row(self.words, table) if rest else ""))


class Change(NamedTuple):
    do: Step
    undo: Step | None  # None if it only corrects what an earlier change added


def changes(cell: Cell, settings: Settings) -> list[Change]:
    groups, found = cell.names("-shgrpl"), []
    queues = {name: cell.show("-sq", name) for name in cell.names("-sql")}
    if unknown := settings.node_queues - queues.keys():
        raise Invalid(f"The cell has no queue {min(unknown)}. Check grid.queues and the pools'.")
    for pool in settings.pools:
        if (group := host_group(pool.name)) not in groups:
            found.append(Change(Step("group", (group,)), _qconf("-dhgrp", group)))
        for name, queue in queues.items():
            if name in settings.grid.queues_of(pool):
                found += _in_queue(queue, group, pool.slots)
            elif group in _members(queue):
                found.append(Change(_qconf("-dattr", "queue", "hostlist", group, name), None))
    instances = cell.run("qstat", "-f", "-xml", "-u", "gridburst-nobody")
    for name in sorted(settings.node_queues):
        found += _anchors(cell, name, instances)
    flags = [LOCAL_ONLY, UNFUNDED, ORDINARY, *([CLOUD] if settings.opt_in else [])]
    return [*found, *_cell_wide(cell, flags)]


def for_service(cell: Cell, user: str, host: str) -> Iterator[Change]:
    if user not in cell.names("-sm"):
        yield Change(_qconf("-am", user), _qconf("-dm", user))
    if _short(host) not in map(_short, cell.names("-ss")):
        yield Change(_qconf("-as", host), _qconf("-ds", host))


def _in_queue(queue: dict[str, str], group: str, slots: int) -> Iterator[Change]:
    name = queue["qname"]
    if group not in _members(queue):
        place = ("queue", "hostlist", group, name)
        yield Change(_qconf("-aattr", *place), _qconf("-dattr", *place))
    for field, value in (("slots", slots), ("seq_no", CLOUD_SEQUENCE)):
        exception = ("queue", field, f"[{group}={value}]", name)
        if f"[{group}=" not in queue[field]:
            purge = _qconf("-purge", "queue", field, f"{name}@{group}")
            yield Change(_qconf("-aattr", *exception), purge)
        elif f"[{group}={value}]" not in queue[field]:
            yield Change(_qconf("-mattr", *exception), None)


def _anchors(cell: Cell, queue: str, instances: str) -> Iterator[Change]:
    """Give a queue of nodes alone a few local hosts with no slots, or `qsub` calls it unknown."""
    if not re.search(rf"<name>{re.escape(queue)}@(?!{UNBORN_HOST})", instances):
        local = [host for host in cell.names("-sel") if not host.startswith(UNBORN_HOST)]
        for host in local[:ANCHORS]:
            purge = _qconf("-purge", "queue", "slots", f"{queue}@{host}")
            yield Change(_qconf("-mattr", "queue", "slots", f"[{host}=0]", queue), purge)
            place = ("queue", "hostlist", host, queue)
            yield Change(_qconf("-aattr", *place), _qconf("-dattr", *place))


def _members(queue: dict[str, str]) -> list[str]:
    return re.split(r"[\s,]+", queue["hostlist"])


def _cell_wide(cell: Cell, flags: Sequence[str]) -> Iterator[Change]:
    setting, wanted = cell.flavour.sort_by_sequence
    if not (before := cell.show("-ssconf").get(setting)):
        raise Invalid(f"The scheduler of {cell.flavour.banner} has no setting {setting}.")
    if before != wanted:
        yield Change(Step("scheduler", (setting, wanted)), Step("scheduler", (setting, before)))
    complexes = parse_complexes(cell.run("qconf", "-sc"))
    values = cell.show("-se", "global")["complex_values"]
    for name in flags:
        if name not in complexes:
            row = (name, name, "BOOL", "==", "YES", "NO", "0", "0")
            yield Change(Step("complex", row), Step("complex", (name,)))
        if not re.search(rf"\b{name}=", values):
            value = ("exechost", "complex_values", f"{name}=true", "global")
            yield Change(_qconf("-aattr", *value), _qconf("-dattr", *value))
    if LOCAL_USERS not in cell.names("-sul"):
        yield Change(Step("list", (LOCAL_USERS,)), _qconf("-dul", LOCAL_USERS))


def _complex_row(words: Sequence[str], table: str) -> str:
    """Complete a row with the columns that Univa has added, as a built-in Boolean has them."""
    model = next((row.split() for row in table.splitlines() if row.startswith("rerun ")), [])
    return " ".join([*words, *model[len(words) :]]) + "\n"


def _qconf(*words: str) -> Step:
    return Step("qconf", words)


def _short(host: str) -> str:
    return host.partition(".")[0]
