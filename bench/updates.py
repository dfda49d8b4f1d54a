"""Times durable updates through a real server, on a synthetic graph and on one a tenth its size.

    python bench/updates.py [--device cuda:0] [--folder DIR] [--scale 1.0] [--seconds 40]

Times are the Python client's, except those of SpMM, which are the device's.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import models
import numpy as np
import standins
import torch
from harness import SERVER, compute_ms, running, wall_ms
from numpy.typing import NDArray
from torch_geometric.nn import GraphSAGE

import tilegraph

FEATURES = 100
WIDTH = 128
SMALL_BATCH = 100
LARGE_BATCH = 50_000

rng = np.random.default_rng(0)


def report(what: str, figure: str, target: str = "") -> None:
    print(f"{what:<62}{figure:>24}   {target}".rstrip(), flush=True)


class Graph:
    """A share of products-like, resident under `name`."""

    def __init__(self, client: tilegraph.Client, name: str, scale: float) -> None:
        matrix = standins.matrix("products-like", scale)
        self.name, self.nodes = name, matrix.shape[0]
        self.offsets, self.columns = matrix.indptr, matrix.indices
        x = torch.randn(self.nodes, FEATURES)
        took = wall_ms(lambda: client.load_graph(name, matrix, rows="targets", features=x))
        report(f"load {self.nodes:,} nodes and {matrix.nnz:,} edges", f"{took / 1e3:.1f} s")

    def new_edges(self, count: int) -> NDArray[np.int32]:
        """Both ends are drawn by degree, as in the graph itself."""
        edges: NDArray[np.int32] = self.columns[rng.integers(len(self.columns), size=(2, count))]
        return edges

    def old_edges(self, count: int) -> NDArray[np.int64]:
        entries = rng.choice(len(self.columns), count, replace=False)
        return np.stack(
            [self.columns[entries], np.searchsorted(self.offsets, entries, "right") - 1]
        )

    def add(self, client: tilegraph.Client, count: int) -> float:
        edges = self.new_edges(count)
        return wall_ms(lambda: client.update_graph(self.name, add_edges=edges))


def sync_time(folder: Path) -> float:
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:

        def sync() -> None:
            file.write(bytes(4096))
            os.fdatasync(file.fileno())

        return statistics.median(wall_ms(sync) for _ in range(200))


def time_small_batches(client: tilegraph.Client, full: Graph, tenth: Graph, sync: float) -> None:
    pairs = [(full.add(client, SMALL_BATCH), tenth.add(client, SMALL_BATCH)) for _ in range(200)]
    large, small = np.median(pairs, axis=0)
    report("the disk's sync, p50", f"{sync:.2f} ms")
    report(
        f"a batch of {SMALL_BATCH} edges beyond that, p50", f"{large - sync:.2f} ms", "at most 5 ms"
    )
    report(
        "that batch over the same on a tenth of the graph", f"{large / small:.2f}x", "at most 2x"
    )


def time_queries(client: tilegraph.Client, graph: Graph) -> None:
    models.serve(client, "sage", GraphSAGE(FEATURES, WIDTH, 2, 47), FEATURES)

    def query() -> float:
        graph.add(client, SMALL_BATCH)
        nodes = rng.integers(graph.nodes, size=1)
        return wall_ms(lambda: client.infer("sage", graph.name, nodes))

    took = statistics.median(query() for _ in range(200))
    report("a node query right after an update, p50", f"{took:.2f} ms", "at most 3 ms")


def time_spmm(
    client: tilegraph.Client, graph: Graph, pending: str, change: Callable[[], object]
) -> None:
    x = torch.randn(graph.nodes, WIDTH)
    inputs = {"float32": client.upload(x), "float16": client.upload(x.half())}

    def once(held: tilegraph.HeldTensor) -> float:
        client.release(client.spmm(graph.name, held, keep=True))
        return compute_ms()

    before = {name: statistics.median(map(once, [held] * 15)) for name, held in inputs.items()}
    change()
    report(f"the first SpMM with {pending}", f"{once(inputs['float32']):.1f} ms")
    for name, held in inputs.items():
        after = statistics.median(map(once, [held] * 9))
        folded = "" if client.graph_info(graph.name).pending_edges else " (folded by now)"
        figure = f"{before[name]:.2f} to {after:.2f} ms, {after / before[name] - 1:+.0%}"
        report(f"later ones in {name}{folded}", figure, "at most +20%")
        client.release(held)


def time_removal(client: tilegraph.Client, graph: Graph) -> None:
    percent = len(graph.columns) // 100
    gone = graph.old_edges(percent * 5 // 2)
    remove = partial(client.update_graph, graph.name, remove_edges=gone[:, :percent])
    time_spmm(client, graph, "1% of the edges removed", remove)
    client.update_graph(graph.name, remove_edges=gone[:, percent:])
    start = time.perf_counter()
    while client.graph_info(graph.name).pending_edges and time.perf_counter() < start + 60:
        time.sleep(0.2)
    report("the compaction after 2.5% are removed", f"{time.perf_counter() - start:.1f} s")


def time_stream(client: tilegraph.Client, graph: Graph, seconds: float) -> None:
    batch = min(LARGE_BATCH, len(graph.columns) // 100)
    sent = compactions = pending = 0
    start = time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        info = client.update_graph(graph.name, add_edges=graph.new_edges(batch))
        compactions += info.pending_edges < pending
        sent, pending = sent + batch, info.pending_edges
    what = f"batches of {batch:,} for {elapsed:.0f} s, through {compactions} compactions"
    report(what, f"{sent / elapsed:,.0f} edges/s", "at least 200,000")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--device", default="auto")
    parser.add_argument("--folder", help="on the disk to measure; by default the temporary one")
    parser.add_argument("--scale", type=float, default=1.0, help="the share of products-like")
    parser.add_argument("--seconds", type=float, default=40, help="of sustained updates")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
        folder = Path(scratch)
        storage = f"--data-dir={folder}/data"
        with running(SERVER, options.device, storage) as (client, _, _):
            print(client.status().devices[0].model)
            full = Graph(client, "full", options.scale)
            tenth = Graph(client, "tenth", options.scale / 10)
            time_removal(client, full)
            percent = len(full.columns) // 100
            time_spmm(client, full, "1% of the edges added", lambda: full.add(client, percent))
            time_small_batches(client, full, tenth, sync_time(folder))
            time_queries(client, full)
            client.drop_graph(tenth.name)

        start = time.perf_counter()
        with running(SERVER, options.device, storage) as (client, _, _):
            took, pending = time.perf_counter() - start, client.graph_info(full.name).pending_edges
            report(f"a restart with {pending:,} edges pending", f"{took:.1f} s", "at most 5 s")
            time_stream(client, full, options.seconds)


if __name__ == "__main__":
    main()
