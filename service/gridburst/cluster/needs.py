"""What a request needs of hosts. `matching` works that out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from gridburst.cluster.complexes import matches
from gridburst.cluster.configuration import (
    Environment,
)
from gridburst.cluster.host_types import HostType, PoolHostType
from gridburst.cluster.queue import Request
from gridburst.cluster.quotas import Draw


class Shape(NamedTuple):
    """One task needs `pieces` pieces of `slots` slots, each piece on a single host."""

    pieces: int
    slots: int
    one_per_host: bool = False
    environment: str | None = None


class Fit(NamedTuple):
    """The queue in which a piece of a task runs on a type of host, and what it takes there."""

    queue: str
    takes: tuple[Draw, ...]  # beside its slots
    most: int  # pieces on an empty host


@dataclass(eq=False)
class Need:
    """One way in which a request can be met on cloud nodes."""

    request: Request
    shape: Shape
    exclusive: bool
    draws: tuple[Draw, ...]  # on the cluster's limits, by each task
    pools: Mapping[PoolHostType, Fit]
    local_too: bool
    local_fits: dict[HostType, Fit | None] = field(default_factory=dict)

    @cached_property
    def is_for_scarce_pool(self) -> bool:
        return any(host_type.only_for is not None for host_type in self.pools)

    @cached_property
    def most_per_node(self) -> int:
        return max(fit.most for fit in self.pools.values())


def shapes_of(request: Request, environments: Mapping[str, Environment]) -> Iterator[Shape]:
    """Yield the smallest shape that lets the job start, in each matching parallel environment."""
    if request.environment is None:
        yield Shape(1, request.slots)
        return
    for name, environment in environments.items():
        if not matches(name, request.environment):
            continue
        rule = environment.allocation_rule
        if rule == "$pe_slots":
            yield Shape(1, request.slots, environment=name)
        elif not rule.isdecimal():  # $fill_up or $round_robin
            yield Shape(request.slots, 1, environment=name)
        elif share := int(rule):
            hosts = -(-request.slots // share)
            if hosts * share <= max(request.slots, request.most_slots):
                yield Shape(hosts, share, one_per_host=True, environment=name)
