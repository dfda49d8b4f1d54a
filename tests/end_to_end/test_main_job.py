"""Real graphs and trained models, through the server and the command."""

import numpy as np
import pytest
import scipy.sparse
import torch
from tests.end_to_end.accuracy import relative_error
from tests.end_to_end.planetoid import read_planetoid, train
from torch_geometric import nn

import tilegraph

GRAPHS = [
    "amazon_computers",
    "fem_bcsstk16",
    "gowalla_user_item",
    "musae_github",
    "ogbl_ddi",
    "soc_slashdot0902",
    "tolokers",
    "tu_collab",
    "tu_dd",
]
TILED = {"ogbl_ddi", "tu_collab"}
BOUNDS = {"float16": 1e-3, "float32": 1e-5, "float64": 1e-12}


@pytest.mark.parametrize("name", GRAPHS)
def test_spmm_matches_float64(server, shared, tmp_path, name):
    path = shared / "data" / "graphs" / f"{name}.npz"
    matrix = scipy.sparse.load_npz(path)
    if name == "fem_bcsstk16":  # its products are beyond float16's range
        matrix, path = matrix / np.abs(matrix.data).max(), tmp_path / "scaled.npz"
        scipy.sparse.save_npz(path, matrix)
    info = server.json("graph", "load", name, path)
    assert (info["rows"], info["cols"], info["entries"]) == (*matrix.shape, matrix.nnz)

    width = 8 if server.device == "cpu" else 128
    random = np.random.default_rng(0)
    for dtype, bound in BOUNDS.items():
        x = random.standard_normal((matrix.shape[1], width)).astype(dtype)
        np.save(tmp_path / "x.npy", x)
        reply = server.json("spmm", name, tmp_path / "x.npy", "-o", tmp_path / "y.npy")
        y = np.load(tmp_path / "y.npy")
        assert y.dtype == dtype
        assert relative_error(y, matrix @ x.astype(np.float64)) <= bound, dtype
        assert reply["trace"]["device"] == server.device
        if server.device != "cpu" and name in TILED and dtype != "float64":
            assert reply["trace"]["kernel"].startswith("tile-")
    server.run("graph", "drop", name)


def build_model(layer, inputs, classes):
    def convolution(inputs, outputs):
        if layer == "GINConv":
            return nn.GINConv(nn.MLP([inputs, 16, outputs]), train_eps=True)
        return getattr(nn, layer)(inputs, outputs)

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.first = convolution(inputs, 16)
            self.second = convolution(16, classes)

        def forward(self, x, edge_index):
            hidden = self.first(x, edge_index).relu()
            hidden = torch.nn.functional.dropout(hidden, training=self.training)
            return self.second(hidden, edge_index)

    return Net()


@pytest.fixture(
    scope="session",
    params=[("GCNConv", "citeseer"), ("SAGEConv", "cora"), ("GINConv", "cora")],
    ids="-".join,
)
def trained(request, shared, tmp_path_factory):
    """A folder with a graph, its features and a model trained on them, and PyG's outputs."""
    layer, dataset = request.param
    data = read_planetoid(shared, dataset)
    torch.manual_seed(0)
    model = build_model(layer, data.num_features, int(data.y.max()) + 1)
    output = train(model, data, epochs=15, learning_rate=0.03)
    assert (output.argmax(1) == data.y).float().mean() > 0.4

    folder = tmp_path_factory.mktemp(dataset)
    tilegraph.export(model, folder / "model", example=data)
    np.save(folder / "edges.npy", data.edge_index)
    np.save(folder / "features.npy", data.x)
    return folder, output.numpy()


def test_trained_model_matches_pyg(server, trained, tmp_path):
    folder, expected = trained
    features = folder / "features.npy"
    server.run("graph", "load", "papers", folder / "edges.npy", "--features", features)
    server.run("model", "load", "topics", folder / "model")

    def infer(*options):
        server.run("infer", "topics", "papers", *options, "-o", tmp_path / "output.npy")
        return np.load(tmp_path / "output.npy")

    assert relative_error(infer("--nodes", "17,3,17"), expected[[17, 3, 17]]) <= 1e-5
    assert relative_error(infer(), expected) <= 1e-5
    assert relative_error(infer("--features", features), expected) <= 1e-5
    server.run("model", "drop", "topics")
    server.run("graph", "drop", "papers")
