"""A run as a Grid Engine parallel job: its script, and the program that the script starts."""

import re
import shlex
import sys

from gridburst_agents.backprop.folder import JOB_LOG, Folder
from gridburst_agents.backprop.training import Training
from gridburst_agents.errors import WorkloadError

REQUEUE_STATUS = 99
"""Grid Engine puts a job that exits with this back in the queue."""
MOST_REQUEUES = 3


def job_script(training: Training, python: str, environment: str = "mpi") -> str:
    """To be submitted from `training.out`. `python` must have Gridburst, on every node."""
    if not re.fullmatch(r"[\w.*+-]+", environment):
        raise WorkloadError(f"{environment!r} cannot name a parallel environment. See qconf -spl.")
    # JSON has no line breaks, so no path in it can start a directive.
    command = [python, "-P", "-m", "gridburst_agents.backprop.job", training.to_json()]
    return (
        "#!/bin/sh\n"
        f"#$ -N train -S /bin/sh -cwd -j y -o {JOB_LOG}\n"
        f"#$ -pe {environment} {training.ranks} -r y\n"
        f"exec {shlex.join(command)}\n"
    )


def main() -> None:
    try:
        _run(Training.from_json(sys.argv[1]))
    except (WorkloadError, OSError) as error:
        sys.exit(" ".join(str(error).split()))


def _run(training: Training) -> None:
    from gridburst_agents.backprop.supervise import RankLost, check, supervise

    folder = Folder.of(training)
    check(training, folder)
    try:
        supervise(training, folder, in_job=True)
    except RankLost as loss:
        with folder.requeues.open("ab") as tally:
            tally.write(b".")
            if tally.tell() > MOST_REQUEUES:
                folder.requeues.unlink()
                raise
        print(f"{loss} Asking to be requeued.", file=sys.stderr)
        sys.exit(REQUEUE_STATUS)


if __name__ == "__main__":
    main()
