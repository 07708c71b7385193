"""The socket for users of the service's own host, on which the kernel says who they are."""

import socket
import struct

_UCRED = struct.Struct("iII")  # pid, uid, gid


def socket_name(port: int) -> str:
    """Name it after the API's port. It is abstract, so it is private to a network namespace."""
    return f"\0gridburst-{port}"


def peer_uid(connection: socket.socket) -> int | None:
    if connection.family != socket.AF_UNIX:
        return None
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _UCRED.size)
    return int(_UCRED.unpack(credentials)[1])
