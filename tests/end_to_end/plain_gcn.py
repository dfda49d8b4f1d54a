"""A two-layer GCN written out by hand, with its float64 answer, for tests that need no torch."""

import json

import numpy as np
import safetensors.numpy
from scipy.sparse import coo_array, eye_array

WIDTH = 8
OUTPUTS = 4


def write_model(folder, name, input_width, steps, **weights):
    description = {"format": "tilegraph-model", "version": 1, "name": name, "layers": []}
    description |= {"input_width": input_width, "steps": steps}
    folder.mkdir(exist_ok=True)
    (folder / "model.json").write_text(json.dumps(description))
    safetensors.numpy.save_file(weights, folder / "weights.safetensors")
    return folder


class PlainGcn:
    def __init__(self, folder, seed=0, pooled=False):
        random = np.random.default_rng(seed)
        self.first = random.standard_normal((16, WIDTH), np.float32)
        self.second = random.standard_normal((OUTPUTS, 16), np.float32)
        self.folder = folder
        steps = [
            {"op": "features"},
            {"op": "propagate", "inputs": [0], "normalization": "gcn"},
            {"op": "linear", "inputs": [1], "weight": "first", "relu": True},
            {"op": "propagate", "inputs": [2], "normalization": "gcn"},
            {"op": "linear", "inputs": [3], "weight": "second"},
        ]
        if pooled:
            steps.append({"op": "pool", "inputs": [4], "reduce": "mean"})
        write_model(folder, "PlainGcn", WIDTH, steps, first=self.first, second=self.second)

    def __call__(self, edges, features):
        """Every node's output, for an edge_index without loops."""
        nodes = len(features)
        a = coo_array((np.ones(len(edges[0])), (edges[1], edges[0])), (nodes, nodes))
        a = (a + eye_array(nodes)).tocsr()
        scale = a.sum(axis=1)[:, None] ** -0.5
        hidden = np.maximum(scale * (a @ (scale * features)) @ self.first.T, 0)
        return scale * (a @ (scale * hidden)) @ self.second.T


def random_graph(nodes, edges, seed=0):
    """An edge_index without loops, and features."""
    random = np.random.default_rng(seed)
    sources = random.integers(nodes, size=edges)
    targets = (sources + random.integers(1, nodes, size=edges)) % nodes
    return np.stack([sources, targets]), random.standard_normal((nodes, WIDTH), np.float32)
