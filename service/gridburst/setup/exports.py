"""Check that nodes could mount a folder, as far as this host can tell.

Only a server on this host shows whom it exports to. `gridburst canary` tests the others.
"""

import re
import socket
import struct
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Network
from pathlib import Path

from gridburst.common.errors import Invalid
from gridburst.common.settings import Mount

NFS_PORT, PORTMAP_PORT = 2049, 111
TIMEOUT_SECONDS = 5
EXPORT_TABLE = Path("/var/lib/nfs/etab")

_PORTMAP, _NFS, _MOUNT = 100000, 100003, 100005  # ONC RPC's program numbers
_NULL, _GETPORT = 0, 3


def check_export(mount: Mount, subnets: Sequence[IPv4Network]) -> set[int]:
    """Raise the fault, or return the ports that the mount needs beside NFS's own."""
    if not Path(mount.path).is_dir():
        raise Invalid(f"{mount.path}: this host has no such folder.")
    if not mount.type.startswith("nfs"):
        return set()
    server, _, folder = mount.source.rpartition(":")
    version = 3 if re.search(r"(^|,)(nfs)?vers=3\b", mount.options) else 4
    try:
        with socket.create_connection((server, NFS_PORT), TIMEOUT_SECONDS) as connection:
            is_this_host = connection.getsockname()[0] == connection.getpeername()[0]
            if _call(connection, _NFS, version, _NULL) is None:
                raise Invalid(f"{mount.path}: {server} does not serve NFS version {version}.")
        ports = {PORTMAP_PORT, _mountd_port(server)} if version == 3 else set()
    except (OSError, UnicodeError) as error:
        where = server or mount.source
        raise Invalid(f"{mount.path}: no NFS server answers at {where} ({error}).") from error
    if is_this_host and EXPORT_TABLE.exists():
        table = EXPORT_TABLE.read_text()
        if closed := [subnet for subnet in subnets if not is_exported(table, folder, subnet)]:
            raise Invalid(f"{mount.path}: {folder} is not exported to {closed[0]}.")
    return ports


def is_exported(table: str, folder: str, subnet: IPv4Network) -> bool:
    for path, clients in (line.split()[:2] for line in table.splitlines() if line.strip()):
        client = clients.partition("(")[0]
        if Path(folder).is_relative_to(path):
            with suppress(ValueError):
                if client in ("*", "ip-*") or subnet.subnet_of(IPv4Network(client, strict=False)):
                    return True
    return False


def _mountd_port(server: str) -> int:
    with socket.create_connection((server, PORTMAP_PORT), TIMEOUT_SECONDS) as connection:
        result = _call(connection, _PORTMAP, 2, _GETPORT, _MOUNT, 3, socket.IPPROTO_TCP, 0)
    if not (port := int.from_bytes(result or b"")):
        raise ConnectionError("its portmapper lists no mountd")
    return port


def _call(
    connection: socket.socket, program: int, version: int, procedure: int, *arguments: int
) -> bytes | None:
    """Make a call of RFC 5531 with no credentials. Return its result, or None if it is refused."""
    words = (1, 0, 2, program, version, procedure, 0, 0, 0, 0, *arguments)
    connection.sendall(struct.pack(f">{len(words) + 1}I", 2**31 | 4 * len(words), *words))
    with connection.makefile("rb") as stream:
        reply = stream.read(min(int.from_bytes(stream.read(4)) % 2**31, 1024))
    # After the call's id: a reply, accepted, an empty verifier, and success.
    return reply[24:] if reply[4:24] == struct.pack(">5I", 1, 0, 0, 0, 0) else None
