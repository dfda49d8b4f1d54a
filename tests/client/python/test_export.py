"""What export refuses, what it leaves alone, and how few steps it writes."""

import json
import threading

import pytest
import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from tests.models.layers import NODES, WIDTH, awkward_graph, trained
from tests.models.modules import NODE_MODELS
from torch import nn
from torch_geometric.data import Data
from torch_geometric.transforms import ToSparseTensor
from torch_geometric.utils import add_self_loops, coalesce

import tilegraph
from tilegraph.export import ExportError


class Around(nn.Module):
    def __init__(self, layer, body=None):
        super().__init__()
        self.layer = layer
        self.body = body or (lambda layer, data: layer(data.x, data.edge_index))

    def forward(self, data):
        return self.body(self.layer, data)


def gcn_then(function):
    return Around(pyg.GCNConv(WIDTH, 4), lambda conv, d: function(conv(d.x, d.edge_index)))


class Doubling(pyg.GCNConv):
    def message(self, x_j, edge_weight):
        return 2 * x_j


def overwrite(x):
    x[0] = 0
    return x


def clean_a_column(x):
    x[:, 0].nan_to_num_()
    return x


def change_what_is_viewed(x):
    view = x.detach()
    F.hardtanh(x, -99, 99, inplace=True)
    return view


def example():
    data = awkward_graph(hub_edges=20)
    data.pos, data.edge_attr = torch.randn(NODES, WIDTH), torch.randn(data.num_edges, 3)
    return data


def steps_of(folder):
    return json.loads((folder / "model.json").read_text())["steps"]


REFUSED = [
    (lambda: Around(pyg.TAGConv(WIDTH, 4)), r"the layer TAGConv .*, in layer, at .*test_export.py"),
    (lambda: Around(Doubling(WIDTH, 4)), "Doubling, which overrides GCNConv.message"),
    (lambda: Around(pyg.SAGEConv(WIDTH, 4, aggr="std")), r"SAGEConv with aggr=StdAggregation"),
    (lambda: Around(pyg.GCNConv(WIDTH, 4, aggr="mean")), "GCNConv with aggr='mean'"),
    (lambda: Around(pyg.GATConv(WIDTH, 4, aggr="max")), "GATConv with aggr='max'"),
    (
        lambda: Around(
            pyg.GATConv(WIDTH, 4, edge_dim=3), lambda conv, d: conv(d.x, d.edge_index, d.edge_attr)
        ),
        "GATConv with edge_dim=3",
    ),
    (
        lambda: Around(
            pyg.GATConv(WIDTH, 4, edge_dim=1, fill_value="max"),
            lambda conv, d: conv(d.x, d.edge_index, d.edge_weight),
        ),
        "fill_value='max'",
    ),
    (
        lambda: Around(
            pyg.GATConv(WIDTH, 4),
            lambda conv, d: conv(d.x, d.edge_index, return_attention_weights=True)[1][1],
        ),
        "attention weights",
    ),
    (
        lambda: Around(
            pyg.LGConv(),
            lambda conv, d: conv(d.x, add_self_loops(d.edge_index, num_nodes=NODES)[0]),
        ),
        "LGConv with edge_index with a loop added",
    ),
    (
        lambda: Around(pyg.LGConv(), lambda conv, d: conv(d.x, d.edge_index.flip(0))),
        "a computation on edge_index.*flip",
    ),
    (
        lambda: Around(pyg.LGConv(), lambda conv, d: conv(d.x, d.edge_index, d.edge_weight.exp())),
        "a computation on the edge weights",
    ),
    (lambda: Around(pyg.LGConv(), lambda conv, d: conv(d.pos, d.edge_index)), "the example's pos"),
    (lambda: gcn_then(lambda x: x.cumsum(1).relu()), r"cumsum, at .*test_export.py:\d+: .*cumsum"),
    (lambda: gcn_then(lambda x: F.dropout(x, 0.5)), "training=self.training"),
    (lambda: gcn_then(lambda x: x.softmax(0)), "softmax along dimension 0"),
    (lambda: gcn_then(lambda x: x.roll(1, 0)), "roll, where it moves values between rows"),
    (lambda: gcn_then(lambda x: torch.einsum("nf,mf->nf", x, x)), "einsum 'nf,mf->nf'"),
    (lambda: gcn_then(lambda x: x[:5]), "a selection of rows"),
    (lambda: gcn_then(lambda x: x.view(-1, 2)), "one row per node"),
    (lambda: gcn_then(lambda x: x @ x.relu().t()), "the operation t"),
    (lambda: gcn_then(lambda x: x.div(2, rounding_mode="floor")), "rounding_mode"),
    (lambda: gcn_then(lambda x: x if x.sum() > 0 else -x), "branch taken from the data"),
    (lambda: gcn_then(torch.jit.script(nn.Linear(4, 4))), "a variation of the example"),
    (lambda: Around(torch.jit.script(nn.Linear(4, 4))), "TorchScript, in layer"),
    (lambda: gcn_then(clean_a_column), "nan_to_num in place, on a view"),
    (lambda: gcn_then(change_what_is_viewed), "hardtanh in place, on a view"),
    (lambda: gcn_then(overwrite), "setitem"),
    (lambda: gcn_then(lambda x: x @ torch.ones(2, 4, 3)), "a batch of matrices"),
    (lambda: gcn_then(lambda x: x * torch.nan), "all NaN or infinite"),
    (lambda: gcn_then(lambda x: x + torch.randn(4)), "differs from the model.*on the example"),
    (lambda: gcn_then(lambda x: x / len(x)), "may depend on its size"),
]


@pytest.mark.parametrize(("make", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_refuses_by_name_and_writes_nothing(make, message, tmp_path):
    with pytest.raises(ExportError, match=message):
        tilegraph.export(make(), tmp_path / "model", example=example())
    assert not any(tmp_path.iterdir())


def test_leaves_the_model_the_example_and_pyg_as_they_were(tmp_path):
    model = Around(
        pyg.GCNConv(WIDTH, 4, cached=True), lambda conv, d: conv(d.x.relu_(), d.edge_index)
    )
    model(awkward_graph(seed=5))
    data, cache, forward = example(), model.layer._cached_edge_index, pyg.GCNConv.forward
    tilegraph.export(model, tmp_path, example=data)
    assert model.training and model.layer._cached_edge_index is cache
    assert pyg.GCNConv.forward is forward and "propagate" not in vars(model.layer)
    assert data.x.min() < 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.json", "weights.safetensors"]


def test_other_threads_run_their_own_layers(tmp_path):
    other, data, results = pyg.GCNConv(WIDTH, 2), example(), []

    def meanwhile(x):
        thread = threading.Thread(target=lambda: results.append(other(data.x, data.edge_index)))
        thread.start()
        thread.join()
        return x

    folder = tilegraph.export(gcn_then(meanwhile), tmp_path, example=data)
    assert len(results) == 3 and all(torch.equal(result, results[0]) for result in results)
    assert json.loads((folder / "model.json").read_text())["layers"] == ["GCNConv"]


def test_picks_one_of_several_results(tmp_path):
    model = gcn_then(lambda x: (x.tanh(), x.sigmoid(), x.argmax(1)))
    with pytest.warns(UserWarning, match="3 results; exporting output=0"):
        assert steps_of(tilegraph.export(model, tmp_path, example()))[-1]["op"] == "tanh"
    assert steps_of(tilegraph.export(model, tmp_path, example(), output=1))[-1]["op"] == "sigmoid"
    with pytest.raises(ExportError, match="argmax"):
        tilegraph.export(model, tmp_path, example(), output=-1)
    with pytest.raises(ExportError, match=r"results are \[0, 1, 2\]"):
        tilegraph.export(model, tmp_path, example(), output="logits")


def test_a_model_may_read_the_example_itself(tmp_path):
    data = example()

    class Net(pyg.GCN):
        def forward(self):
            return super().forward(data.x, data.edge_index)

    assert steps_of(tilegraph.export(Net(WIDTH, 4, 2), tmp_path, data))[0]["op"] == "features"


def test_takes_an_example_with_a_sparse_adjacency(tmp_path):
    def make():
        return Around(pyg.SAGEConv(WIDTH, 4), lambda conv, d: conv(d.x, d.adj_t))

    data = Data(x=example().x, edge_index=coalesce(example().edge_index))
    sparse = ToSparseTensor(layout=torch.sparse_csr)(data)
    steps = steps_of(tilegraph.export(trained(make), tmp_path, sparse))
    assert [step["op"] for step in steps] == ["features", "linear", "linear", "propagate"]
    sparse.adj_t = 2 * sparse.adj_t
    with pytest.raises(ExportError, match="adj_t has weights"):
        tilegraph.export(make(), tmp_path, sparse)


def test_names_a_parameter_that_it_cannot_fill(tmp_path):
    class Scorer(nn.Module):
        def forward(self, x, edge_index, pairs):
            return (self.embed(x, edge_index)[pairs]).prod(0).sum(1)

        def embed(self, x, edge_index):
            return x.float().tanh()

    with pytest.raises(ExportError, match=r"parameter 'pairs'.*method="):
        tilegraph.export(Scorer(), tmp_path, example())
    with pytest.raises(ExportError, match="has no such method"):
        tilegraph.export(Scorer(), tmp_path, example(), method="encode")
    assert steps_of(tilegraph.export(Scorer(), tmp_path, example(), method="embed"))


@pytest.mark.parametrize(
    ("name", "operations"),
    [
        ("GCN", "propagate linear linear propagate linear propagate"),
        ("GraphSAGE", "propagate linear linear linear linear propagate"),
        ("GIN", "propagate linear linear linear propagate linear linear"),
    ],
)
def test_norms_biases_and_relus_take_no_step_and_sums_take_the_narrow_side(
    name, operations, tmp_path
):
    folder = tilegraph.export(trained(NODE_MODELS[name][0]), tmp_path, example())
    assert [step["op"] for step in steps_of(folder)] == ["features", *operations.split()]
