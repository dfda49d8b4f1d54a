"""A two-layer GCN written out by hand, with its float64 answer, for tests that need no torch."""

import json
import struct

import numpy as np
from scipy.sparse import coo_array, eye_array

WIDTH = 8
OUTPUTS = 4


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
        description = {"format": "tilegraph-model", "version": 1, "name": "PlainGcn", "layers": []}
        (folder / "model.json").write_text(
            json.dumps(description | {"input_width": WIDTH, "steps": steps})
        )
        header, data = {}, b""
        for name, weight in {"first": self.first, "second": self.second}.items():
            offsets = [len(data), len(data) + weight.nbytes]
            header[name] = {"dtype": "F32", "shape": weight.shape, "data_offsets": offsets}
            data += weight.tobytes()
        text = json.dumps(header).encode()
        (folder / "weights.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)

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


def assert_close(actual, expected, bound=1e-5):
    assert actual.shape == expected.shape
    assert np.linalg.norm(actual - expected) <= bound * np.linalg.norm(expected)
