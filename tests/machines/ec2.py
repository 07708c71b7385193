"""The sandbox's EC2, with virtual machines for instances. It runs on the VPC's router.

    python -m tests.machines.ec2 FOLDER

Instances boot the disk that the link `FOLDER/image` leads to.
"""

import json
import subprocess
import sys
import threading
import uuid
from ipaddress import IPv4Address
from pathlib import Path

from flask import abort, request

from gridburst.cluster.configuration import host_name
from gridburst.sandbox import layout
from gridburst.sandbox.backstop import Backstop
from gridburst.sandbox.ec2 import Endpoint
from gridburst.sandbox.instances import Instances
from tests.e2e.vpn import ROUTER_IN_VPC, VPC
from tests.machines.disks import Disk
from tests.machines.qemu import qemu_command
from tests.machines.roots import run


class VirtualMachine:
    def __init__(self, disk, folder, address, user_data):
        self.address, self.user_data, self.folder = address, user_data, folder
        self._tap = f"tap{folder.name[-8:]}"
        run("ip", "tuntap", "add", self._tap, "mode", "tap")
        run("ip", "link", "set", self._tap, "master", "vpc", "up")
        serial = f"ec2{str(uuid.uuid4())[3:]}"  # by this cloud-init knows EC2, and uses IMDSv2
        self._process = subprocess.Popen(
            [
                *qemu_command(disk, folder, self._tap, _mac(address), memory="1G"),
                *("-smbios", f"type=1,uuid={serial},serial={serial}"),
            ]
        )

    def console(self):
        return (self.folder / "console").read_bytes()[-64 * 1024 :]

    def connect(self, connected):
        """Drop its packets. The machine is not told, as when both tunnels fail."""
        run("ip", "link", "set", self._tap, *(("master", "vpc") if connected else ("nomaster",)))

    def power_off(self):
        self._process.kill()

    def wait_until_off(self):
        self._process.wait()
        (self.folder / "off").touch()


class VirtualInstances(Instances):
    def __init__(self, folder):
        super().__init__()
        self._folder = folder

    def power_on(self, instance_id, address, user_data):
        file = (self._folder / "image").resolve()
        disk = Disk(file.with_suffix(""), file)
        return VirtualMachine(disk, self._folder / instance_id, address, user_data)

    def metadata(self, version, path):
        """Answer the caller with the part of its metadata that cloud-init reads."""
        if request.headers.get("X-aws-ec2-metadata-token") != f"token-for-{request.remote_addr}":
            abort(401)
        with self.lock:
            *_, machine = (x for x in self.machines.values() if x.address == request.remote_addr)
        facts = {
            "instance-id": machine.folder.name,
            "local-hostname": f"{host_name(machine.address)}.ec2.internal",
            "local-ipv4": machine.address,
        }
        answers = {
            "meta-data/": "\n".join(facts),
            **{f"meta-data/{name}": value for name, value in facts.items()},
            "dynamic/instance-identity": "document",
            "dynamic/instance-identity/document": json.dumps({"region": layout.REGION}),
            "user-data": machine.user_data,
        }
        return answers.get(path) or abort(404)


def _mac(address):
    return "02:00:" + IPv4Address(address).packed.hex(":")


def _serve_dhcp(folder):
    (folder / "addresses").write_text("".join(f"{_mac(each)},{each}\n" for each in VPC))
    options = (
        *("--keep-in-foreground", "--conf-file=/dev/null", "--port=0", "--leasefile-ro"),
        *("--user=root", "--interface=vpc", f"--dhcp-hostsfile={folder}/addresses"),
        f"--dhcp-range={ROUTER_IN_VPC},static,{VPC.netmask}",
        "--dhcp-option=option:mtu,9001",  # as in a VPC, so that the tunnels' smaller one matters
    )
    subprocess.Popen(["dnsmasq", *options])


def main(folder):
    instances, backstop = VirtualInstances(folder), Backstop("gridburst")
    endpoint = Endpoint(instances, backstop)  # the backstop never runs: nodes must end themselves
    endpoint.app.get("/<version>/<path:path>")(instances.metadata)
    endpoint.start("0.0.0.0", layout.EC2_PORT)
    _serve_dhcp(folder)
    (folder / "cloud.json").write_text(json.dumps(instances.create_vpc()))
    threading.Event().wait()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
