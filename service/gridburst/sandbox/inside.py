"""Process 1 of a sandbox: bring everything up, run the command, and end, which ends all else."""

import os
import pwd
import signal
import socket
import subprocess
import sys
import threading
import tomllib
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NoReturn

import httpx
import tomli_w

from gridburst.auth.tokens import create_token
from gridburst.cloud.instance_types import with_described_pools
from gridburst.common.errors import GridburstError, Unavailable
from gridburst.config import Table, validate
from gridburst.sandbox import layout, system
from gridburst.sandbox.cell import start_cell, wait_for
from gridburst.sandbox.defaults import with_facts
from gridburst.sandbox.door import open_door
from gridburst.sandbox.ec2 import start_ec2
from gridburst.sandbox.image import write_stand_ins
from gridburst.sandbox.mounts import export_mounts
from gridburst.sandbox.programs import install_programs
from gridburst.site import Site
from gridburst.store.tables import Role

SERVICE_LOG = layout.HOME / "service.log"


def main() -> NoReturn:
    if os.getpid() != 1:
        sys.exit("This is started by `gridburst sandbox run`, in namespaces of its own.")
    tree, door, settings, *command = sys.argv[1:]
    if signal.SIGINT in signal.sigpending():
        sys.exit(128 + signal.SIGINT)
    if child := os.fork():
        _reap_until(child)
    try:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        with os.fdopen(int(settings), "rb") as file:
            table = tomllib.load(file)
        port = open_door(socket.socket(fileno=int(door)))
        status = _run(command, _bring_up(Path(tree), table, port))
    except GridburstError as error:
        print(error, file=sys.stderr, flush=True)
        status = 1
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    os._exit(status)


def _reap_until(child: int) -> NoReturn:
    while True:
        pid, status = os.wait()
        if pid == child:
            os._exit(_exit_status(os.waitstatus_to_exitcode(status)))


def _bring_up(tree: Path, table: Table, port: int) -> dict[str, str]:
    """Return the command's environment."""
    umask = os.umask(0o022)
    system.mount_files(tree)
    system.start_network()
    given = validate(table, None)
    write_stand_ins(given.sandbox.boot_delay)
    system.write_program(layout.PROGRAMS / "gridburst", system.python_program("gridburst.cli.main"))

    system.add_users(given.sandbox.users)
    programs = install_programs(given.sandbox.grid_root)
    cloud = start_ec2(given.cloud.cluster).create_vpc()
    table = with_facts(table, port, cloud, export_mounts(given), programs.drmaa_library)
    layout.SETTINGS.write_text(tomli_w.dumps(table))
    settings = with_described_pools(validate(table, None))
    cell = start_cell(settings, programs).environment()

    with closing(Site.open(settings)) as site:
        _, token = create_token(
            site.database, site.clock, pwd.getpwuid(os.getuid()).pw_name, Role.ADMIN
        )
    clients = cell["PATH"].partition(os.pathsep)[0]
    environment = {
        **os.environ,
        **cell,
        "PATH": os.pathsep.join(
            [str(layout.PROGRAMS), clients, os.environ.get("PATH", os.defpath)]
        ),
        "GRIDBURST_CONFIG": str(layout.SETTINGS),
        "GRIDBURST_URL": f"http://{settings.service.listen}",
    }
    service = _start_service(environment)
    os.umask(umask)
    return environment | {"GRIDBURST_TOKEN": token, "GRIDBURST_PID": str(service.pid)}


def _start_service(environment: dict[str, str]) -> subprocess.Popen[bytes]:
    with SERVICE_LOG.open("a") as log:
        service = subprocess.Popen(
            _unprivileged(["gridburst", "serve"]),
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    threading.Thread(target=service.wait, daemon=True).start()  # so that it leaves no zombie

    def has_ticked() -> bool:
        if service.returncode is not None:
            raise GridburstError(f"The service did not start:\n{SERVICE_LOG.read_text()[-2000:]}")
        try:
            return client.get("/healthz").is_success
        except httpx.TransportError as error:
            raise Unavailable(str(error)) from error

    with httpx.Client(base_url=environment["GRIDBURST_URL"]) as client:
        wait_for("service", has_ticked, SERVICE_LOG)
    return service


def _run(command: Sequence[str], environment: dict[str, str]) -> int:
    if sys.stderr.isatty():
        print(f"The sandbox is up, at {environment['GRIDBURST_URL']}", file=sys.stderr)
    signal.signal(signal.SIGINT, lambda *_: None)  # the terminal sends it to the command as well
    return _exit_status(subprocess.call(_unprivileged(command), env=environment))


def _unprivileged(command: Sequence[str]) -> list[str]:
    """An ordinary user's programs do not get the capabilities that built the sandbox."""
    drop = ["setpriv", "--inh-caps=-all", "--ambient-caps=-all"] if os.getuid() else []
    return [*drop, "env", "--", *command]


def _exit_status(returncode: int) -> int:
    return returncode if returncode >= 0 else 128 - returncode
