"""A machine: its own network, host name, scratch space and processes."""

import subprocess
from ipaddress import IPv4Address
from itertools import count

from gridburst.sandbox import layout, system
from gridburst.sandbox.image import Image

_cables = count()

# Process 1 of the machine. When it ends, the kernel kills all the rest: a power-off.
_INIT = """
trap 'exit 0' TERM
echo && read plugged_in
exec >"$FOLDER/console" 2>&1 </dev/null
hostname "$NAME"
ip link set lo up && ip address add "$ADDRESS" dev eth0 && ip link set eth0 up
mount -t tmpfs -o mode=1777 tmpfs "$SCRATCH"
cp "$FOLDER/boot" "$SCRATCH/boot"
{switch_root} || exit
"$SCRATCH/boot" &
while true; do sleep infinity & wait $!; done
"""


class Machine:
    """With no image it is one of the cluster's own, and sees all the files."""

    def __init__(
        self, label: str, name: str, address: str, boot_script: bytes, image: Image | None = None
    ) -> None:
        self.address = address
        self._folder = layout.HOME / "machines" / label
        self._cable = f"cable{next(_cables)}"
        self._folder.mkdir(parents=True)
        (self._folder / "console").touch()
        (self._folder / "boot").write_bytes(boot_script)
        (self._folder / "boot").chmod(0o755)
        namespaces = (
            "--net",
            "--uts",
            "--mount",
            "--pid",
            "--fork",
            "--kill-child",
            "--mount-proc",
        )
        init = _INIT.format(switch_root=image.switch_root() if image else "true")
        self._process = subprocess.Popen(
            ["unshare", *namespaces, "sh", "-c", init],
            env={
                "PATH": system.TOOLS_PATH,
                "FOLDER": str(self._folder),
                "NAME": name,
                "ADDRESS": f"{address}/{layout.NETWORK.prefixlen}",
                "SCRATCH": str(layout.SCRATCH),
                "GRIDBURST_METADATA_URL": f"http://{layout.MASTER_ADDRESS}:{layout.EC2_PORT}",
            },
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        with self._process.stdin, self._process.stdout:
            self._process.stdout.readline()  # its namespaces now exist
            # A reused address keeps its hardware address, so nobody's ARP entry goes stale.
            mac = "02:00:" + IPv4Address(address).packed.hex(":")
            peer = ("peer", "name", "eth0", "address", mac, "netns", str(self._process.pid))
            ours = (self._cable, "master", layout.BRIDGE, "up")
            system.run("ip", "link", "add", *ours, "type", "veth", *peer)
            self._process.stdin.write(b"\n")

    def console(self) -> bytes:
        return (self._folder / "console").read_bytes()

    def connect(self, connected: bool) -> None:
        system.run("ip", "link", "set", self._cable, "up" if connected else "down")

    def power_off(self) -> None:
        self._process.kill()

    def wait_until_off(self) -> None:
        self._process.wait()
