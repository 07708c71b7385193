"""What a survey's job scripts run."""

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
    parser.add_argument("survey", help="its folder; or to prepare it, its recipe in JSON")
    parser.add_argument("number", type=int, nargs="?", help="of the task")
    options = parser.parse_args()

    if options.step == "prepare":
        _prepare(Recipe.model_validate_json(options.survey))
        return
    survey = Survey(Path(options.survey))
    if options.step == "summary":
        # skops takes a second to import, which each task is spared.
        from gridburst_agents.survey.summary import summarise

        summarise(survey)
    elif options.number in range(1, len(survey.tasks) + 1):
        run_task(survey, survey.tasks[options.number - 1])
    else:
        parser.error(f"give a task's number, from 1 to {len(survey.tasks)}")


def _prepare(recipe: Recipe) -> None:
    """The n-grams are hashed now, or a whole array would be paid to wait for one task to do it."""
    survey, skipped_lines = recipe.prepare()
    for line in skipped_lines:
        print(f"Skipped line {line}, which has no text or no label.")
    with logging_failure(survey, "prepare"):
        for features in recipe.grid.features:
            Ngrams(survey, features)


if __name__ == "__main__":
    try:
        main()
    except (WorkloadError, OSError) as error:
        sys.exit(str(error))
