"""A run as a Grid Engine parallel job: its script, and the program that the script starts."""

import os
import re
import shlex
import socket
import sys
import time
from pathlib import Path

from gridburst_agents.backprop.folder import JOB_LOG, KEEP_MODEL, Folder, refuse_finished
from gridburst_agents.backprop.training import Training
from gridburst_agents.errors import WorkloadError
from gridburst_agents.stamps import this_job

SHUTDOWN_SECONDS = 10
"""The wait before probing hosts: one that is shutting down still answers after its ranks die."""
ANSWER_SECONDS = 5


def job_script(training: Training, python: str, environment: str, overwrite: bool) -> str:
    """Return the job script, to submit from `training.out`.

    `python` must have Gridburst installed, on every node.
    """
    if not re.fullmatch(r"[\w.*+-]+", environment):
        raise WorkloadError(f"{environment!r} cannot name a parallel environment. See qconf -spl.")
    # JSON has no line breaks, so no path in it can start a directive.
    command = [python, "-P", "-m", "gridburst_agents.backprop.job", training.to_json()]
    command += [] if overwrite else [KEEP_MODEL]
    return (
        "#!/bin/sh\n"
        f"#$ -N train -S /bin/sh -cwd -j y -o {JOB_LOG}\n"
        f"#$ -pe {environment} {training.ranks} -r y\n"
        'echo "Job $JOB_ID:"\n'
        f"exec {shlex.join(command)}\n"
    )


def main() -> None:
    try:
        _run(Training.from_json(sys.argv[1]), overwrite=KEEP_MODEL not in sys.argv[2:])
    except (WorkloadError, OSError) as error:
        sys.exit(f"Job {this_job()}: {' '.join(str(error).split())}")


def _run(training: Training, overwrite: bool) -> None:
    from gridburst_agents.backprop.supervise import RankLost, check, supervise

    if not overwrite:
        refuse_finished(training.out)
    folder = Folder.of(training)
    check(training, folder)
    try:
        supervise(training, folder, overwrite, in_job=True)
    except RankLost as loss:
        time.sleep(SHUTDOWN_SECONDS)
        if silent := [host for host in _hosts() if not _answers(host)]:
            # Only a job that is still running can be requeued. Exiting with 99 asks for that too,
            # but Grid Engine then keeps the job off the hosts that survived.
            print(f"{silent[0]} has gone. Waiting to be requeued.", file=sys.stderr)
            time.sleep(training.stall_seconds)
            raise WorkloadError(f"{silent[0]} has gone. The same command resumes.") from loss
        raise


def _hosts() -> list[str]:
    lines = Path(os.environ["PE_HOSTFILE"]).read_text().splitlines()
    return [line.split()[0] for line in lines]


def _answers(host: str) -> bool:
    port = int(os.environ.get("SGE_EXECD_PORT") or socket.getservbyname("sge_execd"))
    try:
        socket.create_connection((host, port), ANSWER_SECONDS).close()
    except OSError:
        return False
    return True


if __name__ == "__main__":
    main()
