"""The Grid Engine scripts of a survey."""

import shlex
import sys
from collections.abc import Sequence

from gridburst_agents.survey.files import write_atomically
from gridburst_agents.survey.folder import Survey
from gridburst_agents.survey.grid import Task


def write_scripts(survey: Survey) -> None:
    """Write scripts for plain `qsub`. They omit finished tasks, so no node is bought for those."""
    name, folder = f"survey-{survey.description.data_hash[:8]}", str(survey.folder)
    # An array cannot be empty, and a task that is done ends at once.
    tasks = survey.pending() or survey.tasks[:1]
    write_atomically(survey.tasks_script, array_script(sys.executable, folder, tasks, name))
    write_atomically(survey.summary_script, step_script(sys.executable, "summary", folder, name))


def array_script(python: str, folder: str, tasks: Sequence[Task], name: str) -> str:
    return (
        f"{_preamble(name)}"
        f"#$ -t 1-{len(tasks)}\n"
        f"set -- {' '.join(str(task.number) for task in tasks)}\n"
        "shift $((SGE_TASK_ID - 1))\n"
        f'exec {_command(python, "task", folder)} "$1"\n'
    )


def step_script(python: str, step: str, argument: str, after: str | None = None) -> str:
    """Return the job script for one step. `after` names a job to wait for."""
    hold = f"#$ -hold_jid {after}\n" if after else ""
    return f"{_preamble(f'survey-{step}')}{hold}exec {_command(python, step, argument)}\n"


def _preamble(name: str) -> str:
    return f"#!/bin/sh\n#$ -N {name}\n#$ -S /bin/sh -cwd -j y -r y\n"


def _command(python: str, step: str, argument: str) -> str:
    return shlex.join([python, "-m", "gridburst_agents.survey", step, argument])
