"""The loss of each epoch, as JSON lines that are only ever appended."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass(frozen=True)
class Epoch:
    epoch: int
    """Counted from 1. It drops back when a run resumes, or a new run uses the same folder."""
    loss: float
    test_accuracy: float | None
    """Measured only at checkpoints."""
    seconds: float
    job: int | None = None
    """The job that trained it. See `stamps`."""


def append_epoch(path: Path, epoch: Epoch) -> None:
    with path.open("a+b") as file:
        if file.tell():
            file.seek(-1, 2)
            if file.read() != b"\n":  # a node died as it wrote
                file.write(b"\n")
        file.write(json.dumps(asdict(epoch)).encode() + b"\n")


def read_epochs(path: Path, offset: int = 0) -> tuple[list[Epoch], int]:
    """Return the epochs in the whole lines after byte `offset`, and the next offset."""
    try:
        with path.open("rb") as file:
            file.seek(offset)
            text = file.read()
    except FileNotFoundError:
        return [], offset
    whole, newline, _ = text.rpartition(b"\n")
    epochs = []
    for line in whole.splitlines():
        with suppress(ValueError, TypeError):
            epochs.append(Epoch(**json.loads(line)))
    return epochs, offset + len(whole + newline)
