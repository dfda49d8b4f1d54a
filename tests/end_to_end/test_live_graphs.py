"""Graphs and models that change under traffic, against PyG on a graph rebuilt at each version."""

import contextlib
import copy
import functools
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pytest
import scipy.sparse
import torch
from tests.end_to_end.accuracy import assert_close
from tests.end_to_end.operating import eventually
from torch_geometric.data import Data
from torch_geometric.nn import GATConv, GCNConv, SAGEConv

import tilegraph

WIDTH = 6


class TwoLayers(torch.nn.Module):
    def __init__(self, second):
        super().__init__()
        self.first = GCNConv(WIDTH, 8)
        self.second = second(8, 8)

    def forward(self, x, edge_index, edge_weight):
        return self.second(self.first(x, edge_index, edge_weight).relu(), edge_index)


def names(nodes):
    return [f"n{node}" for node in nodes]


class Graph(NamedTuple):
    """Node i is named "n{i}"."""

    edges: np.ndarray
    weights: np.ndarray
    x: np.ndarray

    @staticmethod
    def random(rng, nodes, edges):
        empty = Graph(np.zeros((2, 0), np.int16), np.zeros(0, "f4"), np.zeros((0, WIDTH), "f4"))
        return empty.grown(rng, nodes, edges)[0]

    def grown(self, rng, nodes, edges):
        """The graph with more of both, and the additions as the client takes them."""
        x = rng.standard_normal((nodes, WIDTH), "f4")
        count = len(self.x) + nodes
        added = rng.integers(count, size=(2, edges), dtype=np.int16)
        added[1, ::7] = 0  # a hub
        added[1, 1:2] = added[0, 2:3] = count - 1
        weights = rng.uniform(0.5, 2, edges).astype("f4")
        graph = Graph(
            *map(np.hstack, [(self.edges, added), (self.weights, weights)]), np.vstack([self.x, x])
        )
        new_nodes = tilegraph.Nodes(names(range(len(self.x), count)), x) if nodes else None
        return graph, new_nodes, tilegraph.Edges(*map(names, added), weights)

    def changed(self, rng):
        """The graph after a random batch, and the arguments of update_graph."""
        removed = self.edges[:, rng.integers(self.edges.shape[1], size=rng.integers(1, 8))]
        kept = ~(self.edges[:, :, None] == removed[:, None]).all(0).any(1)
        smaller = Graph(self.edges[:, kept], self.weights[kept], self.x)
        graph, nodes, edges = smaller.grown(rng, int(rng.random() < 0.05), rng.integers(1, 10))
        update = {
            "add_nodes": nodes,
            "remove_edges": tilegraph.Edges(*map(names, removed)),
            "add_edges": edges,
        }
        if rng.random() < 0.3:
            rows = rng.choice(len(graph.x), 2, replace=False)
            graph.x[rows] = rng.standard_normal((2, WIDTH), "f4")
            update["set_features"] = tilegraph.Nodes(names(rows), graph.x[rows])
        return graph, update

    def matrix(self):
        shape = (len(self.x), len(self.x))
        return scipy.sparse.coo_array((self.weights.astype(float), self.edges[::-1]), shape)

    def data(self):
        edges, weights, x = map(torch.from_numpy, self)
        return Data(x=x, edge_index=edges.long(), edge_weight=weights)

    def load(self, client, name):
        return client.load_graph(name, self.data(), ids=names(range(len(self.x))))

    @torch.no_grad()
    def forward(self, model):
        data = self.data()
        return model(data.x.double(), data.edge_index, data.edge_weight.double()).numpy()


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """By name: the exported folder, and the model in float64."""
    torch.manual_seed(0)
    example = Graph.random(np.random.default_rng(0), 20, 80).data()
    exported = {}
    for name, layer in {"sage": SAGEConv, "gat": GATConv}.items():
        model = TwoLayers(layer).eval()
        folder = tilegraph.export(model, tmp_path_factory.mktemp("models") / name, example=example)
        exported[name] = folder, copy.deepcopy(model).double()
    return exported


@contextlib.contextmanager
def readers(ask, count=2):
    """Collects what threads get from calling ask(rng) meanwhile. Any error is raised."""
    answers, done = [], threading.Event()

    def read(seed):
        rng = np.random.default_rng(seed)
        while not done.wait(0.01):
            answers.append(ask(rng))

    with ThreadPoolExecutor(count) as pool:
        threads = [pool.submit(read, seed) for seed in range(count)]
        try:
            yield answers
        finally:
            done.set()
    for thread in threads:
        thread.result()


def test_random_updates_and_queries_equal_a_rebuilt_graph(start_server, device, models, tmp_path):
    server = start_server("--data-dir", tmp_path, device=device)
    client = tilegraph.Client(server.address)
    for name, (folder, _) in models.items():
        client.load_model(name, folder)
    rng = np.random.default_rng(1)
    first_nodes = 400
    graph = Graph.random(rng, first_nodes, 5000)
    versions = {graph.load(client, "g").version: graph}

    def ask(rng):
        model = "gat" if rng.random() < 0.2 else "sage"
        route = str(rng.choice(["auto", "whole-graph", "neighborhood"]))
        nodes = None if route == "whole-graph" else rng.integers(first_nodes, size=3)
        out = client.infer(model, "g", None if nodes is None else names(nodes), route=route)
        return tilegraph.last_trace().graph_version, model, nodes, out

    compactions = pending = 0
    with readers(ask) as answers:
        for step in range(2000):
            graph, update = graph.changed(rng)
            info = client.update_graph("g", **update, expected_version=len(versions))
            versions[info.version] = graph
            compactions += info.pending_edges < pending
            pending = info.pending_edges

            if step % 20 == 0:
                assert_close(client.spmm("g", graph.x), graph.matrix() @ graph.x, what=step)
            elif step % 20 == 1:
                imagined, nodes, edges = graph.grown(rng, 1, 6)
                asked = [len(graph.x), imagined.edges[1, -1]]
                out = client.infer("sage", "g", names(asked), extra_nodes=nodes, extra_edges=edges)
                assert_close(out, imagined.forward(models["sage"][1])[asked], what=step)
            else:
                touched = [graph.edges[1, -1], graph.edges[0, -1], len(graph.x) - 1]
                out = client.infer("sage", "g", names(touched))
                answers.append((info.version, "sage", touched, out))
            assert tilegraph.last_trace().graph_version == info.version
        eventually(lambda: len(answers) > 2000)

    assert compactions >= 3
    expected = functools.lru_cache(2)(lambda at, model: versions[at].forward(models[model][1]))
    for version, model, nodes, out in sorted(answers, key=lambda answer: answer[0]):
        rows = slice(None) if nodes is None else nodes
        assert_close(out, expected(version, model)[rows], what=(version, model, nodes))

    server.kill()
    client = tilegraph.Client(start_server("--data-dir", tmp_path, device=device).address)
    assert_close(client.infer("gat", "g"), graph.forward(models["gat"][1]))


def test_replacing_under_traffic_fails_no_request_and_mixes_no_versions(server, models):
    client = tilegraph.Client(server.address)
    rng = np.random.default_rng(2)
    graphs, loaded = {}, {}

    def replace(turn):
        graph = Graph.random(rng, 30 + turn, 200)
        graphs[graph.load(client, "replaced").version] = graph
        folder, model = models["gat" if turn % 2 else "sage"]
        loaded[client.load_model("replaced", folder).version] = model

    def ask(rng):
        nodes = rng.integers(30, size=4)
        return nodes, client.infer("replaced", "replaced", names(nodes)), tilegraph.last_trace()

    replace(0)
    with readers(ask) as answers:
        for turn in range(1, 30):
            replace(turn)
            with pytest.raises(tilegraph.InvalidArgumentError):
                client.load_graph("replaced", scipy.sparse.eye(3), features=np.ones((4, WIDTH)))
        eventually(lambda: len(answers) > 50)

    assert len({trace.graph_version for _, _, trace in answers}) > 1
    for nodes, out, trace in answers:
        assert_close(out, graphs[trace.graph_version].forward(loaded[trace.model_version])[nodes])


def test_a_saved_graph_holds_its_updates(server, tmp_path):
    client = tilegraph.Client(server.address)
    rng = np.random.default_rng(3)
    graph = Graph.random(rng, 20, 60)
    graph.load(client, "saved")
    for _ in range(30):
        graph, update = graph.changed(rng)
        client.update_graph("saved", **update)

    server.run("graph", "save", "saved", tmp_path / "saved.npz")
    assert_close(scipy.sparse.load_npz(tmp_path / "saved.npz").toarray(), graph.matrix().toarray())
    server.run("graph", "load", "saved-again", tmp_path / "saved.npz")
    again = client.get_graph("saved-again")
    assert list(again.ids) == names(range(len(graph.x)))
    assert_close(again.matrix.toarray(), graph.matrix().toarray())
    assert (again.features == graph.x).all()


def test_a_replica_swaps_in_what_is_published(start_server, server, models, tmp_path):
    writer = tilegraph.Client(server.address)
    rng = np.random.default_rng(4)
    graphs = {1: Graph.random(rng, 20, 60)}
    graphs[1].load(writer, "published")
    server.run("publish", "graph", tmp_path, "published")
    server.run("publish", "model", tmp_path, "m", models["sage"][0])
    replica = start_server(
        "--repository", tmp_path, "--repository-interval", 0.02, device=server.device
    )
    client = tilegraph.Client(replica.address)

    def ask(_):
        return client.infer("m", "published"), tilegraph.last_trace().graph_version

    with readers(ask) as answers:
        eventually(lambda: answers)
        graphs[2], update = graphs[1].changed(rng)
        writer.update_graph("published", **update)
        server.run("publish", "graph", tmp_path, "published")
        eventually(lambda: answers[-1][1] == 2)
        (tmp_path / "graphs" / "published" / "3").mkdir()
        (problem,) = eventually(lambda: client.status().problems)

    assert "version 3" in problem
    assert "manifest.json is missing" in problem
    assert client.graph_info("published").version == 2
    expected = {version: graph.forward(models["sage"][1]) for version, graph in graphs.items()}
    for out, version in answers:
        assert_close(out, expected[version])
