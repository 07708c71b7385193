"""Build the disks of the virtual machines: the node image, and a campus host's."""

import shutil
from pathlib import Path
from typing import NamedTuple

from gridburst.sandbox import layout
from tests.deploy.connection import GATEWAY_ADDRESS
from tests.e2e.vpn import ROUTER_IN_VPC
from tests.machines.roots import bootstrap, build_wheels, run, within

EC2_ADDRESS = "203.0.113.200"
METADATA_URL = f"http://{ROUTER_IN_VPC}:{layout.EC2_PORT}"
SUBNETS = " ".join(map(str, layout.SUBNETS))
SPARE_MIB = 500  # little, so that a job soon fills it
SITE_SETUP = "useradd --uid 1000 --no-create-home librarian; echo from the site >/opt/greeting"

_INSTALL = "DEBIAN_FRONTEND=noninteractive apt-get -q install --yes --no-install-recommends"
_OFFLINE = "cd /upload; export PIP_NO_INDEX=1 PIP_FIND_LINKS=wheels"

_BOOTABLE = f"""
printf '#!/bin/sh\\nexit 101\\n' >/usr/sbin/policy-rc.d; chmod 755 /usr/sbin/policy-rc.d
echo force-unsafe-io >/etc/dpkg/dpkg.cfg.d/quick
{_INSTALL} linux-image-cloud-$(dpkg --print-architecture) zstd systemd-sysv udev dbus kmod \\
    iproute2 ifupdown isc-dhcp-client procps
echo '/dev/vda / ext4 defaults 0 0' >/etc/fstab
"""
# What Debian's own cloud image has once Packer has logged in.
_LOGGED_IN = """
useradd --uid 1000 --create-home admin
mkdir -p /home/admin/.ssh /etc/ssh /etc/sudoers.d
touch /home/admin/.ssh/authorized_keys /etc/ssh/ssh_host_ed25519_key
touch /etc/sudoers.d/90-cloud-init-users
"""
# The only difference from the image as shipped: where it finds the metadata service.
_OUR_METADATA = {
    "etc/cloud/cloud.cfg.d/99-metadata.cfg": (
        f"datasource_list: [Ec2]\ndatasource: {{Ec2: {{metadata_urls: ['{METADATA_URL}']}}}}\n"
    ),
    "etc/systemd/system/gridburst-node.service.d/metadata.conf": (
        f"[Service]\nEnvironment=GRIDBURST_METADATA_URL={METADATA_URL}\n"
    ),
}

_OUR_AWS = (
    "AWS_EC2_METADATA_DISABLED=true",
    f"AWS_ENDPOINT_URL=http://{EC2_ADDRESS}:{layout.EC2_PORT}",
)
_CAMPUS_FILES = {
    "etc/hostname": f"{layout.MASTER}\n",
    "etc/hosts": f"127.0.0.1 localhost\n{layout.MASTER_ADDRESS} {layout.MASTER}\n",
    "etc/network/interfaces.d/campus": (
        f"auto eth0\niface eth0 inet static\n address {GATEWAY_ADDRESS}/24\n"
        f" up ip address add {layout.MASTER_ADDRESS}/32 dev lo\n"
    ),
    "etc/environment": "".join(f"{each}\n" for each in _OUR_AWS),
    "etc/systemd/system.conf.d/aws.conf": f"[Manager]\nDefaultEnvironment={' '.join(_OUR_AWS)}\n",
}
_CAMPUS = f"""
hostname {layout.MASTER}
debconf-set-selections <<END
gridengine-common shared/gridengineconfig boolean true
gridengine-common shared/gridenginemaster string {layout.MASTER}
END
{_INSTALL} gridengine-master gridengine-exec gridengine-client gridengine-drmaa1.0 \\
    nfs-kernel-server sudo cron curl python3-venv qemu-guest-agent \\
    charon-systemd libstrongswan-standard-plugins frr nftables
{_OFFLINE}
python3 -m venv /opt/gridburst && /opt/gridburst/bin/pip install --quiet "$(ls *.whl)[survey,train]"
"""


class Disk(NamedTuple):
    root: Path  # the folder that it was made from, which has its kernel
    file: Path


def gather(upload):
    """Gather the files that Packer would upload, and those that an admin copies from a checkout."""
    shutil.copytree("ami", upload)
    shutil.copytree("deploy", upload / "deploy")
    shutil.copy("requirements.txt", upload)
    (upload / "site/hosts").write_text(f"{layout.MASTER_ADDRESS} {layout.MASTER}")
    (upload / "site/setup.sh").write_text(SITE_SETUP)
    build_wheels(upload, "survey,train")
    return upload


def bootable(root, upload, release="bookworm"):
    bootstrap(root, release)
    within(root, _BOOTABLE)
    run("cp", "--recursive", "--link", upload, root / "upload")
    return root


def node_disk(base, root):
    run("cp", "--archive", base, root)
    provision = "EXTRAS=survey,train ./provision.sh *.whl requirements.txt site"
    within(root, f"{_LOGGED_IN}{_OFFLINE}; SUBNETS='{SUBNETS}' {provision}")
    _write(root, _OUR_METADATA)
    return _disk(root)


def own_node_disk(root):
    """Make a site's own image, by the one step that the manual gives."""
    needs = "cloud-init nfs-common gridengine-exec"
    within(root, f"{_INSTALL} {needs}; systemctl mask gridengine-exec.service exim4.service")
    within(root, f"cd /upload; SUBNETS='{SUBNETS}' ./install-agent.sh *.whl site/hosts")
    _write(root, _OUR_METADATA)
    return _disk(root)


def campus_disk(base, root):
    run("cp", "--archive", base, root)
    _write(root, _CAMPUS_FILES)
    within(root, _CAMPUS)
    return _disk(root)


def _write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def _disk(root):
    (root / "etc/resolv.conf").write_text("")
    (root / "usr/sbin/policy-rc.d").unlink(missing_ok=True)
    file = root.with_suffix(".disk")
    mib = int(run("du", "-sm", root).split()[0]) + SPARE_MIB
    run("mke2fs", "-q", "-t", "ext4", "-d", root, file, f"{mib}M")
    return Disk(root, file)
