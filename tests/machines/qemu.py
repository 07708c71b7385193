"""Boot a disk under QEMU's software emulation, and talk to the machine."""

import base64
import json
import socket
import time
from contextlib import suppress
from itertools import count
from typing import NamedTuple

from tests.machines.roots import run

# Emulating the processor's defences would double the time.
_KERNEL_OPTIONS = "root=/dev/vda rw console=ttyS0 net.ifnames=0 mitigations=off"
_requests = count()


def qemu_command(disk, folder, tap, mac, memory):
    """Give the machine a copy of the disk. Its console and its sockets are in `folder`."""
    folder.mkdir(parents=True)
    (folder / "console").touch()
    run("qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", disk.file, folder / "disk")
    options = {
        "-accel": "tcg",
        "-cpu": "Westmere",
        "-m": memory,
        "-display": "none",
        "-kernel": max(disk.root.glob("boot/vmlinuz-*")),
        "-initrd": max(disk.root.glob("boot/initrd.img-*")),
        "-append": _KERNEL_OPTIONS,
        "-drive": f"file={folder}/disk,if=virtio,cache=unsafe",
        "-nic": f"tap,ifname={tap},mac={mac},model=virtio-net-pci,script=no,downscript=no",
        "-device": "virtio-rng-pci",
        "-serial": f"file:{folder}/console",
        "-monitor": f"unix:{folder}/monitor,server,nowait",
    }
    return [
        "qemu-system-x86_64",
        "-nodefaults",
        *(str(x) for pair in options.items() for x in pair),
    ]


def guest_agent_options(folder):
    return [
        *("-chardev", f"socket,id=agent,path={folder}/agent,server,nowait"),
        *("-device", "virtio-serial"),
        *("-device", "virtserialport,chardev=agent,name=org.qemu.guest_agent.0"),
    ]


def press_power_button(folder):
    """As EC2 does first when it takes an instance back."""
    with socket.socket(socket.AF_UNIX) as monitor:
        monitor.connect(str(folder / "monitor"))
        monitor.sendall(b"system_powerdown\n")
        next(line for line in monitor.makefile("rb") if b"system_powerdown" in line)


class Done(NamedTuple):
    returncode: int
    stdout: str
    stderr: str


class Refused(Exception):
    pass


class Guest:
    """A machine that runs QEMU's guest agent."""

    def __init__(self, folder):
        self.folder = folder

    def is_up(self):
        with suppress(OSError):
            return self._ask("guest-ping", patience=2) == {}

    def run(self, script, stdin="", user="root"):
        shell = f"cd; PATH=/opt/gridburst/bin:$PATH\n{script}"
        started = self._ask(
            "guest-exec",
            path="runuser",
            arg=["-u", user, "--", "bash", "-ec", shell],
            input_data=base64.b64encode(stdin.encode() or b"\n").decode(),
            capture_output=True,
        )
        while not (status := self._ask("guest-exec-status", **started))["exited"]:
            time.sleep(0.3)
        said = (base64.b64decode(status.get(f"{each}-data", "")) for each in ("out", "err"))
        return Done(status.get("exitcode", -1), *(each.decode() for each in said))

    def sh(self, script, stdin="", user="root"):
        done = self.run(script, stdin, user)
        assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
        return done.stdout.strip()

    def read(self, path):
        """Return a small file's text, if it exists. This starts no process, so is cheap to poll."""
        try:
            handle = self._ask("guest-file-open", path=path)
        except Refused:
            return ""
        content = self._ask("guest-file-read", handle=handle)["buf-b64"]
        self._ask("guest-file-close", handle=handle)
        return base64.b64decode(content).decode()

    def _ask(self, command, patience=120, **arguments):
        arguments = {name.replace("_", "-"): value for name, value in arguments.items()}
        request = {"execute": command, "arguments": arguments, "id": next(_requests)}
        with socket.socket(socket.AF_UNIX) as agent:
            agent.settimeout(patience)
            agent.connect(str(self.folder / "agent"))
            agent.sendall(json.dumps(request).encode() + b"\n")
            for reply in map(json.loads, agent.makefile("rb")):
                if reply.get("id") == request["id"]:  # others were given up on during a boot
                    if "error" in reply:
                        raise Refused(reply["error"]["desc"])
                    return reply["return"]
        raise ConnectionError("the machine is off")
