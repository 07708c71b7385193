import json
import subprocess
from ipaddress import IPv4Network
from pathlib import Path
from types import SimpleNamespace

import pytest

from gridburst.common.errors import Invalid
from gridburst.setup.exports import is_exported
from gridburst.setup.first_settings import OUTPUTS, mount_of, read_outputs

LISTED = [{"OutputKey": name, "OutputValue": name.lower()} for name in OUTPUTS]
TABLE = "/home\t10.200.0.0/23(rw,sync)\n/data\tlab1(rw)\n/opt/sge\t*(ro)\n"


@pytest.mark.parametrize("saved", [{"Stacks": [{"Outputs": LISTED}]}, {"Outputs": LISTED}, LISTED])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_stacks_outputs_are_read_however_they_were_saved(tmp_path, saved, encoding):
    (tmp_path / "stack").write_text(json.dumps(saved), encoding)
    assert read_outputs(tmp_path / "stack")["Subnets"] == "subnets"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(LISTED[1:]), "no output Cluster"),
        (json.dumps({"Stacks": [{"Outputs": LISTED}] * 2}), "one finished stack"),
        ("OUTPUTS\tCluster\tgridburst", "--output json"),
        ("[" * 100_000, "not the JSON"),
        (" " * 2**21, "1 MiB"),
    ],
    ids=range(5),
)
def test_anything_else_is_refused_with_the_cause(tmp_path, text, message):
    (tmp_path / "stack").write_text(text)
    with pytest.raises(Invalid, match=message):
        read_outputs(tmp_path / "stack")


def test_a_folder_must_be_exported_to_the_whole_subnet():
    subnet = IPv4Network("10.200.1.0/24")
    folders = ("/home/ann", "/opt/sge/default", "/data", "/homer")
    assert [is_exported(TABLE, folder, subnet) for folder in folders] == [True, True, False, False]
    assert not is_exported(TABLE, "/home", IPv4Network("10.200.0.0/22"))


@pytest.mark.parametrize(
    ("kind", "written"),
    [
        ("nfs4", {}),
        ("nfs", {"type": "nfs", "options": "vers=3,proto=tcp,nolock,hard,nosuid,nodev"}),
    ],
)
def test_a_mount_is_written_with_the_version_that_this_host_uses(monkeypatch, kind, written):
    listed = json.dumps({"filesystems": [{"target": "/", "source": "files:/x", "fstype": kind}]})
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: SimpleNamespace(stdout=listed))
    assert mount_of(Path("/home"), "here") == {"path": "/home", "source": "files:/x/home"} | written
