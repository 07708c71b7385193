"""The page on containers, followed with the shipped Dockerfile and Compose file."""

import re
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from tests.e2e.sandbox import until
from tests.machines.containers import Podman, running_host
from tests.machines.manual import from_the_manual

pytestmark = pytest.mark.outside_ci

GRIDBURST = "docker compose run --rm --no-deps gridburst"


@pytest.fixture(scope="module")
def podman(workshop):
    (folder := workshop / "podman").mkdir()
    podman = Podman(folder)
    podman.build_images()
    return podman


@pytest.fixture
def host(podman, tmp_path):
    with running_host(podman, tmp_path) as host:
        yield host


@pytest.fixture
def site(host):
    """The service under Compose, on a host that has been through the first steps of installing."""
    *_, add_user, make_folder = from_the_manual("install.md", "python3 -m venv").splitlines()
    host.sh(f"ln -sT {sys.prefix} /opt/gridburst; {add_user}; {make_folder}")
    host.sh("qconf -am gridburst; useradd --create-home ann")
    host.follow("groupadd")
    until(lambda: is_healthy(host.sandbox))
    return host.sandbox


def is_healthy(site):
    with suppress(httpx.TransportError):
        return httpx.get(f"{site.url}/healthz").is_success


def test_a_users_job_bursts_through_the_service_and_is_kept_in_postgresql(host, site):
    *doctor, token = host.follow(f"{GRIDBURST} doctor").splitlines()
    assert {line.split()[0] for line in doctor} == {"ok"}
    site.api = site.client(token)
    job = site.submit("#$ -N census\necho $(id -un; hostname)", workdir="/home/ann")
    assert site.ended(job)["state"] == "succeeded"
    assert site.api.get(f"/jobs/{job}/output").text.startswith("ann ip-")
    until(site.is_clean)
    money = site.money()

    host.sh("docker compose down; docker compose up --detach")
    until(lambda: is_healthy(site))
    assert site.job(job)["state"] == "succeeded"
    assert site.money()["spent"] == money["spent"] > 0
    host.follow("docker compose exec")
    assert "census" in host.sh("cat gridburst.sql")
    assert not host.sh("find /var/lib/gridburst -name '*.db'")
    refused = host.run(f"POSTGRES_PASSWORD=wrong {GRIDBURST} token list")
    assert "password authentication failed" in refused.stderr


def test_after_a_restart_a_new_users_survey_makes_its_own_folder(host, site):
    host.sh("useradd --create-home --groups gridburst-users bob")
    host.sh("cat >/home/bob/posts.csv", Path("examples/posts.csv").read_text())
    host.follow("docker compose restart")
    until(lambda: is_healthy(site))
    site.api = site.client(host.sh(f"{GRIDBURST} token create bob"))
    grid = tomllib.loads(Path("examples/grid.toml").read_text())
    grid |= {"features": ["char1-3"], "classifier": ["logistic"], "c": [1]}
    columns = {"data": "/home/bob/posts.csv", "text": "text", "label": "label"}
    sent = site.api.post("/surveys", json=columns | {"out": "/home/bob/new/survey", "grid": grid})
    assert sent.is_success, sent.text

    survey = f"/surveys/{sent.json()['id']}"
    until(lambda: site.get(survey)["state"] != "active", within=600)
    assert site.get(survey)["state"] == "succeeded"
    assert host.sh("stat -c %U /home/bob/new/survey") == "bob"


def test_postgresql_does_not_start_without_a_password(host):
    done = host.run("timeout 60 bash -c 'docker compose run --rm database'")
    assert "POSTGRES_PASSWORD: parameter null or not set" in done.stderr
    assert not host.sh("podman ps --quiet")


def test_the_sandbox_bursts_a_job_and_opens_its_api_to_the_host(host):
    def shown(pattern):
        return until(lambda: re.findall(pattern, host.sh("cat screen")), within=300)

    start = from_the_manual("containers.md", "docker compose run --rm --service-ports")
    host.sh(f"mkfifo keys; SHELL=bash setsid -f script -qefc '{start}' /dev/null <>keys &>screen")
    shown("The sandbox is up")
    host.sh("cat >keys", from_the_manual("containers.md", "echo $GRIDBURST_TOKEN"))
    (token,) = shown(r"gb_[\w-]+")
    host.sh("cat >keys", "while qstat | grep -q hello; do sleep 1; done; cat /tmp/hello.o*\n")
    shown("Task 6 ran")
    node, *_ = shown(r"Task \d ran on (ip-[\d-]+)")
    from_the_host = f"GRIDBURST_URL=http://127.0.0.1:8642 GRIDBURST_TOKEN={token} gridburst"
    assert node in host.sh(f"{from_the_host} nodes --all")
    host.sh("echo exit >keys")
    until(lambda: not host.sh("podman ps --all --quiet"))
