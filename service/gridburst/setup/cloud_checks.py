"""The doctor's checks of the AWS account, and of what nodes there must reach."""

import re
from collections import Counter
from decimal import Decimal
from functools import cached_property

from gridburst.cloud.account import Account, Subnet
from gridburst.common.alarms import Alarms
from gridburst.common.errors import Invalid
from gridburst.common.units import counted
from gridburst.setup.exports import check_export
from gridburst.setup.installation import is_named
from gridburst.site import Site

STANDARD_FAMILIES = r"(?!inf|trn|dl|hpc|mac)[acdhimrtz]"


class CloudChecks:
    def __init__(self, site: Site) -> None:
        self._site = site

    def subnets(self) -> str:
        subnets = self._subnets
        if public := [subnet.id for subnet in subnets if subnet.is_public]:
            raise Invalid(f"{public[0]} gives out public addresses.")
        if not (free := sum(subnet.free_addresses for subnet in subnets)):
            raise Invalid("No address is free.")
        return f"{free:,} addresses are free"

    def zones(self) -> str:
        settings, gaps = self._site.settings, []
        for pool in settings.pools:
            own = {
                each.zone for each in self._subnets if each.id in settings.cloud.subnets_of(pool)
            }
            for kind in pool.instance_types:
                if (unsold := own - self._account.zones_selling(kind)) == own:
                    raise Invalid(f"{kind} is sold in no zone of pool {pool.name}'s subnets.")
                gaps += [f"{kind} in {zone}" for zone in sorted(unsold)]
        return "each pool's types are sold" + (f", but for {', '.join(gaps)}" if gaps else "")

    def names(self) -> str:
        for subnet in self._subnets:
            if not is_named(subnet.network):
                raise Invalid(f"The addresses of {subnet.network} do not resolve both ways.")
        return "the subnets' addresses resolve both ways here"

    def exports(self) -> str:
        settings = self._site.settings
        if not settings.nodes_see(common := f"{settings.grid.root / settings.grid.cell}/common"):
            raise Invalid(f"No [[mount]] holds {common}.")
        networks = [subnet.network for subnet in self._subnets]
        found = f"{counted(len(settings.mount), 'mount')} seem to be served"
        if ports := {port for mount in settings.mount for port in check_export(mount, networks)}:
            found += f". For NFS 3, the security group must also let out TCP {sorted(ports)}"
        return found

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
                    cloud.launch_request("doctor", pool, subnet, volume, "#!/bin/sh", paid_until=0)
                )
        return "a dry run of each launch is allowed"

    def backstop(self) -> str:
        settings = self._site.settings
        if not self._account.rule_is_on(settings.cloud.cluster):
            raise Invalid(f"The EventBridge rule {settings.cloud.cluster} is off, or runs nothing.")
        types = sorted({kind for pool in settings.pools for kind in pool.instance_types})
        if old := [kind for kind in types if self._account.machine(kind).is_xen]:
            raise Invalid(f"It cannot read the console of {old[0]}. Choose a newer, Nitro type.")
        return "AWS ends a node that outlives its lease"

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
