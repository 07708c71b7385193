"""Run one step of a survey. Its job scripts call this."""

import argparse
import sys
from pathlib import Path

from gridburst_agents.errors import WorkloadError
from gridburst_agents.survey.folder import Survey
from gridburst_agents.survey.recipe import Recipe
from gridburst_agents.survey.tasks import logging_failure, run_task
from gridburst_agents.survey.training import Ngrams


def main() -> None:
    parser = argparse.ArgumentParser("python -m gridburst_agents.survey", description=__doc__)
    parser.add_argument("step", choices=("prepare", "task", "summary"))
    parser.add_argument("survey", help="its folder, or a recipe in JSON to make that from")
    parser.add_argument("number", type=int, nargs="?", help="of the task")
    options = parser.parse_args()

    survey = _open(options.survey)
    if options.step == "prepare":
        # Hash the n-grams now, or the whole array would wait, billed, while one task did it.
        with logging_failure(survey, "prepare"):
            for features in survey.description.grid.features:
                Ngrams(survey, features)
    elif options.step == "summary":
        # Imported here, since skops takes a second to import and tasks do not need it.
        from gridburst_agents.survey.summary import summarise

        summarise(survey)
        survey.note_summary_job()
    elif options.number in range(1, len(survey.tasks) + 1):
        run_task(survey, survey.tasks[options.number - 1])
    else:
        parser.error(f"give a task's number, from 1 to {len(survey.tasks)}")


def _open(named: str) -> Survey:
    if not named.startswith("{"):
        return Survey(Path(named))
    survey, skipped_lines = Recipe.model_validate_json(named).prepare()
    for line in skipped_lines:
        print(f"Skipped line {line}, which has no text or no label.", flush=True)
    return survey


if __name__ == "__main__":
    try:
        main()
    except (WorkloadError, OSError) as error:
        sys.exit(" ".join(str(error).split()))
