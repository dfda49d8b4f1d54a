"""What the server has acknowledged outlives its process, and its release."""

import collections
import shutil
import threading
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import scipy.sparse
from tests.end_to_end.plain_gcn import write_model

import tilegraph
from tilegraph import Edges, Nodes

STORED = Path(__file__).parent / "stored"


def write_sum_model(folder, factor):
    """A model that sums the one feature of each node's neighbours, times `factor`."""
    steps = [
        {"op": "features"},
        {"op": "propagate", "inputs": [0]},
        {"op": "linear", "inputs": [1], "weight": "w"},
    ]
    return write_model(folder, "Sum", 1, steps, w=np.full((1, 1), factor, "f4"))


class State(NamedTuple):
    """One graph and one model. Versions count on while there is none."""

    version: int = 0
    counts: np.ndarray | None = None  # of the edges, by target and source
    x: np.ndarray | None = None
    model_version: int = 0  # which is also its factor

    def is_served_by(self, client):
        versions = [
            [item.version for item in items]
            for items in (client.list_graphs(), client.list_models())
        ]
        if versions != [
            [self.version] * (self.x is not None),
            [self.model_version] * (self.model_version > 0),
        ]:
            return False
        if self.x is not None:
            graph = client.get_graph("g")
            assert np.array_equal(graph.matrix.toarray(), self.counts)
            assert np.array_equal(graph.features, self.x)
        if self.x is not None and self.model_version:
            expected = self.model_version * (self.counts @ self.x)
            assert np.allclose(client.infer("m", "g"), expected, rtol=1e-5)
        return True


def next_change(state, rng, model_folder):
    """Its kind, the state after it, and what makes it."""
    kind = rng.choice(["load", "update", "model", "drop"], p=[0.12, 0.8, 0.05, 0.03])
    if kind == "model":
        after = state._replace(model_version=state.model_version + 1)
        write_sum_model(model_folder, after.model_version)
        return kind, after, lambda client: client.load_model("m", model_folder)
    if kind == "drop" and state.x is not None:
        return kind, state._replace(counts=None, x=None), lambda client: client.drop_graph("g")

    fresh = kind != "update" or state.x is None
    nodes = 200 if fresh else len(state.x) + 1
    # The large batches set off compactions.
    added = rng.integers(nodes, size=(2, 5000 if fresh or rng.random() < 0.4 else 10))
    x = rng.integers(1, 9, (nodes, 1)).astype("f4")
    counts = np.zeros((nodes, nodes)) if fresh else np.pad(state.counts, (0, 1))
    removed = np.argwhere(counts.T)[::4000].T
    counts[removed[1], removed[0]] = 0
    np.add.at(counts, (added[1], added[0]), 1)
    after = state._replace(version=state.version + 1, counts=counts, x=x)
    if fresh:
        return "load", after, lambda client: client.load_graph("g", added, features=x)
    update = {
        "add_nodes": Nodes([nodes - 1], x[-1:]),
        "remove_edges": Edges(*removed),
        "add_edges": Edges(*added),
        "set_features": Nodes(np.arange(nodes - 1), x[:-1]),
    }
    return kind, after, lambda client: client.update_graph("g", **update)


def test_a_hundred_sigkills_lose_nothing_and_leave_nothing_half_done(start_server, tmp_path):
    rng = np.random.default_rng(5)
    snapshots = tmp_path / "data" / "snapshots"
    acknowledged = unanswered = State()
    interrupted = collections.Counter()
    while True:
        server = start_server("--data-dir", tmp_path / "data")
        with tilegraph.Client(server.address, retry_for=0) as client:
            assert client.status().problems == []
            if not acknowledged.is_served_by(client):
                assert unanswered.is_served_by(client), (acknowledged, client.list_graphs())
                acknowledged = unanswered
            assert len(list(snapshots.iterdir())) <= 3  # a graph, a model and a new compaction
            if interrupted.total() >= 100 and interrupted.keys() >= {
                "load",
                "update",
                "compaction",
            }:
                break
            assert interrupted.total() < 300, interrupted

            killer = threading.Timer(rng.uniform(0, 0.06), server.kill)
            killer.start()
            with pytest.raises(tilegraph.UnavailableError):
                while True:
                    kind, unanswered, make = next_change(acknowledged, rng, tmp_path / "model")
                    make(client)
                    acknowledged = unanswered
            killer.join()
        if kind == "update" and len(list(snapshots.glob("graph-*"))) > 1:
            kind = "compaction"
        interrupted[str(kind)] += 1
    print(interrupted)


def fill(client, scratch):
    """What the folders in stored/ hold. A release that changes the format adds one made by this."""
    people = scipy.sparse.coo_array(([2.0, 0.5, 3.0], ([2, 1, 1], [1, 0, 0])), (3, 3))
    x = np.array([[1], [2], [3]], "f4")
    client.load_graph("people", people, rows="targets", ids=["ann", "bo", "çy"], features=x)
    client.update_graph("people", **PEOPLE_UPDATE)

    client.load_graph("shop", scipy.sparse.eye(2, 3), bipartite=True, items=[-5, 2**40, 7])
    client.update_graph(
        "shop", add_nodes=Nodes([2], items=[8]), add_edges=Edges([2] * 5000, [8] * 5000)
    )
    while client.graph_info("shop").pending_edges:
        threading.Event().wait(0.01)
    client.update_graph(
        "shop", add_nodes=Nodes(items=[9]), remove_edges=Edges([2], [8]), add_edges=Edges([2], [9])
    )

    client.load_graph("waves", scipy.sparse.csr_array([[0, 1 + 2j], [0, 0]]))
    client.update_graph("waves", add_edges=Edges([0], [1], np.array([3j])))
    client.load_graph("gone", scipy.sparse.eye(1))
    client.drop_graph("gone")
    client.load_model("sum", write_sum_model(scratch / "model", 10), graph="people")


PEOPLE_UPDATE = {
    "add_nodes": Nodes(["di"], np.array([[4]], "f4")),
    "remove_edges": Edges(["bo"], ["çy"]),
    "add_edges": Edges(["di"], ["ann"], np.array([7.0])),
    "set_features": Nodes(["ann"], np.array([[5]], "f4")),
    "update_id": "first",
}


def check_contents(client):
    assert client.status().problems == []
    people, shop, waves = map(client.get_graph, ["people", "shop", "waves"])
    assert people.ids.tolist() == ["ann", "bo", "çy", "di"]
    assert people.matrix.toarray().tolist() == [[0, 0, 0, 7], [3.5, 0, 0, 0], [0] * 4, [0] * 4]
    assert client.infer("sum").ravel().tolist() == [40, 100, 0, 0]
    assert shop.items.tolist() == [-5, 2**40, 7, 8, 9]
    assert (shop.matrix.toarray() == np.eye(5)[[0, 1, 4]]).all()
    assert waves.matrix.toarray().tolist() == [[0, 1 + 2j], [3j, 0]]
    assert [graph.graph.oriented for graph in (people, shop, waves)] == [True, True, False]


@pytest.mark.parametrize(
    "made_by", ["this release", *sorted(p.name for p in STORED.glob("data-*"))]
)
def test_a_data_folder_opens_in_every_later_release(start_server, device, tmp_path, made_by):
    if made_by == "this release":
        server = start_server("--data-dir", tmp_path / "data", device=device)
        fill(tilegraph.Client(server.address), tmp_path)
        server.kill()
    else:
        shutil.copytree(STORED / made_by, tmp_path / "data")
    client = tilegraph.Client(start_server("--data-dir", tmp_path / "data", device=device).address)
    check_contents(client)
    assert client.update_graph("people", **PEOPLE_UPDATE).version == 2
    assert client.load_graph("gone", scipy.sparse.eye(1)).version == 2


@pytest.mark.parametrize("repository", sorted(p.name for p in STORED.glob("repository-*")))
def test_a_repository_opens_in_every_later_release(start_server, device, repository):
    server = start_server("--repository", STORED / repository, device=device)
    check_contents(tilegraph.Client(server.address))


def test_a_second_server_on_one_folder_does_not_start(start_server, tmp_path):
    start_server("--data-dir", tmp_path)
    second = start_server("--data-dir", tmp_path, wait=False)
    assert second.process.wait(60) == 1
    assert "in use by another server" in second.log
