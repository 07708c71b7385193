"""Create a Grid Engine cell like a small site's, and start its daemons."""

import os
import pwd
import shlex
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from gridburst.common.errors import Unavailable
from gridburst.common.settings import Settings
from gridburst.grid.cell import Cell
from gridburst.grid.changes import changes
from gridburst.sandbox import layout, system
from gridburst.sandbox.machine import Machine
from gridburst.sandbox.programs import Programs

COMMON = layout.CELL / "default/common"
SPOOL = layout.HOME / "qmaster"
START_SECONDS = 60

_UNSET = (
    *("load_sensor", "prolog", "epilog", "login_shells", "qmaster_params", "execd_params"),
    *("user_lists", "xuser_lists", "projects", "xprojects", "jsv_url", "shepherd_cmd"),
)
_REMOTE = [f"{kind}_{end}" for kind in ("qlogin", "rlogin", "rsh") for end in ("command", "daemon")]
_CONFIGURATION = {
    "conf_version": 0,
    "execd_spool_dir": layout.SCRATCH,
    "mailer": "/bin/true",
    "xterm": "/usr/bin/xterm",
    "shell_start_mode": "posix_compliant",
    **dict.fromkeys(_UNSET, "none"),
    **dict.fromkeys(_REMOTE, "builtin"),
    **dict.fromkeys(("min_uid", "min_gid", "max_u_jobs", "max_jobs"), 0),
    "enforce_project": "false",
    "enforce_user": "auto",
    "auto_user_delete_time": 86400,
    # A requeued parallel job may return to a host only after two or three of that host's reports.
    "load_report_time": "00:00:02",
    "max_unheard": "00:05:00",
    "reschedule_unknown": "00:00:00",
    "loglevel": "log_warning",
    "administrator_mail": "root",
    "reporting_params": "accounting=true reporting=false flush_time=00:00:01",
    "finished_jobs": 100,
    "gid_range": "65400-65500",
    "max_aj_instances": 2000,
    "max_aj_tasks": 75000,
    "jsv_allowed_mod": "ac,h,i,e,o,j,M,N,p,w",
}
_QUEUE = {
    "qname": "all.q",
    "hostlist": layout.LOCAL_HOST,
    "load_thresholds": "NONE",
    "pe_list": "smp mpi",
    "tmpdir": layout.SCRATCH,
    "shell": "/bin/bash",
    "shell_start_mode": "unix_behavior",
}
_PARALLEL_ENVIRONMENT = {
    "slots": 99999,
    **dict.fromkeys(("user_lists", "xuser_lists", "start_proc_args", "stop_proc_args"), "NONE"),
    "control_slaves": "TRUE",
    "job_is_first_task": "FALSE",
    "urgency_slots": "min",
    "accounting_summary": "FALSE",
}


def start_cell(settings: Settings, programs: Programs) -> Cell:
    cell = Cell(settings.grid)
    _lay_out()
    _spool(programs, cell.environment() | {"LD_LIBRARY_PATH": str(programs.libraries)})
    with (layout.HOME / "qmaster.log").open("w") as log:
        subprocess.Popen(
            ["sge_qmaster"],
            env=cell.environment() | {"SGE_ND": "1"},
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    wait_for("sge_qmaster", lambda: bool(cell.run("qconf", "-sh")), layout.HOME / "qmaster.log")
    _configure(cell, settings)

    variables = shlex.join(f"{name}={value}" for name, value in cell.environment().items())
    boot = f"#!/bin/sh\nexec env -i {variables} SGE_ND=1 sge_execd\n"
    Machine(layout.LOCAL_HOST, layout.LOCAL_HOST, layout.LOCAL_ADDRESS, boot.encode())
    console = layout.HOME / "machines" / layout.LOCAL_HOST / "console"
    wait_for("sge_execd", lambda: "-NA-" not in cell.run("qstat", "-f"), console)
    return cell


def wait_for(name: str, is_up: Callable[[], bool], log: Path) -> None:
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline:
        with suppress(Unavailable):
            if is_up():
                return
        time.sleep(0.1)
    raise Unavailable(f"The sandbox's {name} did not start. It said:\n{log.read_text()[-2000:]}")


def _lay_out() -> None:
    for folder in (COMMON, SPOOL / "job_scripts"):
        folder.mkdir(parents=True)
    bootstrap = {
        "admin_user": _user() if os.getuid() else "none",
        "default_domain": "none",
        "ignore_fqdn": "true",
        "spooling_method": "classic",
        "spooling_lib": "libspoolc",
        "spooling_params": f"{COMMON};{SPOOL}",
        "binary_path": layout.CELL / "bin",
        "qmaster_spool_dir": SPOOL,
        "security_mode": "none",
        "listener_threads": 2,
        "worker_threads": 2,
        "reader_threads": 2,
        "scheduler_threads": 1,
    }
    (COMMON / "bootstrap").write_text("".join(f"{key} {bootstrap[key]}\n" for key in bootstrap))
    (COMMON / "act_qmaster").write_text(f"{layout.MASTER}\n")


def _spool(programs: Programs, environment: dict[str, str]) -> None:
    configuration = layout.HOME / "configuration"
    configuration.write_text("".join(f"{key} {value}\n" for key, value in _CONFIGURATION.items()))

    spooling = ("classic", "libspoolc", f"{COMMON};{SPOOL}", "init")
    system.run(str(programs.spoolinit), *spooling, env=environment)
    for kind, source in (
        ("configuration", configuration),
        ("complexes", programs.resources / "centry"),
        ("usersets", programs.resources / "usersets"),
        ("managers", _user()),
    ):
        system.run(str(programs.spooldefaults), kind, str(source), env=environment)


def _configure(cell: Cell, settings: Settings) -> None:
    cell.run("qconf", "-as", layout.MASTER)
    if cell.flavour.spins_at_start:
        changed = cell.run("qconf", "-sconf").replace(
            "reporting=false", "reporting=false joblog=false"
        )
        (file := layout.HOME / "global").write_text(changed)
        cell.run("qconf", "-Mconf", str(file))
    # The weights are those that Grid Engine's installer sets. Without them `qsub -p` does nothing.
    weights = {"weight_priority": 1, "weight_urgency": 0.1, "weight_ticket": 0.01}
    cell.load("-Msconf", {**cell.show("-ssconf"), **weights, "schedule_interval": "0:0:1"})
    environment = {**_PARALLEL_ENVIRONMENT, **cell.flavour.environment_fields}
    for name, rule in (("smp", "$pe_slots"), ("mpi", "$fill_up")):
        cell.load("-Ap", {"pe_name": name, "allocation_rule": rule, **environment})
    cell.load("-Aq", {**cell.show("-sq"), **_QUEUE, "slots": settings.sandbox.local_slots})
    if cell.flavour.limits_host_slots:  # the queue's slots must count, whatever this machine has
        cell.run("qconf", "-mattr", "exechost", "complex_values", "slots=99999", layout.LOCAL_HOST)
    for name in settings.node_queues - {"all.q"}:  # a pool's own queue, with no local host
        cell.load("-Aq", {**cell.show("-sq"), **_QUEUE, "qname": name, "hostlist": "NONE"})
    for change in changes(cell, settings) if settings.pools else ():
        change.do.take(cell)


def _user() -> str:
    return pwd.getpwuid(os.getuid()).pw_name
