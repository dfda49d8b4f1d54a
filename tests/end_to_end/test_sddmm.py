"""Edge scores from the real server, against float64."""

import csv

import numpy as np
import pytest
import torch
from scipy import sparse
from tests.end_to_end.accuracy import assert_close

NODES = 400
BOUNDS = {torch.float16: 1e-3, torch.bfloat16: 8e-3, torch.float32: 1e-5, torch.float64: 1e-12}


@pytest.fixture(scope="module")
def edges(client):
    """Unsorted, with repeats, loops, a hub and nodes that receive nothing."""
    random = np.random.default_rng(0)
    edges = random.integers([[NODES], [NODES - 30]], size=(2, 3000))
    edges[1, ::4] = 7
    client.load_graph("scored", edges, num_nodes=NODES)
    return edges


def dots(x, y, rows, columns):
    return np.einsum("ij,ij->i", np.float64(x[rows]), np.float64(y[columns]))


@pytest.mark.parametrize("dtype", BOUNDS, ids=str)
@pytest.mark.parametrize("width", [0, 1, 3, 16, 20, 32, 64, 100, 128, 256, 257, 600, 1100])
def test_every_type_and_width_in_the_order_of_loading(client, edges, dtype, width):
    x, y = torch.randn(2, NODES, width, generator=torch.manual_seed(width)).to(dtype)
    scores = client.sddmm("scored", x, y)
    assert scores.dtype == dtype
    expected = dots(x.double().numpy(), y.double().numpy(), edges[1], edges[0])
    assert_close(scores.double().numpy(), expected, BOUNDS[dtype])


def test_a_nan_reaches_only_its_nodes_edges(client, edges):
    x = np.ones((NODES, 5), np.float32)
    x[3, 0] = np.nan
    np.testing.assert_array_equal(
        client.sddmm("scored", x), np.where((edges == 3).any(0), np.nan, 5)
    )


def test_order_after_updates(client):
    x = np.array([[1.0], [2], [3], [5]])
    client.load_graph("changing", [(3, 2), (0, 1), (2, 0)])
    assert list(client.sddmm("changing", x)) == [15, 2, 3]
    client.update_graph("changing", remove_edges=[(0, 1)], add_edges=[(3, 1), (0, 0)])
    sources, targets, scores = client.score_edges("changing", x)
    assert (list(sources), list(targets)) == ([3, 2, 3, 0], [2, 0, 1, 0])
    assert list(scores) == [15, 3, 10, 1]


def test_no_edges(client):
    client.load_graph("edgeless", sparse.csr_array((3, 3)))
    assert client.sddmm("edgeless", np.ones((3, 2))).shape == (0,)


def test_users_and_items_through_the_command(server, tmp_path):
    (tmp_path / "bought.csv").write_text("user,item\nbob,tea\nann,tea\nbob,jam\n")
    np.save(tmp_path / "users.npy", [[1.0], [2.0]])
    np.save(tmp_path / "items.npy", [[10.0], [100.0]])
    server.run("graph", "load", "baskets", tmp_path / "bought.csv", "--bipartite")
    users, items, out = (tmp_path / name for name in ["users.npy", "items.npy", "scores.csv"])
    assert "needs a Y" in server.run("sddmm", "baskets", users, expect=1).stderr
    server.run("sddmm", "baskets", users, items, "-o", out)
    rows = [(*ends, float(score)) for *ends, score in csv.reader(out.read_text().splitlines()[1:])]
    assert rows == [("bob", "tea", 200), ("ann", "tea", 100), ("bob", "jam", 20)]


def test_a_real_rectangular_graph(client, shared):
    a = sparse.load_npz(shared / "data/graphs/gowalla_user_item.npz")
    client.load_graph("check-ins", a)
    x, y = (np.random.default_rng(n).standard_normal((n, 8), np.float32) for n in a.shape)
    assert_close(client.sddmm("check-ins", x, y), dots(x, y, *a.nonzero()))
    client.drop_graph("check-ins")


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (np.ones((5, 2)), None, rf"X is float64 \[5, 2\].*\[{NODES}, width\]"),
        (np.ones((NODES, 2), complex), None, "real floats"),
        (np.ones((NODES, 2)), np.ones((NODES, 3)), "one type and width"),
        (np.ones((NODES, 2)), np.ones((NODES, 2), np.float32), "one type and width"),
    ],
)
def test_errors_say_why(client, edges, x, y, message):
    with pytest.raises(ValueError, match=message):
        client.sddmm("scored", x, y)
