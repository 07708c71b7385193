"""The files through which a run's ranks, its supervisor and its watchers communicate."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from gridburst_agents.backprop.training import Layout, Training
from gridburst_agents.errors import WorkloadError
from gridburst_agents.stamps import this_job

MODEL = "model.npz"
RESULT = "result.json"
LOSS = "loss.jsonl"
PROGRESS = "progress.json"
JOB_LOG = "job.log"
RANKS_LOG = "ranks.log"

KEEP_MODEL = "--keep-model"
"""Tells a job or a rank, after its other arguments, not to replace another run's model."""


@dataclass(frozen=True)
class Folder:
    work: Path
    """The prepared data and the checkpoint. It is in the output folder until the run succeeds."""

    @classmethod
    def of(cls, training: Training) -> "Folder":
        """Name the work folder by a hash of the data and of the settings that affect the weights.

        Runs that must reach the same weights get the same folder, and so resume each other.
        """
        if training.out.is_relative_to(training.data):
            raise WorkloadError(f"--out is inside {training.data}. Choose another folder.")
        essence = replace(
            training,
            out=Path(),
            layout=Layout.DATA,
            ranks=1,
            grid_rows=None,
            balance=True,
            stall_seconds=1,
        )
        digest = hashlib.sha256(essence.to_json().encode())
        for source in filter(None, (training.data, training.code)):
            for stamp in _stamps(source):
                digest.update(ascii(stamp).encode())
        return cls(training.out / f"unfinished-{digest.hexdigest()[:12]}")

    @property
    def schema(self) -> Path:
        return self.work / "schema.npz"

    @property
    def arrays(self) -> list[Path]:
        return [self.work / f"{name}.npy" for name in ("x", "y", "test_x", "test_y")]

    @property
    def checkpoint(self) -> Path:
        return self.work / "checkpoint.npz"

    @property
    def pulse(self) -> Path:
        """The heartbeat file, which rank 0 touches as long as steps finish."""
        return self.work / "pulse"

    @property
    def finished(self) -> Path:
        """The file that marks success. MPICH's local launcher can exit 0 after a rank is killed."""
        return self.work / f"finished-{this_job()}"

    def failure(self, rank: int) -> Path:
        return self.work / f"failure-{this_job()}-{rank}"

    def failures(self) -> list[Path]:
        return sorted(self.work.glob(f"failure-{this_job()}-*"))


def refuse_finished(out: Path) -> None:
    """Refuse a folder that holds a model, unless this job wrote it before it was requeued."""
    if not (out / MODEL).exists():
        return
    with suppress(OSError, ValueError, KeyError, TypeError):
        if this_job() and json.loads((out / RESULT).read_bytes())["job"] == this_job():
            return
    raise WorkloadError(
        f"{out} holds a model that another run finished meanwhile. "
        "Choose another --out, or add --overwrite."
    )


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file atomically: after a power cut, it is the old one or the whole new one."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _stamps(source: Path) -> Iterator[tuple[str, int, int]]:
    walk = os.walk(source, followlinks=True)
    files = sorted(Path(folder, name) for folder, _, names in walk for name in names)
    for file in files or [source]:
        try:
            status = file.stat()
        except OSError as error:
            raise WorkloadError(f"Cannot read {file}: {error.strerror}.") from error
        yield str(file), status.st_size, status.st_mtime_ns
