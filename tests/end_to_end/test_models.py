"""Exported models on the real server, against PyG itself in float64."""

import copy
import re
import runpy

import numpy as np
import pytest
import torch
import torch_geometric.nn as pyg
from scipy import sparse
from tests.end_to_end.accuracy import relative_error
from tests.end_to_end.planetoid import read_planetoid, train
from tests.models import community, modules
from tests.models.layers import (
    HUB,
    ISOLATED,
    LAYERS,
    NODES,
    WIDTH,
    awkward_graph,
    small_graphs,
    trained,
)
from tests.models.modules import plain, weighted
from torch_geometric.utils import to_scipy_sparse_matrix

import tilegraph

# Models are exported on one graph and served on another.
EXAMPLE, GRAPH = awkward_graph(seed=1, hub_edges=20), awkward_graph(seed=2)
NODE_MODELS = modules.NODE_MODELS | community.NODE_MODELS
GRAPH_MODELS = modules.GRAPH_MODELS | community.GRAPH_MODELS
MODELS = {name: (make, weighted) for name, make in LAYERS.items()} | {
    f"whole-{name}": model for name, model in NODE_MODELS.items()
}
NOT_LOCAL = re.compile(
    r"target_to_source|GCN-(layer|graph)-norm|batch-statistics|fraud"
    r"|^Cheb(?!.*lambda_max).*(weighted|normalization=None)"
)


@pytest.fixture(scope="module")
def client(client):
    client.load_graph("awkward", GRAPH)
    return client


@pytest.fixture
def serve(client, tmp_path):
    def load(model, example=EXAMPLE):
        client.load_model("under-test", tilegraph.export(model, tmp_path, example=example))
        return model

    return load


def in_float64(model, call, data):
    data = data.clone().apply(lambda tensor: tensor.double(), "x", "edge_weight")
    with torch.no_grad():
        result = call(copy.deepcopy(model).double().eval(), data)
    return result.reshape(len(result), -1).numpy()


@pytest.mark.parametrize("name", MODELS)
def test_matches_pyg(client, serve, name):
    make, call = MODELS[name]
    expected = in_float64(serve(trained(make)), call, GRAPH)
    assert (
        relative_error(client.infer("under-test", "awkward", bypass_cache=True), expected) <= 1e-5
    )

    route = "auto" if NOT_LOCAL.search(name) else "neighborhood"
    for nodes in ([HUB, 1, ISOLATED, 70, 1, NODES - 2], [60, 75]):
        served = client.infer("under-test", "awkward", nodes, route=route, bypass_cache=True)
        assert relative_error(served, expected[nodes]) <= 1e-5


@pytest.mark.parametrize("name", GRAPH_MODELS)
@pytest.mark.parametrize("example_is_batch", [True, False])
def test_small_graphs_match_pyg(client, serve, name, example_is_batch):
    make, call = GRAPH_MODELS[name]
    example, batch = small_graphs(1), small_graphs(2)
    for data in (example, batch):
        data.x = (2 * data.x.abs()).floor().clamp(max=8)
    if not example_is_batch:
        example = example[0]
        example.batch = (
            torch.zeros(example.num_nodes, dtype=torch.long) if name == "atoms" else None
        )
    expected = in_float64(serve(trained(make), example), call, batch)
    assert relative_error(client.infer_graphs("under-test", batch), expected) <= 1e-5


@pytest.mark.parametrize("name", ["GCN", "GraphSAGE", "GIN", "GAT", "GAT-v2", "LightGCN"])
@pytest.mark.parametrize(
    ("precision", "bound"), [("float32", 1e-5), ("float16", 1e-3), ("bfloat16", 8e-3)]
)
def test_precisions_and_repeatability(client, serve, name, precision, bound):
    make, call = NODE_MODELS[name]
    expected = in_float64(serve(trained(make)), call, GRAPH)
    options = {"precision": precision, "bypass_cache": True, "route": "whole-graph"}
    everyone = torch.arange(NODES)
    first, second = (client.infer("under-test", "awkward", everyone, **options) for _ in range(2))
    assert first.dtype == getattr(torch, precision)
    assert torch.equal(first, second)
    assert relative_error(first.double().numpy(), expected) <= bound


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("example_too", [True, False])
def test_models_of_other_types_are_served_in_float32(client, serve, dtype, example_too):
    model, example = trained(NODE_MODELS["GCN"][0]).to(dtype), EXAMPLE.clone()
    if example_too:
        example.apply(lambda tensor: tensor.to(dtype), "x", "edge_weight")
    expected = in_float64(serve(model, example), weighted, GRAPH)
    assert relative_error(client.infer("under-test", "awkward"), expected) <= 1e-5
    assert {weight.dtype for weight in model.parameters()} == {dtype}


@pytest.mark.parametrize("by_hand", [True, False])
def test_features_far_from_zero_lose_no_digits_when_they_are_standardized(client, serve, by_hand):
    mean, spread = 1.7e9, 1e4 if by_hand else 1e6  # torch's own batch norm loses digits
    norm = torch.nn.BatchNorm1d(WIDTH)
    norm.running_mean.fill_(mean), norm.running_var.fill_(spread**2)
    standardize = (lambda x: (x - mean) / spread) if by_hand else norm
    layers = [(standardize, "x -> x"), (pyg.SAGEConv(WIDTH, 4), "x, edge_index -> x")]
    times = GRAPH.clone()
    times.x = mean + spread * GRAPH.x
    expected = in_float64(serve(pyg.Sequential("x, edge_index", layers), times), plain, times)
    served = client.infer("under-test", "awkward", features=times.x.numpy())
    assert relative_error(served, expected) <= 1e-6


def test_products_large_enough_for_many_threads(client, serve):
    def make():
        return pyg.GraphSAGE(WIDTH, 128, 2, aggr="max", project=True)

    graph = awkward_graph(nodes=2100)
    client.load_graph("larger", graph)
    expected = in_float64(serve(trained(make)), plain, graph)
    assert relative_error(client.infer("under-test", "larger"), expected) <= 1e-5
    client.drop_graph("larger")


def test_features_of_the_request(client, serve):
    model = serve(trained(NODE_MODELS["GAT"][0]))
    other = GRAPH.clone()
    other.x = EXAMPLE.x
    expected, features = in_float64(model, plain, other), other.x.double().numpy()
    assert (
        relative_error(client.infer("under-test", "awkward", features=features), expected) <= 1e-5
    )
    served = client.infer("under-test", "awkward", [7, 2], features=features, route="neighborhood")
    assert relative_error(served, expected[[7, 2]]) <= 1e-5


@pytest.mark.parametrize(
    ("name", "kind", "hidden"),
    [("citeseer", pyg.GCN, 16), ("cora", pyg.GraphSAGE, 32), ("cora", pyg.GIN, 32)],
)
def test_trained_on_planetoid_through_the_command(server, shared, tmp_path, name, kind, hidden):
    data = read_planetoid(shared, name)
    torch.manual_seed(0)
    model = kind(data.num_features, hidden, 2, int(data.y.max()) + 1)
    train(model, data, epochs=8)

    np.save(tmp_path / "x.npy", data.x)
    adjacency = to_scipy_sparse_matrix(data.edge_index, num_nodes=data.num_nodes)
    sparse.save_npz(tmp_path / "graph.npz", adjacency)
    server.run("graph", "load", name, tmp_path / "graph.npz", "--features", tmp_path / "x.npy")
    server.run("model", "load", name, tilegraph.export(model, tmp_path / "model", example=data))
    server.run("infer", name, name, "-o", tmp_path / "out.npy")
    server.run("graph", "drop", name)
    assert relative_error(np.load(tmp_path / "out.npy"), in_float64(model, plain, data)) <= 1e-5


@pytest.mark.parametrize(
    "example", ["node_classification", "link_recommendation", "graph_classification"]
)
def test_examples_learn_and_serve(server, example, monkeypatch, capsys, pytestconfig):
    monkeypatch.setenv("TILEGRAPH_SERVER", server.address)
    runpy.run_path(pytestconfig.rootpath / "examples" / f"{example}.py", run_name="__main__")
    assert float(re.search(r"accuracy.*: (\S+)", capsys.readouterr().out)[1]) > 0.85
