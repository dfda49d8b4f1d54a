"""Times the server over loopback with `tilegraph load-test`, beside the project's targets.

    python bench/serving.py [queries] [batching] [upload] [overload] [--seconds 2] [--scale 0.01]

The graphs are the synthetic ones of standins.py, and the model is a two-layer GraphSAGE with random
weights. Exits 1 if a target is missed; the targets are for an H100 at --scale 1.
"""

import argparse
import json
import operator
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import models
import numpy as np
import standins
import torch
from harness import BIN, SERVER, Server, running
from torch_geometric.nn import GraphSAGE

WIDTHS = {"products-like": (100, 47), "arxiv-like": (128, 40)}  # features and classes
COMPARISONS = {"<=": operator.le, ">=": operator.ge}


class Workload(NamedTuple):
    matrix: Any
    features: torch.Tensor
    model: GraphSAGE


class Bench:
    def __init__(self, server: Server, options: argparse.Namespace) -> None:
        self.client, self.address, self.pid = server
        self.options = options
        self.misses = 0
        self.workloads: dict[str, Workload] = {}

    def report(self, what: str, value: float, target: str = "") -> None:
        verdict = ""
        if target:
            comparison, bound = target.split()
            met = COMPARISONS[comparison](value, float(bound))
            self.misses += not met
            verdict = "met" if met else "MISSED"
        print(f"{what:66} {value:12.3f}  {target:10} {verdict}", flush=True)

    def command(self, *arguments: object, address: str = "") -> str:
        line = [str(BIN / "tilegraph"), "--server", address or self.address, *map(str, arguments)]
        return subprocess.run(line, check=True, stdout=subprocess.PIPE, text=True).stdout

    def load_test(self, graph: str, *options: str, warmup: float = 0.5) -> Any:
        timing = [f"--warmup={warmup}", f"--duration={self.options.seconds}", "--json"]
        return json.loads(self.command("load-test", graph, f"--model={graph}", *timing, *options))

    def resident_megabytes(self) -> float:
        pages = int(Path(f"/proc/{self.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e6

    def serve(self, name: str) -> str:
        """Loads the stand-in, and a model for it of the same name."""
        if name in self.workloads:
            return name
        matrix = standins.matrix(name, self.options.scale)
        width, classes = WIDTHS[name]
        torch.manual_seed(0)
        features = torch.randn(matrix.shape[0], width)
        model = GraphSAGE(width, 128, 2, classes).eval()
        self.workloads[name] = Workload(matrix, features, model)
        self.client.load_graph(name, matrix, features=features, rows="targets")
        models.serve(self.client, name, model, width)
        return name


def queries(bench: Bench) -> None:
    graph = bench.serve("products-like")
    bench.command("load-test", graph, f"--model={graph}", "--duration=1")  # fills the cache
    lone = bench.load_test(graph, "--clients=1")["queries"]
    bench.report(f"{graph}, cached, 1 client: p50 ms", lone["p50_ms"], "<= 0.4")
    many = bench.load_test(graph, "--clients=32")["queries"]
    bench.report(f"{graph}, cached, 32 clients: queries/s", many["per_second"], ">= 40000")
    bench.report(f"{graph}, cached, 32 clients: p99 ms", many["p99_ms"], "<= 2")
    for name, target in (("products-like", ""), ("arxiv-like", "<= 0.7")):
        lone = bench.load_test(bench.serve(name), "--clients=1", "--no-cache")["queries"]
        bench.report(f"{name}, uncached, 1 client: p50 ms", lone["p50_ms"], target)


def batching(bench: Bench) -> None:
    for name in WIDTHS:
        graph, rates = bench.serve(name), []
        for clients in (1, 64):
            report = bench.load_test(graph, f"--clients={clients}", "--no-cache")
            rates.append(report["queries"]["per_second"])
            bench.report(f"{graph}, uncached, --clients={clients}: queries/s", rates[-1])
        bench.report(f"{graph}, uncached: 64 clients over 1", rates[1] / rates[0], ">= 8")


def upload(bench: Bench) -> None:
    """The whole command is timed, with its start and its reading of the file."""
    x = np.ones((int(250_000 * bench.options.scale), 1000), np.float32)
    rates = []
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        np.save(file.name, x)
        for _ in range(5):
            start = time.perf_counter()
            held = re.findall(r"@\w+", bench.command("tensor", "put", file.name))[0]
            rates.append(x.nbytes / 1e9 / (time.perf_counter() - start))
            bench.command("tensor", "drop", held)
    bench.report(f"upload of {x.nbytes / 1e9:g} GB: GB/s", statistics.median(rates), ">= 3")


def overload(bench: Bench) -> None:
    graph = bench.serve("products-like")
    heavy = [graph, "--no-cache", "--nodes-per-query=2000"]  # too many to batch
    peak = bench.load_test(*heavy, "--clients=8")["queries"]["per_second"]
    normal = bench.load_test(*heavy, f"--rate={0.8 * peak}")["queries"]
    before = bench.resident_megabytes()
    onset = bench.load_test(*heavy, f"--rate={10 * peak}", warmup=0)
    over = bench.load_test(*heavy, f"--rate={10 * peak}", warmup=2)
    accepted = over["queries"]
    bench.report("queries of 2,000 nodes: peak queries/s", peak)
    bench.report("at 80% of that: p99 ms", normal["p99_ms"])
    latest = onset["refusals"]["max_ms"] if onset["refusals"]["count"] else float("nan")
    bench.report("as 10 times sets in: the latest refusal, ms", latest, "<= 50")
    bench.report("as 10 times sets in: the latest answer, ms", onset["queries"]["max_ms"])
    bench.report("at 10 times: calls that the generator could not send", over["unsent"], "<= 0")
    bench.report("at 10 times: p99 ms of refusals", over["refusals"]["p99_ms"], "<= 50")
    bench.report("at 10 times: p99 over that at 80%", accepted["p99_ms"] / normal["p99_ms"], "<= 3")
    bench.report("at 10 times: share of the peak", accepted["per_second"] / peak, ">= 0.9")
    bench.report("at 10 times: growth in MB", bench.resident_megabytes() - before, "<= 50")


def main(description: str, parts: Mapping[str, Callable[[Bench], None]]) -> int:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="by default all")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--seconds", type=float, default=2, help="of each measurement")
    parser.add_argument("--scale", type=float, default=1, help="shrinks the graphs and the upload")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"{min(unknown)} is none of {', '.join(parts)}")

    with running(SERVER, options.device) as server:
        bench = Bench(server, options)
        print(f"{bench.client.status().devices[0].model}, {os.cpu_count()} cores")
        for name in options.parts or parts:
            parts[name](bench)
    return 1 if bench.misses else 0


if __name__ == "__main__":
    sys.exit(main(__doc__, {part.__name__: part for part in (queries, batching, upload, overload)}))
