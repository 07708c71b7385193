"""The program that each MPI rank runs: `python -m … TRAINING WORK_FOLDER [--keep-model]`."""

import json
import math
import os
import signal
import socket
import sys
import traceback
from dataclasses import asdict
from pathlib import Path
from time import perf_counter

import numpy as np
from mpi4py import MPI

from gridburst_agents.backprop.arrays import Array
from gridburst_agents.backprop.by_neurons import split_neurons
from gridburst_agents.backprop.by_samples import split_samples
from gridburst_agents.backprop.custom import CustomModel
from gridburst_agents.backprop.dataset import Dataset, open_dataset
from gridburst_agents.backprop.descent import Descent, Trainer
from gridburst_agents.backprop.folder import (
    KEEP_MODEL,
    LOSS,
    MODEL,
    PROGRESS,
    RESULT,
    Folder,
    refuse_finished,
    replacing,
)
from gridburst_agents.backprop.links import Links
from gridburst_agents.backprop.losslog import Epoch, append_epoch
from gridburst_agents.backprop.models import best_classes, build_model
from gridburst_agents.backprop.optimisers import initial_state, rule_for
from gridburst_agents.backprop.pace import Pace, Progress
from gridburst_agents.backprop.saved import (
    Checkpoint,
    SavedModel,
    load_checkpoint,
    save_checkpoint,
    save_model,
)
from gridburst_agents.backprop.training import Layout, Training
from gridburst_agents.errors import WorkloadError
from gridburst_agents.stamps import this_job

DIVERGED_RATIO = 10_000
"""Training has diverged if a step's loss is this many times the untrained network's.

Checking for infinity is not enough, since a ReLU network can blow up and stay finite.
"""
WORK_PER_CHECKPOINT = 20
"""A checkpoint is due after training for this many times what the last one took."""
PULSE_SECONDS = 0.25


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # the launcher sends it; record no failure
    training, folder, links = Training.from_json(sys.argv[1]), Folder(Path(sys.argv[2])), Links()
    try:
        train(training, folder, links, overwrite=KEEP_MODEL not in sys.argv[3:])
    except BaseException as error:
        try:
            cause = str(error)
            if not isinstance(error, WorkloadError):
                traceback.print_exc()
                cause = f"Rank {links.rank}, on {socket.gethostname()}, failed: {error!r}"
            with replacing(folder.failure(links.rank)) as file:
                file.write(os.fsencode(cause))
        finally:
            # Merely exiting would wait for ranks that are themselves waiting for this one.
            MPI.COMM_WORLD.Abort(1)


@np.errstate(all="ignore")  # an overflow is reported once, as divergence
def train(training: Training, folder: Folder, links: Links, overwrite: bool) -> None:
    data = open_dataset(folder)
    model = build_model(data.schema, training.hidden, training.code)
    rule = rule_for(training.optimiser, training.rate)
    descent = Descent(model, rule, data.x, data.y, training.batch or len(data.y), training.seed)
    weights = model.initial_weights(np.random.default_rng(training.seed))
    start = Checkpoint(0, initial_state(rule, weights, training.precision))
    worst_loss = DIVERGED_RATIO * max(1.0, abs(_sample_loss(descent, start.state[0])))
    if folder.checkpoint.exists():
        start = load_checkpoint(folder.checkpoint)
    trainer = trainer_for(training, descent, start.state, links)
    done = start.epochs_done
    keeper = None if links.rank else _Keeper(training, folder, data, descent, done, overwrite)

    for epoch in range(done, training.epochs):
        loss = 0.0
        for step_loss in trainer.steps(epoch):
            if not abs(step_loss) <= worst_loss * min(descent.batch, len(data.y)):
                raise _diverged(epoch + 1)
            loss += step_loss
            if keeper:
                keeper.beat()
        loss = trainer.total(loss) / len(data.y)
        if keeper:
            keeper.end_epoch(epoch + 1, loss, trainer)
        else:
            trainer.collect(wanted=False)


def trainer_for(training: Training, descent: Descent, state: Array, links: Links) -> Trainer:
    if training.layout is Layout.DATA:
        return split_samples(descent, state, links, training.balance)
    return split_neurons(descent, state, links, training.rows, training.layout is Layout.STAR)


class _Keeper:
    """Writes the progress, the loss log, the checkpoints and the finished model, on rank 0."""

    def __init__(
        self,
        training: Training,
        folder: Folder,
        data: Dataset,
        descent: Descent,
        epochs_done: int,
        overwrite: bool,
    ) -> None:
        self._training, self._folder, self._data = training, folder, data
        self._model, self._resumed_after = descent.model, epochs_done
        self._overwrite = overwrite
        self._pace = Pace((training.epochs - epochs_done) * math.ceil(len(data.y) / descent.batch))
        self._epoch_began = self._pulse_due = self._checkpoint_due = perf_counter()

    def beat(self) -> None:
        if (now := perf_counter()) >= self._pulse_due:
            self._folder.pulse.touch()
            self._pulse_due = now + PULSE_SECONDS
        if (seconds_left := self._pace.step_ended(now)) is not None:
            with replacing(self._training.out / PROGRESS) as file:
                file.write(json.dumps(asdict(Progress(this_job(), seconds_left))).encode())

    def end_epoch(self, epoch: int, loss: float, trainer: Trainer) -> None:
        ended, is_last = perf_counter(), epoch == self._training.epochs
        accuracy = None
        if (state := trainer.collect(is_last or ended >= self._checkpoint_due)) is not None:
            if not np.isfinite(state).all():
                raise _diverged(epoch)
            guesses = best_classes(self._model, state[0], self._data.test_x)
            accuracy = float(np.mean(guesses == self._data.test_y))
            if not self._overwrite:
                refuse_finished(self._training.out)
            if is_last:
                self._finish(state[0], loss, accuracy)
            else:
                save_checkpoint(self._folder.checkpoint, Checkpoint(epoch, state))
            self._checkpoint_due = ended + (1 + WORK_PER_CHECKPOINT) * (perf_counter() - ended)
        seconds = round(ended - self._epoch_began, 6)
        append_epoch(self._training.out / LOSS, Epoch(epoch, loss, accuracy, seconds, this_job()))
        self._epoch_began = perf_counter()
        if is_last:
            self._folder.finished.touch()

    def _finish(self, weights: Array, loss: float, accuracy: float) -> None:
        training, model = self._training, self._model
        is_own = isinstance(model, CustomModel) and model.has_own_network
        code = training.code.name if training.code and is_own else None
        saved = SavedModel(self._data.schema, training.hidden, code, weights)
        save_model(training.out / MODEL, saved)
        result = {
            "test_accuracy": accuracy,
            "final_loss": loss,
            "epochs": training.epochs,
            "resumed_after_epoch": self._resumed_after or None,
            "layout": training.layout,
            "ranks": training.ranks,
            "train_samples": len(self._data.y),
            "test_samples": len(self._data.test_y),
            "model": str(training.out / MODEL),
            "job": this_job(),
        }
        with replacing(training.out / RESULT) as file:
            file.write(json.dumps(result, indent=2).encode())


def _sample_loss(descent: Descent, weights: Array) -> float:
    rows = np.arange(min(len(descent.y), 8))
    loss = descent.gradient(weights, rows, len(rows), np.empty_like(weights)) / len(rows)
    if not math.isfinite(loss):
        raise WorkloadError(f"The loss is {loss} before any training. Check the --code.")
    return loss


def _diverged(epoch: int) -> WorkloadError:
    return WorkloadError(f"The loss diverged in epoch {epoch}. Try a smaller --rate.")


if __name__ == "__main__":
    main()
