"""Whole models, written in the many ways that people write them.

Each entry is (constructor, how its author calls it).
"""

import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from tests.models.layers import NODES, WIDTH, mlp
from torch import nn
from torch_geometric.nn import global_add_pool, global_max_pool, global_mean_pool
from torch_geometric.utils import dropout_edge, scatter


class Tutorial(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = pyg.GCNConv(WIDTH, 16, cached=True)
        self.conv2 = pyg.GCNConv(16, 4, cached=True)

    def forward(self, data):
        x, edge_index = data.x, data.edge_index
        x = F.relu(self.conv1(x, edge_index))
        x = F.dropout(x, training=self.training)
        return F.log_softmax(self.conv2(x, edge_index), dim=1)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.enter = pyg.Linear(-1, 8)
        self.convs = nn.ModuleList([pyg.SAGEConv((-1, -1), 8), pyg.GCNConv(-1, 8)])
        self.norms = nn.ModuleList([pyg.BatchNorm(8), nn.LayerNorm(8)])
        self.gate = nn.Parameter(torch.zeros(2))
        self.head = pyg.MLP([24, 7, 1], dropout=0.3)

    def forward(self, x, adj_t, edge_weight=None):
        assert x.dim() == 2 and not x.isnan().any()
        adj_t, _ = dropout_edge(adj_t, training=self.training)
        if self.training:
            x = x + torch.randn_like(x)
        h = self.enter(x.to(self.gate.dtype))
        seen = [h.clone()]
        for i, (conv, norm) in enumerate(zip(self.convs, self.norms, strict=True)):
            takes_weights = edge_weight is not None and isinstance(conv, pyg.GCNConv)
            out = conv(h, adj_t, edge_weight) if takes_weights else conv(h, adj_t)
            out += h * self.gate[i].sigmoid()
            h = F.relu(norm(out), inplace=True)
            seen.append(h)
        self.last_spread = h.std()
        return torch.sigmoid(self.head(torch.cat(seen, dim=-1))).squeeze(-1)


class Skips(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.conv2 = pyg.GCNConv(WIDTH, WIDTH), pyg.GATConv(WIDTH, 3, heads=2)
        self.mix = nn.Parameter(torch.randn(WIDTH, 4))

    def forward(self, features, edges):
        h = (self.conv1(features, edges) + features).relu()
        out, (_, self.attention) = self.conv2(h, edges, return_attention_weights=True)
        layers = torch.stack([features, h, out], dim=1)
        out = (layers.mean(dim=1) - layers.max(dim=1).values) @ self.mix
        return {"embedding": out / out.norm(dim=1, keepdim=True)}


class Activations(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = pyg.GCNConv(WIDTH, 4)
        plain = "ReLU ReLU6 SELU GELU SiLU Mish Tanh Sigmoid LogSigmoid Hardswish Hardsigmoid PReLU"
        self.all = nn.ModuleList(
            getattr(nn, name)() for name in [*plain.split(), "RReLU", "Softsign"]
        )
        self.all += [nn.LeakyReLU(0.3), nn.ELU(0.7), nn.CELU(0.7), nn.GELU("tanh"), nn.PReLU(4)]
        self.all += [nn.Softplus(2, 3), nn.Hardtanh(-0.5, 2), nn.Softmax(1), nn.LogSoftmax(-1)]

    def forward(self, x, edge_index):
        h = 4 * self.conv(x, edge_index)
        positive, (left, right) = h.abs() + 1, h.chunk(2, dim=1)
        others = [
            1 - h,
            -h / 3,
            2 / positive,
            h**2,
            positive.sqrt(),
            positive.log(),
            torch.tanh(input=h).exp(),
        ]
        others += [F.normalize(h, p=1), h.clamp(min=0.1), torch.min(left, right), h[:, [3, 0]]]
        others += [h[:, 1].unsqueeze(1) * x, h.sum(1, keepdim=True), x[:, 2:5]]
        return torch.cat([function(h) for function in self.all] + others, 1)


class Featureless(nn.Module):
    def __init__(self):
        super().__init__()
        self.users, self.items = nn.Embedding(40, 8), nn.Embedding(NODES - 40, 8)
        self.conv, self.shares = pyg.LGConv(), nn.Parameter(torch.zeros(4))

    def forward(self, edge_index):
        layers = [torch.cat([self.users.weight, self.items.weight])]
        for _ in range(3):
            layers.append(self.conv(layers[-1], edge_index))
        return torch.split(
            (torch.stack(layers) * self.shares.softmax(0)[:, None, None]).sum(0), [40, NODES - 40]
        )


class LinkPredictor(nn.Module):
    def __init__(self):
        super().__init__()
        self.ids, self.conv = nn.Embedding(NODES, 3), pyg.SAGEConv(WIDTH + 4, 5)

    def encode(self, x, edge_index):
        own = self.ids(torch.arange(x.size(0), device=x.device))
        return self.conv(torch.cat([x, own, x.new_ones(x.size(0), 1)], 1), edge_index)

    def decode(self, z, pairs):
        return (z[pairs[0]] * z[pairs[1]]).sum(-1)


class WideHeads(nn.Module):
    """Heads that take several packs per lane on a GPU, and several teams."""

    def __init__(self):
        super().__init__()
        self.first = pyg.GATConv(WIDTH, 130, heads=2)
        self.second = pyg.TransformerConv(260, 530, heads=2, concat=False)
        self.third = pyg.GATv2Conv(530, 128)

    def forward(self, x, edge_index):
        x = self.second(self.first(x, edge_index).tanh(), edge_index)
        return self.third(x / 8, edge_index)


def sequential():
    return pyg.Sequential(
        "x, edge_index",
        [
            (nn.Dropout(), "x -> x"),
            (pyg.GCNConv(WIDTH, 8), "x, edge_index -> x1"),
            nn.ReLU(inplace=True),
            (pyg.SGConv(8, 8, K=2, cached=True), "x1, edge_index -> x2"),
            (lambda a, b: [a, b], "x1, x2 -> xs"),
            (pyg.JumpingKnowledge("cat"), "xs -> x"),
            nn.Linear(16, 3),
        ],
    )


def plain(model, data):
    return model(data.x, data.edge_index)


def weighted(model, data):
    return model(data.x, data.edge_index, data.edge_weight)


def encoded(model, data):
    return model.encode(data.x, data.edge_index)


def batched(model, data):
    return model(data.x, data.edge_index, data.batch)


def whole(model, data):
    return model(data)


NODE_MODELS = {
    "tutorial": (Tutorial, whole),
    "residual": (Residual, weighted),
    "skips": (Skips, lambda model, data: plain(model, data)["embedding"]),
    "activations": (Activations, plain),
    "featureless": (Featureless, lambda model, data: torch.cat(model(data.edge_index))),
    "link-predictor": (LinkPredictor, encoded),
    "wide-heads": (WideHeads, plain),
    "sequential": (sequential, plain),
    "one-layer": (lambda: pyg.GCNConv(WIDTH, 3), weighted),
    "no-edges": (lambda: pyg.MLP([WIDTH, 8, 2]), lambda model, data: model(data.x)),
    "GCN": (lambda: pyg.GCN(WIDTH, 8, 3, 4, norm="batch_norm", dropout=0.5), weighted),
    "GCN-cat": (lambda: pyg.GCN(WIDTH, 8, 2, 4, jk="cat", act="elu", act_first=True), weighted),
    "GCN-layer-norm": (lambda: pyg.GCN(WIDTH, 8, 2, norm="layer_norm"), weighted),
    "GCN-graph-norm": (lambda: pyg.GCN(WIDTH, 8, 2, norm="graph_norm"), weighted),
    "GraphSAGE": (lambda: pyg.GraphSAGE(-1, 8, 2, 4), plain),
    "GraphSAGE-max": (lambda: pyg.GraphSAGE(WIDTH, 8, 3, jk="max", norm="batch_norm"), plain),
    "GraphSAGE-lstm": (lambda: pyg.GraphSAGE(WIDTH, 8, 3, 4, jk="lstm"), plain),
    "GraphSAGE-batch-statistics": (
        lambda: pyg.GraphSAGE(
            WIDTH, 8, 2, norm="batch_norm", norm_kwargs={"track_running_stats": False}
        ),
        plain,
    ),
    "GIN": (lambda: pyg.GIN(WIDTH, 8, 2, 4, norm="batch_norm", jk="last"), plain),
    "GAT": (lambda: pyg.GAT(WIDTH, 8, 2, 3, heads=4), plain),
    "GAT-v2": (
        lambda: pyg.GAT(WIDTH, 8, 2, v2=True, norm="layer_norm", norm_kwargs={"mode": "node"}),
        plain,
    ),
    "GAE": (lambda: pyg.GAE(pyg.GraphSAGE(WIDTH, 8, 2)), encoded),
    "LightGCN": (
        lambda: pyg.LightGCN(NODES, 8, 3),
        lambda model, data: model.get_embedding(data.edge_index, data.edge_weight),
    ),
}


class Readouts(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = pyg.GINConv(mlp(WIDTH, 8)), pyg.LayerNorm(8)
        self.others, self.head = pyg.MultiAggregation(["min", "mean"]), mlp(40, 3)

    def forward(self, x, edge_index, batch):
        x = self.norm(self.conv(x, edge_index), batch)
        pooled = [pool(x, batch) for pool in (global_mean_pool, global_add_pool, global_max_pool)]
        return self.head(torch.cat([*pooled, self.others(x, batch)], dim=1)).softmax(-1)


class Atoms(nn.Module):
    """Its features are categories, and each graph has a virtual node."""

    def __init__(self):
        super().__init__()
        self.kinds, self.shared = nn.Embedding(9, 9), nn.Embedding(9, 9, max_norm=1)
        self.conv, self.head = pyg.GraphConv(9, 9), nn.Linear(9, 1)

    def forward(self, data):
        ids = data.x.long()
        x = self.kinds(ids[:, 0]) + self.shared(ids[:, 1:4]).sum(1) + F.one_hot(ids[:, 5], 9)
        x = x + scatter(x, data.batch, dim=0, reduce="mean")[data.batch]
        return self.head(global_mean_pool(self.conv(x, data.edge_index), data.batch)).view(-1)


GRAPH_MODELS = {"readouts": (Readouts, batched), "atoms": (Atoms, whole)}
