"""List the changes that a cell needs for cloud nodes, each with the step that undoes it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from gridburst.cluster.configuration import host_group
from gridburst.common.errors import Invalid
from gridburst.common.settings import LOCAL_ONLY, UNFUNDED, Pool
from gridburst.grid.cell import Cell
from gridburst.grid.configuration import parse_complexes
from gridburst.grid.hosts import LOCAL_USERS, user_list

CLOUD_SEQUENCE = 9000
"""Queue instances are filled in order of this number, so it is above any that a site would use."""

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
                cell.load_text("-Mc", f"{table}{' '.join(self.words) if rest else ''}\n")


class Change(NamedTuple):
    do: Step
    undo: Step | None  # None if it only corrects what an earlier change added


def changes(cell: Cell, pools: Sequence[Pool]) -> list[Change]:
    groups = cell.names("-shgrpl")
    if unknown := set(cell.settings.queues) - set(cell.names("-sql")):
        raise Invalid(f"The cell has no queue {min(unknown)}. Check grid.queues.")
    found = []
    for pool in pools:
        if (group := host_group(pool.name)) not in groups:
            found.append(Change(Step("group", (group,)), _qconf("-dhgrp", group)))
        for queue in cell.settings.queues:
            found += _in_queue(cell.show("-sq", queue), group, pool.slots)
    return [*found, *_cell_wide(cell)]


def for_service(cell: Cell, user: str, host: str) -> Iterator[Change]:
    if user not in cell.names("-sm"):
        yield Change(_qconf("-am", user), _qconf("-dm", user))
    if _short(host) not in map(_short, cell.names("-ss")):
        yield Change(_qconf("-as", host), _qconf("-ds", host))


def _in_queue(queue: dict[str, str], group: str, slots: int) -> Iterator[Change]:
    name = queue["qname"]
    if group not in re.split(r"[\s,]+", queue["hostlist"]):
        place = ("queue", "hostlist", group, name)
        yield Change(_qconf("-aattr", *place), _qconf("-dattr", *place))
    for field, value in (("slots", slots), ("seq_no", CLOUD_SEQUENCE)):
        exception = ("queue", field, f"[{group}={value}]", name)
        if f"[{group}=" not in queue[field]:
            purge = _qconf("-purge", "queue", field, f"{name}@{group}")
            yield Change(_qconf("-aattr", *exception), purge)
        elif f"[{group}={value}]" not in queue[field]:
            yield Change(_qconf("-mattr", *exception), None)


def _cell_wide(cell: Cell) -> Iterator[Change]:
    if (method := cell.show("-ssconf")["queue_sort_method"]) != "seqno":
        do, undo = (Step("scheduler", ("queue_sort_method", each)) for each in ("seqno", method))
        yield Change(do, undo)
    complexes = parse_complexes(cell.run("qconf", "-sc"))
    values = cell.show("-se", "global")["complex_values"]
    for name in (LOCAL_ONLY, UNFUNDED):
        if name not in complexes:
            row = (name, name, "BOOL", "==", "YES", "NO", "0", "0")
            yield Change(Step("complex", row), Step("complex", (name,)))
        if f"{name}=" not in values:
            value = ("exechost", "complex_values", f"{name}=true", "global")
            yield Change(_qconf("-aattr", *value), _qconf("-dattr", *value))
    if LOCAL_USERS not in cell.names("-sul"):
        yield Change(Step("list", (LOCAL_USERS,)), _qconf("-dul", LOCAL_USERS))


def _qconf(*words: str) -> Step:
    return Step("qconf", words)


def _short(host: str) -> str:
    return host.partition(".")[0]
