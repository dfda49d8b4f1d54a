"""Trains LightGCN on purchases, serves it, and recommends items that a user has not bought.

Start tilegraph-server first. TILEGRAPH_SERVER names it if it is not at 127.0.0.1:8001.
"""

import tempfile

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.nn import LightGCN

import tilegraph

USERS, ITEMS, TASTES = 400, 300, 10


def purchases() -> Tensor:
    """Synthetic (user, item) pairs, mostly where the two numbers end in the same digit."""
    users, items = torch.randint(USERS, (4000,)), torch.randint(ITEMS, (4000,))
    to_taste = torch.rand(len(users)) < 0.9
    items = torch.where(to_taste, items - items % TASTES + users % TASTES, items)
    return torch.stack([users, items]).unique(dim=1)


def train(links: Tensor, edge_index: Tensor) -> LightGCN:
    model = LightGCN(USERS + ITEMS, embedding_dim=16, num_layers=2)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for _ in range(30):
        optimizer.zero_grad()
        unbought = torch.stack([links[0], USERS + torch.randint(ITEMS, links[0].shape)])
        scores = model(edge_index, torch.cat([links, unbought], dim=1))
        model.recommendation_loss(*scores.chunk(2)).backward()
        optimizer.step()
    return model


def main() -> None:
    torch.manual_seed(0)
    users, items = purchases()
    # A model sees the users and then the items, linked both ways.
    links = torch.stack([users, USERS + items])
    data = Data(edge_index=torch.cat([links, links.flip(0)], dim=1), num_nodes=USERS + ITEMS)
    model = train(links, data.edge_index)

    client = tilegraph.Client()
    with tempfile.TemporaryDirectory() as folder:
        tilegraph.export(model, folder, example=data)
        client.load_model("lightgcn", folder)
    client.load_graph("purchases", tilegraph.Edges(users, items), bipartite=True)

    lists = client.recommend("lightgcn", "purchases", nodes=range(USERS), k=5)
    for user in (3, 17):
        print(f"user {user}: items {lists[user].ids.tolist()}")
    hits = [item % TASTES == user % TASTES for user in range(USERS) for item in lists[user].ids]
    print(f"accuracy, as the share of items of the user's taste: {sum(hits) / len(hits):.3f}")

    near, far = client.score_links("lightgcn", "purchases", tilegraph.Edges([3, 3], [13, 14]))
    print(f"user 3 scores item 13 at {near:.2f} and item 14 at {far:.2f}")


if __name__ == "__main__":
    main()
