"""Trains a GIN to tell rings from trees, and classifies graphs that travel with the request.

Start tilegraph-server first. TILEGRAPH_SERVER names it if it is not at 127.0.0.1:8001.
"""

import tempfile

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GIN, global_mean_pool
from torch_geometric.utils import to_undirected

import tilegraph

SHAPES = ("ring", "tree")


def molecule(shape: int) -> Data:
    """A synthetic graph whose features are noise, so that only its edges give its shape away."""
    size = int(torch.randint(8, 20, ()))
    atoms = torch.arange(size)
    ring = torch.stack([atoms, atoms.roll(1)])
    tree = torch.stack([atoms, (torch.rand(size) * atoms).long()])[:, 1:]
    return Data(
        x=1 + 0.1 * torch.randn(size, 4), edge_index=to_undirected((ring, tree)[shape]), y=shape
    )


def molecules(count: int) -> Batch:
    return Batch.from_data_list([molecule(number % len(SHAPES)) for number in range(count)])


class Classifier(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.gin = GIN(4, hidden_channels=16, num_layers=2)
        self.head = torch.nn.Linear(16, len(SHAPES))

    def forward(self, x: Tensor, edge_index: Tensor, batch: Tensor) -> Tensor:
        return self.head(global_mean_pool(self.gin(x, edge_index), batch))


def train(data: Batch) -> Classifier:
    model = Classifier()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(150):
        optimizer.zero_grad()
        F.cross_entropy(model(data.x, data.edge_index, data.batch), data.y).backward()
        optimizer.step()
    return model


def main() -> None:
    torch.manual_seed(0)
    known, unseen = molecules(64), molecules(100)
    model = train(known)

    client = tilegraph.Client()
    with tempfile.TemporaryDirectory() as folder:
        tilegraph.export(model, folder, example=known)
        client.load_model("shapes", folder)

    predicted = client.infer_graphs("shapes", unseen).argmax(1)
    for number in range(3):
        print(
            f"graph {number}: predicted {SHAPES[predicted[number]]}, is {SHAPES[unseen.y[number]]}"
        )
    print(f"accuracy on {len(predicted)} new graphs: {(predicted == unseen.y).float().mean():.3f}")


if __name__ == "__main__":
    main()
