"""Build the model that a run describes, and classify with one."""

from pathlib import Path

import numpy as np

from gridburst_agents.backprop.arrays import Array
from gridburst_agents.backprop.custom import CustomModel
from gridburst_agents.backprop.descent import rows_at_once
from gridburst_agents.backprop.network import Model, Network
from gridburst_agents.backprop.samples import Schema
from gridburst_agents.backprop.training import check_size


def build_model(schema: Schema, hidden: tuple[int, ...], code: Path | None) -> Model:
    network = Network(schema.widths(hidden))
    check_size(network.size)
    return CustomModel(code, schema.shape, network) if code else network


def best_classes(model: Model, weights: Array, x: Array) -> Array:
    size = rows_at_once(x[0].size)
    parts = (x[start : start + size] for start in range(0, len(x), size))
    return np.concatenate([model.scores(weights, part).argmax(axis=1) for part in parts])
