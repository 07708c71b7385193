"""The two Grid Engine scripts of a survey."""

import shlex
import sys

from gridburst_agents.survey.files import write_atomically
from gridburst_agents.survey.folder import Survey


def write_scripts(survey: Survey) -> None:
    write_atomically(survey.tasks_script, tasks_script(survey))
    write_atomically(survey.summary_script, summary_script(survey, after=_array_name(survey)))


def tasks_script(survey: Survey) -> str:
    """An array of only the tasks that have no result, so that no node is bought for the others."""
    # An array cannot be empty, and a task that is done ends at once.
    numbers = [str(task.number) for task in survey.pending() or survey.tasks[:1]]
    return (
        f"{_preamble(_array_name(survey))}"
        f"#$ -t 1-{len(numbers)}\n"
        f"set -- {' '.join(numbers)}\n"
        "shift $((SGE_TASK_ID - 1))\n"
        f'exec {_command(survey, "task")} "$1"\n'
    )


def summary_script(survey: Survey, after: str | None) -> str:
    """`after` is the name or number of the array to wait for."""
    hold = f"#$ -hold_jid {after}\n" if after else ""
    return f"{_preamble('survey-summary')}{hold}exec {_command(survey, 'summary')}\n"


def _array_name(survey: Survey) -> str:
    return f"survey-{survey.description.data_hash[:8]}"


def _preamble(name: str) -> str:
    return f"#!/bin/sh\n#$ -N {name}\n#$ -S /bin/sh -cwd -j y -r y\n"


def _command(survey: Survey, step: str) -> str:
    return shlex.join([sys.executable, "-m", "gridburst_agents.survey", step, str(survey.folder)])
