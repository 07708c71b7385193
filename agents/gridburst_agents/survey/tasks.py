"""Run a survey's tasks: one on a node, or all of them on this machine."""

import socket
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from pathlib import Path

from joblib import Parallel, cpu_count, delayed

from gridburst_agents.errors import WorkloadError
from gridburst_agents.survey.files import write_atomically
from gridburst_agents.survey.folder import Result, Survey
from gridburst_agents.survey.grid import Task
from gridburst_agents.survey.scores import macro_f1
from gridburst_agents.survey.training import Ngrams, Training


def run_locally(survey: Survey, workers: int | None, on_result: Callable[[], object]) -> None:
    """Run the pending tasks. A task that fails stops no other."""
    pending = survey.pending()
    pool = Parallel(
        min(workers or cpu_count(), len(pending) or 1),
        return_as="generator_unordered",
        batch_size=1,
    )
    failures = []
    try:
        for failure in pool(delayed(_attempt)(survey.folder, task) for task in pending):
            failures += [failure] if failure else []
            on_result()
    except BrokenExecutor:
        failures.append("A worker was killed, perhaps for want of memory. Try fewer --workers.")
    if failures:
        raise WorkloadError(f"{failures[0]} Finished tasks are kept for the next run.")


def run_task(survey: Survey, task: Task) -> None:
    if survey.result(task):
        return
    began, grid, split = time.process_time(), survey.description.grid, survey.split
    scores = []
    with logging_failure(survey, f"task-{task.number}"):
        ngrams = Ngrams(survey, task.features)
        for weighting in grid.weighting:
            training = Training(ngrams, weighting, split.training(task.percent))
            posts, truth = training.weigh(split.validation), ngrams.labels[split.validation]
            scores += [
                (candidate, macro_f1(truth, training.fit(candidate).predict(posts)))
                for candidate in grid.candidates()
                if (candidate.features, candidate.weighting) == (task.features, weighting)
            ]
    spent = time.process_time() - began
    survey.record(task, Result(scores=scores, host=socket.gethostname(), cpu_seconds=spent))


@contextmanager
def logging_failure(survey: Survey, step: str) -> Iterator[None]:
    """Log an error's traceback but not its message, in which a library may quote a post."""
    try:
        yield
    except (WorkloadError, OSError):
        raise
    except Exception as error:
        log, kind = survey.logs / f"{step}.log", type(error).__name__
        write_atomically(log, "".join([*traceback.format_tb(error.__traceback__), kind, "\n"]))
        raise WorkloadError(f"The survey's {step} failed with {kind}. See {log}.") from None


def _attempt(folder: Path, task: Task) -> str | None:
    try:
        run_task(Survey(folder), task)
    except (WorkloadError, OSError) as error:
        return str(error)
    return None
