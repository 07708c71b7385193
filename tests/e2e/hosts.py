"""Linux hosts made of namespaces. Each has its own network, processes, /etc and /run."""

import shutil
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

PATH = "/usr/sbin:/usr/bin:/sbin:/bin:/usr/lib/frr"
PROGRAMS = ("charon-systemd", "swanctl", "bgpd", "vtysh", "nft", "tcpdump", "systemd-analyze")

# Process 1 ends when the test's pipe closes, and the kernel then ends all the others.
_BOOT = """
for folder in /run /var/tmp /var/log; do mount -t tmpfs tmpfs $folder; done
mkdir /run/etc /run/work
mount -t overlay -o lowerdir=/etc,upperdir=/run/etc,workdir=/run/work overlay /etc
ip link set lo up
echo booted
read -r end
"""


class Hosts(ExitStack):
    def boot(self):
        if missing := [each for each in PROGRAMS if not shutil.which(each, path=PATH)]:
            pytest.fail(f"run `make tools` to install {', '.join(missing)}")
        namespaces = ("--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc")
        process = self.enter_context(
            subprocess.Popen(
                ["unshare", *namespaces, "bash", "-ec", _BOOT],
                env={"PATH": PATH},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
        )
        assert process.stdout.readline() == b"booted\n"
        return Host(process.pid)


class Host:
    def __init__(self, pid):
        self.pid = pid

    def run(self, script, stdin=""):
        enter = ["nsenter", f"-t{self.pid}", "-n", "-m", f"-p/proc/{self.pid}/ns/pid_for_children"]
        command = [*enter, "bash", "-ec", script]
        return subprocess.run(
            command, input=stdin, env={"PATH": PATH}, capture_output=True, text=True, timeout=90
        )

    def sh(self, script, stdin=""):
        done = self.run(script, stdin)
        assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
        return done.stdout.strip()

    def start(self, command):
        self.sh(f"exec >>/run/log 2>&1 </dev/null; setsid -f {command}")

    def start_frr(self):
        self.sh("sed -i s/^bgpd=no/bgpd=yes/ /etc/frr/daemons; frrinit.sh start >>/run/log 2>&1")


def cable(pid, name, other_pid, other_name):
    """Join the networks of two processes."""
    peer = ("peer", "name", other_name, "netns", other_pid)
    _ip(pid, "link", "add", name, "type", "veth", *peer)
    _ip(pid, "link", "set", name, "up")
    _ip(other_pid, "link", "set", other_name, "up")


def hand_over(pid, device, other_pid, new_name):
    _ip(pid, "link", "set", device, "netns", other_pid, "name", new_name)


def process_in(sandbox):
    network = Path(sandbox.sh("readlink /proc/self/ns/net"))
    for pid in sorted(int(each.name) for each in Path("/proc").glob("[0-9]*")):
        with suppress(OSError):
            if Path(f"/proc/{pid}/ns/net").readlink() == network:
                return pid
    pytest.fail("the sandbox has ended")


def _ip(pid, *arguments):
    assert not Path(f"/proc/{pid}/ns/net").samefile("/proc/self/ns/net")
    command = ["nsenter", f"-t{pid}", "-n", "ip", *map(str, arguments)]
    subprocess.run(command, env={"PATH": PATH}, check=True)
