"""Run the API, the dashboard, the node listener and the autoscaler in one process."""

import asyncio
import asyncio.sslproto
import json
import logging
import resource
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.h11_impl import H11Protocol

from gridburst.api.app import create_api
from gridburst.api.listener import create_listener
from gridburst.auth.peers import peer_uid, socket_name
from gridburst.autoscaler.enrolment import listener_identity
from gridburst.autoscaler.extensions import load_extensions
from gridburst.autoscaler.reloading import reload
from gridburst.autoscaler.scheduler import Scheduler
from gridburst.common.errors import GridburstError, Invalid
from gridburst.common.settings import Settings
from gridburst.common.units import utc
from gridburst.notify import sender
from gridburst.site import Site
from gridburst.web.app import add_dashboard

SIGNAL_SECONDS = 0.5
KEPT_OPEN_SECONDS = 60  # four heartbeats
OPEN_FILES = 65_536
TLS_RECORD_BYTES = 16 * 1024
TURN_SECONDS = 0.001

log = logging.getLogger(__name__)


def serve(settings: Settings, file: Path | None, autoscale: bool) -> None:
    """Serve until SIGINT or SIGTERM. Nodes keep their leases, so a restart harms no job."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until there is something to reload
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    _log_as_json()
    _make_room_for_nodes()

    with closing(Site.open(settings)) as site, ExitStack() as stack:
        site.settings_file = file and file.absolute()
        signal.signal(
            signal.SIGHUP, lambda *_: threading.Thread(target=_reload, args=[site]).start()
        )
        for_nodes = [_listen(settings.service.node_listen)]
        stack.enter_context(_running(_listener_config(site), for_nodes))
        by_network = _listen(settings.service.listen)
        for_people = [by_network, _listen_locally(by_network.getsockname()[1])]
        stack.enter_context(_running(_config(create_app(site), http=_KnowingPeers), for_people))
        outbox = (site.database, site.clock, lambda: site.settings, stopping)
        threading.Thread(target=sender.run, args=outbox, daemon=True).start()
        for extension in load_extensions(site):
            threading.Thread(target=extension.run, args=(stopping,), daemon=True).start()
        if autoscale:
            autoscaler = Scheduler(site)
            autoscaler.start()
            stack.callback(autoscaler.stop)
        log.info("The dashboard and the API are at http://%s", settings.service.listen)
        # If another thread takes a signal, Python runs its handler only once this one wakes.
        while not stopping.wait(SIGNAL_SECONDS):
            site.grid.helpers.reap()


def create_app(site: Site) -> FastAPI:
    app = create_api(site)
    add_dashboard(app)
    return app


def _reload(site: Site) -> None:
    try:
        reload(site, "SIGHUP")
    except GridburstError as error:
        log.error("%s", error)


def _config(app: FastAPI, **options: Any) -> uvicorn.Config:
    config = uvicorn.Config(
        app,
        headers=[("X-Content-Type-Options", "nosniff")],
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=5,
        **options,
    )
    config.load()
    return config


def _listener_config(site: Site) -> uvicorn.Config:
    with site.database.write() as session:
        identity = listener_identity(session)
    with tempfile.NamedTemporaryFile("w") as file:  # the ssl module reads keys from files only
        file.write(identity.key + identity.certificate)
        file.flush()
        config = _config(
            create_listener(site),
            http=_HangingUp,
            ssl_certfile=file.name,
            proxy_headers=False,  # a node is known by its address, so no header may stand for that
            timeout_keep_alive=KEPT_OPEN_SECONDS,
        )
    if config.ssl:
        config.ssl.num_tickets = 0  # no agent resumes a session
    return config


def _make_room_for_nodes() -> None:
    """Allow a connection for each, and let the listener have its turns during a long tick."""
    sys.setswitchinterval(TURN_SECONDS)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES)), hard))
    # asyncio gives each TLS connection a buffer of 256 KiB, and no record is larger than this.
    asyncio.sslproto.SSLProtocol.max_size = TLS_RECORD_BYTES


class _HangingUp(H11Protocol):
    """Stop at once. TLS would wait for each node's goodbye, which comes only as it next beats."""

    def shutdown(self) -> None:
        super().shutdown()
        if self.transport.is_closing():
            self.transport.abort()


class _KnowingPeers(H11Protocol):
    """Tell routes the user id at the other end of the local socket."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = self.app_state | {"peer_uid": peer_uid(transport.get_extra_info("socket"))}


def _listen(address: str) -> socket.socket:
    host, _, port = address.rpartition(":")
    try:
        return socket.create_server((host, int(port)))
    except (OSError, OverflowError) as error:
        raise Invalid(f"Cannot listen on {address}: {error}. Check [service].") from error


def _listen_locally(port: int) -> socket.socket:
    name = socket_name(port)
    try:
        return socket.create_server(name, family=socket.AF_UNIX)
    except OSError as error:
        raise Invalid(
            f"Cannot listen on the socket @{name[1:]}: {error}. See `ss -xlp`."
        ) from error


@contextmanager
def _running(config: uvicorn.Config, sockets: list[socket.socket]) -> Iterator[None]:
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=(sockets,))
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "at": utc(int(record.created)).isoformat(),
            "level": record.levelname.lower(),
            "subject": getattr(record, "subject", None),
            "state": getattr(record, "state", None),
            "message": record.getMessage(),
            "traceback": self.formatException(record.exc_info) if record.exc_info else None,
        }
        return json.dumps({name: value for name, value in line.items() if value})


def _log_as_json() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    # Libraries stay at WARNING: below it botocore logs requests, and with them enrolment tokens.
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("gridburst").setLevel(logging.INFO)
    logging.getLogger("apscheduler.scheduler").setLevel(logging.ERROR)
