"""Install the agent over this machine's own system, in namespaces that keep the changes."""

import zipfile
from pathlib import Path

import pytest

from tests.deploy.test_files import run

OVERLAY = """
for folder in etc usr; do
  mkdir -p $1/$folder $1/work-$folder
  mount -t overlay -o lowerdir=/$folder,upperdir=$1/$folder,workdir=$1/work-$folder x /$folder
done
mount -t tmpfs tmpfs /run
"""


@pytest.fixture
def install(tmp_path, as_root):
    with zipfile.ZipFile(tmp_path / "wheel", "w") as wheel:
        for file in Path("agents").rglob("*.py"):
            wheel.write(file, file.relative_to("agents"))
    (tmp_path / "hosts").write_bytes(b"10.1.0.1 master.example.org master\r\n")
    (tmp_path / "changes").mkdir()
    start = f'mount -t tmpfs tmpfs $1; {OVERLAY} echo "10.9.9.9 licences" >$1/hosts\n'
    start += "mount --bind $1/hosts /etc/hosts\n"
    start += f"add() {{ SUBNETS=$1 ami/install-agent.sh {tmp_path}/wheel {tmp_path}/hosts; }}\n"
    apart = ("unshare", "--net", "--mount", "bash", "-ec")
    return lambda script: run(*apart, start + script, "bash", tmp_path / "changes")


def test_the_agent_starts_on_the_systems_python_and_a_second_run_replaces_the_first(install):
    said = install("""
        { add 10.200.0.0/24; add 10.201.0.0/24; } 2>/dev/null
        getent hosts master licences ip-10-201-0-7; grep -c ip-10-200 /etc/hosts || true
        systemctl is-enabled gridburst-watchdog.timer
        /usr/local/bin/gridburst-node --help 2>&1 || true
    """)
    *facts, refusal = (" ".join(line.split()) for line in said.splitlines())
    names = ["10.1.0.1 master.example.org master", "10.9.9.9 licences", "10.201.0.7 ip-10-201-0-7"]
    assert facts == [*names, "0", "enabled"]
    assert "is started by a cloud node's user data" in refusal


def test_a_wrong_subnet_is_named_and_changes_nothing(install):
    said = install("add 10.200.0.1/24 2>&1 || cat /etc/hosts")
    assert said == "SUBNETS: 10.200.0.1/24 has host bits set.\n10.9.9.9 licences\n"
