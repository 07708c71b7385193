"""Random cells and jobs, to compare our matching with what a real Grid Engine then does.

These functions run inside a sandbox that has one idle node, no local slots and no service.
"""

import random
import subprocess
from pathlib import Path
from typing import NamedTuple

from gridburst.cluster.host_types import pool_host_types
from gridburst.cluster.matching import Matcher
from gridburst.cluster.quotas import LimitTally
from gridburst.cluster.reasons import PendingReason
from gridburst.grid.cell import Cell
from gridburst.grid.engine import GridEngine
from tests.e2e.sandbox import POOL, settings_inside, until

QUEUES = ["all.q", "short.q", "long.q"]
USERS = ["ann", "bob"]
SETTINGS = {
    "sandbox": {"users": USERS},
    "scaling": {"retire_margin": "30m"},  # for which the node outlasts the service
    "budget": {"cap": "100"},
    "pool": [
        POOL
        | {"slots": 6, "memory": "12GiB", "billing": "4h", "max_nodes": 1, "queues": QUEUES}
        | {"warm": [{"nodes": 1}]}
    ],
}
GROUP = "@gridburst.small"
JOBS_PER_CELL = 25
COMPLEXES = """
h_vmem h_vmem MEMORY <= YES {memory} 0
matlab matlab INT <= YES {licence} 0 0
model model RESTRING == {model} NO NONE 0
"""


class Pair(NamedTuple):
    job: str
    ours: str | None  # why it would not start
    started: bool


def prepare():
    """Open the node to everyone, and add what the random cells refer to."""
    cell = Cell(settings_inside().grid)
    cell.run("qconf", "-drqs", "gridburst")
    cell.load("-Ahgrp", {"group_name": "@every", "hostlist": f"local1 {GROUP}"})
    cell.run("qconf", "-au", "ann", "staff")
    for name in ("maps", "genes"):
        cell.load("-Aprj", {"name": name, "oticket": 0, "fshare": 0, "acl": "NONE", "xacl": "NONE"})
    cell.load("-Ap", cell.show("-sp", "mpi") | {"pe_name": "fixed"})


def compare(seed, folder):
    rng, settings = random.Random(seed), settings_inside()
    cell = Cell(settings.grid)
    _configure(cell, rng)
    cell.run("qmod", "-d", "*@ip-*")
    marks = Path(folder, str(seed))
    marks.mkdir(mode=0o777)
    marks.chmod(0o777)
    jobs = {}
    while len(jobs) < JOBS_PER_CELL:
        user, options = rng.choice(USERS), _options(rng)
        if number := _submit(cell, user, options, marks):
            jobs[number] = f"{user}: {' '.join(options)}"
    ours = _our_answers(settings)
    cell.run("qmod", "-e", "*@ip-*")
    until(lambda: _is_at_rest(cell))
    cell.run("qdel", "-u", "*", harmless=("",))
    return [Pair(text, ours[job], (marks / str(job)).exists()) for job, text in jobs.items()]


def _our_answers(settings):
    queue = GridEngine(settings).read_queue()
    pools = pool_host_types(settings.pools, queue.config, settings.grid)
    matcher, answers = Matcher(queue, pools, settings, frozenset()), {}
    for work in queue.pending:
        needs = matcher.needs(work.request, local_too=False)
        if isinstance(needs, PendingReason):
            answers[work.job] = needs.text
        else:
            fits = any(LimitTally(matcher.limits).take(need.draws, 1) for need in needs)
            answers[work.job] = None if fits else "over a limit of the cluster's"
    return answers


def _is_at_rest(cell):
    """Whether nothing runs, and two whole scheduling runs start nothing."""
    waiting, log = cell.jobs_in_state("p"), cell.common / "schedd_runlog"
    for _ in range(3):  # a run has ended by the time that the next one writes
        if cell.jobs_in_state("rs"):
            return False
        log.write_text("")
        cell.run("qconf", "-tsm")
        until(lambda: log.read_text() or not cell.jobs_in_state("p"))
    return cell.jobs_in_state("p") == waiting


def _submit(cell, user, options, marks):
    command = ["runuser", "-u", user, "--", "qsub", "-terse", "-wd", marks, "-j", "y", "-o"]
    command += ["/dev/null", "-S", "/bin/sh", *options]
    done = subprocess.run(command, input="touch $JOB_ID\n", capture_output=True, text=True)
    return None if done.returncode else int(done.stdout.split()[-1])


def _configure(cell, rng):
    def sometimes(default, *others):
        """Return a field's value, which may be an override for the node or for other hosts."""
        if rng.random() < 0.65:
            return default
        other, place = rng.choice(others), rng.choice([None, None, GROUP, "@every", "local1"])
        return f"{default},[{place}={other}]" if place else other

    for queue in QUEUES:
        cell.run("qconf", "-purge", "queue", "complex_values", f"{queue}@*", harmless=("",))
    rows = COMPLEXES.format(
        memory=rng.choice(["NO 0", "YES 0", "YES 3G", "JOB 1G"]),
        licence=rng.choice(["YES", "JOB"]),
        model=rng.choice(["YES", "YES", "FORCED"]),
    )
    ours = {row.split()[0] for row in rows.splitlines() if row}
    kept = [row for row in cell.run("qconf", "-sc").splitlines() if row.split()[0] not in ours]
    cell.load_text("-Mc", "\n".join(kept) + rows)
    cell.run(
        "qconf", "-mattr", "exechost", "complex_values", f"matlab={rng.randrange(4)}", "global"
    )
    for queue in QUEUES:
        fields = {
            "h_rt": sometimes("INFINITY", "0:10:0", "2:0:0"),
            "h_vmem": sometimes("INFINITY", "2G", "8G"),
            "qtype": sometimes("BATCH", "NONE", "INTERACTIVE"),
            "pe_list": sometimes("smp mpi fixed", "NONE", "smp", "mpi fixed"),
            "complex_values": sometimes("NONE", "model=a10", "model=v100", "matlab=1"),
            **rng.choice(
                [
                    {"user_lists": sometimes("NONE", "staff"), "xuser_lists": "NONE"},
                    {"user_lists": "NONE", "xuser_lists": sometimes("NONE", "staff")},
                ]
            ),
            "projects": sometimes("NONE", "maps"),
            "xprojects": sometimes("NONE", "genes"),
        }
        cell.load("-Mq", cell.show("-sq", queue) | fields)
    for name, rule in (("smp", "$pe_slots"), ("mpi", "$fill_up"), ("fixed", rng.choice("123"))):
        own = {"slots": rng.choice([3, 99, 99]), "user_lists": rng.choice(["NONE"] * 3 + ["staff"])}
        cell.load("-Mp", cell.show("-sp", name) | own | {"allocation_rule": rule})
    cell.run("qconf", "-drqs", "a,b", harmless=("",))
    for name in "ab"[: rng.randrange(3)]:
        limits = "".join(f"limit {_rule(rng)}\n" for _ in range(rng.randint(1, 3)))
        cell.load_text("-Arqs", f"{{\nname {name}\nenabled TRUE\n{limits}}}\n")


def _rule(rng):
    filters = {
        "users": ["ann", "{*}", "!ann", "@staff"],
        "projects": ["maps", "{*}", "!*"],
        "pes": ["smp", "*"],
        "queues": [*QUEUES, "{*}"],
        "hosts": ["{*}", "@every", "local1", f"{{{GROUP}}}"],
    }
    chosen = (f"{kind} {rng.choice(each)}" for kind, each in filters.items() if rng.random() < 0.3)
    limit = rng.choice(["slots=0", "slots=1", "slots=2", "slots=4", "matlab=1"])
    return f"{' '.join(chosen)} to {limit}"


def _options(rng):
    choices = [
        (0.3, "-q", [*QUEUES, "*.q", "short.q,long.q", "long.q@@every", "all.q@local1"]),
        (0.3, "-P", ["maps", "genes"]),
        (
            0.4,
            "-pe",
            [f"{pe} {n}" for pe in ("smp", "mpi", "fixed", "*") for n in (1, 2, 4, "3-8")],
        ),
        (0.4, "-l", ["h_rt=60", "h_rt=1:0:0", "h_rt=9:0:0"]),
        (0.3, "-l", ["h_vmem=1G", "h_vmem=4G", "h_vmem=16G"]),
        (0.2, "-l", ["matlab=1", "matlab=2"]),
        (0.2, "-l", ["model=a10", "model=v*|a*", "model=!a10"]),
        (0.1, "-l", ["arch=lx-*", "arch=linux-x64", "hostname=ip-*", "hostname=!local1"]),
    ]
    chosen = [f"{flag} {rng.choice(each)}" for odds, flag, each in choices if rng.random() < odds]
    return " ".join(chosen).split()


def open_cell(sandbox):
    until(lambda: [each for each in sandbox.nodes() if each["state"] == "ready"])
    sandbox.kill_service()
    assert "local_only=false" in sandbox.sh("qconf -se $(qconf -sel | grep ip-)")
    sandbox.call(prepare)
