"""Read the cell's scheduling configuration, with a dozen small `qconf` calls."""

import grp
import pwd
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from gridburst.cluster.complexes import Complex, amount, is_built_in
from gridburst.cluster.configuration import (
    UNBORN_HOST,
    Access,
    Calendar,
    ClusterConfig,
    Environment,
    QueueConfig,
    Quota,
    host_group,
)
from gridburst.cluster.queue import Host, Request
from gridburst.common.errors import Unavailable
from gridburst.common.pools import UNFUNDED, Pool
from gridburst.grid.cell import NONE_DEFINED, Cell, fields_of
from gridburst.grid.permits import QUOTA_SET

Fields = Mapping[str, str]

_OVERRIDE = re.compile(r"\[([^=]+)=([^\]]*)\]")
_CONSUMED_PER: dict[str, Literal["slot", "host"]] = {"YES": "slot", "HOST": "host"}


def read_configuration(
    cell: Cell, pools: Collection[Pool], requests: Collection[Request], hosts: Mapping[str, Host]
) -> ClusterConfig:
    """Read the configuration. Of the objects that jobs name, read only those of `requests`."""
    complexes = parse_complexes(cell.run("qconf", "-sc"))
    quota_sets = parse_quota_sets(cell.run("qconf", "-srqs", harmless=NONE_DEFINED))
    whole, settings = cell.show("-se", "global"), cell.show("-sconf")
    scheduler = cell.show("-ssconf")
    local = [(q, h) for h in hosts if not h.startswith(UNBORN_HOST) for q in hosts[h].offers]
    joined = {queue for pool in pools for queue in cell.settings.queues_of(pool)}
    queues = _queues(cell, joined | {queue for queue, _ in local})
    unix_groups = _unix_groups({request.owner for request in requests})
    places = [
        *(name for rules in quota_sets for rule in rules for name in rule.filters.get("hosts", ())),
        *(name.partition("@")[2] for request in requests for name in request.queues),
        *re.findall(r"\[(@(?!gridburst\.)[^=]+)=", str(queues)),
    ]
    config = ClusterConfig(
        complexes=complexes,
        environments=_environments(cell) if any(each.environment for each in requests) else {},
        global_values=_values(whole["complex_values"]),
        global_access=(_access(whole), _access(settings)),
        quota_sets=quota_sets,
        host_groups=_host_groups(cell, places),
        user_lists=_user_lists(cell, unix_groups),
        unix_groups=unix_groups,
        projects=frozenset(cell.names("-sprjl")),
        tasks_per_user=int(scheduler["maxujobs"]),
        tasks_per_array=int(settings["max_aj_instances"]),
        dispatch_seconds=_dispatch_seconds(scheduler),
        can_bar_jobs=UNFUNDED in whole["complex_values"] and may_alter(settings, "l_hard"),
    )
    named = {name for queue in joined for name in re.split(r"[][,=]", queues[queue]["calendar"])}
    calendars = {
        name: cell.show("-scal", name)
        for name in (cell.names("-scall") if named != {"NONE"} else ())
        if name in named
    }
    by_pool = {
        pool.name: tuple(
            parse_queue_rules(queues[name], host_group(pool.name), config, calendars)
            for name in cell.settings.queues_of(pool)
        )
        for pool in pools
    }
    return replace(config, queues=by_pool, local_queues=_local_queues(local, queues, config))


def may_alter(settings: Fields, option: str) -> bool:
    """Whether `qalter` may change this option. A server JSV allows only the listed ones."""
    has_jsv = settings.get("jsv_url", "none").lower() != "none"
    return not has_jsv or option in _list(settings.get("jsv_allowed_mod", ""))


def tight_environments(cell: Cell) -> list[str]:
    names = cell.names("-spl")
    return [name for name in names if cell.show("-sp", name)["control_slaves"].upper() == "TRUE"]


def parse_complexes(table: str) -> dict[str, Complex]:
    complexes = {}
    for line in table.splitlines():
        if not line.startswith("#") and len(words := line.split()) >= 7:
            name, shortcut, _, relation, requestable, consumable, default = words[:7]
            counted = consumable != "NO" and relation != "EXCL" and name != "slots"
            complexes[name] = Complex(
                relation,
                consumed_per=_CONSUMED_PER.get(consumable, "job") if counted else None,
                default=default if counted and amount(default) else None,
                forced=requestable == "FORCED",
                shortcut=shortcut,
            )
    return complexes


def parse_quota_sets(text: str) -> tuple[tuple[Quota, ...], ...]:
    sets = []
    for block in re.findall(r"(?ms)^\{$(.*?)^\}$", text):
        lines = [line.split(None, 1) for line in block.splitlines() if line.strip()]
        fields = dict(line for line in lines if len(line) == 2)
        if amount(fields["enabled"].strip()) and (name := fields["name"].strip()) != QUOTA_SET:
            rules = [line[1] for line in lines if line[0] == "limit"]
            sets.append(tuple(_quota(name, place + 1, rule) for place, rule in enumerate(rules)))
    return tuple(sets)


def parse_queue_rules(
    fields: Fields, host: str, config: ClusterConfig, calendars: Mapping[str, Fields]
) -> QueueConfig:
    """Resolve a queue for a host or a pool's group. A field may have overrides: ``4,[@a=8]``."""
    own = {}
    for name, text in fields.items():
        overrides = dict(_OVERRIDE.findall(text))
        applying = (each for each in overrides if config.is_host(host, each))
        # The host's own entry, which may have its domain, beats that of a group that it is in.
        nearest = max(applying, key=lambda each: host in (each, each.partition(".")[0]), default="")
        own[name] = overrides.get(nearest, text.partition(",[")[0])
    limits = {name: own[name] for name in own if name[:2] in ("h_", "s_") and is_built_in(name)}
    calendar, closed_because = None, None
    if days := calendars.get(name := own["calendar"]):
        calendar = Calendar(name, days["year"], days["week"], "[" not in fields["calendar"])
    if own["initial_state"] == "disabled":
        closed_because = "starts disabled on a new host (initial_state)"
    elif own["slots"] == "0":
        closed_because = "has no slots on cloud nodes"
    return QueueConfig(
        name=own["qname"],
        environments=_list(own["pe_list"]),
        values=limits | _values(own["complex_values"]),
        limits=limits.keys() - _values(own["complex_values"]).keys(),
        access=_access(own),
        reruns=bool(amount(own["rerun"])),
        takes_serial_jobs="BATCH" in own["qtype"],
        calendar=calendar,
        closed_because=closed_because,
    )


def _queues(cell: Cell, names: Collection[str]) -> dict[str, Fields]:
    text = cell.run("qconf", "-sq", ",".join(sorted(names))) if names else ""
    shown = [fields_of(block) for block in re.split(r"(?m)^(?=qname )", text)[1:]]
    queues: dict[str, Fields] = {fields["qname"]: fields for fields in shown}
    if unknown := set(names) - queues.keys():
        raise Unavailable(f"The cell has no queue {min(unknown)}. Check the pools' queues.")
    return queues


def _local_queues(
    instances: Iterable[tuple[str, str]], queues: Mapping[str, Fields], config: ClusterConfig
) -> dict[tuple[str, str], QueueConfig]:
    """Resolve each queue once for all the hosts that have the same overrides.

    The listing shows whether an instance is closed, and how many slots it has.
    """
    places = {
        name: {
            place
            for key in fields.keys() - {"slots"}
            for place, _ in _OVERRIDE.findall(fields[key])
        }
        for name, fields in queues.items()
    }
    resolved, found = {}, {}
    for queue, host in instances:
        key = queue, frozenset(each for each in places[queue] if config.is_host(host, each))
        if key not in resolved:
            rules = parse_queue_rules(queues[queue], host, config, {})
            resolved[key] = replace(rules, closed_because=None)
        found[queue, host] = resolved[key]
    return found


def _dispatch_seconds(scheduler: Fields) -> float:
    """Estimate the wait for the next scheduling run, plus a second to send and start the job."""
    waiting = (amount(scheduler["schedule_interval"]) or 0) / 2
    return 1 + min(waiting, int(scheduler["flush_finish_sec"]) or waiting)


def _quota(set_name: str, place: int, rule: str) -> Quota:
    words = rule.split()
    parts = dict(zip(words[::2], words[1::2], strict=False))
    name, limits = parts.pop("name", place), parts.pop("to", "")
    return Quota(
        name=f"{set_name}/{name}",
        limits=_values(limits),
        filters={kind: tuple(text.strip("{}").split(",")) for kind, text in parts.items()},
        each=tuple(kind for kind, text in parts.items() if text.startswith("{")),
    )


def _environments(cell: Cell) -> dict[str, Environment]:
    shown = {name: cell.show("-sp", name) for name in cell.names("-spl")}
    return {
        name: Environment(fields["allocation_rule"], int(fields["slots"]), _access(fields))
        for name, fields in shown.items()
    }


def _host_groups(cell: Cell, places: Iterable[str]) -> dict[str, frozenset[str]]:
    """Return each named group's members. Users write some names, so unlisted ones are skipped."""
    named = {name for place in places if (name := place.removeprefix("!")).startswith("@")}
    trees = {
        group: cell.run("qconf", "-shgrp_tree", group, harmless=("does not exist",)).split()
        for group in (named.intersection(cell.names("-shgrpl")) if named else ())
    }
    return {
        group: frozenset(name if name.startswith("@") else name.partition(".")[0] for name in tree)
        for group, tree in trees.items()
    }


def _user_lists(cell: Cell, unix_groups: Mapping[str, str]) -> dict[str, frozenset[str]]:
    listed = cell.names("-sul")
    text = cell.run("qconf", "-su", ",".join(listed)) if listed else ""
    lists = {
        name: _list(entries)
        for name, entries in re.findall(r"(?ms)^name +(\S+).*?^entries +([^\n]*)", text)
    }
    return {
        user: frozenset(name for name, entries in lists.items() if entries & {user, group})
        for user, group in unix_groups.items()
    }


def _unix_groups(users: Iterable[str]) -> dict[str, str]:
    """Return each user's primary group, the only one that Grid Engine looks at."""
    groups = dict.fromkeys(users, "")
    for user in groups:
        with suppress(KeyError):
            groups[user] = "@" + grp.getgrgid(pwd.getpwnam(user).pw_gid).gr_name
    return groups


def _access(fields: Fields) -> Access:
    lists = ("user_lists", "xuser_lists", "projects", "xprojects")
    return Access(*(_list(fields.get(name, "")) for name in lists))


def _values(text: str) -> dict[str, str]:
    """Read `name=value` pairs. Of a resource map, such as ``gpu=2(a b)``, keep the count."""
    return dict(re.findall(r"([^\s,=]+)=([^\s,(]*)", text))


def _list(text: str) -> frozenset[str]:
    return frozenset(word for word in re.findall(r"[^\s,]+", text) if word.upper() != "NONE")
