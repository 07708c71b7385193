"""The image's and the service's files, each checked by the program that will read it."""

import json
import os
import re
import shutil
import socket
import ssl
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from gridburst.config import load_settings
from gridburst_agents.node.power import flush_seconds
from tests.e2e.sandbox import until

UNITS = [*Path("ami/systemd").iterdir(), Path("deploy/gridburst.service")]
INSTALLED = "/opt/gridburst/bin|/usr/libexec/gridburst"
NO_AWS = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:1",
    "CHECKPOINT_DISABLE": "1",
}
OFFLINE = ("unshare", "--user", "--map-root-user", "--net")
# From systemd.exec(5): with User=, each of these turns on NoNewPrivileges.
BREAKS_SUDO = (
    "NoNewPrivileges|DynamicUser|LockPersonality|MemoryDenyWriteExecute|PrivateDevices|"
    "ProtectClock|ProtectHostname|ProtectKernel|Restrict|SystemCall"
)


def program(name, target="tools"):
    """Find a program, or fail with the make target that installs it."""
    found = shutil.which(name, path=f"{sys.prefix}/conda/bin:{os.environ['PATH']}:/usr/sbin")
    return found or pytest.fail(f"run `make {target}` to install {name}")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_the_shell_scripts_pass_shellcheck():
    run(program("shellcheck"), "ami/gridburst-node", *Path("ami").rglob("*.sh"))


def test_systemd_finds_nothing_to_say_about_the_units(tmp_path):
    for unit in UNITS:  # it also looks for the programs, which here are in this environment
        text = re.sub(INSTALLED, str(Path(sys.executable).parent), unit.read_text())
        (tmp_path / unit.name).write_text(text)
    said = run(program("systemd-analyze"), "verify", *tmp_path.iterdir())
    assert "gridburst" not in said


def unit_settings(name):
    text = Path("ami/systemd", f"gridburst-{name}.service").read_text().replace("\\\n", "")
    return dict(re.findall(r"(?m)^(\w+)=(.*)", text))


@pytest.mark.parametrize("name", ["node", "watchdog"])
def test_however_a_unit_ends_it_powers_off_by_the_way_that_waits_for_no_sync(name):
    unit = unit_settings(name)
    assert unit["OnSuccess"] == unit["OnFailure"] == "gridburst-poweroff.service"
    assert "/bin/false" in (unit["ExecStart"], unit.get("ExecStopPost"))  # for an older systemd
    assert not {"SuccessAction", "FailureAction"} & unit.keys()


def test_the_power_off_unit_pauses_only_for_the_shortest_flush_before_it_cuts_the_power():
    unit = unit_settings("poweroff")
    before, after = unit["ExecStart"].split("echo o >/proc/sysrq-trigger")
    assert "sync" not in before
    assert sum(map(float, re.findall(r"sleep ([\d.]+)", before))) == flush_seconds(1)
    assert "poweroff --force --no-sync &" in after
    assert (unit["DefaultDependencies"], unit["StandardOutput"]) == ("no", "null")


def test_the_watchdog_looks_for_the_folder_that_lives_as_long_as_the_agent():
    folder = unit_settings("node")["RuntimeDirectory"]
    assert unit_settings("watchdog")["ConditionPathExists"] == f"!/run/{folder}"


def test_the_agents_unit_keeps_the_oom_killer_off_it():
    assert unit_settings("node")["OOMScoreAdjust"] == "-1000"


def test_the_services_unit_leaves_sudo_working():
    assert not re.findall(f"(?m)^(?:{BREAKS_SUDO}).*", Path("deploy/gridburst.service").read_text())


def test_visudo_accepts_the_rule():
    run(program("visudo"), "--check", "--strict", "--file", "deploy/sudoers")


@pytest.mark.parametrize("file", ["gridburst.service", "crontab"])
def test_the_service_is_started_by_the_interpreter_that_sudos_rule_names(file):
    (allowed,) = re.findall(r"(/\S+) -I -X", Path("deploy/sudoers").read_text())
    ((python, *arguments),) = re.findall(
        r"(/\S+) (-I) (-m) (gridburst) (\w+)", Path("deploy", file).read_text()
    )
    assert python == allowed
    run(sys.executable, *arguments, "--help")


def compose(*options, **variables):
    command = (program("docker-compose", "conda-tools"), *options, "config", "--format=json")
    return json.loads(run(*OFFLINE, *command, env={"PATH": os.defpath} | variables))["services"]


@pytest.mark.slow
def test_compose_gives_the_service_a_database_with_no_default_password(monkeypatch):
    assert compose()["database"]["environment"]["POSTGRES_PASSWORD"] == ""
    services = compose(POSTGRES_PASSWORD="p@ss/word")
    assert set(services) == {"gridburst", "database"}
    variables = services["gridburst"]["environment"]
    assert variables["PGPASSWORD"] == services["database"]["environment"]["POSTGRES_PASSWORD"]
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    (port,) = services["database"]["ports"]
    assert f"@{port['host_ip']}:{port['published']}/" in load_settings(None).service.database


@pytest.mark.slow
def test_composes_sandbox_needs_no_password_and_opens_its_dashboard_to_this_machine_only():
    sandbox = compose("--profile=sandbox")["sandbox"]
    (port,) = sandbox["ports"]
    assert port["host_ip"] == "127.0.0.1"
    dockerfile = Path(sandbox["build"]["dockerfile"]).read_text()
    assert f" AS {sandbox['build']['target']}\n" in dockerfile
    assert f"GRIDBURST_SERVICE__LISTEN=0.0.0.0:{port['target']} " in dockerfile


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["amd64", "arm64"])
def test_packer_validates_the_template(tmp_path, architecture):
    """Packer 1.9 has the Amazon plugin built in, so this leaves out the file that fetches it."""
    packer = (*OFFLINE, program("packer", "conda-tools"))
    environment = NO_AWS | {"PATH": os.defpath, "HOME": str(tmp_path)}
    (tmp_path / "gridburst.whl").touch()
    variables = {
        "region": "us-east-1",
        "wheel": tmp_path / "gridburst.whl",
        "subnets": '["10.1.0.0/22"]',
        "site": "ami/site",
        "extras": '["survey", "train"]',
        "architecture": architecture,
    }
    given = [f"-var={name}={value}" for name, value in variables.items()]
    run(*packer, "validate", *given, "ami/node.pkr.hcl", env=environment)
    run(*packer, "fmt", "-check", "-diff", "ami", env=environment)


@pytest.mark.slow
def test_behind_the_proxy_the_log_in_cookie_is_secure(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        outer, inner = (f"127.0.0.1:{each.getsockname()[1]}" for each in (a, b))
    subject = ("-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1")
    files = ("-keyout", "key.pem", "-out", "certificate.pem")
    run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, *files, cwd=tmp_path)
    site = Path("deploy/nginx.conf").read_text().replace("/etc/gridburst/tls", str(tmp_path))
    site = site.replace("listen 443", f"listen {outer}").replace("127.0.0.1:8642", inner)
    (tmp_path / "nginx.conf").write_text(
        "daemon off; master_process off; user daemon; pid pid; events {}\n"
        f"http {{ access_log off; {site} }}"
    )
    (tmp_path / "site.toml").write_text(
        f'cloud.region = "us-east-1"\n[service]\nlisten = "{inner}"\n'
        f'node_listen = "127.0.0.1:0"\nstate_dir = "{tmp_path}"\n'
    )
    proxy = [program("nginx", "conda-tools"), "-e", "stderr", "-p", tmp_path, "-c", "nginx.conf"]
    (tmp_path / "var/tmp/nginx").mkdir(parents=True)
    serve = [sys.executable, "-m", "gridburst", "serve", "--no-autoscaler", "--config=site.toml"]
    trust = ssl.create_default_context(cafile=tmp_path / "certificate.pem")
    client = httpx.Client(transport=httpx.HTTPTransport(verify=trust, retries=5))
    with subprocess.Popen(proxy) as a, subprocess.Popen(serve, cwd=tmp_path, env=NO_AWS) as b:
        try:
            cookie = until(lambda: client.get(f"https://{outer}").headers.get("set-cookie"))
        finally:
            a.terminate()
            b.terminate()
    assert "Secure" in cookie
