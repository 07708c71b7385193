"""Write a first settings file from this shell's cell and the stack's outputs."""

import json
import os
import socket
import subprocess
from pathlib import Path
from typing import Any

import tomli_w
from jinja2 import Environment, PackageLoader, StrictUndefined

from gridburst.common.errors import Invalid
from gridburst.common.settings import Mount
from gridburst.config import validate
from gridburst.grid.cell import Cell

MAX_STACK_BYTES = 1024 * 1024
OUTPUTS = ("Cluster", "Region", "Subnets", "SecurityGroup", "VpnConnection")
_VARIABLES = {
    "root": "SGE_ROOT",
    "cell": "SGE_CELL",
    "qmaster_port": "SGE_QMASTER_PORT",
    "execd_port": "SGE_EXECD_PORT",
    "drmaa_library": "DRMAA_LIBRARY_PATH",
}

_templates = Environment(loader=PackageLoader("gridburst.setup"), undefined=StrictUndefined)
_templates.filters["toml"] = lambda value: tomli_w.dumps({"v": value}, indent=2)[4:].strip()


def first_settings(stack: Path, image: str) -> str:
    outputs = read_outputs(stack)
    found = {key: os.environ[name] for key, name in _VARIABLES.items() if os.environ.get(name)}
    grid = validate({"grid": found}, None).grid
    libraries = [*grid.root.glob("lib/*/libdrmaa.so*"), grid.drmaa_library]
    queues, host = Cell(grid).names("-sql"), socket.gethostname()
    # Nodes run the cell's own programs. Debian's are outside its root, and in the stock image.
    is_whole = any(each.resolve().is_relative_to(grid.root.resolve()) for each in libraries[:-1])
    shared = grid.root if is_whole else Cell(grid).common
    return (
        _templates.get_template("settings.toml").render(
            outputs=outputs,
            image=image,
            grid=grid.model_dump(mode="json"),
            library=str(libraries[-1 if "drmaa_library" in found else 0]),
            queues=["all.q"] if "all.q" in queues else queues[:1],
            all_queues=queues,
            address=_own_address(host),
            mounts=[mount_of(shared, host, "ro"), mount_of(Path("/home"), host)],
        )
        + "\n"
    )


def read_outputs(path: Path) -> dict[str, str]:
    """Read the outputs from `aws cloudformation describe-stacks`, whole or narrowed by --query."""
    advice = "Save it with: aws cloudformation describe-stacks --stack-name NAME --output json"
    try:
        with path.open("rb") as file:
            if len(data := file.read(MAX_STACK_BYTES + 1)) > MAX_STACK_BYTES:
                raise Invalid(f"{path} is over the limit of 1 MiB. {advice}")
        described: Any = json.loads(data)
        if isinstance(described, dict):
            (stack,) = described.get("Stacks", [described])
            described = stack["Outputs"]
        outputs = {each["OutputKey"]: str(each["OutputValue"]) for each in described}
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise Invalid(f"{path} is not the JSON of one finished stack. {advice}") from error
    if missing := [name for name in OUTPUTS if name not in outputs]:
        raise Invalid(f"The stack has no output {missing[0]}. Is it the one of deploy/stack.yaml?")
    return outputs


def _own_address(host: str) -> str:
    try:
        return socket.gethostbyname(host)
    except OSError as error:
        raise Invalid(
            f"This host's name, {host}, does not resolve. Add it to /etc/hosts."
        ) from error


def mount_of(folder: Path, host: str, *options: str) -> dict[str, str]:
    """Return a folder's [[mount]]: its NFS source if it is mounted here, or else this host."""
    command = ["findmnt", "--json", "--types", "nfs,nfs4", "--target", str(folder)]
    listing = subprocess.run(command, capture_output=True, text=True).stdout
    mount = {"path": str(folder), "source": f"{host}:{folder}"}
    for each in json.loads(listing or "{}").get("filesystems", ()):
        mount["source"] = str(Path(each["source"], folder.resolve().relative_to(each["target"])))
        if each["fstype"] == "nfs":
            # The server's lock daemon cannot call a node back, so locks hold within one node.
            mount["type"], options = "nfs", (*options, "vers=3,proto=tcp,nolock")
    if options:
        mount["options"] = ",".join([*options, Mount.model_fields["options"].default])
    return mount
