"""Let a browser on the host reach the dashboard inside."""

import socket
import threading
from contextlib import suppress


def open_door(door: socket.socket) -> int:
    """Relay `door`, which listens on the host, to the same port on our loopback."""
    port: int = door.getsockname()[1]

    def accept() -> None:
        while True:
            threading.Thread(target=_relay, args=(door.accept()[0], port), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    return port


def _relay(visitor: socket.socket, port: int) -> None:
    with suppress(OSError), visitor, socket.create_connection(("127.0.0.1", port)) as service:
        inward = threading.Thread(target=_pump, args=(visitor, service), daemon=True)
        inward.start()
        _pump(service, visitor)
        inward.join()


def _pump(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
