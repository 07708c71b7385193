"""A survey's folder: its files, and which tasks have results."""

import hashlib
import json
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel, ValidationError

from gridburst_agents.errors import WorkloadError
from gridburst_agents.stamps import this_job
from gridburst_agents.survey.files import locked, make_folder, write_atomically
from gridburst_agents.survey.grid import Candidate, Grid, Task
from gridburst_agents.survey.posts import Post
from gridburst_agents.survey.split import Split, split_posts

LOGS = "logs"
POSTS = "posts.json"
FINDINGS = "findings.json"
SUMMARY_JOBS = "summary-jobs.txt"
"""The jobs that have summarised this survey. A new survey in the folder empties the file."""
_DESCRIPTION = "survey.json"
_FOLDERS = ("features", "results", LOGS)
_FILES = (POSTS, "tasks.sh", "summary.sh", FINDINGS, "model.skops", "report.html")


class Description(BaseModel):
    name: str
    data_hash: str
    seed: int
    grid: Grid


class Result(BaseModel):
    scores: list[tuple[Candidate, float]]
    """Macro F1 on the validation posts."""
    host: str
    cpu_seconds: float


class Survey:
    def __init__(self, folder: Path) -> None:
        self.folder = folder = folder.absolute()
        self.features, self.results, self.logs = (folder / name for name in _FOLDERS)
        self.posts, self.tasks_script, self.summary_script, *outputs = (folder / n for n in _FILES)
        self.findings, self.model, self.report = outputs
        try:
            self.description = Description.model_validate_json((folder / _DESCRIPTION).read_bytes())
        except (OSError, ValidationError) as error:
            raise WorkloadError(
                f"{folder} has no readable {_DESCRIPTION}. `gridburst survey run` makes one."
            ) from error
        self.tasks = self.description.grid.tasks()

    @classmethod
    def prepare(cls, folder: Path, name: str, posts: list[Post], grid: Grid, seed: int) -> "Survey":
        """Create a survey, or resume the same one. Refuses a folder that holds a different one."""
        if not str(folder.absolute()).isprintable():
            raise WorkloadError("A job script cannot name that folder. Choose a plainer --out.")
        split = split_posts(posts, seed)
        digest = hashlib.sha256(json.dumps(sorted(posts)).encode()).hexdigest()
        name = name.encode(errors="replace").decode()
        wanted = Description(name=name, data_hash=digest, seed=seed, grid=grid)
        if not (folder / _DESCRIPTION).exists():
            _claim(folder, wanted)
        survey = cls(folder)
        _check_same(survey, wanted)
        for each in _FOLDERS:
            make_folder(folder / each)
        write_atomically(survey.posts, json.dumps(vars(split), ensure_ascii=False), mode=0o600)
        return survey

    @cached_property
    def split(self) -> Split:
        try:
            return Split(**json.loads(self.posts.read_bytes()))
        except (OSError, ValueError, TypeError):
            raise WorkloadError(f"Cannot read {self.posts}. Run the survey again.") from None

    def result(self, task: Task) -> Result | None:
        try:
            return Result.model_validate_json(self._result_path(task).read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def record(self, task: Task, result: Result) -> None:
        write_atomically(self._result_path(task), result.model_dump_json())

    def note_summary_job(self) -> None:
        """Add this job to `SUMMARY_JOBS`. A folder that lacks the file belongs to all its jobs."""
        if (path := self.folder / SUMMARY_JOBS).exists():
            with locked(path):
                write_atomically(path, f"{path.read_text()}{this_job()}\n")

    def pending(self) -> list[Task]:
        return [task for task in self.tasks if self.result(task) is None]

    def permille_done(self) -> int:
        """Return the work done, in thousandths. A task counts by its share of training posts."""
        left = sum(task.percent for task in self.pending())
        return 1000 - 1000 * left // sum(task.percent for task in self.tasks)

    def _result_path(self, task: Task) -> Path:
        return self.results / f"{task.number}.json"


def _claim(folder: Path, description: Description) -> None:
    for name in (*_FOLDERS, *_FILES):
        if name != LOGS and (folder / name).exists():  # the preparing job already runs in `logs`
            raise WorkloadError(f"{folder / name} is not from a survey. Choose another --out.")
    make_folder(folder)
    with locked(folder / _DESCRIPTION):
        if not (folder / _DESCRIPTION).exists():  # two surveys' jobs may start together
            write_atomically(folder / SUMMARY_JOBS, "")
            write_atomically(folder / _DESCRIPTION, description.model_dump_json(indent=2))


def _check_same(survey: Survey, wanted: Description) -> None:
    for field, what in (("data_hash", "data set"), ("grid", "grid"), ("seed", "seed")):
        if getattr(survey.description, field) != getattr(wanted, field):
            raise WorkloadError(
                f"{survey.folder} holds a survey with a different {what}. "
                "Choose another --out, or delete that folder."
            )
