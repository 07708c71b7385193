"""No test here can reach a real power switch: the agent's PATH holds only stand-ins."""

import json
import logging
import socket
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import pytest

from gridburst.autoscaler import enrolment
from gridburst.common.settings import Scaling
from gridburst_agents.node import power
from gridburst_agents.node.power import Step, Switch, flush_seconds, set_watchdog


def test_the_flush_leaves_most_of_any_shutdown_margin():
    for retire_margin in range(3, 1000):
        margin = Scaling(retire_margin=retire_margin).shutdown_seconds
        assert 0 < flush_seconds(margin) <= margin / 4


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_no_step_waits_for_another_or_needs_a_new_thread(monkeypatch):
    stuck, off = threading.Event(), threading.Event()
    switch = Switch([Step(0, stuck.wait), Step(0, lambda: 1 / 0), Step(0.2, off.set)])
    monkeypatch.delattr(threading.Thread, "start")
    began = time.monotonic()
    switch.turn_off("it is a test")
    assert off.wait(10)
    assert time.monotonic() - began >= 0.2
    monkeypatch.undo()
    stuck.set()


def test_a_stuck_log_does_not_keep_the_power_on(monkeypatch):
    off, was_off = threading.Event(), []
    monkeypatch.setattr(logging.Logger, "warning", lambda *_: was_off.append(off.wait(10)))
    Switch([Step(0, off.set)]).turn_off("it is a test")
    assert was_off == [True]


def test_the_kernels_way_flushes_then_cuts_the_power_twice_then_resets(monkeypatch):
    done = []
    libc = SimpleNamespace(mlockall=lambda _: done.append("lock"), reboot=done.append)
    fakes = {
        "ctypes": SimpleNamespace(CDLL=lambda _: libc),
        "os": SimpleNamespace(
            environ={"GRIDBURST_POWER_OFF": "kernel"}, sync=lambda: done.append("sync")
        ),
        "Path": lambda name: SimpleNamespace(write_text=lambda key: done.append((name, key))),
        "subprocess": None,
    }
    for name, fake in fakes.items():
        monkeypatch.setattr(power, name, fake)
    steps = power.steps_off(shutdown_seconds=1)
    for step in steps:
        step.act()
    sysrq = "/proc/sysrq-trigger"
    assert done == ["lock", "sync", 0x4321FEDC, (sysrq, "o"), (sysrq, "b")]
    assert [step.after_seconds for step in steps[-4:]] == [0, 0.25, 0.5, 30.25]


@pytest.fixture
def systemd(tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(str(tmp_path / "notify"))
        listener.settimeout(30)
        yield listener


def test_a_systemd_that_does_not_read_holds_nothing_up(systemd, monkeypatch):
    monkeypatch.setenv("NOTIFY_SOCKET", systemd.getsockname())
    for _ in range(2000):
        set_watchdog(0)
    assert systemd.recv(100) == b"WATCHDOG_USEC=1"


@pytest.fixture
def start_agent(programs, tmp_path, systemd):
    """The real agent, whose service takes its calls and never answers. `sync` never returns."""
    until_the_agent_ends = "while kill -0 $PPID 2>/dev/null; do /bin/sleep 0.1; done"
    folder = programs("sync", f": >{tmp_path}/flushing; {until_the_agent_ends}")
    agents = []

    def start(lease_seconds, **options):
        now = int(time.time())
        brief = {
            "node": "n-1",
            "service": f"https://127.0.0.1:{service.getsockname()[1]}",
            "certificate": enrolment._self_signed()[1],
            "token": "token",
            "launched_at": now,
            "lease_until": now + lease_seconds,
            "shutdown_seconds": 4,
            "closing_seconds": 0,
            "heartbeat_seconds": 1,
            "patience_seconds": 600,
            "spot": False,
            "slots": 2,
            "mounts": [],
            "users": {},
            "cell": {},
        }
        (tmp_path / "brief").write_text(json.dumps(brief))
        with (tmp_path / "brief").open() as stdin:
            agent = subprocess.Popen(
                [sys.executable, "-c", "from gridburst_agents.node.main import main; main()"],
                env={
                    "PATH": str(folder),
                    "NOTIFY_SOCKET": systemd.getsockname(),
                    "GRIDBURST_METADATA_URL": "http://127.0.0.1:9",
                },
                stdin=stdin,
                **options,
            )
        agents.append(agent)
        return agent

    with socket.create_server(("127.0.0.1", 0)) as service:
        yield start
    for agent in agents:
        agent.kill()
        agent.wait()


def test_the_lease_ends_the_node_though_the_flush_the_log_and_the_service_hang(
    start_agent, programs, full_pipe, tmp_path
):
    programs("poweroff", f'echo "$@" >{tmp_path}/off')
    start_agent(lease_seconds=5, stderr=full_pipe).wait(30)
    assert (tmp_path / "flushing").exists()
    assert (tmp_path / "off").read_text() == "--force --no-sync\n"


def test_with_no_poweroff_the_agent_says_why_and_leaves_it_to_its_supervisor(start_agent):
    agent = start_agent(lease_seconds=0, stderr=subprocess.PIPE)
    assert agent.wait(30) == 1  # first, since `sync` holds the pipe until the agent is reaped
    assert b"powering off: the lease has ended" in agent.communicate(timeout=30)[1]


def test_systemd_is_told_when_the_lease_ends(start_agent, systemd):
    start_agent(lease_seconds=1000)
    name, microseconds = systemd.recv(100).split(b"=")
    assert name == b"WATCHDOG_USEC"
    assert 960 < int(microseconds) / 1e6 <= 1000 - 4 + flush_seconds(4)
