"""A whole site, installed as the manual says.

campus machine ── internet ── two endpoints ── router, EC2 and metadata ── node machines
"""

import json
import re
import shlex
import sys
import tomllib
from pathlib import Path

import tomli_w

from gridburst.config import merged
from gridburst.sandbox import layout
from tests.deploy import connection, stack
from tests.e2e import sandbox
from tests.e2e.vpn import CAMPUS, VPC, AwsEnd
from tests.machines.disks import EC2_ADDRESS
from tests.machines.manual import from_the_manual
from tests.machines.qemu import Guest, guest_agent_options, qemu_command

USERS = ("ann", "bob")
SETTINGS = {
    "budget": {"cap": "100"},
    "grid": {"timeout": "2m"},  # emulated, a helper's Python can take half a minute to start
    "scaling": {
        "interval": "30s",
        "assumed_runtime": "1m",
        "max_wait": "0s",
        "boot_time": "6m",
        "retire_margin": "150s",
        "outage_allowance": "3m",
    },
}
POOL = {"price_per_hour": "0.60", "memory": "900MiB", "max_nodes": 1}
LONG = "-l h_rt=0:30:0"  # without it, the lease is a few minutes long, and is renewed
DUMMY_KEYS = "[default]\naws_access_key_id = dummy\naws_secret_access_key = dummy\n"
SERVICE = "export GRIDBURST_CONFIG=/etc/gridburst/gridburst.toml\n"

_CLUSTER = f"""
for user in {" ".join(USERS)}; do useradd --create-home --shell /bin/bash $user; done
until qconf -sh; do sleep 1; done
qconf -as {layout.MASTER}
qconf -sq | sed -e '/^qname/s/ .*/ all.q/; /^hostlist/s/ .*/ {layout.MASTER}/; /^slots/s/ .*/ 0/' \\
    -e '/^load_thresholds/s/ .*/ NONE/; /^pe_list/s/ .*/ NONE/; /^shell /s, .*, /bin/bash,' >queue
qconf -Aq queue
"""
_EXPORTS = f"""
/home {VPC}(rw,no_subtree_check)
/var/lib/gridengine/default/common {VPC}(ro,no_subtree_check)
"""


def until(condition, within=900):
    return sandbox.until(condition, within, every=5)


class Site:
    def __init__(self, hosts, folder, campus_disk, node_disk):
        self.folder, self.aws = folder, AwsEnd(hosts)
        self.campus = Guest(folder / "campus")
        self.token = None
        self.use_image(node_disk)
        self._start_ec2()
        self.aws.internet.sh("ip tuntap add campus mode tap; ip link set campus master wire up")
        boot = qemu_command(campus_disk, self.campus.folder, "campus", "02:00:00:00:00:01", "2G")
        self.aws.internet.start(shlex.join([*boot, *guest_agent_options(self.campus.folder)]))
        until(self.campus.is_up)

    def install(self):
        self.campus.sh(_CLUSTER)
        self.campus.sh("cat >/etc/exports; exportfs -r; systemctl restart nfs-server", _EXPORTS)
        self._make_user()
        self._configure_vpn()
        self._write_settings()
        steps = [
            "cd /upload; export GRIDBURST_CONFIG=$PWD/gridburst.toml\n",
            "gridburst grid install --yes\n",
            from_the_manual("running.md", "groupadd"),
            from_the_manual("running.md", "install -D"),
        ]
        self.campus.sh("".join(steps))
        until(self.is_healthy)
        self.token = self.campus.sh(
            f"{SERVICE}gridburst token create ann --admin", user="gridburst"
        )

    def use_image(self, disk):
        (self.folder / "image").unlink(missing_ok=True)
        (self.folder / "image").symlink_to(disk.file)

    def is_healthy(self):
        return self.campus.run("curl -sf 127.0.0.1:8642/healthz").returncode == 0

    def api(self, path, body=None):
        curl = f"curl -sS --fail-with-body -H 'Authorization: Bearer {self.token}'"
        curl += " --json @-" if body is not None else ""
        return json.loads(self.campus.sh(f"{curl} '127.0.0.1:8642/api/v1{path}'", json.dumps(body)))

    def submit(self, script, options=LONG):
        """Send a job of ann's through the API."""
        script = f"#!/bin/bash\n#$ -cwd -j y {options}\n{script}"
        return self.api("/jobs", {"script": script, "workdir": "/home/ann"})["id"]

    def ended(self, job):
        return until(lambda: (found := self.api(f"/jobs/{job}"))["finished_at"] and found)

    def qsub(self, user, script, options=LONG):
        qsub = f"qsub -terse -cwd -j y -o /dev/null {options}"
        return self.campus.sh(f"cd /home; cd $USER || true; {qsub}", script, user)

    def wait_for_file(self, path):
        return until(lambda: self.campus.read(path).strip())

    def nodes(self):
        return self.api("/nodes")["items"]

    def ec2(self, path="", *fields):
        form = " ".join(f"-d {each}" for each in fields)
        return self.aws.router.sh(f"curl -sSf -X POST {form} 127.0.0.1:{layout.EC2_PORT}/{path}")

    def launch_by_hand(self):
        """Start an instance with no user data, of which the service knows nothing."""
        cloud = self._cloud()
        fields = (f"ImageId={cloud['image']}", f"SubnetId={cloud['subnets'][0]}")
        reply = self.ec2("", "Action=RunInstances", "MinCount=1", "MaxCount=1", *fields)
        return re.search(r"<instanceId>(.*?)<", reply)[1]

    def off_at(self, instance):
        """Wait until its power is off, and return when that was."""
        until((off := self.folder / instance / "off").exists)
        return off.stat().st_mtime

    def ended_itself(self, instance):
        call = ("", "Action=DescribeInstances", f"InstanceId.1={instance}")
        return "Client.InstanceInitiatedShutdown" in self.ec2(*call)

    def console(self, instance):
        return (self.folder / instance / "console").read_text(errors="replace")

    def _cloud(self):
        return json.loads(
            until(lambda: self.aws.router.run(f"cat {self.folder}/cloud.json").stdout)
        )

    def _start_ec2(self):
        self.aws.connect(self.aws.router, "ec2", EC2_ADDRESS)
        self.aws.router.sh(
            "ip route flush default; echo 1 >/proc/sys/net/ipv4/ip_forward; nft -f -",
            _security_group(),
        )
        python = shlex.join([sys.executable, "-m", "tests.machines.ec2", str(self.folder)])
        self.aws.router.start(f"env -C {Path.cwd()} AWS_EC2_METADATA_DISABLED=true {python}")

    def _make_user(self):
        *_, add_user, make_folder = from_the_manual("install.md", "python3 -m venv").splitlines()
        self.campus.sh(f"{add_user}; {make_folder}")
        for user in ("root", "gridburst"):
            self.campus.sh("mkdir .aws; cat >.aws/credentials", DUMMY_KEYS, user)

    def _configure_vpn(self):
        _, configure, *steps = from_the_manual("network.md", "apt install").splitlines()
        ours = f"vpn.json --campus {CAMPUS} --vpc {VPC} --source {layout.MASTER_ADDRESS}"
        configure = re.sub(r"vpn-\w+ --campus \S+ --vpc \S+", ours, configure)
        self.campus.sh("\n".join(["cat >vpn.json", configure, *steps]), connection.JSON)

    def _write_settings(self):
        cloud = self._cloud()
        outputs = stack.described_with(cloud)
        init = from_the_manual("install.md", "gridburst init")
        written = f"cd /upload; IMAGE={cloud['image']}; cat >stack.json\n{init}"
        self.campus.sh(written, outputs)
        table = merged(tomllib.loads(self.campus.sh("cat /upload/gridburst.toml")), SETTINGS)
        table["pool"][0] |= POOL
        self.campus.sh("cat >/upload/gridburst.toml", tomli_w.dumps(table))


def _security_group():
    """Let between the campus and nodes only what the stack's security group always does."""
    (group,) = stack.resources("EC2::SecurityGroup")
    inward, outward = (
        ", ".join(str(rule["FromPort"]) for rule in stack.filled(group["Properties"][way]))
        for way in ("SecurityGroupIngress", "SecurityGroupEgress")
    )
    return f"""
    table ip security_group {{
      chain forward {{
        type filter hook forward priority 0; policy drop
        ct state established,related accept
        iifname "tunnel*" tcp dport {{ {inward} }} accept
        oifname "tunnel*" tcp dport {{ {outward} }} accept
      }}
    }}
    """
