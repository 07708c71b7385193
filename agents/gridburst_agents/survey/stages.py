"""Split a survey into jobs that run in sequence, and estimate each one's task run time."""

from collections.abc import Collection, Iterable
from statistics import fmean
from typing import NamedTuple

from gridburst_agents.survey.recipe import Recipe
from gridburst_agents.survey.scripts import array_script, step_script

# Speeds of one core on English posts. A plan corrects its estimates as tasks end.
START_SECONDS = 4
NGRAMS_HASHED_A_SECOND = 2e6
NGRAMS_FITTED_A_SECOND = 8e6
BYTES_A_WORD = 6
SUMMARY_FITS = 12
"""The summary's run time, in fits: three real ones, and the rest for weighing and saving."""


class Stage(NamedTuple):
    script: str
    task_seconds: float


def stages(
    recipe: Recipe, python: str, left: Collection[int] | None, data_bytes: int
) -> list[Stage]:
    """Return the stages: prepare, the array and the summary.

    If the folder already has its posts, `left` gives the numbers of the tasks still to do, and no
    node reads the data file.
    """
    grid, folder = recipe.grid, str(recipe.out)
    tasks = [task for task in grid.tasks() if left is None or task.number in left]

    def ngrams(blocks: Iterable[str]) -> float:
        return data_bytes * sum(map(_ngrams_a_byte, blocks))

    def fit_seconds(features: str, percent: int = 100) -> float:
        return ngrams(features.split("+")) * percent / 100 / NGRAMS_FITTED_A_SECOND

    work = []
    if tasks:
        # JSON has no line breaks, so nothing in it can start a directive.
        described = recipe.model_dump_json(include={*Recipe.model_fields})
        prepare = step_script(python, "prepare", described if left is None else folder)
        blocks = {block for features in grid.features for block in features.split("+")}
        work.append((prepare, ngrams(blocks) / NGRAMS_HASHED_A_SECOND))
        each = fmean(fit_seconds(task.features, task.percent) for task in tasks)
        fits = grid.fits() / len(grid.tasks())
        work.append((array_script(python, folder, tasks, "survey-tasks"), fits * each))
    slowest = max(map(fit_seconds, grid.features))
    work.append((step_script(python, "summary", folder), SUMMARY_FITS * slowest))
    return [Stage(script, START_SECONDS + seconds) for script, seconds in work]


def _ngrams_a_byte(block: str) -> float:
    shortest, longest = map(int, block[-3:].split("-"))
    return (longest - shortest + 1) / (BYTES_A_WORD if block.startswith("word") else 1)
