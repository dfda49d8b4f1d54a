"""The survey's table: how each interface asks for a feature, and what else a user could run."""

import copy
import importlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import models
import numpy as np
import scipy.io
import scipy.sparse
import torch
import torch_geometric.nn as pyg
from inputs import MOLECULE
from torch import Tensor
from torch_geometric.utils import k_hop_subgraph, scatter

import tilegraph

FEATURES, HIDDEN, CLASSES = 50, 72, 23
NODES, PAIRS = 8, 1_000  # in one call
EIGENPAIRS, TOLERANCE = 3, 1e-8  # as in time_calls/main.cc
OPERANDS = "x", "half"

Call = Callable[[], Any]


class Case(NamedTuple):
    command: str  # the arguments of `tilegraph`
    python: Call | None
    wire_bytes: int  # there and back
    device_bytes: int  # of the operands and the result, once each
    peers: dict[str, Call]  # the fastest counts
    native: tuple[str, ...] = ("c++",)  # the interfaces of time_calls/main.cc that offer it
    comparable: bool = True  # whether the peers return what Python does
    traced: bool = True  # whether the reply gives the compute time
    makes_graph: bool = False  # whether Python returns a graph that the server had to store
    resident: Call | None = None  # as `python`, with the operands and the result on the device


class Pooling(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.layers = pyg.GIN(FEATURES, HIDDEN, 2, CLASSES)

    def forward(self, x: Tensor, edge_index: Tensor, batch: Tensor) -> Tensor:
        return pyg.global_mean_pool(self.layers(x, edge_index), batch)


def serve_models(client: tilegraph.Client) -> dict[str, torch.nn.Module]:
    torch.manual_seed(0)
    sizes = FEATURES, HIDDEN, 2, CLASSES
    table: dict[str, tuple[torch.nn.Module, dict[str, Tensor]]] = {
        "gcn": (pyg.GCN(*sizes, cached=True), {"edge_weight": torch.rand(200)}),
        "gat": (pyg.GAT(*sizes, heads=3), {}),
        "sage": (pyg.GraphSAGE(*sizes), {}),
        "pooling": (Pooling(), {"batch": torch.zeros(50, dtype=torch.long)}),
    }
    for name, (model, fields) in table.items():
        models.serve(client, name, copy.deepcopy(model), FEATURES, **fields)
    return {name: model for name, (model, _) in table.items()}


def write_operands(matrix: Any, width: int, folder: Path) -> dict[str, Any]:
    """Each array is also in `folder` as NAME.npy, beside the matrix in graph.npz."""
    nodes, random = matrix.shape[0], np.random.default_rng(1)
    x, entries = random.random((nodes, width), np.float32) - 0.5, matrix.tocoo()
    arrays = {
        "x": x,
        "half": torch.from_numpy(x).half().numpy(),
        "features": random.random((nodes, FEATURES), np.float32) - 0.5,
        "nodes": random.integers(nodes, size=NODES),
        "pairs": random.integers(nodes, size=(2, PAIRS)),
        "targets": random.integers(CLASSES, size=nodes),
        "edges": np.array([entries.col, entries.row], np.int64),
        "batch": np.arange(nodes) // MOLECULE,
    }
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    scipy.sparse.save_npz(folder / "graph.npz", matrix, compressed=False)
    return arrays


class Workload:
    """One input: on the server as "graph", in files, and on the device for the peers."""

    def __init__(
        self, client: tilegraph.Client, matrix: Any, width: int, folder: Path, device: torch.device
    ) -> None:
        self.client, self.matrix, self.folder, self.device = client, matrix, folder, device
        self.host = write_operands(matrix, width, folder)
        self.on_device = {name: self.tensor(array) for name, array in self.host.items()}
        info = client.load_graph("graph", matrix, features=self.host["features"])
        self.nodes, self.entries = info.rows, info.entries
        self.bytes = 4 * info.rows + (8 if info.value_type else 4) * info.entries
        self.csr = self.sparse(matrix, torch.int32)
        self.held = {name: client.upload(self.host[name], graph="graph") for name in OPERANDS}

    def release(self) -> None:
        for held in self.held.values():
            self.client.release(held)

    def tensor(self, array: Any) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def sparse(self, matrix: Any, index_type: torch.dtype = torch.int64) -> Tensor:
        indices = (self.tensor(part).to(index_type) for part in (matrix.indptr, matrix.indices))
        return torch.sparse_csr_tensor(*indices, self.tensor(matrix.data), matrix.shape)

    def libraries(self, with_torch: Call, with_scipy: Call) -> dict[str, Call]:
        if self.device.type == "cuda":
            return {"cuSPARSE": with_torch}
        return {"torch": with_torch, "SciPy": with_scipy}


def algebra(w: Workload) -> dict[str, Case]:
    client, matrix, csr = w.client, w.matrix, w.csr
    x, half, (sources, targets) = (w.on_device[name] for name in ("x", "half", "edges"))
    host, weights, half_csr = w.host, csr.values()[:, None], csr.half()
    scores = 4 * w.entries
    terms = int(np.diff(matrix.indptr)[matrix.indices].sum(dtype=np.int64))

    def spmm(operand: str, reduce: Any, peers: dict[str, Call]) -> Case:
        size = 2 * host[operand].nbytes
        command = f"spmm graph {operand}.npy --reduce {reduce} -o out.npy"
        call = partial(client.spmm, "graph", reduce=reduce)
        return Case(
            command,
            lambda: call(host[operand]),
            size,
            size + w.bytes,
            peers,
            resident=lambda: client.release(call(w.held[operand], keep=True)),
        )

    on_gpu = w.device.type == "cuda"
    sparse = importlib.import_module("cupyx.scipy.sparse" if on_gpu else "scipy.sparse")
    eigsh = importlib.import_module(f"{sparse.__name__}.linalg").eigsh
    wide = sparse.csr_matrix(scipy.sparse.csr_matrix(matrix, dtype=np.float64))
    # CuPy's tolerance is absolute. Ours is relative to the norm, for which ‖A·1‖/‖1‖ stands in.
    tolerance = TOLERANCE * (np.linalg.norm(matrix.sum(0)) / w.nodes**0.5 if on_gpu else 1)
    largest = {"PyG": lambda: scatter(weights * x[sources], targets, 0, w.nodes, "max")}
    if not on_gpu:
        largest["torch"] = lambda: torch.sparse.mm(csr, x, "amax")
    return {
        "spmm": spmm("x", "sum", w.libraries(lambda: csr @ x, lambda: matrix @ host["x"])),
        "spmm-half": spmm(
            "half", "sum", w.libraries(lambda: half_csr @ half, lambda: matrix @ host["half"])
        ),
        "spmm-max": spmm("x", "max", largest),
        "sddmm": Case(
            "sddmm graph x.npy -o out.npy",
            lambda: client.sddmm("graph", host["x"]),
            x.nbytes + scores,
            x.nbytes + scores + w.bytes,
            {"torch": lambda: torch.sparse.sampled_addmm(csr, x, x.T, beta=0).values()},
            resident=lambda: client.release(client.sddmm("graph", w.held["x"], keep=True)),
        ),
        "spgemm": Case(
            "spgemm product graph graph",
            lambda: client.spgemm("product", "graph", "graph"),
            0,
            w.bytes + 8 * terms,  # few of these inputs' terms fall together
            w.libraries(lambda: csr @ csr, lambda: matrix @ matrix),
            comparable=False,
            makes_graph=True,
        ),
        "eigs": Case(
            f"eigs graph -k {EIGENPAIRS} --tolerance {TOLERANCE}",
            lambda: client.eigs(
                "graph", EIGENPAIRS, vectors=False, tolerance=TOLERANCE
            ).eigenvalues.max(),
            0,
            0,  # it depends on the number of products
            {"eigsh": lambda: eigsh(wide, EIGENPAIRS, which="LA", tol=tolerance)[0].max().item()},
        ),
    }


def inference(w: Workload, originals: dict[str, torch.nn.Module]) -> dict[str, Case]:
    client, host = w.client, w.host
    names = "features", "edges", "nodes", "pairs", "targets", "batch"
    x, edges, nodes, pairs, targets, batch = (w.on_device[name] for name in names)
    gcn, gcn_on_csr, gat, sage, pooling = (
        copy.deepcopy(originals[name]).eval().to(w.device)
        for name in ("gcn", "gcn", "gat", "sage", "pooling")
    )
    adjacency, pattern = w.sparse(w.matrix), w.sparse(w.matrix.sign())
    z, row = sage(x, pattern), 4 * CLASSES
    client.infer("sage", "graph")  # fills the cache
    whole = x.nbytes + 2 * w.bytes + z.nbytes
    both = "c++", "oip"

    def forward(model: str, peers: dict[str, Call]) -> Case:
        command = f"infer {model} graph --no-cache -o out.npy"
        call = partial(client.infer, model, "graph", bypass_cache=True)
        return Case(command, call, z.nbytes, whole, peers, both)

    def on_subgraph() -> Tensor:
        near, links, rows, _ = k_hop_subgraph(nodes, 2, edges, True, w.nodes)
        return sage(x[near], links)[rows]

    return {
        "forward-gcn": forward(
            "gcn",
            {
                "PyG": lambda: gcn(x, edges, adjacency.values()),
                "PyG CSR": lambda: gcn_on_csr(x, adjacency),
            },
        ),
        "forward-gat": forward("gat", {"PyG": lambda: gat(x, edges)}),
        "query": Case(
            "infer sage graph --nodes-file nodes.npy --no-cache -o out.npy",
            lambda: client.infer("sage", "graph", host["nodes"], bypass_cache=True),
            NODES * row,
            NODES * row,
            {"PyG": on_subgraph, "PyG CSR": lambda: sage(x, pattern)[nodes]},
            both,
        ),
        "query-cached": Case(
            "infer sage graph --nodes-file nodes.npy -o out.npy",
            lambda: client.infer("sage", "graph", host["nodes"]),
            NODES * row,
            2 * NODES * row,
            {"torch": lambda: z[nodes].cpu()},
            both,
        ),
        "links": Case(
            "score sage graph --pairs pairs.npy -o out.npy",
            lambda: client.score_links("sage", "graph", host["pairs"]),
            pairs.nbytes + 4 * PAIRS,
            2 * PAIRS * row,
            {"torch": lambda: (z[pairs[0]] * z[pairs[1]]).sum(1)},
        ),
        "recommend": Case(
            "recommend sage graph --nodes-file nodes.npy -o out.csv",
            lambda: client.recommend("sage", "graph", host["nodes"]),
            NODES * 10 * 12,
            z.nbytes,
            {"torch": lambda: (z[nodes] @ z.T).topk(10)},  # which leaves the neighbours in
            comparable=False,
        ),
        "eval": Case(
            "eval sage graph --targets targets.npy --metric accuracy",
            lambda: client.evaluate("sage", "graph", host["targets"], metric="accuracy").value,
            targets.nbytes,
            z.nbytes + targets.nbytes,
            {"torch": lambda: (z.argmax(1) == targets).double().mean().item()},
        ),
        "small-graphs": Case(
            "",
            lambda: client.infer_graphs(
                "pooling", features=host["features"], edges=host["edges"], batch=host["batch"]
            ),
            x.nbytes + edges.nbytes + batch.nbytes + z.nbytes // MOLECULE,
            x.nbytes + 2 * w.bytes,
            {"PyG": lambda: pooling(x, edges, batch)},
        ),
    }


def storage(w: Workload) -> dict[str, Case]:
    client, features, pairs = w.client, w.host["features"], w.host["pairs"]
    size = w.bytes + features.nbytes
    added = scipy.sparse.csr_array((np.ones(PAIRS, np.float32), pairs[::-1]), w.matrix.shape)

    def case(command: str, call: Call | None, size: int, peers: dict[str, Call]) -> Case:
        native = ("c++",) if call else ()
        return Case(command, call, size, 0, peers, native, comparable=False, traced=False)

    return {
        "load": case(
            "graph load loaded graph.npz --features features.npy",
            lambda: client.load_graph("loaded", w.matrix, features=features),
            size,
            {},
        ),
        "save": case("graph save graph out.npz", lambda: client.get_graph("graph"), size, {}),
        "save-mtx": case(
            "graph save graph out.mtx",
            None,
            w.bytes,
            {"SciPy": lambda: scipy.io.mmwrite(w.folder / "peer", w.matrix, symmetry="general")},
        ),
        "update": case(
            "graph update graph --add-edges pairs.npy",
            lambda: client.update_graph("graph", add_edges=pairs),
            pairs.nbytes,
            {"SciPy": lambda: w.sparse(w.matrix + added, torch.int32)},
        ),
    }


def cases(workload: Workload, originals: dict[str, torch.nn.Module]) -> dict[str, Case]:
    """In the order to run them: the last one changes the graph."""
    return algebra(workload) | inference(workload, originals) | storage(workload)
