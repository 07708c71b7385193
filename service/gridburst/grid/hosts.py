"""Put cloud nodes into Grid Engine and take them out. Every step may be repeated."""

from collections.abc import Sequence

from gridburst.core.settings import Pool
from gridburst.grid.cell import Cell

CLOUD_SEQUENCE = 9000
"""Queue instances are filled in order of this number, so it is above any that a site would use."""

_NO_CHANGE = ("already in the specified state", "changed state of", "invalid queue")


def host_group(pool: str) -> str:
    return f"@gridburst.{pool}"


class Hosts:
    def __init__(self, cell: Cell) -> None:
        self._cell = cell

    def install(self, pools: Sequence[Pool]) -> None:
        """Give each pool a host group in the site's queues, sorted after the local hosts."""
        cell = self._cell
        for pool in pools:
            group = host_group(pool.name)
            cell.load("-Ahgrp", {"group_name": group, "hostlist": "NONE"}, ("already exists",))
            for queue in cell.settings.queues:
                cell.run("qconf", "-aattr", "queue", "hostlist", group, queue)
                for name, value in (("slots", pool.slots), ("seq_no", CLOUD_SEQUENCE)):
                    cell.run("qconf", "-aattr", "queue", name, f"[{group}={value}]", queue)
        cell.load("-Msconf", cell.show("-ssconf") | {"queue_sort_method": "seqno"})

    def admit(self, host: str, pool: str, slots: int) -> None:
        """Create the execution host for a node, so that the node need never be an admin host."""
        unset = (
            "load_scaling",
            "user_lists",
            "xuser_lists",
            "projects",
            "xprojects",
            "usage_scaling",
            "report_variables",
        )
        fields = {"hostname": host, "complex_values": f"slots={slots}"}
        self._cell.load("-Ae", fields | dict.fromkeys(unset, "NONE"), ("already exists",))
        self._group("-aattr", host, pool)
        self._qmod("-e", [host])

    def close(self, hosts: Sequence[str]) -> None:
        """Grid Engine starts no job on these hosts once this has returned."""
        self._qmod("-d", hosts)

    def remove(self, host: str, pool: str) -> None:
        """Grid Engine refuses this while the host has a job."""
        self._group("-dattr", host, pool)
        self._cell.run("qconf", "-de", host, harmless=("does not exist",))

    def _group(self, flag: str, host: str, pool: str) -> None:
        self._cell.run("qconf", flag, "hostgroup", "hostlist", host, host_group(pool))

    def _qmod(self, flag: str, hosts: Sequence[str]) -> None:
        instances = [f"{queue}@{host}" for host in hosts for queue in self._cell.settings.queues]
        self._cell.run("qmod", flag, *instances, harmless=_NO_CHANGE)
