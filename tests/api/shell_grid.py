"""A fake Grid Engine for surveys and trainings."""

import json
import os
import re
import subprocess
from dataclasses import replace
from pathlib import Path

from gridburst.common.errors import Invalid, NotFound
from gridburst.grid.engine import Part
from gridburst_agents.survey.folder import SUMMARY_JOBS
from tests.survey.builders import GRID, SAMPLE
from tests.world.grid import FakeGrid


def with_shell_grid(world, local_slots=0):
    world.grid = ShellGrid(world, local_slots)
    world.start_service()
    return world


def survey_in(out, **fields):
    columns = {"text": "text", "label": "label", "grid": GRID.model_dump()}
    return {"data": str(SAMPLE), "out": str(out), **columns, **fields}


def log_epochs(out, job, losses, first=1):
    with Path(out, "loss.jsonl").open("a") as log:
        for epoch, loss in enumerate(losses, first):
            line = {"epoch": epoch, "loss": loss, "test_accuracy": None, "seconds": 1}
            print(json.dumps(line | ({} if job is None else {"job": job})), file=log)


class ShellGrid(FakeGrid):
    """It also takes a job's traits from a real script, and has real files."""

    def __init__(self, world, local_slots):
        super().__init__(world, local_slots)
        self.scripts, self.traits, self.readers, self._submitted = {}, {}, set(), {}

    def verify(self, user, submission):
        return super().verify(user, self._as_traits(submission))

    def submit(self, user, submission, understood):
        self.scripts[understood.name], number = submission.script, len(self.jobs) + 1
        self._submitted[number] = submission
        summaries = Path(submission.workdir).parent / SUMMARY_JOBS
        if understood.name == "survey-summary" and summaries.exists():
            summaries.write_text(f"{summaries.read_text()}{number}\n")
        return super().submit(user, self._as_traits(submission), understood)

    def execute(self, job):
        """Really run a job's script, and return its exit status."""
        with self.log_of(job).open("a") as log:
            command = ["sh", "-c", self._submitted[job].script]
            environment = os.environ | {"JOB_ID": str(job), "SGE_TASK_ID": "1"}
            return subprocess.run(command, env=environment, stdout=log, stderr=log).returncode

    def log_of(self, job):
        named = re.search(r"(?m)^#\$.* -o (\S+)", self._submitted[job].script)
        return Path(self._submitted[job].workdir, named[1] if named else f"output.{job}")

    def read_output(self, user, job, task, host, stream, offset, limit):
        if not self._submitted[task[0]].script.startswith("#!"):
            return super().read_output(user, job, task, host, stream, offset, limit)
        whole = self.read_file(user, self.log_of(task[0]), None)
        return Part(whole[offset:], max(len(whole) + offset, 0), len(whole))

    def read_file(self, user, path, limit):
        self.readers.add(user)
        if not Path(path).exists():
            raise NotFound(f"Cannot read {path}.")
        return Path(path).read_bytes()[:limit]

    def file_size(self, user, path):
        if not Path(path).exists():
            raise Invalid(f"Cannot read {path}.")
        return Path(path).stat().st_size

    def make_folder(self, user, path):
        Path(path).mkdir(parents=True, exist_ok=True)

    def _as_traits(self, submission):
        if not (name := re.search(r"(?m)^#\$ -N (\S+)", submission.script)):
            return submission
        array = re.search(r"(?m)^#\$ -t 1-(\d+)", submission.script)
        traits = {"name": name[1], "runtime": 5} | ({"tasks": int(array[1])} if array else {})
        return replace(submission, script=json.dumps(traits | self.traits.get(name[1], {})))
