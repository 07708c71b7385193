"""Start a sandbox from outside. All that it makes lives in namespaces, and ends with them."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import tomli_w

from gridburst.common.errors import Invalid, Unavailable
from gridburst.config import read_table, validate
from gridburst.sandbox import layout, packages
from gridburst.sandbox.defaults import with_defaults

_NAMESPACES = ("--net", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc")
# Importing moto makes many objects and little garbage, so collections are put off.
_INSIDE = "import gc; gc.set_threshold(20_000); from gridburst.sandbox.inside import main; main()"


def run_in_sandbox(config: Path | None, command: Sequence[str]) -> int:
    table = with_defaults(read_table(config))
    given = validate(table, config)
    if given.sandbox.users and os.getuid():
        raise Invalid("Only root can add Unix users. Remove sandbox.users, or run this as root.")
    if Path.cwd().is_relative_to("/run"):
        raise Invalid("The sandbox has its own /run. Start it from another folder.")
    unshare = _unshare_command()
    tree = packages.find_or_fetch(has_own=bool(given.sandbox.grid_root))
    if sys.stderr.isatty():
        print("Starting Grid Engine, the emulated EC2 and the service...", file=sys.stderr)
    # Ctrl-C is for the command. What starts inside inherits this until it can stop cleanly.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])

    # A socket keeps its network when it is passed on, so this one is the browser's way in.
    with _door(given.service.listen) as door, tempfile.TemporaryFile() as settings:
        tomli_w.dump(table, settings)
        settings.seek(0)
        descriptors = (door.fileno(), settings.fileno())
        inside = [sys.executable, "-P", "-c", _INSIDE, str(tree)]
        process = subprocess.Popen(
            ["setpriv", "--pdeathsig=KILL", *unshare, *inside, *map(str, descriptors), *command],
            env=_environment(),
            pass_fds=descriptors,
        )
    return process.wait()


def _door(listen: str) -> socket.socket:
    """A file's address is that of the site's real service, so only the variable counts."""
    address = listen if "GRIDBURST_SERVICE__LISTEN" in os.environ else "127.0.0.1:0"
    host, _, port = address.rpartition(":")
    try:
        return socket.create_server((host, int(port)))
    except (OSError, OverflowError) as error:
        raise Invalid(
            f"Cannot listen on {address}: {error}. Check GRIDBURST_SERVICE__LISTEN."
        ) from error


def _unshare_command() -> list[str]:
    if sys.platform != "linux" or not (shutil.which("unshare") and shutil.which("setpriv")):
        raise Unavailable(
            "The sandbox needs Linux with util-linux's unshare and setpriv. "
            "Run it on Debian or Ubuntu, in a virtual machine if need be."
        )
    as_user = ("--user", "--map-current-user", "--keep-caps") if os.getuid() else ()
    unshare = ["unshare", *as_user, *_NAMESPACES]
    trial = subprocess.run([*unshare, "true"], capture_output=True, text=True)
    if trial.returncode:
        raise Unavailable(
            f"This machine does not let the sandbox make its namespaces ({trial.stderr.strip()}). "
            "In a container, start that with --privileged. Otherwise run as root, or allow user "
            "namespaces (on Ubuntu 24.04: sysctl kernel.apparmor_restrict_unprivileged_userns=0)."
        )
    return unshare


def _environment() -> dict[str, str]:
    """The caller's variables, less any that lead to a real account, cell, service or proxy."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith(("AWS_", "SGE_", "GRIDBURST_"))
        and not name.upper().endswith("_PROXY")
    }
    return kept | {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{layout.EC2_PORT}",
        "AWS_REGION": layout.REGION,
        "AWS_DEFAULT_REGION": layout.REGION,
        "AWS_ACCESS_KEY_ID": "sandbox",
        "AWS_SECRET_ACCESS_KEY": "sandbox-dummy-key",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }
