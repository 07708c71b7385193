"""Talk to the service at `GRIDBURST_URL` with `GRIDBURST_TOKEN`."""

import os
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from gridburst.common.errors import Conflict, GridburstError, Unauthenticated, Unavailable

if TYPE_CHECKING:
    import httpx

DEFAULT_URL = "http://127.0.0.1:8642"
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
        response = _http().request(method, f"{url()}/api/v1{path}", params=given, **options)
    except (httpx.TransportError, httpx.InvalidURL) as error:
        raise Unavailable(
            f"No answer from {url()} ({error}). Is `gridburst serve` running? "
            "Set GRIDBURST_URL if it is elsewhere."
        ) from error
    if response.is_success:
        return response
    if response.headers.get("content-type") == "application/problem+json":
        kind = Conflict if response.status_code == 409 else GridburstError
        raise kind(response.json()["detail"])
    raise GridburstError(f"{url()} answered {response.status_code} {response.reason_phrase}.")


@cache
def _http() -> "httpx.Client":
    import httpx

    token = os.environ.get("GRIDBURST_TOKEN", "").strip()
    if not token or not token.isascii():
        raise Unauthenticated(
            "Set GRIDBURST_TOKEN. An admin makes a token with `gridburst token create USER`."
        )
    return httpx.Client(headers={"Authorization": f"Bearer {token}"}, timeout=TIMEOUT_SECONDS)
