"""Products of graphs, and complex matrices, on the real server against SciPy."""

import itertools

import numpy as np
import pytest
import scipy.io
from scipy import sparse
from tests.end_to_end.accuracy import assert_close

import tilegraph

BOUNDS = {"float32": 1e-6, "float64": 1e-14, "complex64": 1e-6, "complex128": 1e-14}
TRANSPOSES = list(itertools.product([False, True], repeat=2))


def random_values(random, shape, dtype):
    values = random.standard_normal(shape) + 1j * random.standard_normal(shape)
    return (values if "complex" in dtype else values.real).astype(dtype)


def random_matrix(rows, cols, entries, dtype="float64", seed=0):
    """Unsorted and with repeats. Every fifth row is empty, and row 1 has a quarter of the rest."""
    random = np.random.default_rng(seed)
    at_rows = random.choice(np.flatnonzero(np.arange(rows) % 5 != 4), entries)
    at_rows[: entries // 4] = min(1, rows - 1)
    binary = dtype == "binary"
    values = np.ones(entries, np.float32) if binary else random_values(random, entries, dtype)
    return sparse.coo_array((values, (at_rows, random.integers(cols, size=entries))), (rows, cols))


def wide(matrix):
    """As CSR in 64 bits. Widening comes first, so that repeats add up in 64 bits too."""
    values = matrix.data.astype(np.result_type(matrix.dtype, np.float64))
    return sparse.csr_array((values, (matrix.row, matrix.col)), matrix.shape)


def multiply(client, a, b, **options):
    client.load_graph("left", a)
    client.load_graph("right", b)
    client.spgemm("product", "left", "right", **options)
    return client.get_graph("product").matrix


def assert_same(actual, expected, bound=0.0):
    expected = sparse.csr_array(expected).sorted_indices()
    assert actual.shape == expected.shape
    np.testing.assert_array_equal(actual.indptr, expected.indptr)
    np.testing.assert_array_equal(actual.indices, expected.indices)
    assert_close(actual.data, expected.data, bound)


@pytest.mark.parametrize("dtype", BOUNDS)
@pytest.mark.parametrize(("transpose_a", "transpose_b"), TRANSPOSES)
def test_every_type_and_transpose(client, dtype, transpose_a, transpose_b):
    a, b = random_matrix(70, 45, 400, dtype, seed=1), random_matrix(45, 133, 500, dtype, seed=2)
    product = multiply(
        client,
        a.T if transpose_a else a,
        b.T if transpose_b else b,
        transpose_a=transpose_a,
        transpose_b=transpose_b,
    )
    assert product.dtype == dtype
    assert_same(product, wide(a) @ wide(b), BOUNDS[dtype])


@pytest.mark.parametrize(
    ("left", "right", "dtype"),
    [
        ("binary", "binary", "float32"),
        ("binary", "float64", "float64"),
        ("complex64", "binary", "complex64"),
        ("float64", "complex64", "complex128"),
    ],
)
def test_mixed_types_take_the_wider(client, left, right, dtype):
    a, b = random_matrix(30, 20, 100, left, seed=1), random_matrix(20, 40, 100, right, seed=2)
    product = multiply(client, a, b)
    assert product.dtype == dtype
    assert_same(product, wide(a) @ wide(b), BOUNDS[dtype])


@pytest.mark.parametrize("dtype", ["binary", "float64", "complex128"])
@pytest.mark.parametrize(
    ("rows", "inner", "cols", "a_entries", "b_entries"),
    [
        (1, 1, 1, 3, 2),
        (9, 7, 5, 0, 20),
        (9, 7, 5, 20, 0),
        (3, 2000, 1, 3000, 2000),  # every term of a row meets in one sum
        (300, 500, 5_000_000, 600, 600),  # a few terms over many windows
        (40, 900, 400_000, 2400, 9000),  # many terms over several
    ],
)
def test_awkward_shapes(client, dtype, rows, inner, cols, a_entries, b_entries):
    a = random_matrix(rows, inner, a_entries, dtype, seed=3)
    b = random_matrix(inner, cols, b_entries, dtype, seed=4)
    assert_same(multiply(client, a, b), wide(a) @ wide(b), 1e-13)


@pytest.mark.parametrize(("rows", "inner", "cols"), [(0, 3, 4), (3, 0, 4), (3, 4, 0)])
def test_no_rows_or_columns(client, rows, inner, cols):
    product = multiply(client, sparse.csr_array((rows, inner)), sparse.csr_array((inner, cols)))
    assert (product.shape, product.nnz) == ((rows, cols), 0)


def test_sums_that_cancel_are_dropped_and_nan_stays_in_its_entries(client):
    a = sparse.csr_array([[1.0, 1.0], [2.0, 0.0], [0.0, np.nan]])
    b = sparse.csr_array([[3.0, 1.0, 0.0], [-3.0, 0.0, 5.0]])
    product, expected = multiply(client, a, b), a @ b
    assert product.nnz == expected.nnz == 6
    np.testing.assert_array_equal(product.toarray(), expected.toarray())


def test_sums_are_scipys_to_the_bit_so_a_gram_matrix_is_symmetric(client):
    a = wide(random_matrix(900, 300, 20_000))
    assert_same(multiply(client, a, a, transpose_a=True), a.T.tocsr() @ a)
    assert client.get_graph("product").graph.symmetric


@pytest.mark.parametrize("top_k", [None, 2])
@pytest.mark.parametrize("dtype", ["binary", "float64", "complex64"])
@pytest.mark.parametrize("repeats", [False, True])
def test_a_graph_times_its_transpose_is_called_symmetric_if_it_is(client, dtype, repeats, top_k):
    a = random_matrix(40, 30, 900, dtype)
    client.load_graph("left", a if repeats else a.tocsr())
    made = client.spgemm("product", "left", "left", transpose_b=True, top_k=top_k)
    product = client.get_graph("product").matrix
    assert made.symmetric == ((product != product.T).nnz == 0)


@pytest.mark.parametrize("dtype", ["binary", "float64", "complex128"])
@pytest.mark.parametrize(("drop_diagonal", "top_k"), [(True, None), (False, 3), (True, 1)])
def test_selection(client, dtype, drop_diagonal, top_k):
    a = random_matrix(60, 25, 200, dtype)
    dense = (wide(a) @ wide(a).T).toarray()
    if drop_diagonal:
        np.fill_diagonal(dense, 0)
    sizes = np.where(dense == 0, -np.inf, abs(dense) if "complex" in dtype else dense)
    ranks = np.argsort(-sizes, kind="stable").argsort()
    dense[ranks >= (top_k or len(dense))] = 0
    product = multiply(client, a, a, transpose_b=True, drop_diagonal=drop_diagonal, top_k=top_k)
    assert_same(product, dense, 1e-14)


def test_similar_items_keep_their_ids(server, client, tmp_path):
    (tmp_path / "bought.csv").write_text("user,item\nann,tea\nann,jam\nbob,tea\nbob,jam\nbob,rye\n")
    server.run("graph", "load", "bought", tmp_path / "bought.csv", "--bipartite")
    options = ["--transpose-a", "--drop-diagonal", "--top-k", 1]
    assert server.json("spgemm", "similar", "bought", "bought", *options)["oriented"]
    similar = client.get_graph("similar")
    assert (list(similar.ids), similar.items) == (["jam", "rye", "tea"], None)
    assert_same(similar.matrix, [[0, 0, 2], [1, 0, 0], [2, 0, 0]])

    client.spgemm("liked", "bought", "similar")
    liked = client.get_graph("liked")
    assert (list(liked.ids), list(liked.items)) == (["ann", "bob"], ["jam", "rye", "tea"])

    client.load_graph("others", sparse.eye_array(3), ids=["jam", "oat", "tea"])
    with pytest.raises(ValueError, match=r'different nodes: number 1 is "rye" .* "oat"'):
        client.spgemm("liked", "bought", "others")


def test_sees_updates_and_may_replace_an_operand(client):
    client.load_graph("walk", [(0, 1), (1, 2)], num_nodes=4)
    client.update_graph("walk", add_edges=[(2, 3)])
    assert client.spgemm("walk", "walk", "walk").version == 3
    np.testing.assert_array_equal(client.spmm("walk", np.array([1.0, 2, 4, 8])), [0, 0, 1, 2])


def test_mistakes_are_named(server, client, tmp_path):
    client.load_graph("oblong", random_matrix(3, 5, 6))
    refusal = server.run("spgemm", "never", "oblong", "oblong", expect=1).stderr
    assert "the first has 5 columns, but the second has 3 rows" in refusal

    coo = {"indptr": [0, 0, 1, 2, 2], "indices": [0, 1, 1, 0, 2], "data": np.ones(5)}
    np.savez(tmp_path / "coo.npz", format="csr", shape=[3, 3], **coo)
    assert "COO" in server.run("graph", "load", "never", tmp_path / "coo.npz", expect=1).stderr
    matrix = sparse.csr_array(np.eye(3))
    matrix.indptr, matrix.indices, matrix.data = map(np.array, coo.values())
    with pytest.raises(ValueError, match="COO row indices"):
        client.load_graph("never", matrix)
    assert "never" not in server.run("graph", "list").stdout


def test_too_large_is_refused_with_its_size_and_top_k_fits(start_server, device):
    client = tilegraph.Client(start_server("--device-memory", "8MiB", device=device).address)
    column = np.arange(1.0, 2001)[:, None]
    client.load_graph("column", sparse.csr_array(column))
    used = client.status().devices[0].used_bytes
    with pytest.raises(tilegraph.ResourceExhaustedError, match=r"has 4000000 entries \(45\.8 MiB"):
        client.spgemm("outer", "column", "column", transpose_b=True)
    assert client.status().devices[0].used_bytes == used

    client.spgemm("outer", "column", "column", transpose_b=True, top_k=2, drop_diagonal=True)
    expected = column @ column.T
    np.fill_diagonal(expected, 0)
    expected[expected < np.sort(expected)[:, [-2]]] = 0
    assert_same(client.get_graph("outer").matrix, expected)


@pytest.mark.parametrize("name", ["fem_bcsstk16", "tu_dd"])
def test_real_graphs(client, shared, name):
    a = sparse.load_npz(shared / f"data/graphs/{name}.npz").astype(np.float64)
    assert_same(multiply(client, a, a), a @ a, 1e-14)
    for graph in "left", "right", "product":
        client.drop_graph(graph)


def test_a_product_that_takes_its_factors_row_order_multiplies_right(client):
    random = np.random.default_rng(0)
    groups = random.integers(60, size=3000)
    a = sparse.csr_array(
        (groups[:, None] == groups) & (random.random((3000, 3000)) < 0.3), dtype=float
    )
    client.load_graph("left", a)
    client.spgemm("product", "left", "left")
    x = random.standard_normal((3000, 4))
    np.testing.assert_allclose(client.spmm("product", x), a @ (a @ x), rtol=0, atol=1e-11)


def test_a_product_is_prepared_by_its_first_use_even_with_changes_pending(client):
    a = wide(random_matrix(60, 60, 400))
    client.load_graph("left", a)
    made = client.spgemm("product", "left", "left")
    client.update_graph("product", add_edges=[(3, 4)])
    expected = client.get_graph("product").matrix
    assert client.graph_info("product").resident_bytes == made.resident_bytes
    np.testing.assert_allclose(expected.sum(), (a @ a).sum() + 1)

    np.testing.assert_allclose(client.spmm("product", np.eye(60)), expected.toarray(), atol=1e-13)
    assert client.graph_info("product").resident_bytes < made.resident_bytes


@pytest.mark.parametrize(("dtype", "bound"), [("complex64", 1e-5), ("complex128", 1e-12)])
def test_complex_spmm(client, dtype, bound):
    a = random_matrix(70, 45, 600, dtype)
    assert client.load_graph("complex", a).value_type == dtype
    lengths = np.maximum(np.bincount(a.row, minlength=70), 1)[:, None]
    for width in 1, 3, 40:
        x, z = (random_values(np.random.default_rng(n), (n, width), dtype) for n in (45, 70))
        for served, expected in [
            (client.spmm("complex", x), wide(a) @ x),
            (client.spmm("complex", x, reduce="mean"), wide(a) @ x / lengths),
            (client.spmm("complex", z, transpose=True), wide(a).T @ z),
        ]:
            assert served.dtype == dtype
            assert_close(served, expected, bound)
    with pytest.raises(ValueError, match="complex"):
        client.spmm("complex", x.real)
    with pytest.raises(ValueError, match="no order"):
        client.spmm("complex", x, reduce="max")


def test_complex_spmm_after_an_update(client):
    dense = np.array([[1j, 0, 2], [0, 3 - 1j, 0], [0, 0, 0]])
    client.load_graph("complex", sparse.csr_array(dense))
    client.update_graph(
        "complex", add_edges=tilegraph.Edges([0], [1], np.array([4 + 2j])), remove_edges=[(2, 0)]
    )
    dense[1, 0], dense[0, 2] = 4 + 2j, 0
    x = np.array([[1 + 1j], [2], [-1j]])
    np.testing.assert_allclose(client.spmm("complex", x), dense @ x)
    np.testing.assert_allclose(
        client.spmm("complex", x, reduce="mean"), dense @ x / [[1], [2], [1]]
    )


@pytest.mark.filterwarnings("ignore:The default value for `spmatrix`")
def test_a_complex_product_is_saved_and_survives_a_crash(start_server, device, tmp_path):
    a = wide(random_matrix(12, 9, 40, "complex128"))
    scipy.io.mmwrite(tmp_path / "a.mtx", a, precision=17)
    server = start_server("--data-dir", tmp_path / "data", device=device)
    server.run("graph", "load", "a", tmp_path / "a.mtx")
    server.run("spgemm", "product", "a", "a", "--transpose-b")
    server.kill()

    server = start_server("--data-dir", tmp_path / "data", device=device)
    for file, read in ("product.npz", sparse.load_npz), ("product.mtx", scipy.io.mmread):
        server.run("graph", "save", "product", tmp_path / file)
        assert_same(sparse.csr_array(read(tmp_path / file)), a @ a.T, 1e-14)
