"""Times SDDMM, eigs and SpGEMM in the real server on a GPU, beside cuSPARSE and CuPy.

    python bench/algebra.py ../shared/data/graphs

Both sides are timed between two CUDA events, from the host's first call to the last kernel's end,
with the operands and the result on the GPU. Ours is the compute time in the server's reply. Times
are medians after two warm-up runs, and every result is checked against the peer's. A note's `call`
is the whole time at the client.

sddmm   float32, width 128, beside cusparseSDDMM after cusparseSDDMM_preprocess.
eigs    float64, beside CuPy's eigsh at the same bound on the residuals.
spgemm  float32 A·A, or AᵀA with the transpose made beforehand for both, beside cusparseSpGEMM's
        default algorithm. The GPU computes every entry, but the server keeps one a row, so that
        the run is not spent on preparing graphs.
memory  The GPU memory that a fresh server takes to make a whole product resident.
"""

import argparse
import ctypes
import math
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cupy
import cupyx.cusparse
import cupyx.scipy.sparse.linalg
import numpy as np
import scipy.sparse
from harness import SERVER, compute_ms, median_ms, running, wall_ms

import tilegraph

WIDTH = 128
TOLERANCE = 1e-10
LARGE_PRODUCTS = ["soc_slashdot0902", "gowalla_user_item"]


class Timing(NamedTuple):
    case: str
    ms: float
    peer_ms: float  # infinite where the peer failed
    note: str


def server_ms(call: Callable[[], object], repeats: int) -> float:
    def run() -> float:
        call()
        return compute_ms()

    return median_ms(run, repeats)


def peer_ms(call: Callable[[], object], repeats: int) -> float:
    def run() -> float:
        start, stop = cupy.cuda.Event(), cupy.cuda.Event()
        start.record()
        call()
        stop.record()
        stop.synchronize()
        return float(cupy.cuda.get_elapsed_time(start, stop))

    return median_ms(run, repeats)


def on_gpu(matrix: Any) -> Any:
    return cupyx.scipy.sparse.csr_matrix(scipy.sparse.csr_matrix(matrix))


def on_server_gpu(client: tilegraph.Client, dense: Any) -> Any:
    """An upload stays in the server's host memory, but a kept result stays on its GPU."""
    client.load_graph("identity", scipy.sparse.eye_array(len(dense), format="csr"))
    return client.spmm("identity", dense, keep=True)


class CusparseSddmm:
    """Writes x·yᵀ into the values of `matrix`. CuPy has no binding for it."""

    FLOAT32, INDEX_32, ROW_MAJOR, PLAIN, TRANSPOSED, DEFAULT = 0, 2, 2, 0, 1, 0

    def __init__(self, matrix: Any, x: Any, y: Any) -> None:
        self.library = ctypes.CDLL("libcusparse.so.12")
        handle, sparse, left, right = (ctypes.c_void_p() for _ in range(4))
        self.call("Create", ctypes.byref(handle))
        sizes = map(ctypes.c_int64, [*matrix.shape, matrix.nnz])
        arrays = map(self.pointer, [matrix.indptr, matrix.indices, matrix.data])
        types = self.INDEX_32, self.INDEX_32, 0, self.FLOAT32
        self.call("CreateCsr", ctypes.byref(sparse), *sizes, *arrays, *types)
        for descriptor, dense in (left, x), (right, y):
            sizes = map(ctypes.c_int64, [*dense.shape, dense.shape[1]])
            layout = self.pointer(dense), self.FLOAT32, self.ROW_MAJOR
            self.call("CreateDnMat", ctypes.byref(descriptor), *sizes, *layout)

        one, zero = (ctypes.pointer(ctypes.c_float(factor)) for factor in (1, 0))
        product = self.PLAIN, self.TRANSPOSED, one, left, right, zero, sparse
        self.problem = handle, *product, self.FLOAT32, self.DEFAULT
        size = ctypes.c_size_t()
        self.call("SDDMM_bufferSize", *self.problem, ctypes.byref(size))
        self.buffer = cupy.empty(size.value + 1, "uint8")
        self.call("SDDMM_preprocess", *self.problem, self.pointer(self.buffer))
        # Bound once, so that little of Python is timed. The caller checks the result.
        self.run = partial(self.library.cusparseSDDMM, *self.problem, self.pointer(self.buffer))

    @staticmethod
    def pointer(array: Any) -> ctypes.c_void_p:
        return ctypes.c_void_p(array.data.ptr)

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.library, "cusparse" + name)(*arguments):
            raise RuntimeError(f"cusparse{name} returned {status}")


def time_sddmm(client: tilegraph.Client, name: str, matrix: Any) -> Iterator[Timing]:
    x, y = (np.random.default_rng(n).standard_normal((n, WIDTH), np.float32) for n in matrix.shape)
    held = on_server_gpu(client, x), on_server_gpu(client, y)

    def ours() -> None:
        client.release(client.sddmm(name, *held, keep=True))

    first_ms = wall_ms(ours)
    ms = server_ms(ours, 15)
    call = f"call {wall_ms(ours):.1f} ms, the first {first_ms:.0f}"
    operands = on_gpu(matrix), cupy.asarray(x), cupy.asarray(y)
    peer = CusparseSddmm(*operands)
    theirs = peer_ms(peer.run, 15)
    expected = operands[0].data.get()
    error = np.linalg.norm(client.sddmm(name, *held) - expected) / np.linalg.norm(expected)
    for tensor in held:
        client.release(tensor)
    yield Timing("sddmm", ms, theirs, f"{call}, difference {error:.0e}")


def time_eigs(client: tilegraph.Client, name: str, matrix: Any) -> Iterator[Timing]:
    if not client.get_graph(name, matrix=False).graph.symmetric:
        return
    wide = on_gpu(matrix.astype(np.float64))

    def measure(k: int) -> Timing:
        def ours() -> Any:
            return client.eigs(name, k, vectors=False, tolerance=TOLERANCE)

        pairs = ours()
        norm = pairs.eigenvalues[0]

        def theirs() -> Any:
            return cupyx.scipy.sparse.linalg.eigsh(wide, k, which="LA", tol=TOLERANCE * norm)

        values, vectors = (array.get() for array in theirs())
        residual = np.linalg.norm(matrix @ vectors - vectors * values, axis=0).max()
        difference = abs(values[::-1] - pairs.eigenvalues).max()
        note = (
            f"{pairs.iterations} products, residuals {pairs.residuals.max() / norm:.0e} "
            f"and {residual / norm:.0e}, difference {difference / norm:.0e}"
        )
        return Timing(f"eigs k={k}", server_ms(ours, 3), peer_ms(theirs, 3), note)

    yield from map(measure, [1, 6])


def time_spgemm(client: tilegraph.Client, name: str, matrix: Any) -> Iterator[Timing]:
    factor = matrix if matrix.shape[0] == matrix.shape[1] else matrix.T.tocsr()
    client.load_graph("left", factor)
    ours = partial(client.spgemm, "product", "left", name, top_k=1)
    ms = server_ms(ours, 3)
    call = f"call {wall_ms(ours):.0f} ms"
    terms = np.diff(matrix.indptr)[factor.indices].sum(dtype=np.int64)
    if terms >= 2**31:  # cuSPARSE has been seen to return wrongly empty rows for so many
        yield Timing("spgemm", ms, math.inf, f"{call}, {terms} terms are too many for cuSPARSE")
        return
    left, right = on_gpu(factor), on_gpu(matrix)
    try:
        theirs = peer_ms(lambda: cupyx.cusparse.spgemm(left, right), 3)
        product = cupyx.cusparse.spgemm(left, right)
    except (RuntimeError, MemoryError) as error:
        yield Timing("spgemm", ms, math.inf, f"{call}, {str(error)[:40]}")
        return
    largest = client.get_graph("product").matrix.tocoo()
    sample = slice(None, None, len(largest.row) // 50)
    bounds = product.indptr.get()
    expected = [product.data[bounds[i] : bounds[i + 1]].get().max() for i in largest.row[sample]]
    difference = abs(largest.data[sample] / expected - 1).max()
    note = f"{call}, {product.nnz} entries, difference {difference:.0e}"
    yield Timing("spgemm", ms, theirs, note)


def report_memory(server: Path, name: str, matrix: Any) -> None:
    with running(server, "cuda:0") as (client, _, _):
        client.load_graph("tiny", scipy.sparse.eye_array(2))
        client.spgemm("tiny", "tiny", "tiny")  # loads the kernels
        client.load_graph(name, matrix)
        free, start = cupy.cuda.runtime.memGetInfo()[0], time.perf_counter()
        made = client.spgemm("product", name, name, transpose_a=matrix.shape[0] != matrix.shape[1])
        # The server's allocator keeps what it has taken, so this is its peak.
        peak, size = free - cupy.cuda.runtime.memGetInfo()[0], 8 * made.entries + 4 * made.rows
        call = time.perf_counter() - start
        first = wall_ms(lambda: client.spmm("product", np.ones(made.cols, np.float32))) / 1e3
        print(
            f"memory {name}: {peak / 1e6:.0f} MB for a result of {size / 1e6:.0f} MB, "
            f"{peak / size:.2f}x; the call {call:.2f} s, its first SpMM {first:.2f} s",
            flush=True,
        )


def main() -> None:
    timers = {"sddmm": time_sddmm, "eigs": time_eigs, "spgemm": time_spgemm}
    parts = [*timers, "memory"]
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    parser.add_argument("folder", type=Path, help="of SciPy .npz files")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--server", type=Path, default=SERVER)
    arguments = parser.parse_args()
    files = sorted(arguments.folder.glob("*.npz"))
    graphs = {file.stem: scipy.sparse.load_npz(file) for file in files}

    if "memory" in arguments.parts:
        for name in LARGE_PRODUCTS:
            report_memory(arguments.server, name, graphs[name])

    gains: dict[str, list[float]] = {}
    print(f"{'':<10}{'graph':<20}{'ms':>10}{'peer ms':>10}{'speedup':>9}")
    with running(arguments.server, "cuda:0") as (client, _, _):
        for name, matrix in graphs.items():
            client.load_graph(name, matrix)
        for timer in (timers[part] for part in arguments.parts if part in timers):
            for name, matrix in graphs.items():
                for case, ms, theirs, note in timer(client, name, matrix):
                    figures = f"{ms:10.3f}{theirs:10.3f}{theirs / ms:9.2f}"
                    print(f"{case:<10}{name:<20}{figures}  {note}", flush=True)
                    gains.setdefault(case, []).extend([theirs / ms] if theirs < math.inf else [])
                cupy.get_default_memory_pool().free_all_blocks()
    for case, speedups in gains.items():
        if speedups:
            mean = statistics.geometric_mean(speedups)
            graphs_run = f"the {len(speedups)} graphs that the peer finished"
            print(f"{case}: {mean:.2f}x, and at least {min(speedups):.2f}x, over {graphs_run}")


if __name__ == "__main__":
    main()
