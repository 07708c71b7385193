"""What a survey's job scripts run."""

import argparse
import sys
from pathlib import Path

from gridburst_agents.errors import WorkloadError
from gridburst_agents.survey.folder import Survey
from gridburst_agents.survey.tasks import run_task


def main() -> None:
    parser = argparse.ArgumentParser("python -m gridburst_agents.survey", description=__doc__)
    parser.add_argument("step", choices=("task", "summary"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("number", type=int, nargs="?", help="of the task")
    options = parser.parse_args()

    survey = Survey(options.folder)
    if options.step == "summary":
        # skops takes a second to import, which each task is spared.
        from gridburst_agents.survey.summary import summarise

        summarise(survey)
    elif options.number in range(1, len(survey.tasks) + 1):
        run_task(survey, survey.tasks[options.number - 1])
    else:
        parser.error(f"give a task's number, from 1 to {len(survey.tasks)}")


if __name__ == "__main__":
    try:
        main()
    except (WorkloadError, OSError) as error:
        sys.exit(str(error))
