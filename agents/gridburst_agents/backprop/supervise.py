"""Supervise a run from outside MPI, where a dead or frozen rank can still be detected."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from gridburst_agents.backprop.custom import CustomModel
from gridburst_agents.backprop.dataset import Dataset, prepare
from gridburst_agents.backprop.folder import KEEP_MODEL, PROGRESS, RANKS_LOG, Folder
from gridburst_agents.backprop.models import build_model
from gridburst_agents.backprop.mpiexec import running_ranks
from gridburst_agents.backprop.training import Training
from gridburst_agents.errors import WorkloadError

POLL_SECONDS = 0.2


class RankLost(WorkloadError):
    """A rank died or froze without giving a cause, so trying again may work."""


@np.errstate(all="ignore")
def check(training: Training, folder: Folder) -> Dataset:
    """Prepare and validate the data and the model, before any rank is started or paid for."""
    data = prepare(training, folder)
    try:
        model = build_model(data.schema, training.hidden, training.code)
        if isinstance(model, CustomModel):
            model.check(model.initial_weights(np.random.default_rng(training.seed)), data.x, data.y)
    except WorkloadError:
        _tidy_after_failure(folder)
        raise
    return data


def supervise(
    training: Training,
    folder: Folder,
    overwrite: bool,
    in_job: bool,
    meanwhile: Callable[[], None] = lambda: None,
) -> None:
    """Train on checked data, from the checkpoint if there is one."""
    for stale in (*folder.failures(), folder.finished):
        stale.unlink(missing_ok=True)
    folder.pulse.touch()
    arguments = ["-m", "gridburst_agents.backprop.rank", training.to_json(), str(folder.work)]
    arguments += [] if overwrite else [KEEP_MODEL]
    log = training.out / RANKS_LOG
    with log.open("wb") as output, running_ranks(training.ranks, arguments, output, in_job) as mpi:
        try:
            _await_end(mpi, training, folder, meanwhile)
        finally:
            (training.out / PROGRESS).unlink(missing_ok=True)
    if failures := folder.failures():
        cause = os.fsdecode(failures[0].read_bytes())
        _tidy_after_failure(folder)
        raise WorkloadError(cause)
    if not folder.finished.exists():
        raise RankLost(
            "A rank died without a word: it crashed, or was killed, perhaps for want of memory. "
            f"MPI's account is in {log}. The same command resumes."
        )
    shutil.rmtree(folder.work, ignore_errors=True)


def _await_end(
    mpi: subprocess.Popen[bytes], training: Training, folder: Folder, meanwhile: Callable[[], None]
) -> None:
    # The file server's clock may differ from ours, so only a change in the pulse is trusted.
    pulse, changed_at = None, time.monotonic()
    while mpi.returncode is None:
        with suppress(subprocess.TimeoutExpired):
            mpi.wait(POLL_SECONDS)
        meanwhile()
        if pulse != (pulse := _last_pulse(folder)):
            changed_at = time.monotonic()
        elif mpi.returncode is None and time.monotonic() - changed_at > training.stall_seconds:
            raise RankLost(
                f"No step was finished in {training.stall_seconds} s, so a rank is frozen or cut "
                "off. The same command resumes. Raise --stall-seconds if steps take that long."
            )


def _last_pulse(folder: Folder) -> int:
    try:
        return folder.pulse.stat().st_mtime_ns
    except FileNotFoundError:
        raise WorkloadError(
            f"{folder.work} has gone: it was deleted, or another run with the same settings has "
            "ended there. Give each run its own --out."
        ) from None


def _tidy_after_failure(folder: Folder) -> None:
    if not folder.checkpoint.exists():
        shutil.rmtree(folder.work, ignore_errors=True)
