"""Every supported layer with each of its options, and the graph that they are tried on."""

import torch
import torch_geometric.nn as pyg
from torch import nn
from torch_geometric.data import Batch, Data

WIDTH = 6
NODES = 90
HUB, ISOLATED = 3, NODES - 1


def awkward_graph(seed=0, nodes=NODES, hub_edges=600):
    """Directed and weighted, with loops, repeats of both kinds, isolated nodes and a hub."""
    random = torch.Generator().manual_seed(seed)
    edges = torch.randint(nodes - 3, (2, 2 * nodes), generator=random)
    spokes = torch.randint(nodes // 2, (hub_edges,), generator=random)
    hub = torch.stack([spokes, torch.full_like(spokes, HUB)])
    loops = torch.tensor([1, 1, 2, HUB, nodes - 2]).expand(2, -1)
    edges = torch.cat([edges, loops, hub, hub.flip(0)[:, : hub_edges // 2], edges[:, :9]], 1)
    return Data(
        x=torch.randn(nodes, WIDTH, generator=random),
        edge_index=edges,
        edge_weight=torch.rand(edges.shape[1], generator=random) + 0.25,
    )


def small_graphs(seed=0):
    return Batch.from_data_list([awkward_graph(seed + n, n, hub_edges=4) for n in (7, 12, 9, 30)])


def trained(make):
    """The model with no parameter or running statistic at its initial value."""
    torch.manual_seed(0)
    model = make()
    with torch.no_grad():
        for name, tensor in model.state_dict().items():
            if tensor.is_floating_point() and not nn.parameter.is_lazy(tensor):
                noise = torch.rand_like(tensor)
                tensor += noise if name.endswith("running_var") else 0.2 * noise - 0.1
    return model.eval()


class Twice(nn.Module):
    """Two hops, so that a node's answer needs the degrees of nodes at the border."""

    def __init__(self, first, second, weighted, **arguments):
        super().__init__()
        self.first, self.second, self.weighted, self.arguments = first, second, weighted, arguments

    def forward(self, x, edge_index, edge_weight):
        edges = (edge_index, edge_weight[:, None] if self.weighted == "attr" else edge_weight)
        edges = edges if self.weighted else edges[:1]
        return self.second(self.first(x, *edges, **self.arguments).relu(), *edges, **self.arguments)


def mlp(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 9), nn.BatchNorm1d(9), nn.ReLU(), nn.Linear(9, outputs))


def gin(inputs, outputs, **options):
    return pyg.GINConv(mlp(inputs, outputs), **options)


def pair(kind):
    return lambda inputs, outputs, **options: kind((inputs, inputs), outputs, **options)


def sizeless(kind):
    return lambda inputs, outputs, **options: kind(**options)


REVERSED = {"flow": "target_to_source"}
GAT_OPTIONS = [
    {},
    {"heads": 4},
    {"heads": 3, "concat": False, "residual": True},
    {"heads": 2, "residual": True, "negative_slope": 0.5, "dropout": 0.5},
    {"add_self_loops": False, "bias": False},
    REVERSED,
]
GAT_EDGE_OPTIONS = [{"heads": 2}, {"fill_value": 0.5}, {"fill_value": "add"}]
GAT_EDGE_OPTIONS += [{"add_self_loops": False}, REVERSED]
AGGREGATIONS = [{"aggr": aggr} for aggr in ("sum", "mean", "max", "min")]

# name, constructor, whether to try it without and with weights, options
_TABLE = [
    ("GCN", pyg.GCNConv, (False, True), [{}, {"improved": True}, {"add_self_loops": False}]),
    ("GCN", pyg.GCNConv, (False, True), [{"normalize": False}, REVERSED]),
    ("GCN", pyg.GCNConv, (True,), [{"bias": False}, {"normalize": False, "aggr": "max"}]),
    ("SAGE", pyg.SAGEConv, (False,), [*AGGREGATIONS, {"aggr": ["mean", "max"]}, REVERSED]),
    ("SAGE", pyg.SAGEConv, (False,), [{"normalize": True}, {"project": True}, {"bias": False}]),
    ("SAGE", pyg.SAGEConv, (False,), [{"root_weight": False}]),
    ("GIN", gin, (False,), [{}, {"eps": 0.5, "train_eps": True}, *AGGREGATIONS[1:3]]),
    ("Graph", pyg.GraphConv, (False, True), [*AGGREGATIONS, {"bias": False}]),
    ("GAT", pyg.GATConv, (False,), GAT_OPTIONS),
    ("GAT-pair", pair(pyg.GATConv), (False,), [{"heads": 2}, REVERSED]),
    ("GAT", pyg.GATConv, (True,), [{"edge_dim": 1} | options for options in GAT_EDGE_OPTIONS]),
    ("GATv2", pyg.GATv2Conv, (False,), [*GAT_OPTIONS, {"heads": 2, "share_weights": True}]),
    ("GATv2", pyg.GATv2Conv, (True,), [{"edge_dim": 1} | options for options in GAT_EDGE_OPTIONS]),
    ("Transformer", pyg.TransformerConv, (False,), [{}, {"heads": 3, "concat": False}]),
    ("Transformer", pyg.TransformerConv, (False,), [{"heads": 2, "beta": True}, REVERSED]),
    ("Transformer", pyg.TransformerConv, (False,), [{"root_weight": False, "bias": False}]),
    ("Transformer", pyg.TransformerConv, ("attr",), [{"heads": 2, "edge_dim": 1}]),
    ("AGNN", sizeless(pyg.AGNNConv), (False,), [{}, {"requires_grad": False}, REVERSED]),
    ("AGNN", sizeless(pyg.AGNNConv), (False,), [{"add_self_loops": False}]),
    ("SG", pyg.SGConv, (False, True), [{"K": 3}, {"add_self_loops": False, "bias": False}]),
    ("APPNP", sizeless(pyg.APPNP), (False, True), [{"K": 4, "alpha": 0.1, "dropout": 0.5}]),
    ("APPNP", sizeless(pyg.APPNP), (True,), [{"K": 2, "alpha": 0.3, "add_self_loops": False}]),
    ("APPNP", sizeless(pyg.APPNP), (True,), [{"K": 1, "alpha": 0.3, "normalize": False}]),
    ("LG", sizeless(pyg.LGConv), (False, True), [{}, {"normalize": False}]),
    ("Cheb", pyg.ChebConv, (False,), [{"K": 1}, {"K": 2, "bias": False}]),
]
for normalization in ("sym", "rw", None):
    common = {"K": 3, "normalization": normalization}
    _TABLE.append(("Cheb", pyg.ChebConv, (False, True), [common, common | REVERSED]))
    _TABLE.append(("Cheb", pyg.ChebConv, (True,), [common | {"lambda_max": 1.7}]))


def _twice(kind, weighted, options):
    # The first layer widens and the second narrows, so each side of a linear map is aggregated on.
    options = dict(options)
    arguments = {"lambda_max": options.pop("lambda_max")} if "lambda_max" in options else {}
    hidden = 8 * (options.get("heads", 1) if options.get("concat", True) else 1)
    return lambda: Twice(
        kind(WIDTH, 8, **options), kind(hidden, 5, **options), weighted, **arguments
    )


LAYERS = {
    "-".join([name, *["weighted"] * bool(weighted), *(f"{k}={v}" for k, v in options.items())]): (
        _twice(kind, weighted, options)
    )
    for name, kind, weightings, option_sets in _TABLE
    for weighted in weightings
    for options in option_sets
}
