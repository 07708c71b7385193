"""The page on containers, followed with the shipped Dockerfile and Compose file."""

import re
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from tests.e2e.sandbox import until
from tests.machines.containers import Podman, running_host

pytestmark = [pytest.mark.outside_ci, pytest.mark.timeout(3600)]

REPORT = "#!/bin/sh\n#$ -cwd -j y\nid -un; hostname\n"


@pytest.fixture(scope="module")
def podman(as_root, tmp_path_factory):
    podman = Podman(tmp_path_factory.mktemp("podman"))
    podman.build_images()
    return podman


@pytest.fixture
def host(podman, tmp_path):
    with running_host(podman, tmp_path) as host:
        yield host


def from_the_manual(page, start):
    blocks = re.findall(r"(?s)```sh\n(.*?)```", Path("docs", page).read_text())
    (block,) = (each for each in blocks if each.startswith(start))
    return block


def is_healthy(url):
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/healthz").is_success


def test_a_users_job_bursts_through_the_service_and_is_kept_in_postgresql(host):
    sandbox = host.sandbox
    *_, add_user, make_folder = from_the_manual("install.md", "python3 -m venv").splitlines()
    host.sh(f"{add_user}; {make_folder}; qconf -am gridburst; useradd --create-home ann")
    host.sh(from_the_manual("containers.md", "groupadd"))
    until(lambda: is_healthy(sandbox.url))
    said = host.sh(from_the_manual("containers.md", "docker compose run --rm gridburst doctor"))
    print(said)
    sandbox.api = sandbox.client(said.split()[-1])

    job = sandbox.submit(REPORT, workdir="/home/ann")
    assert sandbox.ended(job)["state"] == "succeeded"
