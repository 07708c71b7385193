"""The settings of a sandbox: the user's, between the sandbox's defaults and its facts."""

import os
from pathlib import Path

from gridburst.config import Table, merged
from gridburst.sandbox import layout

_POOL = {"name": "c7a-large", "instance_type": "c7a.large", "slots": 2, "price_per_hour": "0.10439"}


def with_defaults(table: Table) -> Table:
    """Nodes boot in a second or two here, and a trial's jobs are short."""
    scaling = {"interval": "5s", "boot_time": "10s", "assumed_runtime": "5s"}
    if "pool" not in table:
        scaling["retire_margin"] = "30s"
    defaults = {
        "scaling": scaling,
        "budget": {"cap": "10"},
        "grid": {"accounting_wait": "10s"},
        # Whoever starts the sandbox owns its admin token, so their jobs must be able to run.
        "jobs": {"allow_root": os.getuid() == 0},
        "pool": [_POOL],
    }
    return merged(defaults, table)


def with_facts(table: Table, port: int, cloud: Table, mounts: list[Table], drmaa: Path) -> Table:
    """A site's cell, file servers, database and account are replaced whatever the file says."""
    grid = {
        "root": str(layout.CELL),
        "cell": "default",
        "queues": ["all.q"],
        "drmaa_library": str(drmaa),
    }
    service = {
        "listen": f"127.0.0.1:{port}",
        "node_listen": f"{layout.MASTER_ADDRESS}:{layout.NODE_PORT}",
        "state_dir": str(layout.HOME / "state"),
    }
    pools = [{key: pool[key] for key in pool if key not in cloud} for pool in table["pool"]]
    facts = {"service": service, "mount": mounts, "pool": pools}
    return merged(table, {"grid": grid, "cloud": cloud}) | facts
