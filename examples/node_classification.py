"""Trains a GCN to find each node's community, serves it, and asks for single nodes.

Start tilegraph-server first. TILEGRAPH_SERVER names it if it is not at 127.0.0.1:8001.
"""

import statistics
import tempfile
import time

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.nn import GCNConv
from torch_geometric.utils import to_undirected

import tilegraph

NODES, CLASSES, FEATURES = 2000, 5, 32


def communities() -> Data:
    """A synthetic graph where most edges, and a faint trace in the features, follow the class."""
    labels = torch.arange(NODES) % CLASSES
    sources, targets = torch.randint(NODES, (2, 6 * NODES))
    inside = torch.rand(len(sources)) < 0.7
    targets = torch.where(inside, targets - labels[targets] + labels[sources], targets)
    return Data(
        x=0.2 * torch.randn(CLASSES, FEATURES)[labels] + torch.randn(NODES, FEATURES),
        edge_index=to_undirected(torch.stack([sources, targets])),
        y=labels,
        train_mask=torch.rand(NODES) < 0.2,
    )


class GCN(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = GCNConv(FEATURES, 16)
        self.conv2 = GCNConv(16, CLASSES)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        x = self.conv1(x, edge_index).relu()
        x = F.dropout(x, 0.2, training=self.training)
        return self.conv2(x, edge_index)


def train(data: Data) -> GCN:
    model = GCN()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.03)
    for _ in range(40):
        optimizer.zero_grad()
        scores = model(data.x, data.edge_index)
        F.cross_entropy(scores[data.train_mask], data.y[data.train_mask]).backward()
        optimizer.step()
    model.eval()
    return model


def main() -> None:
    torch.manual_seed(0)
    data = communities()
    model = train(data)

    client = tilegraph.Client()
    with tempfile.TemporaryDirectory() as folder:
        tilegraph.export(model, folder, example=data)
        client.load_model("gcn", folder)
    client.load_graph("communities", data)

    nodes = [3, 17, 1984]
    for node, scores in zip(nodes, client.infer("gcn", "communities", nodes=nodes), strict=True):
        print(f"node {node}: predicted class {scores.argmax()}, true class {data.y[node]}")

    served = torch.tensor(client.infer("gcn", "communities"))
    own = model(data.x, data.edge_index).detach()
    correct = (served.argmax(1) == data.y)[~data.train_mask]
    print(f"accuracy on {len(correct)} held-out nodes: {correct.float().mean():.3f}")
    print(f"relative difference from PyG: {(served - own).norm() / own.norm():.1e}")

    seconds = []
    for node in range(200):
        start = time.perf_counter()
        client.infer("gcn", "communities", nodes=[node])
        seconds.append(time.perf_counter() - start)
    print(f"one node, round trip: {1000 * statistics.median(seconds):.2f} ms (median)")


if __name__ == "__main__":
    main()
