"""Check a site, changing nothing. A check returns what it found, or raises the cause."""

import getpass
import os
import re
import socket
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from ipaddress import IPv4Network
from pathlib import Path
from typing import NamedTuple

from gridburst.cloud.account import Account, Subnet
from gridburst.common.alarms import Alarms
from gridburst.common.errors import GridburstError, Invalid
from gridburst.common.settings import Mount
from gridburst.common.units import counted
from gridburst.grid.cell import Cell
from gridburst.grid.changes import changes
from gridburst.grid.configuration import may_alter, parse_complexes
from gridburst.grid.script import Submission
from gridburst.setup.installation import is_named
from gridburst.setup.parity import MOUNT_TABLE, foreign_programs, unmounted
from gridburst.site import Site, check_settings

STANDARD_FAMILIES = r"(?!inf|trn|dl|hpc|mac)[acdhimrtz]"

NFS_PORT = 2049
NFS_TIMEOUT_SECONDS = 5
EXPORT_TABLE = Path("/var/lib/nfs/etab")


class Finding(NamedTuple):
    check: str
    ok: bool
    found: str
    fix: str | None = None


def examine(site: Site, users: Sequence[str]) -> Iterator[Finding]:
    doctor = _Doctor(site, users)
    install = "Run `gridburst grid install`."
    checks: list[tuple[Callable[[], str], str]] = [
        (doctor.settings, "Correct the settings file."),
        (doctor.drmaa, "Check grid.drmaa_library, and that this is a submit host."),
        (doctor.manager, f"Run `qconf -am {getpass.getuser()}`, and `qconf -ah` for this host."),
        (doctor.cell, install),
        (doctor.accounting, "Let this user read it, and set accounting=true with `qconf -mconf`."),
        (doctor.holds, "Add h to jsv_allowed_mod with `qconf -mconf`."),
        (doctor.submission, "Install deploy/sudoers, and add the user to gridburst-users."),
        (doctor.subnets, "Set cloud.subnets to private subnets that have addresses free."),
        (doctor.names, install),
        (doctor.exports, "Correct the [[mount]], or export the folder to the subnets."),
        (doctor.parity, "Check that qmaster is up."),
        (doctor.image, "Set cloud.image, and suit each pool to it and to its instance type."),
        (doctor.permissions, "Give this user AWS keys that have the stack's policy."),
        (doctor.quota, "Lower max_nodes, or ask AWS for more under Service Quotas."),
        (doctor.prices, "Set price_per_hour, or allow pricing:GetProducts."),
        (doctor.tunnel, "Check `swanctl --list-sas` and `vtysh -c 'show bgp summary'`."),
    ]
    for check, fix in checks:
        try:
            yield Finding(check.__name__, True, check())
        except GridburstError as error:
            yield Finding(check.__name__, False, str(error), fix)


class _Doctor:
    def __init__(self, site: Site, users: Sequence[str]) -> None:
        self._site = site
        self._users = users
        self._cell = Cell(site.settings.grid)

    def settings(self) -> str:
        settings = self._site.settings
        check_settings(settings)
        if not settings.pools:
            raise Invalid("There is no [[pool]].")
        return f"{counted(len(settings.pools), 'pool')}, under a cap of ${settings.budget.cap}"

    def drmaa(self) -> str:
        self._site.grid.poll([(1, 0)])
        return "a session opens"

    def manager(self) -> str:
        user, host = getpass.getuser(), socket.gethostname().partition(".")[0]
        if user not in self._cell.names("-sm"):
            raise Invalid(f"{user} is not a manager.")
        if host not in (name.partition(".")[0] for name in self._cell.names("-sh")):
            raise Invalid(f"{host} is not an admin host.")
        return f"{user} is one, on an admin host"

    def cell(self) -> str:
        if missing := changes(self._cell, self._site.settings):
            raise Invalid(f"It lacks {counted(len(missing), 'change')}, such as: {missing[0].do}")
        return "each pool has its host group in the queues"

    def accounting(self) -> str:
        file = self._cell.accounting_file
        if "accounting=false" in self._cell.show("-sconf")["reporting_params"].lower():
            raise Invalid("Accounting is turned off.")
        if not os.access(file if file.exists() else file.parent, os.R_OK):
            raise Invalid(f"{file} cannot be read.")
        return f"{file} can be read"

    def holds(self) -> str:
        if not may_alter(self._cell.show("-sconf"), "h"):
            raise Invalid("The server JSV forbids qhold, so a lost job would stay `running`.")
        return "a job that is cut short can be held"

    def submission(self) -> str:
        for user in self._users:
            self._site.grid.verify(user, Submission("doctor", "true\n", "/", "doctor", [], {}))
        return f"works as {', '.join(self._users)}" if self._users else "no user was named"

    def subnets(self) -> str:
        subnets = self._subnets
        if public := [subnet.id for subnet in subnets if subnet.is_public]:
            raise Invalid(f"{public[0]} gives out public addresses.")
        if not (free := sum(subnet.free_addresses for subnet in subnets)):
            raise Invalid("No address is free.")
        return f"{free:,} addresses are free"

    def names(self) -> str:
        for subnet in self._subnets:
            if not is_named(subnet.network):
                raise Invalid(f"The addresses of {subnet.network} do not resolve both ways.")
        return "the subnets' addresses resolve both ways here"

    def exports(self) -> str:
        settings = self._site.settings
        if not settings.nodes_see(str(common := self._cell.accounting_file.parent)):
            raise Invalid(f"No [[mount]] holds {common}.")
        networks = [subnet.network for subnet in self._subnets]
        for mount in settings.mount:
            if fault := _export_fault(mount, networks):
                raise Invalid(f"{mount.path}: {fault}.")
        return f"{counted(len(settings.mount), 'mount')} seem to be served"

    def parity(self) -> str:
        """Name what nodes lack. It is no failure, since a site's own image may have it."""
        settings = self._site.settings
        lacks = [f"the mount {each}" for each in unmounted(settings, MOUNT_TABLE.read_text())]
        lacks += foreign_programs(self._cell, settings)
        gpu = settings.grid.gpu_resource
        if any(pool.gpus for pool in settings.pools) and gpu not in parse_complexes(
            self._cell.run("qconf", "-sc")
        ):
            lacks.append(f"their GPUs, since the cell has no complex {gpu}")
        if not lacks:
            return "nodes have this host's shared folders, and the cell's programs"
        return f"unless the image or boot script adds them, nodes lack {', '.join(lacks)}"

    def image(self) -> str:
        for pool in self._site.settings.pools:
            self._site.cloud.root_volume(pool)
            image = self._site.settings.cloud.image_of(pool)
            architecture = self._account.image_architecture(image)
            for kind in pool.instance_types:
                machine = self._account.machine(kind)
                if architecture not in machine.architectures:
                    raise Invalid(f"{image} is for {architecture}, and {kind} is not.")
                if (pool.memory or 0) > machine.memory:
                    raise Invalid(f"Pool {pool.name} claims more memory than {kind} has.")
        return "each pool's image suits its instance types"

    def permissions(self) -> str:
        cloud, settings = self._site.cloud, self._site.settings
        cloud.list_instances()
        for pool in settings.priced_pools(self._prices[0]):
            volume = cloud.root_volume(pool)
            for subnet in settings.cloud.subnets_of(pool):
                self._account.dry_run(
                    cloud.launch_request("doctor", pool, subnet, volume, "#!/bin/sh")
                )
        return "a dry run of each launch is allowed"

    def quota(self) -> str:
        vcpus = Counter[bool]()
        for pool in self._site.settings.pools:
            if re.match(STANDARD_FAMILIES, pool.instance_type):
                vcpus[pool.spot] += pool.max_nodes * self._account.machine(pool.instance_type).vcpus
        for spot, most in vcpus.items():
            if most > (quota := self._account.standard_vcpu_quota(spot)):
                kind = "spot" if spot else "on-demand"
                raise Invalid(f"max_nodes allows {most:,} {kind} vCPUs, and AWS only {quota:,}.")
        return f"it covers the {vcpus.total():,} standard vCPUs that max_nodes allows"

    def prices(self) -> str:
        prices, alarms = self._prices
        if alarms.messages:
            raise Invalid(alarms.messages[0])
        pools = self._site.settings.priced_pools(prices)
        return ", ".join(f"{pool.name} is ${pool.price_per_hour} an hour" for pool in pools)

    def tunnel(self) -> str:
        if not self._site.settings.cloud.vpn_connection:
            return "not watched, since cloud.vpn_connection is not set"
        tunnels = self._site.cloud.tunnels()
        if not (up := sum(tunnel.up for tunnel in tunnels)):
            raise Invalid("None is up with the campus's routes.")
        return f"{up} of {len(tunnels)} are up"

    @cached_property
    def _account(self) -> Account:
        return Account(self._site.settings.cloud)

    @cached_property
    def _subnets(self) -> list[Subnet]:
        return self._account.subnets(self._site.settings.subnets)

    @cached_property
    def _prices(self) -> tuple[dict[str, Decimal], Alarms]:
        alarms = Alarms()
        return self._site.prices.current(self._site.clock.now(), alarms), alarms


def _export_fault(mount: Mount, subnets: Sequence[IPv4Network]) -> str | None:
    """Return why nodes could not mount a folder, as far as this host can tell, or None.

    Only a server on this host shows whom it exports to. `gridburst canary` tests the others.
    """
    if not Path(mount.path).is_dir():
        return "this host has no such folder"
    if not mount.type.startswith("nfs"):
        return None
    server, _, folder = mount.source.rpartition(":")
    try:
        with socket.create_connection((server, NFS_PORT), NFS_TIMEOUT_SECONDS) as connection:
            is_this_host = connection.getsockname()[0] == connection.getpeername()[0]
    except (OSError, UnicodeError) as error:
        return f"no NFS server answers at {server or mount.source} ({error})"
    if is_this_host and EXPORT_TABLE.exists():
        table = EXPORT_TABLE.read_text()
        if closed := [subnet for subnet in subnets if not is_exported(table, folder, subnet)]:
            return f"{folder} is not exported to {closed[0]}"
    return None


def is_exported(table: str, folder: str, subnet: IPv4Network) -> bool:
    for path, clients in (line.split()[:2] for line in table.splitlines() if line.strip()):
        client = clients.partition("(")[0]
        if Path(folder).is_relative_to(path):
            with suppress(ValueError):
                if client in ("*", "ip-*") or subnet.subnet_of(IPv4Network(client, strict=False)):
                    return True
    return False
