"""Cora and CiteSeer from the public data, and training on them."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch_geometric.data import Data


def read_planetoid(shared, name):
    file = np.load(shared / "data" / "planetoid" / f"{name}.npz")
    x = csr_array((file["x_data"], file["x_indices"], file["x_indptr"]), file["x_shape"])
    return Data(
        x=torch.tensor(x.toarray()).float(),
        **{key: torch.tensor(file[key]).long() for key in ("edge_index", "y")},
        **{key: torch.tensor(file[key]) for key in ("train_mask", "test_mask")},
    )


def train(model, data, epochs, learning_rate=0.02):
    """Leaves the model in eval mode, and returns its outputs."""
    optimizer = torch.optim.Adam(model.parameters(), learning_rate)
    for _ in range(epochs):
        optimizer.zero_grad()
        outputs = model(data.x, data.edge_index)[data.train_mask]
        torch.nn.functional.cross_entropy(outputs, data.y[data.train_mask]).backward()
        optimizer.step()
    return model.eval()(data.x, data.edge_index).detach()
