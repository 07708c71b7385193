"""MUNGE credentials, by which a user of another host proves their user id.

Each is made for one request, which its payload names. So a credential that was made for another
service, such as Slurm, is of no use here. `munged` refuses one that is replayed or has expired.
"""

import re
import subprocess

from gridburst.common.errors import Unauthenticated, Unavailable

SCHEME = "Munge"
TIMEOUT_SECONDS = 10
_NO_DAEMON = 6  # EMUNGE_SOCKET


def encode(method: str, path: str) -> str:
    done = _run(["munge"], _payload(method, path))
    if done.returncode:
        raise Unavailable(_complaint(done))
    return done.stdout.decode().strip()


def decode(credential: str, method: str, path: str) -> int:
    """Return the user id of whoever made the credential."""
    try:
        done = _run(["unmunge", "--keys=STATUS,UID"], credential.encode(errors="replace"))
    except Unavailable:
        done = None
    if not done or done.returncode == _NO_DAEMON:
        raise Unauthenticated("The service's host does not run MUNGE. Set GRIDBURST_TOKEN.")
    if done.returncode:
        raise Unauthenticated(f"Your MUNGE credential was refused. {_complaint(done)}")
    head, _, payload = done.stdout.partition(b"\n\n")
    uid = re.fullmatch(rb"STATUS: .*\nUID: .*\((\d+)\)", head)
    if not uid or payload != _payload(method, path):
        raise Unauthenticated("Your MUNGE credential was made for another request.")
    return int(uid[1])


def _payload(method: str, path: str) -> bytes:
    return f"gridburst {method} {path}".encode(errors="replace")


def _run(command: list[str], stdin: bytes) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(command, input=stdin, capture_output=True, timeout=TIMEOUT_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Unavailable(f"MUNGE cannot be used: {error}.") from error


def _complaint(done: subprocess.CompletedProcess[bytes]) -> str:
    said = (done.stderr or done.stdout).decode(errors="replace").removeprefix("STATUS:")
    return said.strip().partition("\n")[0][:200] + "."
