"""Start a real sandbox and drive it from a test.

This module also runs inside the sandbox, where it executes the calls that the test sends.
"""

import os
import pickle
import shlex
import subprocess
import sys
import tempfile
import time
import traceback
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import cache
from pathlib import Path

import boto3
import httpx
import tomli_w

from gridburst.config import load_settings, merged

GRID_ROOT = os.environ.get("GRID_ROOT")
"""Another Grid Engine than Debian's, on which to run these tests."""
POOL = {"name": "small", "instance_type": "c7a.large", "slots": 2, "price_per_hour": "3.60"}
SETTINGS = {
    "scaling": {"interval": "2s", "retire_margin": "15s", "boot_time": "15s", "idle_time": 0},
    "sandbox": {"local_slots": 0} | ({"grid_root": GRID_ROOT} if GRID_ROOT else {}),
    "pool": [POOL],
}
LAST_STATE = "tail -n 150 /run/gridburst/service.log; timeout 20 qstat -f -u '*' || true"


@contextmanager
def running_sandbox(folder, prefix=(), quiet=False, **settings):
    config = folder / "site.toml"
    config.write_text(tomli_w.dumps(merged(SETTINGS, settings)))
    run = [*prefix, sys.executable, "-m", "gridburst", "sandbox", "run", "--config", config, "--"]
    with subprocess.Popen(
        [*run, sys.executable, "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,  # Linux may divide the CPU by session, so give each its own share
    ) as process:
        sandbox = None
        try:
            sandbox = Sandbox(process, folder)
            yield sandbox
        finally:
            if not sandbox or sandbox.is_busy:
                process.kill()  # a call that hangs inside must not hang the teardown too
            elif not quiet:
                print(sandbox.sh(LAST_STATE))


class Sandbox:
    def __init__(self, process, folder):
        self._process, self.folder = process, folder
        self.is_busy = False  # stays true if the test's time limit interrupts a call
        self.env = self.call(_environment)
        self.url, self.token = self.env["GRIDBURST_URL"], self.env["GRIDBURST_TOKEN"]
        self.api = self.client(self.token)

    def client(self, token):
        headers = {"Authorization": f"Bearer {token}"}
        # The service closes a connection after 5 idle seconds, which would race with its reuse.
        limits = httpx.Limits(keepalive_expiry=1)
        return httpx.Client(
            base_url=f"{self.url}/api/v1", headers=headers, timeout=60, limits=limits
        )

    def call(self, function, *arguments):
        """Run a module-level function inside the sandbox, and return its value."""
        assert not self.is_busy, "an earlier call in this sandbox never returned"
        self.is_busy = True
        pickle.dump((function, arguments), self._process.stdin)
        self._process.stdin.flush()
        failure, value = pickle.load(self._process.stdout)
        self.is_busy = False
        assert not failure, failure
        return value

    def run(self, command, stdin=""):
        return self.call(_shell, command, stdin, self.folder)

    def sh(self, command, stdin=""):
        done = self.run(command, stdin)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def qsub(self, script, options="", times=1):
        return [int(self.sh(f"qsub -terse -cwd -j y {options}", script)) for _ in range(times)]

    def submit(self, script, api=None, **fields):
        body = {"script": script, "workdir": str(self.folder)} | fields
        response = (api or self.api).post("/jobs", json=body)
        assert response.is_success, response.text
        return response.json()["id"]

    def get(self, path):
        return self.api.get(path).raise_for_status().json()

    def job(self, job):
        return self.get(f"/jobs/{job}")

    def ended(self, job):
        return until(lambda: (found := self.job(job))["finished_at"] and found)

    def nodes(self, query=""):
        return self.get(f"/nodes{query}")["items"]

    def money(self):
        budget = self.get("/budget")
        return {name: Decimal(budget[name]) for name in ("cap", "approved", "spent", "reserved")}

    def running(self):
        return len(self.sh("qstat -s r -u '*' | grep ' r ' || true").splitlines())

    def instances(self, *states):
        found = self.call(_instances)
        return [each for each in found if not states or each["State"]["Name"] in states]

    def sabotage(self, path, **faults):
        self.call(_post_to_ec2, f"/sandbox/{path}", faults)

    def lose_power(self, instance):
        """End an instance as a real one ends, with no connection closed.

        qmaster then takes a minute to accept another node of its name.
        """
        for mishap in ("cut", "crash"):
            self.sabotage(f"instances/{instance}/{mishap}")

    def is_clean(self):
        hosts = self.sh("qconf -sel; qconf -shgrp @gridburst.small")
        return not (self.nodes() or self.instances("pending", "running") or "ip-" in hosts)

    def kill_service(self):
        self.sh("kill -9 $GRIDBURST_PID")

    def start_service(self, prefix="", options=""):
        serve = f"{prefix} gridburst serve {options}"
        self.sh(f"setsid -f {serve} >>/run/gridburst/service.log 2>&1 </dev/null")
        until(self._answers)  # far cheaper to repeat than the command
        until(lambda: self.run("gridburst status").returncode == 0)

    def _answers(self):
        with suppress(httpx.TransportError):
            return self.api.get("/status").is_success


def until(condition, within=120, every=0.5):
    """Poll `condition` and return its first true value. Fail after `within` seconds."""
    deadline = time.monotonic() + within
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(every)
    return value


@contextmanager
def open_to_all():
    """Make a folder that every Unix user may work in. pytest's own folders are private."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o1777)
        yield Path(folder)


def opened_up(scratch):
    """Return a command prefix under which any user can reach this Python and this checkout."""
    needed = {Path(sys.base_prefix), Path.cwd()}
    closed = {parent for path in needed for parent in path.parents if not parent.stat().st_mode & 1}
    lines = []
    for number, folder in enumerate(sorted(closed)):
        kept = scratch / f"kept{number}"
        kept.mkdir()
        lines += [["mount", "--rbind", folder, kept], ["mount", "-t", "tmpfs", "tmpfs", folder]]
        for path in (path for path in needed if folder in path.parents):
            lines += [
                ["mkdir", "-p", path],
                ["mount", "--bind", kept / path.relative_to(folder), path],
            ]
        lines.append(["umount", "--lazy", kept])
    script = "".join(shlex.join(map(str, line)) + "\n" for line in lines) + 'exec "$@"'
    return ["unshare", "--mount", "sh", "-ec", script, "sh"]


def settings_inside():
    return load_settings(Path(os.environ["GRIDBURST_CONFIG"]))


def _environment():
    return dict(os.environ)


def _shell(command, stdin, folder):
    return subprocess.run(
        ["bash", "-c", command], input=stdin, cwd=folder, capture_output=True, text=True
    )


@cache
def _ec2():
    return boto3.client("ec2")


def _instances():
    reservations = _ec2().describe_instances()["Reservations"]
    return [instance for each in reservations for instance in each["Instances"]]


def _post_to_ec2(path, body):
    httpx.post(os.environ["AWS_ENDPOINT_URL"] + path, json=body).raise_for_status()


def _serve_calls():
    while sys.stdin.buffer.peek():
        function, arguments = pickle.load(sys.stdin.buffer)
        try:
            reply = None, function(*arguments)
        except Exception:
            reply = traceback.format_exc(), None
        pickle.dump(reply, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve_calls()
