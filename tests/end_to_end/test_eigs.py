"""Eigenpairs from the real server, against LAPACK and SciPy's eigsh."""

import numpy as np
import pytest
from scipy import sparse
from scipy.signal.windows import dpss
from scipy.sparse.linalg import eigsh

import tilegraph

OPERATORS = ["matrix", "normalized-adjacency", "laplacian", "normalized-laplacian"]


def random_symmetric(nodes, edges, seed=0):
    """With positive weights, and a last node that has no edges."""
    random = np.random.default_rng(seed)
    ends = random.integers(nodes - 1, size=(2, edges))
    half = sparse.csr_array((random.uniform(0.5, 2, edges), ends), (nodes, nodes))
    return half + half.T


def operator(a, of):
    degrees = a.sum(axis=1)
    scale = sparse.diags_array(np.where(degrees > 0, degrees, np.inf) ** -0.5)
    return {
        "matrix": a,
        "normalized-adjacency": scale @ a @ scale,
        "laplacian": sparse.diags_array(degrees) - a,
        "normalized-laplacian": sparse.eye_array(len(degrees)) - scale @ a @ scale,
    }[of]


def assert_eigenpairs(pairs, matrix, expected, norm):
    values, vectors = pairs.eigenvalues, pairs.vectors
    np.testing.assert_allclose(values, expected, rtol=0, atol=1e-11 * norm)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(len(values)), rtol=0, atol=1e-12)
    residuals = np.linalg.norm(matrix @ vectors - vectors * values, axis=0)
    assert residuals.max() <= 1e-12 * norm
    np.testing.assert_allclose(pairs.residuals, residuals, rtol=0, atol=1e-14 * norm)
    assert (vectors.max(axis=0) >= -vectors.min(axis=0)).all()


def assert_matches_lapack(client, a, k, of="matrix"):
    client.load_graph("spectral", a)
    matrix = operator(sparse.csr_array(a), of)
    spectrum = np.linalg.eigvalsh(matrix.toarray())[::-1]
    # Loops cancel in a Laplacian, so its norm may be far below that of D or I.
    parts = {"laplacian": a.sum(axis=1).max(), "normalized-laplacian": 1}
    norm = max(abs(spectrum).max(), parts.get(of, 0))
    assert_eigenpairs(client.eigs("spectral", k, of=of), matrix, spectrum[:k], norm)


def test_first_slepian_window(server, tmp_path):
    n, i = 128, np.arange(128)
    beside = (i * (n - i) / 2)[1:]
    diagonal = ((n - 1) / 2 - i) ** 2 * np.cos(2 * np.pi / n)
    matrix = sparse.diags_array([beside, diagonal, beside], offsets=[-1, 0, 1], format="csr")
    sparse.save_npz(tmp_path / "slepian.npz", matrix)
    server.run("graph", "load", "slepian", tmp_path / "slepian.npz")

    reply = server.json("eigs", "slepian", "-o", tmp_path / "vectors.npy")
    assert reply["eigenvalues"] == pytest.approx([4094.6084159], rel=0, abs=1e-7)
    vector, window = np.load(tmp_path / "vectors.npy")[:, 0], dpss(n, 1)
    np.testing.assert_allclose(vector / vector.max(), window / window.max(), rtol=0, atol=1e-8)


@pytest.mark.parametrize("of", OPERATORS)
@pytest.mark.parametrize(("nodes", "k"), [(2, 2), (7, 7), (35, 1), (301, 1), (301, 5), (300, 60)])
def test_operators(client, of, nodes, k):
    assert_matches_lapack(client, random_symmetric(nodes, 4 * nodes), k, of)


@pytest.mark.parametrize("of", OPERATORS)
def test_repeated_eigenvalues_appear_as_often_as_they_are(client, of):
    twin = random_symmetric(90, 400)
    assert_matches_lapack(client, sparse.block_diag([twin] * 3 + [twin * 0.9]), 8, of)


@pytest.mark.parametrize("k", [2, 3, 4, 5])
@pytest.mark.parametrize("apart", [0, 1e-13, 1e-9])
def test_a_cluster_at_the_edge_of_the_wanted_values(client, k, apart):
    spectrum = np.r_[2, 1.01 + apart * np.arange(3), np.linspace(-1, 1, 400)]
    assert_matches_lapack(client, sparse.diags_array(spectrum).tocsr(), k)


@pytest.mark.parametrize(
    "dense",
    [
        np.zeros((6, 6)),
        np.eye(50),
        1 - np.eye(50),
        np.diag(-np.arange(1.0, 200)),  # the largest are not those of largest magnitude
        np.roll(np.eye(200), 1, 0) + np.roll(np.eye(200), -1, 0),
        np.diag(10.0 ** np.arange(-40, 10)),
    ],
    ids=["zero", "identity", "complete", "negative", "ring", "graded"],
)
def test_degenerate_spectra(client, dense):
    assert_matches_lapack(client, sparse.csr_array(dense), 4)


@pytest.mark.parametrize("name", ["amazon_computers", "fem_bcsstk16", "musae_github"])
def test_real_graphs_agree_with_eigsh(client, shared, name):
    a = sparse.load_npz(shared / f"data/graphs/{name}.npz")
    client.load_graph("spectral", a)
    a = a.astype(np.float64)
    expected = eigsh(a, 6, which="LA", v0=np.ones(a.shape[0]))[0][::-1]
    pairs = client.eigs("spectral", 6)
    assert_eigenpairs(pairs, a, expected, expected[0])
    np.testing.assert_array_equal(client.eigs("spectral", 6).vectors, pairs.vectors)


def test_each_component_of_cora_has_the_eigenvalue_one(client, shared):
    client.load_graph("spectral", np.load(shared / "data/planetoid/cora.npz")["edge_index"])
    values = client.eigs("spectral", 4, of="normalized-adjacency").eigenvalues
    np.testing.assert_allclose(values, 1, rtol=0, atol=1e-12)


def test_symmetric_to_within_rounding(client):
    a = random_symmetric(200, 900).astype(np.float32)
    scale = sparse.diags_array(np.random.default_rng(0).uniform(1, 2, 200).astype(np.float32))
    a = scale @ a @ scale
    assert not client.load_graph("spectral", a).symmetric
    mean = (a.astype(np.float64) + a.T) / 2
    spectrum = np.linalg.eigvalsh(mean.toarray())[::-1]
    assert_eigenpairs(client.eigs("spectral", 2), mean, spectrum[:2], spectrum[0])


def test_follows_updates(client):
    client.load_graph("spectral", [(0, 1), (1, 2)], undirected=True)
    client.update_graph("spectral", add_edges=[(0, 2)])
    with pytest.raises(tilegraph.FailedPreconditionError, match=r"A\[2, 0\] is 1, but .* is 0"):
        client.eigs("spectral")
    client.update_graph("spectral", add_edges=[(2, 0)])
    assert client.eigs("spectral", 3, of="laplacian").eigenvalues == pytest.approx([3, 3, 0])


@pytest.mark.parametrize(
    ("dense", "options", "message"),
    [
        ([[1, 2], [3, 4]], {}, r"not symmetric: A\[0, 1\] is 2, but A\[1, 0\] is 3"),
        ([[1, 2, 3]], {}, "1 x 3, so it is not symmetric"),
        ([[1j]], {}, "complex"),
        ([[np.nan, 1], [1, 0]], {}, "NaN or Inf"),
        ([[2, -3], [-3, 9]], {"of": "normalized-laplacian"}, "node 0 add up to -1"),
        (np.eye(3), {"k": 4}, "k is 4"),
        (np.eye(3), {"tolerance": 1e-20}, "tolerance is 1e-20"),
        (np.diag(np.arange(500.0)), {"max_iterations": 20}, "did not converge in 20 products"),
    ],
)
def test_errors_say_why(client, dense, options, message):
    client.load_graph("spectral", sparse.csr_array(dense))
    with pytest.raises(tilegraph.Error, match=message):
        client.eigs("spectral", **options)
