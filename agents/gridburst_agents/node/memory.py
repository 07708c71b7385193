"""Steer the OOM killer to the job that is furthest past its slots' share of the memory.

Left alone, the kernel kills the biggest process. That may be a modest job's, if the job has many
slots, or if the greedy one has many small processes. Memory within the share does not count, so
if it runs out between two looks, the kernel picks a process that has grown since the last.
"""

import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from gridburst_agents.node.processes import Process, list_processes
from gridburst_agents.node.slots import slots_of

JOB_SCORE = 20
"""Puts a job before `sge_execd`, in thousandths of the memory. More would shield a new job."""
CALM_SECONDS = 10


def steer_oom_killer(node_slots: int) -> None:
    """Keep the scores up to date for ever: every second while half of the memory is in use."""
    for second in count():
        sizes = dict(re.findall(r"(\w+): +(\d+)", Path("/proc/meminfo").read_text()))
        total, available = int(sizes["MemTotal"]), int(sizes["MemAvailable"])
        if available < total / 2 or second % CALM_SECONDS == 0:
            set_scores(list_processes(), total, total / node_slots)
        time.sleep(1)


def set_scores(processes: list[Process], total_kib: int, share_kib: float) -> None:
    for shepherd, job in _jobs(processes):
        with suppress(OSError):  # the job has just ended
            slots = slots_of(Path(f"/proc/{shepherd.pid}/cwd")) or 1
            for pid, score in scores(job, slots, total_kib, share_kib).items():
                with suppress(OSError):
                    Path(f"/proc/{pid}/oom_score_adj").write_text(str(score))


def scores(job: list[Process], slots: int, total_kib: int, share_kib: float) -> dict[int, int]:
    """Scale a job's processes, so that the biggest weighs the job's excess for each slot."""
    sizes = [process.resident_kib for process in job]
    scale = max(sum(sizes) / slots - share_kib, 0) / max([*sizes, 1])
    return {
        each.pid: min(JOB_SCORE + round((scale - 1) * each.resident_kib * 1000 / total_kib), 1000)
        for each in job
    }


def _jobs(processes: Iterable[Process]) -> Iterator[tuple[Process, list[Process]]]:
    children: dict[int, list[Process]] = defaultdict(list)
    shepherds: list[Process] = []
    for process in processes:
        (shepherds if process.is_shepherd else children[process.parent]).append(process)
    for shepherd in shepherds:
        job = children.pop(shepherd.pid, [])
        for process in job:  # the list grows by each generation
            job += children.pop(process.pid, [])
        yield shepherd, job
