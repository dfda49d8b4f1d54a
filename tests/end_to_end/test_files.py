"""Files that SciPy, NumPy, pandas and safetensors wrote, loaded by the command."""

import functools
import gzip

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from safetensors.numpy import save_file

import tilegraph

MATRIX = scipy.sparse.random_array((12, 8), density=0.3, rng=1, format="csr")
FEATURES = np.arange(6, dtype=np.float32).reshape(3, 2) / 4


@pytest.fixture
def load(server):
    """Loads a file, and returns what the server then holds."""
    with tilegraph.Client(server.address) as client:

        def load_file(*arguments):
            server.run("graph", "load", "file", *arguments)
            return client.get_graph("file")

        yield load_file


@pytest.fixture
def pandas():
    return pytest.importorskip("pandas")


@pytest.fixture
def parquet(bin_dir):
    if not (bin_dir.parent / "lib" / "libtilegraph-parquet.so").exists():
        pytest.skip("built without Arrow")


@pytest.fixture
def triangle(tmp_path):
    path = tmp_path / "triangle.csv"
    path.write_text("0,1\n1,2\n2,0\n")
    return path


def assert_same(graph, expected):
    assert graph.matrix.nnz == np.count_nonzero(expected.toarray())
    np.testing.assert_array_equal(graph.matrix.toarray(), expected.toarray())


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia"])
def test_scipy_layouts(load, tmp_path, layout):
    matrix = MATRIX.tobsr((3, 2)) if layout == "bsr" else MATRIX.asformat(layout)
    scipy.sparse.save_npz(tmp_path / "a.npz", matrix)
    assert_same(load(tmp_path / "a.npz"), MATRIX)


@pytest.mark.parametrize(
    ("dtype", "held_as"), [(bool, None), (np.int8, "float32"), (np.complex64, "complex64")]
)
def test_scipy_types(load, tmp_path, dtype, held_as):
    matrix = (MATRIX * 90 + MATRIX.sign()).astype(dtype)
    scipy.sparse.save_npz(tmp_path / "a.npz", matrix, compressed=False)
    graph = load(tmp_path / "a.npz")
    assert_same(graph, matrix)
    assert graph.graph.value_type == held_as


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric", "hermitian"])
def test_matrix_market(load, tmp_path, symmetry, dense):
    a = MATRIX[:8] * (1 + 2j)
    a = {"symmetric": a + a.T, "skew-symmetric": a - a.T, "hermitian": a + a.conj().T}.get(
        symmetry, a
    )
    with gzip.open(tmp_path / "a.mtx.gz", "wb") as file:
        scipy.io.mmwrite(file, a.toarray() if dense else a, symmetry=symmetry)
    assert_same(load(tmp_path / "a.mtx.gz"), a)


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("a.npz", scipy.sparse.load_npz),
        ("a.mtx", functools.partial(scipy.io.mmread, spmatrix=False)),
    ],
)
def test_scipy_reads_what_is_saved(load, server, tmp_path, name, read):
    scipy.sparse.save_npz(tmp_path / "in.npz", MATRIX)
    load(tmp_path / "in.npz")
    server.run("graph", "save", "file", tmp_path / name)
    np.testing.assert_array_equal(read(tmp_path / name).toarray(), MATRIX.toarray())


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("x.npy", lambda path: np.save(path, np.asfortranarray(FEATURES.astype(">f8")))),
        ("x.npz", lambda path: np.savez_compressed(path, x=FEATURES.astype(np.float16), y=[1])),
        ("x.safetensors", lambda path: save_file({"embedding": FEATURES}, path)),
        ("x.txt", lambda path: np.savetxt(path, FEATURES)),
        ("x.mtx", lambda path: scipy.io.mmwrite(path, FEATURES)),
        ("s.npz", lambda path: scipy.sparse.save_npz(path, scipy.sparse.csr_array(FEATURES))),
    ],
)
def test_feature_arrays(load, triangle, tmp_path, name, write):
    write(tmp_path / name)
    np.testing.assert_array_equal(load(triangle, "--features", tmp_path / name).features, FEATURES)


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_pandas_tables_are_joined_by_id(load, pandas, request, tmp_path, form):
    if form == "parquet":
        request.getfixturevalue("parquet")
    edges = pandas.DataFrame(
        {
            "when": pandas.to_datetime(["2024-01-01", "2024-01-02"]),
            "dst": pandas.Categorical(["bo", "cy"]),
            "src": ["al", "bo"],
            "weight": np.float32([0.5, 3]),
        },
        index=[7, 3],
    )
    nodes = pandas.DataFrame(FEATURES, index=["al", "bo", "cy"], columns=["p", "q"]).iloc[::-1]
    getattr(edges, f"to_{form}")(tmp_path / "edges")
    getattr(nodes, f"to_{form}")(tmp_path / "nodes")
    graph = load(tmp_path / "edges", "--features", tmp_path / "nodes")
    assert list(graph.ids) == ["al", "bo", "cy"]
    assert graph.matrix.toarray().tolist() == [[0, 0, 0], [0.5, 0, 0], [0, 3, 0]]
    np.testing.assert_array_equal(graph.features, FEATURES)


def test_parquet_lists_and_nulls(load, pandas, parquet, server, triangle, tmp_path):
    path = tmp_path / "table.parquet"
    pandas.DataFrame({"id": np.uint64([2, 1, 0]), "vector": list(FEATURES[::-1])}).to_parquet(path)
    np.testing.assert_array_equal(load(triangle, "--features", path).features, FEATURES)

    pandas.DataFrame({"src": [0, 1], "dst": [1, None]}).to_parquet(path)
    refusal = server.run("graph", "load", "file", path, expect=1).stderr
    assert "row 2: column 2 ('dst') is null" in refusal
    path.write_bytes(path.read_bytes()[:-20])
    assert "table.parquet" in server.run("graph", "load", "file", path, expect=1).stderr
