"""Puts a PyG model with random weights on a server."""

import tempfile

import torch
from torch_geometric.data import Data

import tilegraph


def serve(
    client: tilegraph.Client, name: str, model: torch.nn.Module, features: int, **fields: object
) -> None:
    """`fields` join the example that it is exported on: 50 nodes and 200 edges."""
    example = Data(x=torch.randn(50, features), edge_index=torch.randint(50, (2, 200)), **fields)
    with tempfile.TemporaryDirectory() as folder:
        client.load_model(name, tilegraph.export(model.eval(), folder, example=example))
