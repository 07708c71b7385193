"""The daemon here is a shell script, and the clock is the test's."""

import os
import shutil
import subprocess
import sys

import pytest

from gridburst_agents.node import execd as module
from gridburst_agents.node.execd import Execd
from gridburst_agents.node.slots import Slots
from tests.e2e.sandbox import until


class Clock:
    now = 0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def execd(programs, tmp_path, clock):
    programs("sge_execd", "exit 3")
    execd = Execd({"SGE_ROOT": str(tmp_path)}, clock)
    yield execd
    execd.stop()


def seconds_until_restart(execd, clock, starts):
    """Let the daemon end, and then pass time until it has been started again."""
    until(lambda: not execd.running)
    before, began = starts.read_text(), clock.now
    execd.keep_running()
    while not execd.running and starts.read_text() == before:
        clock.now += 1
        execd.keep_running()
    return clock.now - began


def test_a_daemon_that_keeps_ending_is_restarted_ever_later_and_is_a_fault(
    execd, programs, clock, tmp_path
):
    starts = tmp_path / "starts"
    programs("sge_execd", f"echo >>{starts}; exit 3")
    execd.start({})
    assert [seconds_until_restart(execd, clock, starts) for _ in range(4)] == [1, 2, 4, 8]
    assert execd.fault is None
    assert [seconds_until_restart(execd, clock, starts) for _ in range(4)] == [16, 32, 60, 60]
    assert execd.fault == "its sge_execd ended 8 times in a row, last with status 3"

    until(lambda: not execd.running)
    programs("sge_execd", f"echo >>{starts}; cd {tmp_path}; exec sleep 600")
    seconds_until_restart(execd, clock, starts)
    assert until(execd.spool) == tmp_path
    clock.now += module.STEADY_SECONDS
    execd.keep_running()
    assert execd.fault is None
    execd.stop()
    assert seconds_until_restart(execd, clock, starts) == 1


def test_a_restart_that_hangs_counts_as_an_end(execd, programs, clock, tmp_path):
    programs("sge_execd", f"cd {tmp_path}; exec sleep 600")
    execd.start({})
    until(execd.spool)
    execd.stop()
    programs("sge_execd", "exec sleep 600")
    while not execd.fault:
        assert clock.now < 900
        clock.now += 1
        execd.keep_running()
    assert execd.fault.endswith("it had not started in 120 s")


def test_the_daemon_does_not_inherit_the_agents_oom_score(programs, tmp_path):
    """The score is a high one, since a low one takes a capability that tests may lack."""
    programs("sge_execd", "cat /proc/self/oom_score_adj")
    agent = f"from {module.__name__} import Execd; Execd({{'SGE_ROOT': '{tmp_path}'}}).start({{}})"
    command = ["choom", "-n", "900", "--", sys.executable, "-c", agent]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "0\n"


@pytest.fixture
def slots(tmp_path):
    return Slots(lambda: tmp_path)


def spool_job(spool, name, host_slots=None):
    """As sge_execd leaves it. Slave slots get a folder and no config."""
    folder = spool / "active_jobs" / name
    folder.mkdir(parents=True)
    if host_slots:
        (folder / "config").write_text(f"pe_slots=64\nhost_slots={host_slots}\n")
    return folder


@pytest.mark.parametrize("host_slots", [2, None])
def test_a_count_that_the_spool_explains_ends_with_its_job(slots, tmp_path, host_slots):
    job = spool_job(tmp_path, "1.1", host_slots)
    slots.hear(2, counted_at=100)
    assert slots.held
    shutil.rmtree(job)
    slots.hear(2, counted_at=100)
    assert not slots.held


def test_slots_that_the_spool_does_not_show_are_held_until_the_service_says_otherwise(
    slots, tmp_path
):
    job = spool_job(tmp_path, "1.1", host_slots=1)
    slots.hear(2, counted_at=100)
    shutil.rmtree(job)
    slots.hear(None, counted_at=160)
    assert slots.held
    slots.hear(0, counted_at=220)
    assert not slots.held


def test_a_job_that_lands_after_a_count_does_not_explain_it(slots, tmp_path):
    slots.hear(1, counted_at=100)
    job = spool_job(tmp_path, "2.1", host_slots=1)
    slots.hear(1, counted_at=100)
    shutil.rmtree(job)
    assert slots.held


def test_a_spool_that_hangs_is_not_waited_for_nor_taken_for_empty(slots, tmp_path):
    config = spool_job(tmp_path, "1.1") / "config"
    os.mkfifo(config)
    try:
        assert slots.held and slots.held
    finally:
        config.write_text("")
