"""Read samples from the arrays `x` and `y` of a NumPy archive."""

import math
import zipfile
import zlib
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from gridburst_agents.backprop.arrays import Array
from gridburst_agents.backprop.samples import Samples, check_values
from gridburst_agents.errors import WorkloadError

DAMAGE = (zipfile.BadZipFile, zlib.error, ValueError, EOFError)
"""The exceptions that reading a damaged archive may raise."""


def read_npz(path: Path, labelled: bool) -> Samples:
    try:
        with zipfile.ZipFile(path) as archive:
            x = _array(path, archive, "x")
            y = _array(path, archive, "y") if labelled else None
    except DAMAGE as error:
        raise WorkloadError(
            f"{path} is damaged, or is not from numpy.savez ({error}). Save it again."
        ) from error
    if x.dtype.kind not in "biuf" or x.ndim < 2 or not x.size:
        raise WorkloadError(
            f"{path}: x must hold numbers, a row for each sample, but is {x.dtype} {x.shape}."
        )
    finite = np.isfinite(x).reshape(len(x), -1).all(axis=1)
    if not finite.all():
        raise WorkloadError(f"{path}: x[{finite.argmin()}] holds NaN or infinity. Fill or drop it.")
    return Samples(x, None if y is None else _labels(path, y, len(x)))


def _array(path: Path, archive: zipfile.ZipFile, name: str) -> Array:
    held = [member.removesuffix(".npy") for member in archive.namelist()]
    if name not in held:
        raise WorkloadError(
            f"{path} has no array {name}, only {held[:10]}. Save it with savez(file, x=…, y=…)."
        )
    with archive.open(f"{name}.npy") as file:
        first_version = npy.read_magic(file) == (1, 0)
        header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
        shape, _, dtype = header(file)
        check_values(path, math.prod(shape))
        if dtype.hasobject:
            raise WorkloadError(
                f"{path}: {name} holds Python objects, which are unsafe to load. "
                "Save x.astype(float), and y.astype(int) or y.astype(str)."
            )
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)


def _labels(path: Path, y: Array, samples: int) -> Array:
    if y.shape not in ((samples,), (samples, 1)):
        advice = "Use y.argmax(axis=1) if it is one-hot." if y.ndim == 2 else "Save them again."
        raise WorkloadError(
            f"{path}: x has {samples:,} samples, so y needs the shape ({samples},), "
            f"not {y.shape}. {advice}"
        )
    if y.dtype.kind in "US":
        return y.ravel().astype(str)
    if y.dtype.kind in "biu" or (y.dtype.kind == "f" and np.all(np.isfinite(y) & (y == y.round()))):
        return y.ravel().astype(int)
    raise WorkloadError(
        f"{path}: y must hold classes, as whole numbers or text, with none missing."
    )
