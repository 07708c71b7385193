"""Talk to the service at `GRIDBURST_URL`: with a token, by its local socket, or with MUNGE."""

import os
import socket
from contextlib import suppress
from functools import cache, partial
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

from gridburst.auth import munge
from gridburst.auth.peers import socket_name
from gridburst.common.errors import Conflict, GridburstError, NotFound, Unauthenticated, Unavailable

if TYPE_CHECKING:
    import httpx

DEFAULT_PORT = 8642
DEFAULT_URL = f"http://127.0.0.1:{DEFAULT_PORT}"
TIMEOUT_SECONDS = 120
PAGE_SIZE = 1000


def url() -> str:
    return os.environ.get("GRIDBURST_URL", DEFAULT_URL).rstrip("/")


def segment(text: str) -> str:
    """Escape what a person typed, for use as one segment of a URL's path."""
    return quote(text, safe="", errors="replace")


def get(path: str, **query: Any) -> Any:
    return request("GET", path, params=query).json()


def get_list(path: str, most: int | None = None, **query: Any) -> list[Any]:
    items: list[Any] = []
    offset = 0
    while offset is not None and (most is None or len(items) < most):
        page = get(path, offset=offset, limit=min(most or PAGE_SIZE, PAGE_SIZE), **query)
        items += page["items"]
        offset = page["next_offset"]
    return items[:most]


def post(path: str, body: Any = None) -> Any:
    return request("POST", path, json=body).json()


def job_ids(typed: str) -> list[tuple[str, str]]:
    """Complete a job's id for the shell, staying silent whatever goes wrong."""
    try:
        jobs = get_list("/jobs", 50)
    except GridburstError:
        return []
    return [(job["id"], job["state"]) for job in jobs if job["id"].startswith(typed)]


def request(
    method: str, path: str, params: dict[str, Any] | None = None, **options: Any
) -> "httpx.Response":
    import httpx  # it takes a tenth of a second, which offline commands are spared

    given = {name: value for name, value in (params or {}).items() if value is not None}
    try:
        response = _http().request(method, f"/api/v1{path}", params=given, **options)
    except (httpx.TransportError, httpx.InvalidURL) as error:
        raise _no_answer(error) from error
    if response.is_success:
        return response
    if response.headers.get("content-type") == "application/problem+json":
        kind = {404: NotFound, 409: Conflict}.get(response.status_code, GridburstError)
        raise kind(response.json()["detail"])
    raise GridburstError(f"{url()} answered {response.status_code} {response.reason_phrase}.")


@cache
def _http() -> "httpx.Client":
    import httpx

    connect = partial(httpx.Client, base_url=url(), timeout=TIMEOUT_SECONDS)
    if token := os.environ.get("GRIDBURST_TOKEN", "").strip():
        if not token.isascii():
            raise Unauthenticated("GRIDBURST_TOKEN holds no token. Set it again, or unset it.")
        return connect(headers={"Authorization": f"Bearer {token}"})
    if name := _local_socket():
        plain = httpx.URL(url()).copy_with(scheme="http", path="/")
        return connect(base_url=plain, transport=httpx.HTTPTransport(uds=name))
    # Any user of a log-in host could listen at the default address, and pass a credential on.
    if "GRIDBURST_URL" not in os.environ:
        raise _no_answer("the service is not on this host")
    return connect(auth=_with_munge)


def _local_socket() -> str | None:
    """Return the name of the service's socket, if the address is this host's and it answers."""
    with (
        suppress(OSError, ValueError),
        socket.socket() as own,
        socket.socket(socket.AF_UNIX) as probe,
    ):
        address = urlsplit(url())
        own.bind((address.hostname or "", 0))
        probe.connect(name := socket_name(address.port or DEFAULT_PORT))
        return name
    return None


def _with_munge(request: "httpx.Request") -> "httpx.Request":
    try:
        credential = munge.encode(request.method, request.url.path)
    except Unavailable as error:
        raise Unauthenticated(
            f"{url()} cannot be told who you are. If it is on this host, it is not running. "
            f"From another host, use MUNGE or set GRIDBURST_TOKEN. {error}"
        ) from error
    request.headers["Authorization"] = f"{munge.SCHEME} {credential}"
    return request


def _no_answer(cause: object) -> Unavailable:
    return Unavailable(
        f"No answer from {url()} ({cause}). Is `gridburst serve` running? "
        "Set GRIDBURST_URL if it is elsewhere."
    )
