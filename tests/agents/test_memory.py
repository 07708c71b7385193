import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from gridburst_agents.node.memory import JOB_SCORE, scores, set_scores
from gridburst_agents.node.processes import Process, list_processes

MEMORY = 1000
EXECD = 10
NODE_SLOTS = 8


def weights(sizes, slots, is_scored=True):
    """Return what the kernel makes of each process: its size and its score, in thousandths."""
    job = [Process(pid, 0, 1000, "job", size) for pid, size in enumerate(sizes)]
    adjusted = scores(job, slots, MEMORY, MEMORY / NODE_SLOTS)
    return [each.resident_kib + adjusted[each.pid] * is_scored for each in job]


@pytest.mark.parametrize(
    ("modest", "greedy"),
    [
        pytest.param(([300], 1), ([650], 1), id="one big process"),
        pytest.param(([300], 1), ([650], 1, False), id="too new to have a score"),
        pytest.param(([300], 1), ([65] * 10, 1), id="many small processes"),
        pytest.param(([600], 6), ([350], 1), id="beside threads in many slots"),
        pytest.param(([100] * 6, 6), ([350], 1), id="beside ranks in many slots"),
    ],
)
def test_the_greedy_job_is_killed_first(modest, greedy):
    assert min(weights(*greedy)) > max(weights(*modest))


def test_a_job_that_bursts_between_two_looks_goes_before_a_bigger_one_within_its_share():
    (steady,), seen = weights([350], slots=4), weights([8] * 6, slots=4)
    assert min(weight + 40 for weight in seen) > steady
    assert min(weights([48] * 6, slots=4, is_scored=False)) > steady > EXECD


def test_a_jobs_biggest_process_goes_before_its_shell_and_that_before_the_daemon():
    shell, program = weights([2, 950], slots=7)
    assert program > shell > EXECD


def test_a_jobs_processes_are_scored_by_its_slots_and_its_shepherd_is_not(tmp_path):
    shutil.copy("/bin/sh", tmp_path / "sge_shepherd")
    (tmp_path / "config").write_text("host_slots=2\n")
    job = "sh -c 'sleep 600 & a=$!; sleep 600 & echo $$ $a $!; wait'; exit"
    command = [tmp_path / "sge_shepherd", "-c", job]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, cwd=tmp_path, start_new_session=True
    ) as shepherd:
        try:
            pids = [shepherd.pid, *map(int, shepherd.stdout.readline().split())]
            before = oom_score(shepherd.pid)
            found = [each for each in list_processes() if each.pid in pids]
            assert all(each.resident_kib for each in found)
            set_scores([each._replace(resident_kib=200) for each in found], MEMORY, 50)
            assert list(map(oom_score, pids)) == [before, *[JOB_SCORE + 50] * 3]
        finally:
            os.killpg(shepherd.pid, signal.SIGKILL)


def oom_score(pid):
    return int(Path(f"/proc/{pid}/oom_score_adj").read_text())
