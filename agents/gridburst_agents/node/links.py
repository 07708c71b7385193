"""The node's links: to the service, to EC2's instance metadata, and its count of bytes."""

from __future__ import annotations

import http.client
import json
import secrets
import ssl
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from gridburst_agents.node.brief import Brief

TIMEOUT_SECONDS = 5
SPOT_NOTICE = "spot/instance-action"
REBALANCE = "events/recommendations/rebalance"


class Unreachable(Exception):
    """The request failed, or its response was an error."""


class Refused(Unreachable):
    """Its response was an error."""


class Service:
    def __init__(self, brief: Brief) -> None:
        self._brief = brief
        self._secret = secrets.token_urlsafe(32)  # only ever in the memory of this root process
        self._enrolled = False
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.check_hostname = False  # the certificate itself is pinned
        self._tls.load_verify_locations(cadata=brief.certificate)
        self._kept = self._connection()  # for heartbeats, as a handshake costs the service far more

    def beat(self, report: dict[str, Any]) -> dict[str, Any]:
        if not self._enrolled:
            self._post_on_kept("enrol", self._brief.token, {"secret": self._secret})
            self._enrolled = True
        return self._post_on_kept("heartbeat", self._secret, report)

    def send_mail(self, letter: dict[str, str]) -> None:
        """Send it once. Only if the service was not reached is there any use in another try."""
        with closing(self._connection()) as connection, suppress(Refused):
            self._post(connection, "mail", self._secret, letter)

    def _connection(self) -> http.client.HTTPConnection:
        address = urlsplit(self._brief.service).netloc
        return http.client.HTTPSConnection(address, timeout=TIMEOUT_SECONDS, context=self._tls)

    def _post_on_kept(self, action: str, credential: str, body: dict[str, Any]) -> dict[str, Any]:
        """Post again at once if an old connection proves dead, as after a restart."""
        if self._kept.sock:
            try:
                return self._post(self._kept, action, credential, body)
            except Refused:
                raise
            except Unreachable:
                pass
        return self._post(self._kept, action, credential, body)

    def _post(
        self,
        connection: http.client.HTTPConnection,
        action: str,
        credential: str,
        body: dict[str, Any],
    ) -> dict[str, Any]:
        headers = {"Authorization": f"Bearer {credential}", "Content-Type": "application/json"}
        path = f"/nodes/{self._brief.node}/{action}"
        status, answer = _ask(connection, "POST", path, headers, json.dumps(body))
        if status != 200:
            raise Refused(f"the service answered {status}")
        return dict(json.loads(answer))


def is_warned(metadata_url: str, warning: str) -> bool:
    """Whether EC2 has given a spot instance this warning. IMDSv2 wants a token first."""
    connection = http.client.HTTPConnection(urlsplit(metadata_url).netloc, timeout=1)
    try:
        lifetime = {"X-aws-ec2-metadata-token-ttl-seconds": "60"}
        _, token = _ask(connection, "PUT", "/latest/api/token", lifetime)
        headers = {"X-aws-ec2-metadata-token": token}
        return _ask(connection, "GET", f"/latest/meta-data/{warning}", headers)[0] == 200
    except Unreachable:
        return False
    finally:
        connection.close()


def sent_bytes() -> int:
    """Return all that this node has sent to other machines."""
    rows = (line.partition(":") for line in Path("/proc/net/dev").read_text().splitlines()[2:])
    return sum(int(row.split()[8]) for name, _, row in rows if name.strip().startswith("e"))


def _ask(
    connection: http.client.HTTPConnection,
    method: str,
    path: str,
    headers: dict[str, str],
    body: str | None = None,
) -> tuple[int, str]:
    try:
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        return response.status, response.read().decode(errors="replace")
    except (OSError, ValueError, http.client.HTTPException) as error:
        connection.close()  # or a late answer could be taken for that of the next request
        raise Unreachable(str(error)) from error
