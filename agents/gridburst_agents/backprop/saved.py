"""Models and checkpoints: NumPy archives with a header in JSON. Loading one runs no code."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gridburst_agents.backprop.arrays import Array
from gridburst_agents.backprop.folder import replacing
from gridburst_agents.backprop.npz import DAMAGE
from gridburst_agents.backprop.samples import Schema
from gridburst_agents.errors import WorkloadError

FORMAT_VERSION = 1


@dataclass(frozen=True)
class SavedModel:
    schema: Schema
    hidden: tuple[int, ...]
    code: str | None
    """The name of the user's file, if that defines the network."""
    weights: Array


@dataclass(frozen=True)
class Checkpoint:
    epochs_done: int
    state: Array
    """The whole network's optimiser state, so that any layout can resume from it."""


def save_model(path: Path, model: SavedModel) -> None:
    fields = {"hidden": model.hidden, "code": model.code, "weights": model.weights}
    _save(path, "model", vars(model.schema) | fields)


def load_model(path: Path) -> SavedModel:
    with _opened(path, "model") as held:
        return SavedModel(_schema(held), tuple(held["hidden"]), held["code"], held["weights"])


def save_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    _save(path, "checkpoint", vars(checkpoint))


def load_checkpoint(path: Path) -> Checkpoint:
    with _opened(path, "checkpoint") as held:
        return Checkpoint(held["epochs_done"], held["state"])


def save_schema(path: Path, schema: Schema) -> None:
    _save(path, "schema", vars(schema))


def load_schema(path: Path) -> Schema:
    with _opened(path, "schema") as held:
        return _schema(held)


def _schema(held: dict[str, Any]) -> Schema:
    shape, classes, columns = (tuple(held[name]) for name in ("shape", "classes", "columns"))
    return Schema(shape, classes, columns, held["mean"], held["deviation"])


def _save(path: Path, kind: str, fields: dict[str, Any]) -> None:
    arrays: dict[str, Any] = {k: v for k, v in fields.items() if isinstance(v, np.ndarray)}
    header = {"format": f"gridburst {kind}", "version": FORMAT_VERSION}
    header |= {name: value for name, value in fields.items() if name not in arrays}
    with replacing(path) as file:
        np.savez(file, header=json.dumps(header), **arrays)


@contextmanager
def _opened(path: Path, kind: str) -> Iterator[dict[str, Any]]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            header = json.loads(archive["header"].item())
            if header["format"] != f"gridburst {kind}":
                raise ValueError(header["format"])
            if header["version"] != FORMAT_VERSION:
                raise WorkloadError(
                    f"{path} has format version {header['version']}, and this Gridburst reads "
                    f"{FORMAT_VERSION}. Use the release that wrote it."
                )
            yield header | dict(archive)
    except OSError as error:
        raise WorkloadError(f"Cannot read {path}: {error.strerror}.") from error
    except (*DAMAGE, KeyError, TypeError) as error:
        surveyed = path.suffix == ".skops"
        advice = "Use `gridburst classify`." if surveyed else "Train again without it."
        raise WorkloadError(
            f"{path} is damaged, or is not a {kind} from `gridburst train`. {advice}"
        ) from error
