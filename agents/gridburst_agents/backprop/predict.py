"""Classify new samples with a saved model."""

from dataclasses import dataclass
from pathlib import Path

from gridburst_agents.backprop import images, npz, tables
from gridburst_agents.backprop.folder import MODEL
from gridburst_agents.backprop.models import best_classes, build_model
from gridburst_agents.backprop.saved import load_model
from gridburst_agents.backprop.training import DecimalMark
from gridburst_agents.errors import WorkloadError


@dataclass(frozen=True)
class Prediction:
    labels: list[int | str]
    files: tuple[str, ...]
    """The image files, in the order of the labels."""


def predict(
    model: Path,
    data: Path,
    code: Path | None = None,
    encoding: str = "utf-8",
    decimal: DecimalMark | None = None,
) -> Prediction:
    """Classify `data`. `model` is a model's file, or the output folder that holds it."""
    saved = load_model(model / MODEL if model.is_dir() else model)
    schema = saved.schema
    if saved.code and not code:
        raise WorkloadError(f"The model's network is defined in {saved.code!r}. Add --code FILE.")
    network = build_model(schema, saved.hidden, code)
    if saved.weights.shape != (network.size,):
        raise WorkloadError(
            f"The network has {network.size:,} weights, and {model} holds "
            f"{saved.weights.size:,}. Give the --code that it was trained with, if any."
        )

    if data.suffix.lower() == ".npz":
        samples = npz.read_npz(data, labelled=False)
    elif data.is_dir() or images.is_image(data):
        samples = images.read_images(data, schema.shape)
    else:
        samples = tables.read_columns(data, schema.columns, encoding, decimal)
    if samples.x.shape[1:] != schema.shape:
        raise WorkloadError(
            f"The model takes samples of the shape {schema.shape}, "
            f"and those in {data} have the shape {samples.x.shape[1:]}."
        )
    x = schema.standardise(samples.x, saved.weights.dtype.name)
    labels = [schema.classes[index] for index in best_classes(network, saved.weights, x)]
    return Prediction(labels, samples.files)
