"""Render and write the files that make a Linux machine the campus's VPN gateway."""

import stat
from collections.abc import Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from jinja2 import Environment, PackageLoader, StrictUndefined

from gridburst.common.errors import Invalid
from gridburst.vpn.description import INSIDE_RANGE, Tunnel

MTU = 1400
"""AWS does no path MTU discovery. This fits each cipher that it offers, even behind NAT."""

_TEMPLATES = Environment(
    loader=PackageLoader("gridburst.vpn"),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


@dataclass(frozen=True, slots=True)
class File:
    path: PurePosixPath  # under /etc
    mode: int
    text: str = field(repr=False)

    @property
    def public_text(self) -> str | None:
        """Return the text, or None if only the file's owner may read it."""
        return self.text if self.mode & stat.S_IROTH else None


def write_files(files: Sequence[File], out: Path) -> None:
    """Write the files in a private folder, and move them into `out` once all are written."""
    try:
        for file in files:
            (out / file.path).parent.mkdir(parents=True, exist_ok=True)
            if (out / file.path).is_dir():
                raise Invalid(f"{out / file.path} is a folder. Move it, or choose another --out.")
        with TemporaryDirectory(prefix=".gridburst-", dir=out) as folder:
            staged = {Path(folder, str(number)): file for number, file in enumerate(files)}
            for path, file in staged.items():
                path.write_text(file.text)
                path.chmod(file.mode)
            for path, file in staged.items():
                path.replace(out / file.path)
    except OSError as error:
        raise Invalid(f"Cannot write in {out}: {error.strerror}. Choose another --out.") from error


@dataclass(frozen=True, slots=True)
class Gateway:
    tunnels: tuple[Tunnel, Tunnel]
    campus: IPv4Network
    vpc: IPv4Network
    source: IPv4Address | None = None  # the source address of its own connections to nodes
    user_space: bool = False

    def __post_init__(self) -> None:
        if self.campus.overlaps(self.vpc):
            raise Invalid(f"The campus, {self.campus}, overlaps the VPC, {self.vpc}. Change one.")
        for network in (self.campus, self.vpc):
            if network.overlaps(INSIDE_RANGE):
                raise Invalid(f"{network} overlaps the tunnels' own {INSIDE_RANGE}. Change it.")
        if any(tunnel.aws.outside in self.vpc for tunnel in self.tunnels):
            raise Invalid(f"{self.vpc} holds AWS's end of a tunnel. Give the stack's VpcCidr.")
        if self.source and self.source not in self.campus:
            raise Invalid(f"Nodes have no route to {self.source}. Give one in {self.campus}.")

    def files(self) -> list[File]:
        # The system's strongSwan loads conf.d, and must not compete with the tunnels' own.
        folder = "swanctl/gridburst" if self.user_space else "swanctl/conf.d"
        files = []
        for tunnel in self.tunnels:
            stem = f"{folder}/gridburst{tunnel.number}"
            files.append(self._file(f"{stem}.conf", "swanctl.conf", tunnel))
            files.append(self._file(f"{stem}.key", "swanctl.key", tunnel, mode=0o600))
            if self.user_space:
                files.append(self._file(f"{stem}.charon", "strongswan.conf", tunnel))
        return [
            *files,
            self._file("frr/gridburst.conf", "frr.conf"),
            self._file("gridburst-vpn/filter.nft", "filter.nft"),
            self._file("gridburst-vpn/up", "up", mode=0o755),
            self._file("systemd/system/gridburst-vpn.service", "vpn.service"),
        ]

    def _file(
        self, path: str, template: str, tunnel: Tunnel | None = None, mode: int = 0o644
    ) -> File:
        render = _TEMPLATES.get_template(f"{template}.j2").render
        return File(PurePosixPath(path), mode, render(gateway=self, tunnel=tunnel, mtu=MTU))
