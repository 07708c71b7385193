"""A small convolutional image classifier: 3 x 3 filters, 2 x 2 max pooling, and a linear layer.

    gridburst train pictures --code examples/convolution.py --image-size 16 --out model --local
    gridburst predict model new.png --code examples/convolution.py

Run by itself, this prints the graph that is differentiated.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gridburst_agents.backprop.autodiff import Traced, cross_entropy, graph, relu

FILTERS = 16
SIDE = 3


def initial_weights(random, shape, classes):
    height, width, channels = shape
    patch, pooled = SIDE * SIDE * channels, (height // 2) * (width // 2) * FILTERS
    return {
        "filters": random.normal(0, np.sqrt(2 / patch), (patch, FILTERS)),
        "filter_bias": np.zeros(FILTERS),
        "output": random.normal(0, np.sqrt(1 / pooled), (pooled, classes)),
        "output_bias": np.zeros(classes),
    }


def scores(weights, x):
    samples, rows, columns = len(x), x.shape[1] // 2, x.shape[2] // 2
    padded = np.pad(x, [(0, 0), (SIDE // 2,) * 2, (SIDE // 2,) * 2, (0, 0)], mode="edge")
    patches = sliding_window_view(padded, (SIDE, SIDE), axis=(1, 2))[:, : 2 * rows, : 2 * columns]
    # With a row for each patch, a convolution is one matrix product.
    maps = patches.reshape(-1, len(weights["filters"])) @ weights["filters"]
    pooled = maps.reshape(samples, rows, 2, columns, 2, FILTERS).max(axis=(2, 4))
    features = relu(pooled + weights["filter_bias"]).reshape(samples, -1)
    return features @ weights["output"] + weights["output_bias"]


if __name__ == "__main__":
    start = initial_weights(np.random.default_rng(0), (16, 16, 3), classes=10)
    traced = {name: Traced(value, name) for name, value in start.items()}
    print(graph(cross_entropy(scores(traced, np.zeros((4, 16, 16, 3))), np.arange(4))))
