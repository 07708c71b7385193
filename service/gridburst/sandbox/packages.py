"""Debian's Grid Engine, unpacked rather than installed.

Installing it would create a system cell, start a daemon and bring in a mail server. Unpacking
needs no root, and changes nothing outside one cache folder.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from gridburst.common.errors import Unavailable

GRID_ENGINE = tuple(
    f"gridengine-{part}" for part in ("common", "master", "exec", "client", "drmaa1.0")
)
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_NEEDED = (
    "usr/lib/gridengine/sge_qmaster",
    "usr/lib/gridengine/sge_execd",
    "usr/lib/gridengine/qsub",
    "usr/lib/gridengine-drmaa/lib/libdrmaa.so.1.0",
)


def find_or_fetch(has_own: bool) -> Path:
    """The folder whose `usr` holds Grid Engine and `ip`: `/` if the machine has what it needs."""
    has_ip = shutil.which("ip", path=SYSTEM_PATH)
    if has_ip and (has_own or all(Path("/", name).exists() for name in _NEEDED)):
        return Path("/")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gridburst")
    tree = cache / "gridengine"
    if not tree.exists():
        print(f"Unpacking Debian's Grid Engine into {tree}, this once.", file=sys.stderr)
        try:
            cache.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=cache) as work:
                unpacked = _fetch(Path(work), GRID_ENGINE if has_ip else (*GRID_ENGINE, "iproute2"))
                if not tree.exists():  # another sandbox may have been quicker
                    unpacked.rename(tree)
        except OSError as error:
            raise Unavailable(f"Cannot write to {cache}: {error}. Set XDG_CACHE_HOME.") from error
    return tree


def _fetch(work: Path, wanted: tuple[str, ...]) -> Path:
    if not shutil.which("apt-get"):
        raise Unavailable(
            "The sandbox gets Grid Engine with apt, which this machine lacks. "
            "Run it on Debian or Ubuntu, in a virtual machine if need be."
        )
    (work / "lists/partial").mkdir(parents=True)
    apt = ["apt-get", "-q", "-o", f"Dir::State::Lists={work}/lists", "-o", f"Dir::Cache={work}"]
    _run(work, *apt, "update")
    plan = _run(work, *apt, "install", "--simulate", "--no-install-recommends", *wanted)
    libraries = re.findall(r"^Inst (lib\S+) \(", plan, re.MULTILINE)  # missing ones, not upgrades
    _run(work, *apt, "download", *wanted, *libraries)
    tree = work / "tree"
    (tree / "lib").mkdir(parents=True)
    for package in work.glob("*.deb"):
        _run(work, "dpkg-deb", "--extract", str(package), str(tree))
    return tree


def _run(folder: Path, *command: str) -> str:
    environment = os.environ | {"LC_ALL": "C"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise Unavailable(
            f"Could not get Grid Engine with apt: {done.stderr.strip()[-500:]}\n"
            f"Check the network, or install {' '.join(GRID_ENGINE)} yourself."
        )
    return done.stdout
