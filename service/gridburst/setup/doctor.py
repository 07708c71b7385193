"""Check a site, changing nothing. A check returns what it found, or raises the cause."""

import getpass
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from gridburst.common.errors import GridburstError, Invalid
from gridburst.common.units import counted
from gridburst.setup.cell_checks import CellChecks
from gridburst.setup.cloud_checks import CloudChecks
from gridburst.site import Site, check_settings


class Finding(NamedTuple):
    check: str
    ok: bool
    found: str
    fix: str | None = None


def examine(site: Site, users: Sequence[str]) -> Iterator[Finding]:
    def settings() -> str:
        check_settings(site.settings)
        if not (pools := site.settings.pools):
            raise Invalid("There is no [[pool]].")
        return f"{counted(len(pools), 'pool')}, under a cap of ${site.settings.budget.cap}"

    cell, cloud = CellChecks(site, users), CloudChecks(site)
    install, qmaster = "Run `gridburst grid install`.", "Check that qmaster is up."
    checks: list[tuple[Callable[[], str], str]] = [
        (settings, "Correct the settings file."),
        (cell.version, "Check grid.root and grid.cell."),
        (cell.security, "Use a cell whose security_mode is none. The VPN encrypts nodes' traffic."),
        (cell.drmaa, "Check grid.drmaa_library, and that this is a submit host."),
        (cell.manager, f"Run `qconf -am {getpass.getuser()}`, and `qconf -ah` for this host."),
        (cell.cell, install),
        (cell.queue, qmaster),
        (cell.accounting, "Let this user read it, and set accounting=true with `qconf -mconf`."),
        (cell.outcomes, qmaster),
        (cell.holds, "Add h to jsv_allowed_mod with `qconf -mconf`."),
        (cell.submission, "Install deploy/sudoers, and add the user to gridburst-users."),
        (cloud.subnets, "Set cloud.subnets to private subnets that have addresses free."),
        (cloud.zones, "Give the pool other subnets, or another instance type."),
        (cloud.names, install),
        (cloud.exports, "Correct the [[mount]], or export the folder to the subnets."),
        (cell.parity, qmaster),
        (cloud.image, "Set cloud.image, and suit each pool to it and to its instance type."),
        (cloud.permissions, "Give this user AWS keys that have the stack's policy."),
        (cloud.backstop, "Deploy the stack again, with Cluster the same as cloud.cluster."),
        (cloud.quota, "Lower max_nodes, or ask AWS for more under Service Quotas."),
        (cloud.prices, "Set price_per_hour, or allow pricing:GetProducts."),
        (cloud.tunnel, "Check `swanctl --list-sas` and `vtysh -c 'show bgp summary'`."),
    ]
    for check, fix in checks:
        try:
            yield Finding(check.__name__, True, check())
        except (GridburstError, OSError) as error:
            yield Finding(check.__name__, False, str(error), fix)
        except Exception as error:  # another Grid Engine may answer in a form that is new to us
            found = f"The answer was not understood ({error!r:.200})."
            yield Finding(check.__name__, False, found, "Report this, with the version above.")
