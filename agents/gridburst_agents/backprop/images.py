"""Read images as they would be shown: upright, and with white behind what is transparent."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from gridburst_agents.backprop.arrays import Array, Shape
from gridburst_agents.backprop.samples import Samples, check_values
from gridburst_agents.errors import WorkloadError

_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx"}
_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "PPM")


def read_classes(root: Path, size: int) -> Samples:
    """Read images from `root/CLASS/…`, with one channel if all are grey and otherwise three."""
    files = _files(root)
    if loose := [file for file in files if file.parent == root]:
        raise WorkloadError(f"{loose[0]} has no class. Give {root} only a folder for each class.")
    pixels = _pixels(root, files, (size, size, 3))
    if all((image == image[..., :1]).all() for image in pixels):
        pixels = pixels[..., :1]
    return Samples(pixels, np.array([file.relative_to(root).parts[0] for file in files]))


def read_images(path: Path, shape: Shape) -> Samples:
    """Read one image, or all those under a folder."""
    if len(shape) != 3 or shape[2] not in (1, 3):
        raise WorkloadError(f"The model takes samples of the shape {shape}, not images.")
    files = _files(path) if path.is_dir() else [path]
    return Samples(_pixels(path, files, shape), files=tuple(map(str, files)))


def is_image(path: Path) -> bool:
    return Image.registered_extensions().get(path.suffix.lower()) in _FORMATS


def _files(root: Path) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise WorkloadError(f"Cannot read {error.filename}: {error.strerror}.")

    def is_shown(name: str) -> bool:
        return not name.startswith(".") and name.lower() not in _CLUTTER

    files = []
    for folder, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        folders[:] = filter(is_shown, folders)
        files += [Path(folder, name) for name in names if is_shown(name)]
    if not files:
        raise WorkloadError(f"There are no images in {root}.")
    return sorted(files)


def _pixels(source: Path, files: Sequence[Path], shape: Shape) -> Array:
    height, width, channels = shape
    check_values(source, len(files) * height * width * channels)
    pixels = np.empty((len(files), *shape), np.uint8)
    for index, file in enumerate(files):
        try:
            image = _as_shown(file).convert("L" if channels == 1 else "RGB")
        except Exception as error:  # Pillow's decoders raise all sorts
            raise WorkloadError(f"Cannot read the image {file} ({error}). Move it away.") from error
        resized = image.resize((width, height), Image.Resampling.BILINEAR)
        pixels[index] = np.asarray(resized).reshape(shape)
    return pixels


def _as_shown(file: Path) -> Image.Image:
    with (
        warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning),
        Image.open(file, formats=_FORMATS) as stored,
    ):
        image = ImageOps.exif_transpose(stored)
    if image.mode == "F":
        raise ValueError("floating-point pixels have no fixed scale")
    if image.mode.startswith("I"):  # 16 bits, which `convert` would clip rather than scale
        image = Image.fromarray((np.asarray(image) / 257).round().clip(0, 255).astype(np.uint8))
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
