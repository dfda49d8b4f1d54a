"""What requests answer, against float64: routes, caches, what-ifs, links and held tensors."""

import numpy as np
import pytest
from scipy.sparse import coo_array
from tests.end_to_end.accuracy import assert_close
from tests.end_to_end.plain_gcn import WIDTH, PlainGcn, random_graph

import tilegraph
from tilegraph import Edges, Nodes, last_trace

NODES = 300
EDGES, FEATURES = random_graph(NODES, 1500)
MATRIX = coo_array((np.ones(1500), (EDGES[1], EDGES[0])), (NODES, NODES)).tocsr()


@pytest.fixture(scope="module")
def gcn(tmp_path_factory):
    return PlainGcn(tmp_path_factory.mktemp("gcn"))


@pytest.fixture
def client(server, gcn):
    with tilegraph.Client(server.address) as client:
        client.load_graph("queries", EDGES, features=FEATURES)
        client.load_model("queries", gcn.folder, graph="queries")
        held = client.status().held_tensors
        yield client
        assert client.status().held_tensors == held


@pytest.mark.parametrize("route", ["auto", "whole-graph", "neighborhood"])
@pytest.mark.parametrize("nodes", [[], [17, 3, 17], list(range(NODES)) * 500], ids=len)
def test_every_route_gives_the_rows_of_the_whole_graph(client, gcn, route, nodes):
    rows = client.infer("queries", nodes=np.array(nodes, np.int64), route=route)
    assert_close(rows, gcn(EDGES, FEATURES)[nodes])


def test_the_trace_tells_how_a_request_was_answered(client, server):
    client.infer("queries", bypass_cache=True)
    client.infer("queries")
    computed = last_trace()
    assert (computed.device, computed.cached) == (server.device, False)
    assert computed.graph_version == client.graph_info("queries").version
    assert computed.model_version == client.model_info("queries").version
    assert computed.kernel
    assert computed.compute_ms > 0

    client.infer("queries", nodes=[1])
    assert (last_trace().cached, last_trace().kernel) == (True, "")
    client.infer("queries", nodes=[1], bypass_cache=True)
    assert not last_trace().cached


def test_cached_outputs_are_never_stale(client, gcn, tmp_path):
    edges, features = EDGES, FEATURES.copy()

    def check(model):
        expected = model(edges, features)
        assert_close(client.infer("queries", nodes=[5, 6]), expected[[5, 6]])
        assert_close(client.infer("queries"), expected)
        assert_close(client.infer("queries", nodes=[5, 6]), expected[[5, 6]])
        assert last_trace().cached

    check(gcn)
    client.update_graph("queries", add_edges=Edges([9], [5]))
    edges = np.hstack([edges, [[9], [5]]])
    check(gcn)
    features[9] = 3
    client.update_graph("queries", set_features=Nodes([9], features[9:10]))
    check(gcn)
    other = PlainGcn(tmp_path, seed=1)
    client.load_model("queries", other.folder, graph="queries")
    check(other)
    client.drop_graph("queries")
    edges, features = random_graph(NODES, 900, seed=1)
    client.load_graph("queries", edges, features=features)
    check(other)


def test_what_a_request_brings_stays_out_of_the_cache(client, gcn):
    resident = gcn(EDGES, FEATURES)
    assert_close(client.infer("queries", nodes=[4], precision="bfloat16"), resident[[4]], 5e-2)
    for _ in range(2):  # with the cache empty, and then full
        own = -FEATURES
        assert_close(client.infer("queries", features=own), gcn(EDGES, own))
        assert_close(client.infer("queries", nodes=[4], features=own), gcn(EDGES, own)[[4]])

        new, links = np.ones((1, WIDTH), np.float32), np.array([[NODES, 4, 8], [4, NODES, NODES]])
        what_if = {"extra_nodes": Nodes([NODES], new), "extra_edges": links}
        expected = gcn(np.hstack([EDGES, links]), np.vstack([FEATURES, new]))
        for route in ("neighborhood", "whole-graph"):
            rows = client.infer("queries", nodes=[NODES, 4], route=route, **what_if)
            assert_close(rows, expected[[NODES, 4]])

        assert_close(client.infer("queries"), resident)
    assert client.graph_info("queries").rows == NODES


@pytest.mark.parametrize("pairs", [3, 3000])
def test_link_scores_are_dot_products(client, gcn, pairs):
    ends = np.random.default_rng(1).integers(NODES, size=(2, pairs))
    rows = gcn(EDGES, FEATURES)
    for _ in range(2):
        scores = client.score_links("queries", None, ends)
        assert_close(scores, (rows[ends[0]] * rows[ends[1]]).sum(axis=1))
        client.infer("queries")


@pytest.mark.parametrize("include_neighbors", [False, True])
def test_recommend_leaves_out_the_node_and_its_neighbours(client, gcn, include_neighbors):
    rows = gcn(EDGES, FEATURES)
    left_out = {7} if include_neighbors else {7, *(MATRIX + MATRIX.T)[[7]].indices}
    [best] = client.recommend("queries", None, [7], 10**6, include_neighbors=include_neighbors)
    assert set(best.ids) == set(range(NODES)) - left_out
    assert_close(best.scores, rows[best.ids] @ rows[7])
    assert (np.diff(best.scores) <= 0).all()


def test_a_bipartite_graph_lists_added_users_before_its_items(client, gcn):
    users, items = ["ann", "bob", "cy"], [10, 20, 30]
    features = FEATURES[:6]
    bought = coo_array(([1, 1, 1], ([0, 1, 1], [0, 0, 1])), (2, 3))
    client.load_graph(
        "shop",
        bought,
        bipartite=True,
        ids=users[:2],
        items=items,
        features=features[[0, 1, 3, 4, 5]],
    )
    client.update_graph(
        "shop", add_nodes=Nodes(["cy"], features[2:3]), add_edges=Edges(["cy"], [30])
    )
    one_way = np.array([[0, 1, 1, 2], [3, 3, 4, 5]])
    links = np.hstack([one_way, one_way[::-1]])
    rows = gcn(links, features)

    assert_close(client.infer("queries", "shop"), rows)
    shuffled = Nodes(users[::-1], -features[[2, 1, 0, 4, 5, 3]], [20, 30, 10])
    assert_close(client.infer("queries", "shop", features=shuffled), gcn(links, -features))
    assert_close(client.infer("queries", "shop", ["cy"], items=[20]), rows[[2, 4]])
    scores = client.score_links("queries", "shop", Edges(["cy"], [10]))
    assert_close(scores, rows[[2]] @ rows[3])
    lists = client.recommend("queries", "shop", users)
    assert [set(best.ids) for best in lists] == [{20, 30}, {30}, {10, 20}]
    saved = client.get_graph("shop")
    assert (list(saved.ids), list(saved.items)) == (users, items)
    assert np.array_equal(saved.features, features)
    assert saved.matrix.toarray().tolist() == [[1, 0, 0], [1, 1, 0], [0, 0, 1]]


def test_graphs_in_the_request_get_one_row_each(client, tmp_path):
    pooled = PlainGcn(tmp_path, pooled=True)
    client.load_model("queries-pooled", pooled.folder)
    (first, x1), (second, x2) = random_graph(5, 9), random_graph(8, 20, seed=1)
    rows = client.infer_graphs(
        "queries-pooled",
        features=np.vstack([x1, x2]),
        edges=np.hstack([first, second + 5]),
        batch=[0] * 5 + [1] * 8,
    )
    assert_close(rows, np.stack([pooled(first, x1).mean(axis=0), pooled(second, x2).mean(axis=0)]))
    whole = client.infer("queries-pooled", "queries")
    assert_close(whole, pooled(EDGES, FEATURES).mean(axis=0, keepdims=True))
    with pytest.raises(tilegraph.InvalidArgumentError, match="pools"):
        client.infer("queries-pooled", "queries", [1])


@pytest.mark.parametrize("shape", [(NODES,), (NODES, 0), (NODES, 5), (NODES, 6000)], ids=str)
def test_spmm_takes_any_width_inline_or_in_chunks(client, shape):
    x = np.random.default_rng(2).standard_normal(shape, np.float32)
    assert_close(client.spmm("queries", x), MATRIX @ x)
    assert_close(client.spmm("queries", x, transpose=True), MATRIX.T @ x)


def test_a_kept_result_feeds_later_calls(client, gcn):
    once = client.spmm("queries", FEATURES, keep=True)
    assert_close(client.spmm("queries", once), MATRIX @ (MATRIX @ FEATURES))
    assert_close(client.infer("queries", features=once), gcn(EDGES, MATRIX @ FEATURES))
    client.load_graph("queries", EDGES, features=once)
    assert_close(client.get_graph("queries").features, MATRIX @ FEATURES)
    assert_close(client.download(once), MATRIX @ FEATURES)
    client.release(once)
    with pytest.raises(tilegraph.NotFoundError, match="no tensor"):
        client.spmm("queries", once)


def test_a_description_counts_the_entries(client):
    described = client.describe_graph("queries", picture_size=3)
    lengths = MATRIX.sum(axis=1)
    degrees = described.degrees
    assert (degrees.min, degrees.max, degrees.mean) == (lengths.min(), lengths.max(), 5)
    assert [degrees.median, degrees.p99] == list(
        np.percentile(lengths, [50, 99], method="inverted_cdf")
    )
    assert degrees.empty_rows == (lengths == 0).sum()
    cells = MATRIX.toarray().reshape(3, 100, 3, 100).sum(axis=(1, 3))
    assert np.array_equal(described.picture, cells)


def test_a_model_comes_back_as_it_was_loaded(client, gcn, tmp_path):
    client.save_model("queries", tmp_path)
    for file in gcn.folder.iterdir():
        assert (tmp_path / file.name).read_bytes() == file.read_bytes()
