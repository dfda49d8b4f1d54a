"""Times whole-graph forward in the real server, beside PyG on the same device.

    python bench/forward.py --device cuda:0 --chart forward.svg        # the synthetic graphs
    python bench/forward.py --device cpu ../shared/data/graphs/tolokers.npz

Models are PyG's ready-made ones, with two layers of width 128 in float32; GAT has four heads. Our
time is the compute time in the server's reply, with the features resident, the output left there
and the cache bypassed. PyG runs on an edge_index and on a CSR adjacency (GCN with its normalisation
cached), and its faster form counts.
"""

import argparse
import csv
import gc
import warnings
from collections.abc import Iterator
from math import inf, nan
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import scipy.sparse
import standins
import torch
import torch_geometric.nn as pyg
from charts import draw_bars
from harness import SERVER, compute_ms, median_ms, running, wall_ms
from models import serve
from torch import Tensor

import tilegraph

HIDDEN = 128
# Features and classes, as in the benchmarks that the graphs stand in for.
WIDTHS = {
    "arxiv-like": (128, 40),
    "amazon-like": (96, 22),
    "reddit-like": (602, 41),
    "proteins-like": (8, 112),
    "products-like": (100, 47),
}
MODELS: dict[str, tuple[Any, dict[str, Any]]] = {
    "GCN": (pyg.GCN, {"cached": True}),
    "SAGE": (pyg.GraphSAGE, {}),
    "GIN": (pyg.GIN, {}),
    "GAT": (pyg.GAT, {"heads": 4}),
}


def make_model(name: str, features: int, classes: int) -> torch.nn.Module:
    torch.manual_seed(0)
    kind, options = MODELS[name]
    return kind(features, HIDDEN, 2, classes, **options).eval()


def read_graph(graph: str, device: torch.device) -> Any:
    """A binary SciPy CSR matrix whose rows are targets."""
    if graph not in standins.RECIPES:
        return (scipy.sparse.load_npz(graph) != 0).astype("float32").tocsr()
    return standins.matrix(graph, device=str(device))


def time_server(client: tilegraph.Client, model: torch.nn.Module, repeats: int) -> float:
    serve(client, "model", model, model.in_channels)

    def run() -> float:
        output = client.infer("model", "graph", keep=True, bypass_cache=True)
        ms = compute_ms()
        client.release(output)
        return ms

    return median_ms(run, repeats)


def time_pyg(model: torch.nn.Module, x: Tensor, edges: Tensor, repeats: int) -> tuple[float, Any]:
    """The time and the output; infinity and None if it runs out of memory."""

    def run() -> None:
        model(x, edges)
        if x.is_cuda:
            torch.cuda.synchronize(x.device)

    try:
        return median_ms(lambda: wall_ms(run), repeats), model(x, edges).cpu()
    except torch.OutOfMemoryError:
        return inf, None


def free_gigabytes(device: torch.device) -> float:
    if device.type != "cuda":
        return nan
    gc.collect()  # or the last graph's tensors are freed in the middle of a measurement
    torch.cuda.empty_cache()
    return float(torch.cuda.mem_get_info(device)[0] / 1e9)


def measure(graph: str, arguments: argparse.Namespace) -> Iterator[dict[str, Any]]:
    device, repeats = arguments.device, arguments.repeats
    matrix = read_graph(graph, device)
    widths = WIDTHS.get(graph, WIDTHS["arxiv-like"])
    x = torch.randn(matrix.shape[0], widths[0])

    served = {}
    before = free_gigabytes(device)
    with running(arguments.server, str(device)) as (client, _, _):
        client.load_graph("graph", matrix, features=x, rows="targets")
        for name in arguments.models:
            ms = time_server(client, make_model(name, *widths), repeats)
            # The server's allocator keeps what it has taken, so this is its peak so far.
            gigabytes = before - free_gigabytes(device)
            served[name] = (
                ms,
                gigabytes,
                torch.tensor(client.infer("model", "graph", bypass_cache=True)),
            )

    x = x.to(device)
    parts = (torch.as_tensor(part, device=device) for part in (matrix.indptr, matrix.indices))
    offsets, columns = (part.long() for part in parts)
    edge_index = torch.stack([columns, torch.repeat_interleave(offsets.diff())])
    adjacency = torch.sparse_csr_tensor(offsets, columns, x.new_ones(len(columns)), matrix.shape)
    for name, (ms, gigabytes, output) in served.items():
        (edge_index_ms, first), (csr_ms, second) = (
            time_pyg(make_model(name, *widths).to(device), x, edges, repeats)
            for edges in (edge_index, adjacency)
        )
        expected = second if first is None else first
        error = nan if expected is None else (output - expected).norm() / expected.norm()
        yield {
            "graph": Path(graph).stem,
            "model": name,
            "time_ms": round(ms, 3),
            "edge_index_ms": round(edge_index_ms, 3),
            "torch_csr_ms": round(csr_ms, 3),
            "speedup": round(min(edge_index_ms, csr_ms) / ms, 2),
            "rel_error": f"{float(error):.1e}",
            "server_gb": round(gigabytes, 1),
        }


def main() -> None:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    parser.add_argument("graphs", nargs="*", default=WIDTHS, help="stand-ins' names, or .npz files")
    parser.add_argument("--device", type=torch.device, default="cuda:0")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--server", type=Path, default=SERVER)
    parser.add_argument("--csv", type=Path, help="also write the table here")
    parser.add_argument("--chart", type=Path)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    torch.set_grad_enabled(False)

    rows: list[dict[str, Any]] = []
    for graph in arguments.graphs:
        for row in measure(graph, arguments):
            for line in [[*row.values()]] if rows else [[*row], [*row.values()]]:
                print("".join(f"{cell:<17}" for cell in line).rstrip(), flush=True)
            rows.append(row)
    gains: dict[str, dict[str, float]] = {row["graph"]: {} for row in rows}
    for name in arguments.models:
        ran = {r["graph"]: r["speedup"] for r in rows if r["model"] == name and r["speedup"] < inf}
        for graph, gain in ran.items():
            gains[graph][name] = gain
        if ran:
            print(f"{name}: {geometric_mean(ran.values()):.2f}x, over {len(ran)} that PyG ran")
    if arguments.chart:
        draw_bars(gains, "Speed over PyG, where it has the memory to run", arguments.chart)
    if arguments.csv:
        with arguments.csv.open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)


if __name__ == "__main__":
    main()
