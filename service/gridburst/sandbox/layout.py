"""Where things are inside a sandbox. Each has its own /run and network, so these never clash."""

from ipaddress import IPv4Network
from pathlib import Path

HOME = Path("/run/gridburst")
CELL = HOME / "cell"
EXPORTS = HOME / "exports"
HOMES = HOME / "home"
PROGRAMS = HOME / "bin"
PACKAGES = HOME / "packages"
SCRATCH = HOME / "scratch"  # each machine mounts its own over this
SETTINGS = HOME / "gridburst.toml"

NETWORK = IPv4Network("10.20.0.0/16")
SUBNETS = (IPv4Network("10.20.16.0/21"), IPv4Network("10.20.24.0/21"))
MASTER, MASTER_ADDRESS = "master", "10.20.0.1"
LOCAL_HOST, LOCAL_ADDRESS = "local1", "10.20.0.11"
BRIDGE = "cluster"

REGION = "us-east-1"
EC2_PORT = 5566
NODE_PORT = 8643
