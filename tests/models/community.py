"""Models in the styles of PyG's examples, OGB's baselines and users' own code.

Each entry is (constructor, how its author calls it).
"""

import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from tests.models.layers import NODES, WIDTH, mlp
from tests.models.modules import batched, encoded, plain, weighted, whole
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch_geometric.utils import add_self_loops, degree, remove_self_loops, softmax


class SkippingGat(nn.Module):
    """As for mini-batches, where the targets are the first of the sources."""

    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleList([pyg.GATConv(WIDTH, 4, 2), pyg.GATConv(8, 3, 2, concat=False)])
        self.skips = nn.ModuleList([nn.Linear(WIDTH, 8), nn.Linear(8, 3)])

    def forward(self, x, edge_index):
        for i, (conv, skip) in enumerate(zip(self.convs, self.skips, strict=True)):
            x_target = x[: x.size(0)]
            x = conv((x, x_target), edge_index) + skip(x_target)
            if i != len(self.convs) - 1:
                x = F.dropout(F.elu_(x), p=0.5, training=self.training)
        return x.log_softmax(dim=-1).type_as(x)


class Deep(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.utils.parametrizations.weight_norm(nn.Linear(WIDTH, 8))
        self.layers = nn.ModuleDict(
            {
                block: pyg.DeepGCNLayer(
                    pyg.GraphConv(8, 8, aggr="mean"), nn.RMSNorm(8), nn.ReLU(inplace=True), block
                )
                for block in ("res+", "res", "dense")
            }
        )
        self.head = nn.Sequential(nn.Flatten(), nn.GLU(), nn.LazyLinear(2))

    def forward(self, x, edge_index, edge_weight=None):
        x = checkpoint(self.encoder, x, use_reentrant=False)
        for layer in self.layers.values():
            x = layer(x, edge_index, edge_weight)
        return self.head(x)


class Variational(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = pyg.GCNConv(WIDTH, 8)
        self.mu, self.logstd = pyg.GCNConv(8, 4), pyg.GCNConv(8, 4)

    def forward(self, x, edge_index):
        x = self.conv(x, edge_index).relu()
        return self.mu(x, edge_index), self.logstd(x, edge_index)


class Fraud(nn.Module):
    """Cleans its features, and adds degrees and the time of day to them."""

    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.randn(WIDTH))
        self.hours = nn.Linear(1, 3)
        self.conv, self.out = pyg.SAGEConv(WIDTH + 8, 8), nn.Linear(8, 2)

    def forward(self, x, edge_index):
        x = torch.nan_to_num(x.log(), nan=0.5, neginf=-9) - self.mean
        row, _ = edge_index
        sent = degree(row, x.size(0), dtype=x.dtype)
        received = degree(edge_index[1], num_nodes=len(x)).to(x.dtype)
        hours = self.hours(x[:, :1])
        extra = [torch.log1p(sent).view(-1, 1), received.clamp(min=1).pow(-0.5)[:, None]]
        h = torch.cat([x, *extra, hours.sin(), torch.cos(hours)], dim=1)
        return F.softmax(self.out(self.conv(h, edge_index).relu()), dim=1)[:, 1]


class Masks(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = pyg.GCNConv(WIDTH, WIDTH)

    def forward(self, x, edge_index):
        roots = x.sqrt()
        x = torch.where(torch.isnan(roots), torch.zeros_like(x), roots) + torch.sign(x)
        x[x > 2] = 2
        h = self.conv(x, edge_index)
        h = torch.where(h > 0, h, 0.1 * h) * (x <= 1.5).to(x.dtype)
        return h.masked_fill((x >= h) & ~(x == -1), -2)


class OwnLoops(nn.Module):
    def __init__(self):
        super().__init__()
        self.gcn, self.gat = pyg.GCNConv(WIDTH, 8), pyg.GATConv(8, 4, heads=2)
        self.sage, self.gin = pyg.SAGEConv(8, 8), pyg.GINConv(mlp(8, 3))

    def forward(self, x, edge_index):
        looped, _ = add_self_loops(edge_index, num_nodes=x.size(0))
        x = self.gcn(x, looped).tanh()
        x = self.gat(x, add_self_loops(remove_self_loops(edge_index)[0], num_nodes=len(x))[0])
        return self.gin(self.sage(x, looped), looped)


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.cell = pyg.GraphConv(8, 8, "mean"), nn.GRUCell(8, 8)
        self.gate = nn.Linear(16, 1)

    def forward(self, x, edge_index):
        h = F.pad(x, (0, 8 - WIDTH))
        for _ in range(2):
            h = self.cell(self.conv(h, edge_index), h)
        out = self.conv(h, edge_index)
        return torch.lerp(h, out, self.gate(torch.cat((h, out), 1)).sigmoid().expand_as(h))


class Standardized(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = pyg.GCNConv(WIDTH, 8), pyg.PairNorm(scale_individually=True)
        self.weight = nn.Parameter(torch.randn(8, 5))
        self.prototypes = nn.Parameter(torch.randn(1, 5))

    def forward(self, x, edge_index):
        x = (x - x.mean(dim=0)) / (x.std(dim=0) + 1e-6)
        h = torch.einsum("nf,fo->no", self.norm(self.conv(x, edge_index)), self.weight)
        h = (h - h.mean(-1, keepdim=True)) / h.var(-1, unbiased=False, keepdim=True).sqrt()
        unit = h / torch.linalg.norm(h, dim=1, keepdim=True)
        return torch.column_stack([unit, F.cosine_similarity(h, self.prototypes), h.logsumexp(1)])


class HopAttention(nn.Module):
    """Each node weighs its own layers."""

    def __init__(self):
        super().__init__()
        self.enter, self.conv, self.score = nn.Linear(WIDTH, 5), pyg.LGConv(), nn.Linear(5, 1)

    def forward(self, x, edge_index):
        hops = [self.enter(x)]
        for _ in range(2):
            hops.append(self.conv(hops[-1], edge_index))
        stacked = torch.stack(hops, dim=1)
        shares = torch.softmax(self.score(stacked), dim=1)
        return (shares * stacked).sum(dim=1) + stacked[:, -1]


class MultiTask(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = pyg.TransformerConv(WIDTH, 4, heads=2, edge_dim=1)
        self.heads = nn.ModuleList(nn.Linear(8, 1) for _ in range(3))

    def forward(self, graph):
        h = self.conv(graph.x, graph.edge_index, graph.edge_weight.unsqueeze(-1))
        per_head = F.normalize(h.view(-1, 2, 4), dim=-1)
        first, second = per_head.unbind(1)
        h = torch.addcmul(per_head.flatten(1), h, torch.cat([second, first], 1), value=0.5)
        return torch.stack([head(h).squeeze(-1) for head in self.heads], dim=1)


class Recommender(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(NODES, 6)
        self.convs = nn.ModuleList(pyg.LGConv() for _ in range(2))
        self.side = nn.Parameter(torch.randn(1, 2))

    def forward(self, edge_index, edge_weight=None):
        out = x = self.embedding.weight
        for conv in self.convs:
            x = conv(x, edge_index, edge_weight)
            out = out + F.normalize(x)
        return torch.cat([out / 3, self.side.repeat(out.size(0), 1), out[:, :1].repeat(1, 2)], 1)


class Columns(nn.Module):
    """Assigns to columns of its features, and of a tensor of its own."""

    def __init__(self):
        super().__init__()
        self.conv = pyg.GCNConv(WIDTH, 3)

    def forward(self, x, edge_index):
        x[:, 0] = x[:, 0].abs().log1p()
        x[:, [4, 2]] = 0.5
        out = x.new_zeros(len(x), 6)
        out[..., 1:4] = self.conv(x, edge_index)
        out[:, -1] = torch.minimum(x[:, 1], x.new_tensor(1e9))
        return out


NODE_MODELS = {
    "columns": (Columns, plain),
    "skipping-gat": (SkippingGat, plain),
    "deep": (Deep, weighted),
    "VGAE": (lambda: pyg.VGAE(Variational()), encoded),
    "fraud": (Fraud, plain),
    "masks": (Masks, plain),
    "own-loops": (OwnLoops, plain),
    "gated": (Gated, plain),
    "standardized-batch-statistics": (Standardized, plain),
    "hop-attention": (HopAttention, plain),
    "multi-task": (MultiTask, whole),
    "recommender": (Recommender, lambda model, data: model(data.edge_index, data.edge_weight)),
}


class SizedGin(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = pyg.GINConv(nn=pyg.MLP([WIDTH, 8, 8]), train_eps=False)
        self.norm, self.mlp = pyg.GraphNorm(8), pyg.MLP([8, 8, 2], norm=None, dropout=0.5)

    def forward(self, x, edge_index, batch, batch_size):
        x = self.norm(self.conv(x, edge_index).relu(), batch, batch_size)
        return self.mlp(pyg.global_max_pool(x, batch, size=batch_size))


class AttentiveReadout(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.score = pyg.GCNConv(WIDTH, 8), nn.Linear(8, 1)
        self.pool = pyg.AttentionalAggregation(nn.Linear(8, 1), nn.Linear(8, 4))
        self.sizes = pyg.GraphSizeNorm()

    def forward(self, x, edge_index, batch):
        x = self.sizes(self.conv(x, edge_index), batch)
        own = pyg.global_add_pool(softmax(self.score(x), batch) * x, batch)
        return torch.cat([self.pool(x, batch), own.masked_fill(own < 0, -1)], dim=1)


GRAPH_MODELS = {
    "sized-gin": (SizedGin, lambda model, d: model(d.x, d.edge_index, d.batch, d.num_graphs)),
    "attentive-readout": (AttentiveReadout, batched),
}
