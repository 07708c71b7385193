"""Whether nodes could mount a folder, as far as the service's host can tell."""

import socket
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Network
from pathlib import Path

from gridburst.common.settings import Mount

NFS_PORT = 2049
TIMEOUT_SECONDS = 5
EXPORT_TABLE = Path("/var/lib/nfs/etab")


def export_fault(mount: Mount, subnets: Sequence[IPv4Network]) -> str | None:
    """Only a server on this host shows whom it exports to. A canary tells for the others."""
    if not Path(mount.path).is_dir():
        return "this host has no such folder"
    if not mount.type.startswith("nfs"):
        return None
    server, _, folder = mount.source.rpartition(":")
    try:
        with socket.create_connection((server, NFS_PORT), TIMEOUT_SECONDS) as connection:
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
