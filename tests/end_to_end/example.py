"""A small graph and two exported models, made once for all tests."""

import functools
import tempfile
from pathlib import Path

import numpy as np
import scipy.sparse
from tests.end_to_end.accuracy import relative_error


class Example:
    """The files of a graph and of two versions of a GCN, with PyG's outputs for each version."""

    nodes = 300

    def __init__(self):
        import torch
        from torch_geometric.data import Data
        from torch_geometric.nn import GCN

        import tilegraph

        self._folder = tempfile.TemporaryDirectory()
        folder = Path(self._folder.name)
        torch.manual_seed(0)
        self.data = Data(x=torch.randn(self.nodes, 8))
        self.data.edge_index = torch.randint(self.nodes, (2, 2000)).unique(dim=1)
        sources, targets = self.data.edge_index.numpy()
        entries = (np.ones(len(sources), np.float32), (targets, sources))
        matrix = scipy.sparse.csr_array(entries, shape=(self.nodes, self.nodes))
        scipy.sparse.save_npz(folder / "graph.npz", matrix)
        np.save(folder / "features.npy", self.data.x.numpy())
        self.graph = [folder / "graph.npz", "--rows=targets", f"--features={folder}/features.npy"]

        self.models, self.outputs = [folder / "first", folder / "second"], []
        for path in self.models:
            model = GCN(8, 16, num_layers=2, out_channels=4).eval()
            tilegraph.export(model, path, example=self.data)
            self.outputs.append(model(self.data.x, self.data.edge_index).detach().numpy())

    def load(self, command, *options):
        """Makes the graph "g", and the first model as "gcn", resident."""
        command(*options, "graph", "load", "g", *self.graph)
        command(*options, "model", "load", "gcn", self.models[0], "--graph=g")

    def publish(self, command, repository):
        command("publish", "graph", repository, "g", *self.graph)
        command("publish", "model", repository, "gcn", self.models[0], "--graph=g")

    def matches(self, output, nodes, version=1):
        expected = self.outputs[version - 1][nodes]
        return output.shape == expected.shape and relative_error(output, expected) <= 1e-5


example = functools.cache(Example)
