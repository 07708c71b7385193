"""Time a survey against `GridSearchCV`: `python -m benchmarks.survey POSTS.csv`.

Both fit the same pipelines on the same shares of the data, with as many processes, and score them
on the same posts. The file needs the columns `text` and `label`.
"""

import argparse
import os
import random
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from joblib.externals.loky import get_reusable_executor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from gridburst_agents.survey.folder import Survey
from gridburst_agents.survey.grid import Candidate, Grid, read_grid
from gridburst_agents.survey.pipelines import build_classifier, build_features
from gridburst_agents.survey.posts import normalised, read_labelled
from gridburst_agents.survey.tasks import run_locally

Scores = dict[tuple[Candidate, int], float]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--grid", type=Path)
    parser.add_argument("--posts", type=int, help="use a random sample of so many")
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    posts = read_labelled(options.data, "text", "label").posts
    posts = random.Random(0).sample(posts, options.posts or len(posts))
    grid = read_grid(options.grid) if options.grid else Grid()

    with TemporaryDirectory() as folder:
        survey = Survey.prepare(Path(folder), options.data.name, posts, grid, seed=0)
        theirs: Scores = {}
        our_cpu, our_wall = timed(lambda: run_locally(survey, options.workers, lambda: None))
        cpu, wall = timed(lambda: theirs.update(grid_search_scores(survey, options.workers)))
        ours = survey_scores(survey)

    difference = max(abs(ours[key] - theirs[key]) for key in ours | theirs)
    print(f"{len(posts):,} posts, {len(ours)} fits, {options.workers} processes")
    print(f"survey        {our_cpu:6.1f} s of CPU  {our_wall:6.1f} s elapsed")
    print(f"GridSearchCV  {cpu:6.1f} s of CPU  {wall:6.1f} s elapsed")
    print(f"ratio         {cpu / our_cpu:6.1f}           {wall / our_wall:6.1f}")
    print(f"The largest difference in macro F1 is {difference:.1g}.")


def survey_scores(survey: Survey) -> Scores:
    return {
        (candidate, task.percent): score
        for task in survey.tasks
        if (result := survey.result(task))
        for candidate, score in result.scores
    }


def grid_search_scores(survey: Survey, workers: int) -> Scores:
    grid, split = survey.description.grid, survey.split
    steps = [
        {
            "features": [build_features(each.features, each.weighting)],
            "classifier": [build_classifier(each)],
        }
        for each in grid.candidates()
    ]
    search = GridSearchCV(
        Pipeline([(name, choices[0]) for name, choices in steps[0].items()]),
        steps,
        scoring="f1_macro",
        cv=[(split.training(percent), split.validation) for percent in grid.percent],
        refit=False,
        n_jobs=workers,
    ).fit([normalised(text) for text in split.texts], split.labels)
    return {
        (candidate, percent): search.cv_results_[f"split{fold}_test_score"][place]
        for place, candidate in enumerate(grid.candidates())
        for fold, percent in enumerate(grid.percent)
    }


def timed(work: Callable[[], None]) -> tuple[float, float]:
    """CPU and elapsed seconds, with the start of fresh workers."""
    cpu, wall = sum(os.times()[:4]), time.monotonic()
    work()
    get_reusable_executor(reuse=True).shutdown()  # a child's time counts once it has ended
    return sum(os.times()[:4]) - cpu, time.monotonic() - wall


if __name__ == "__main__":
    main()
