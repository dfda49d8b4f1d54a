"""The Python client's forms of input and output, against the real server."""

import asyncio

import numpy as np
import pytest
import scipy.sparse
import torch
from tests.end_to_end.operating import READER, Authority
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GCN, SAGEConv, global_mean_pool

import tilegraph
from tilegraph import Edges, Nodes

MATRIX = scipy.sparse.random_array((12, 8), density=0.3, rng=1, format="csr")
EDGE_INDEX = torch.tensor([[0, 1, 2, 3, 0], [1, 2, 3, 0, 2]])
DATA = Data(x=torch.arange(15.0).reshape(5, 3).sin(), edge_index=EDGE_INDEX)
NAMES = ["al", "bo", "cy", "Zoë", "=1"]


@pytest.fixture(scope="module")
def gcn(client, tmp_path_factory):
    """A model that is resident as py-gcn, and bound to DATA as the graph py-data."""
    torch.manual_seed(1)
    model = GCN(3, 4, 2).eval().requires_grad_(False)
    folder = tmp_path_factory.mktemp("python") / "gcn"
    tilegraph.export(model, folder, example=DATA)
    client.load_graph("py-data", DATA)
    client.load_model("py-gcn", folder, graph="py-data")
    return model


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "matrix",
    [
        MATRIX,
        scipy.sparse.coo_matrix(MATRIX),
        MATRIX.tocsc(),
        MATRIX.tobsr((3, 2)),
        MATRIX.todok(),
        torch.tensor(MATRIX.toarray()).to_sparse(),
    ],
    ids=lambda matrix: type(matrix).__name__,
)
def test_matrices(client, matrix):
    assert client.load_graph("py", matrix).entries == MATRIX.nnz
    assert_close(client.spmm("py", np.eye(8)), MATRIX.toarray())


@pytest.mark.parametrize(
    "edges",
    [
        [(0, 1), (2, 1)],
        {(0, 1), (2, 1)},
        (np.array([0, 2]), np.array([1, 1])),
        np.uint8([[0, 2], [1, 1]]),
        Edges(torch.tensor([0, 2]), (1, 1)),
        Data(edge_index=torch.tensor([[0, 2], [1, 1]]), num_nodes=3),
    ],
)
def test_an_edge_goes_from_source_to_target(client, edges):
    assert client.load_graph("py", edges).oriented
    assert client.spmm("py", [1.0, 10, 100]).tolist() == [0, 101, 0]


@pytest.mark.parametrize("attribute", ["edge_weight", "edge_attr"])
def test_the_weights_of_a_data(client, attribute):
    client.load_graph("py", Data(x=DATA.x, edge_index=EDGE_INDEX, **{attribute: torch.arange(5.0)}))
    assert client.spmm("py", np.ones(5)).tolist() == [3, 0, 5, 2, 0]


@pytest.mark.parametrize(
    ("sources", "targets", "ids"),
    [
        (["b"], ["a"], ["a", "b"]),
        ([900], [-7], [-7, 900]),
        ([2**64 - 1], [-1], ["-1", str(2**64 - 1)]),
        ([1, "x"], [2, 2], ["1", "2", "x"]),
        (np.array([100], object), [20], [20, 100]),
    ],
)
def test_ids_that_cannot_be_row_numbers(client, sources, targets, ids):
    client.load_graph("py", Edges(sources, targets))
    assert client.get_graph("py").ids.tolist() == ids


@pytest.mark.parametrize("ids", [[3, 1, 4, 0, 2], [1, 2, 3, 4, 5], [90, -7, 80, 10, 11], NAMES])
def test_edges_name_the_nodes_of_a_table_by_id(client, gcn, ids):
    pandas = pytest.importorskip("pandas")
    edges = Edges(*(pandas.Series(np.take(ids, ends)) for ends in EDGE_INDEX))
    table = pandas.DataFrame(DATA.x.numpy(), index=ids).astype({2: object})
    expected = gcn(DATA.x, EDGE_INDEX)
    for graph in (edges, EDGE_INDEX):
        client.load_graph("py", graph, ids=table.index, features=table)
        assert_close(client.infer("py-gcn", "py", ids), expected)

    with pytest.raises(ValueError, match=f"lack '?{ids[0]}"):
        client.load_graph("py", edges, ids=ids[1:])
    for call in (
        lambda: client.load_graph("py", edges, features=table),
        lambda: client.infer("py-gcn", features=table),
        lambda: client.evaluate("py-gcn", None, table[0] * 0, metric="accuracy"),
    ):
        with pytest.raises(ValueError, match="index does not count its rows"):
            call()


def test_users_and_items_by_id(client):
    edges = Edges([7, 5], ["pen", "ink"], [2, 3])
    client.load_graph("py", edges, bipartite=True, ids=[7, 6, 5], items=["pen", "ink"])
    assert client.get_graph("py").matrix.toarray().tolist() == [[2, 0], [0, 0], [0, 3]]


def test_bipartite_edges(client):
    client.load_graph("py", Edges([0, 1], ["pen", "ink"], [2, 3]), bipartite=True)
    graph = client.get_graph("py")
    assert (graph.ids, graph.items.tolist()) == (None, ["ink", "pen"])
    assert graph.matrix.toarray().tolist() == [[0, 2], [3, 0]]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_torch_in_torch_out(client, dtype):
    client.load_graph("py", [(0, 1), (1, 0)])
    x = torch.tensor([[1, 2], [3, 4]], dtype=dtype, requires_grad=True)
    torch.testing.assert_close(client.spmm("py", x.T), x.T.flip(0))


def test_large_and_held_tensors(client):
    x = np.random.default_rng(1).random((9_001, 100))
    reverse = scipy.sparse.eye_array(len(x), format="csr")[::-1]
    client.load_graph("py", reverse)
    before = client.status().held_tensors
    np.testing.assert_array_equal(client.spmm("py", x), x[::-1])
    held = client.spmm("py", x, keep=True)
    np.testing.assert_array_equal(client.spmm("py", held), x)
    np.testing.assert_array_equal(client.download(held), x[::-1])
    client.release(held)
    assert client.status().held_tensors == before
    with pytest.raises(tilegraph.NotFoundError):
        client.download(held)


def test_uploads_for_a_graph_lie_on_its_device_and_serve_as_any_argument(start_server, device):
    x = np.random.default_rng(1).random((70_001, 9))
    with tilegraph.Client(start_server("--host-memory=4MiB", device=device).address) as client:
        client.load_graph("tall", scipy.sparse.eye_array(3, len(x), k=len(x) - 3))
        with pytest.raises(tilegraph.ResourceExhaustedError, match="host"):
            client.upload(x)
        with pytest.raises(tilegraph.NotFoundError, match="no graph"):
            client.upload(x, graph="missing")
        np.testing.assert_array_equal(client.spmm("tall", x), x[-3:])
        before = client.status().devices[0].used_bytes
        held = client.upload(x, graph="tall")
        assert client.status().devices[0].used_bytes == before + x.nbytes
        np.testing.assert_array_equal(client.spmm("tall", held), x[-3:])
        np.testing.assert_array_equal(client.download(held), x)
        client.load_graph("small", [(0, 1)], features=client.upload(x[:2], graph="tall"))
        np.testing.assert_array_equal(client.get_graph("small").features, x[:2])


@pytest.mark.parametrize("spell", [lambda row: f"n{9 - row}", lambda row: 900 - 100 * row])
def test_features_are_matched_by_id_and_never_by_position(client, gcn, spell):
    ids, x = [spell(row) for row in range(4)], DATA.x[:4]
    client.load_graph("py", [(ids[source], ids[target]) for source, target in EDGE_INDEX.T])
    expected = gcn(x, EDGE_INDEX)
    by_id = dict(zip(ids, x.numpy(), strict=True))
    assert_close(client.infer("py-gcn", "py", ids, features=by_id), expected)
    torch.testing.assert_close(client.infer("py-gcn", "py", ids, features=Nodes(ids, x)), expected)
    for features, complaint in [
        (x, "not row numbers"),
        (Nodes(ids[1:], x[1:]), f"no row for the node {ids[0]!r}"),
        (Nodes(ids + ids[:1], x), "features list"),
        (Nodes(ids, x[1:]), "shape"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            client.infer("py-gcn", "py", features=features)
    with pytest.raises(ValueError, match="pass `nodes`"):
        client.evaluate("py-gcn", "py", expected.argmax(1), metric="accuracy", features=by_id)


def test_infer(client, gcn):
    expected = gcn(DATA.x, EDGE_INDEX)
    assert_close(client.infer("py-gcn"), expected)
    assert_close(client.infer("py-gcn", "py-data", nodes=[3, 0, 3]), expected[[3, 0, 3]])
    assert tilegraph.last_trace().model_version == client.model_info("py-gcn").version
    assert client.infer("py-gcn", nodes=[]).shape == (0, 4)
    torch.testing.assert_close(client.infer("py-gcn", features=-DATA.x), gcn(-DATA.x, EDGE_INDEX))
    assert_close(client.infer("py-gcn", features=Nodes([4, 3, 2, 1, 0], DATA.x.flip(0))), expected)
    halved = client.infer("py-gcn", precision="bfloat16")
    assert halved.dtype == np.float32
    np.testing.assert_allclose(halved, expected, atol=0.02)


def test_updates_and_what_if_queries_by_name(client, gcn):
    loaded = client.load_graph("py", DATA, ids=NAMES)
    x = torch.cat([DATA.x, torch.ones(1, 3)])
    expected = gcn(x, torch.cat([EDGE_INDEX, torch.tensor([[3], [5]])], 1))[5:]
    new = {"new": x[5]}
    answer = client.infer("py-gcn", "py", ["new"], extra_nodes=new, extra_edges=[("Zoë", "new")])
    assert_close(answer, expected)

    client.update_graph("py", add_nodes=Nodes(["new"], x[5:]), add_edges=Edges(["Zoë"], ["new"]))
    assert_close(client.infer("py-gcn", "py", ["new"]), expected)
    with pytest.raises(tilegraph.AbortedError):
        client.update_graph("py", remove_edges=[("al", "bo")], expected_version=loaded.version)


def test_links(client, gcn):
    outputs = gcn(DATA.x, EDGE_INDEX)
    scores = outputs @ outputs.T
    assert_close(client.score_links("py-gcn", None, [(0, 4), (2, 1)]), scores[[0, 2], [4, 1]])
    (best,) = client.recommend("py-gcn", None, [4], k=2)
    assert best.ids.tolist() == scores[4, :4].topk(2).indices.tolist()


class Pooled(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = SAGEConv(3, 2)

    def forward(self, x, edge_index, batch):
        return global_mean_pool(self.conv(x, edge_index), batch)


def test_small_graphs_and_saving_a_model(client, tmp_path):
    model = Pooled().eval().requires_grad_(False)
    batch = Batch.from_data_list([DATA, DATA.subgraph(torch.arange(3))])
    tilegraph.export(model, tmp_path / "exported", example=batch)
    client.load_model("py-pooled", tmp_path / "exported")
    client.save_model("py-pooled", tmp_path / "saved")
    client.drop_model("py-pooled")
    assert "py-pooled" not in [model.name for model in client.list_models()]
    assert client.load_model("py-pooled", tmp_path / "saved").layers == ["SAGEConv"]
    expected = model(batch.x, batch.edge_index, batch.batch)
    torch.testing.assert_close(client.infer_graphs("py-pooled", batch), expected)


def test_descriptions(client):
    loaded = client.load_graph("py", MATRIX)
    assert (loaded.value_type, loaded.id_kind, loaded.feature_type) == (
        "float64",
        "row-numbers",
        None,
    )
    assert "py" in [graph.name for graph in client.list_graphs()]
    assert client.graph_info("py").version == loaded.version
    description = client.describe_graph("py", picture_size=4)
    assert description.degrees.max == np.diff(MATRIX.indptr).max()
    assert description.picture.sum() == MATRIX.nnz
    client.drop_graph("py")
    with pytest.raises(tilegraph.NotFoundError, match="py"):
        client.graph_info("py")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda c: c.spmm("py-data", np.ones((7, 2))), "7"),
        (lambda c: c.spmm("py-data", np.ones(5), reduce="avg"), "sum, mean, max, min"),
        (lambda c: c.infer("py-gcn", nodes=np.ones(5, bool)), "mask"),
        (lambda c: c.infer("py-gcn", nodes=[1.5]), "1.5"),
        (lambda c: c.infer("py-gcn", feature=DATA.x), "feature"),
        (lambda c: c.load_graph("py", np.eye(3)), "scipy.sparse"),
        (lambda c: c.load_graph("py", np.eye(2)), "1.0"),
        (lambda c: c.load_graph("py", "edges.csv"), "tilegraph graph load"),
        (lambda c: c.load_graph("py", DATA, rows="sources"), "for matrices"),
        (lambda c: c.load_graph("py", [("a", "b")], features=np.eye(2)), "are text.*`ids`"),
        (lambda c: c.load_graph("py", [(1, 2)], features=np.eye(2)), "from 1 to 2.*`ids`"),
        (lambda c: c.load_graph("py", [(0, 1)], features={0: [1], 1: [2]}), "`ids`"),
        (lambda c: c.load_graph("py", Data(x=DATA.x, edge_index=EDGE_INDEX.T)), r"\[5, 2\]"),
        (lambda c: c.load_graph("py", [(0, 1), (1, 2, 0.5)]), "must all be"),
        (lambda c: c.update_graph("py-data", add_edges=[[0, 4], [1, 3]]), "two edges or"),
        (lambda c: c.update_graph("py-data", add_edges=zip([0], [1], strict=True)), "a zip"),
        (lambda c: c.update_graph("py-data", set_features=DATA.x), "tilegraph.Nodes"),
        (lambda c: c.infer("py-gcn", [3, 1]), "name of a resident"),
        (lambda c: c.infer("py-gcn", precision=torch.half), "one of float16"),
        (lambda c: c.evaluate("py-gcn", None, [0] * 3, metric="accuracy", nodes=[0, 1, 1]), "mask"),
    ],
)
def test_mistakes_are_named(client, gcn, call, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        call(client)


def test_asyncio(server, gcn):
    async def ask():
        async with tilegraph.AsyncClient(server.address) as client:
            return await asyncio.gather(*(client.infer("py-gcn", nodes=[i]) for i in range(5)))

    assert_close(np.concatenate(asyncio.run(ask())), gcn(DATA.x, EDGE_INDEX))


def test_tls_with_a_token_or_a_certificate(start_server, tmp_path, monkeypatch):
    authority = Authority(tmp_path)
    certificate, key = authority.issue("server")
    (tmp_path / "access").write_text(f"read token {READER}\nchange certificate writer\n")
    server = start_server(
        *("--tls-cert", certificate, "--tls-key", key),
        *("--tls-client-ca", authority.certificate, "--access-file", tmp_path / "access"),
    )

    def connect(*identity, token=None, name="server.test"):
        tls = tilegraph.Tls(authority.certificate, *identity, server_name=name)
        return tilegraph.Client(server.address, token=token, tls=tls, retry_for=0)

    connect(*authority.issue("writer"), name=None).load_graph("g", MATRIX)
    assert connect(token=READER).graph_info("g").entries == MATRIX.nnz
    with pytest.raises(tilegraph.PermissionDeniedError):
        connect(token=READER).drop_graph("g")
    with pytest.raises(tilegraph.UnauthenticatedError):
        connect().status()
    with pytest.raises(tilegraph.UnavailableError):
        connect(token=READER, name="other.test").status()

    (tmp_path / "token").write_text(READER + "\n")
    monkeypatch.setenv("TILEGRAPH_TLS_CA", str(authority.certificate))
    monkeypatch.setenv("TILEGRAPH_TOKEN_FILE", str(tmp_path / "token"))
    assert tilegraph.Client(server.address).graph_info("g").entries == MATRIX.nnz
    with pytest.raises(tilegraph.UnavailableError):
        tilegraph.Client(server.address, tls=False, retry_for=0).status()


def test_a_module_or_a_table_in_the_wrong_place_gets_advice(client):
    class Table:
        columns = ("source", "target")

    with pytest.raises(TypeError, match=r"tilegraph\.export"):
        client.load_model("unexported", torch.nn.Linear(1, 1))
    with pytest.raises(TypeError, match=r"tilegraph\.Edges"):
        client.load_graph("table", Table())
