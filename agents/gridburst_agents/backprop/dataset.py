"""Convert a user's data to memory-mapped files, which the ranks on a host share."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.format import write_array_header_1_0

from gridburst_agents.backprop.arrays import Array
from gridburst_agents.backprop.folder import Folder, replacing
from gridburst_agents.backprop.samples import Samples, Schema
from gridburst_agents.backprop.saved import load_schema, save_schema
from gridburst_agents.backprop.training import Training
from gridburst_agents.errors import WorkloadError

MOST_CLASSES = 10_000
VALUES_AT_ONCE = 2**22


@dataclass(frozen=True)
class Dataset:
    schema: Schema
    x: Array
    y: Array
    test_x: Array
    test_y: Array


def prepare(training: Training, folder: Folder) -> Dataset:
    """Read, check, split and standardise the data, unless that has been done."""
    if not folder.schema.exists():
        _write(training, folder, _read(training))
    return open_dataset(folder)


def open_dataset(folder: Folder) -> Dataset:
    # Indexing a plain view is quicker than indexing the `memmap` subclass.
    arrays = (np.asarray(np.load(path, mmap_mode="r")) for path in folder.arrays)
    return Dataset(load_schema(folder.schema), *arrays)


def _read(training: Training) -> Samples:
    """Read the user's data. The readers are imported here, since ranks never need them."""
    from gridburst_agents.backprop import images, npz, tables

    if training.data.is_dir():
        return images.read_classes(training.data, training.image_size)
    if training.data.suffix.lower() == ".npz":
        return npz.read_npz(training.data, labelled=True)
    return tables.read_labelled(training)


def _write(training: Training, folder: Folder, samples: Samples) -> None:
    assert samples.y is not None
    classes, y = np.unique(samples.y, return_inverse=True)
    kept, held = _split(y, training)
    if not 2 <= len(classes) <= MOST_CLASSES or not len(held):
        raise WorkloadError(
            f"{training.data} has {len(y):,} samples in {len(classes):,} classes. Training needs "
            f"2 to {MOST_CLASSES:,} classes, and several samples of each. Check the labels."
        )
    mean, deviation = _spread(samples.x, kept)
    if not np.isfinite(deviation).all():
        raise WorkloadError(f"{training.data} holds numbers too large to square. Scale them down.")
    schema = Schema(samples.x.shape[1:], tuple(classes.tolist()), samples.columns, mean, deviation)

    folder.work.mkdir(parents=True, exist_ok=True)
    for rows, (x_path, y_path) in (kept, folder.arrays[:2]), (held, folder.arrays[2:]):
        with replacing(x_path) as file:
            shape = (len(rows), *schema.shape)
            header = {"descr": np.dtype(training.precision).str, "fortran_order": False}
            write_array_header_1_0(file, header | {"shape": shape})
            for some in _in_parts(samples.x, rows):
                file.write(schema.standardise(some, training.precision).tobytes())
        with replacing(y_path) as file:
            np.save(file, y[rows])
    save_schema(folder.schema, schema)


def _split(y: Array, training: Training) -> tuple[Array, Array]:
    """Hold back the same fraction of each class, but never all of one."""
    shuffled = np.random.default_rng(training.seed).permutation(len(y))
    by_class = shuffled[np.argsort(y[shuffled], kind="stable")]
    counts = np.bincount(y)
    quotas = np.minimum(np.ceil(counts * training.hold_back - 1e-9), counts - 1)
    place_in_class = np.arange(len(y)) - np.repeat(counts.cumsum() - counts, counts)
    is_held = place_in_class < np.repeat(quotas, counts)
    return np.sort(by_class[~is_held]), np.sort(by_class[is_held])


@np.errstate(over="ignore", invalid="ignore")
def _spread(x: Array, rows: Array) -> tuple[Array, Array]:
    """Return the mean and standard deviation, for each column of a table.

    All of an image's pixels share one pair, since convolution needs a single scale.
    """
    axis = 0 if x.ndim == 2 else None
    count = len(rows) * (1 if x.ndim == 2 else x[0].size)
    mean = np.asarray(sum(some.sum(axis, float) for some in _in_parts(x, rows))) / count
    squares = np.asarray(sum(np.square(some - mean).sum(axis) for some in _in_parts(x, rows)))
    deviation = np.sqrt(squares / count)
    is_constant = deviation <= 1e-12 * np.abs(mean)
    return np.asarray(mean), np.where(is_constant & np.isfinite(mean), 1.0, deviation)


def _in_parts(x: Array, rows: Array) -> Iterator[Array]:
    size = max(1, VALUES_AT_ONCE // x[0].size)
    return (x[rows[start : start + size]] for start in range(0, len(rows), size))
