"""Times node queries on tilegraph and on the same PyG model behind NVIDIA Triton.

    pip install nvidia-pytriton
    python bench/triton_peer.py [products-like] [arxiv-like] [--seconds 2] [--scale 0.1]

`tilegraph load-test` drives both servers through the Open Inference Protocol. The peer keeps the
graph and the features on the device, batches queries, cuts out their exact neighbourhood from CSR,
and has PyG trim each layer to the nodes that it needs. Its "cached" model only looks rows up in
the whole graph's outputs. The graphs, the model and the options are those of serving.py.
"""

import contextlib
import functools
import json
import socket
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import serving
import torch
from numpy.typing import NDArray
from pytriton.decorators import batch
from pytriton.model_config import ModelConfig, Tensor
from pytriton.triton import Triton, TritonConfig
from tritonclient import grpc as stock_client

CLIENTS = 64
# Copies of each model, so that one's batch is computed while another's travels.
INSTANCES = 2

Rows = Callable[[torch.Tensor], torch.Tensor]


class Neighborhoods:
    """Runs the model on all that lies within its reach of some nodes. For one thread at a time."""

    def __init__(self, model: Any, matrix: torch.Tensor, features: torch.Tensor) -> None:
        self.model, self.features = model, features
        self.offsets, self.columns = matrix.crow_indices(), matrix.col_indices()
        self.numbers = torch.full([len(features)], -1, device=features.device)

    def __call__(self, targets: torch.Tensor) -> torch.Tensor:
        count_from = functools.partial(torch.arange, device=targets.device)
        hops = [targets.unique()]
        self.numbers[hops[0]] = count_from(len(hops[0]))
        edges = []
        for _ in range(self.model.num_layers):
            starts = self.offsets[hops[-1]]
            lengths = self.offsets[hops[-1] + 1] - starts
            rows = torch.repeat_interleave(lengths)
            sources = self.columns[
                (starts + lengths - lengths.cumsum(0))[rows] + count_from(len(rows))
            ]
            new = sources[self.numbers[sources] < 0].unique()
            known = sum(map(len, hops))
            self.numbers[new] = count_from(known, known + len(new))
            edges.append(torch.stack([self.numbers[sources], rows + (known - len(hops[-1]))]))
            hops.append(new)
        nodes, wanted = torch.cat(hops), self.numbers[targets]
        self.numbers[nodes] = -1
        return self.model(
            self.features[nodes],
            torch.cat(edges, 1),
            num_sampled_nodes_per_hop=[len(hop) for hop in hops],
            num_sampled_edges_per_hop=[each.shape[1] for each in edges],
        )[wanted]


def served(rows: Rows, device: str) -> Any:
    def infer(nodes: NDArray[np.int64]) -> dict[str, NDArray[np.float32]]:
        with torch.inference_mode():
            return {"output": rows(torch.tensor(nodes[:, 0], device=device)).numpy(force=True)}

    return batch(infer)


@contextlib.contextmanager
def triton(workload: serving.Workload, on_gpu: bool) -> Iterator[str]:
    """The address of a server with the models "uncached" and "cached"."""
    device = "cuda" if on_gpu else "cpu"
    csr = workload.matrix
    matrix = torch.sparse_csr_tensor(
        csr.indptr.astype(np.int64),
        csr.indices.astype(np.int64),
        csr.data,
        csr.shape,
        device=device,
    )
    model, features = workload.model.to(device), workload.features.to(device)
    with torch.inference_mode():
        outputs = model(features, matrix).cpu()
    models: dict[str, Callable[[], Any]] = {
        "uncached": lambda: served(Neighborhoods(model, matrix, features), device),
        "cached": lambda: served(outputs.__getitem__, "cpu"),
    }
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    config = TritonConfig(
        grpc_address="127.0.0.1", grpc_port=port, allow_http=False, allow_metrics=False
    )
    with Triton(config=config) as server:
        for name, make in models.items():
            server.bind(
                name,
                [make() for _ in range(INSTANCES)],
                [Tensor(name="nodes", dtype=np.int64, shape=(1,))],
                [Tensor(name="output", dtype=np.float32, shape=(outputs.shape[1],))],
                config=ModelConfig(max_batch_size=CLIENTS),
            )
        yield f"127.0.0.1:{port}"


def ask(address: str, model: str, nodes: NDArray[np.int64]) -> Any:
    ids = stock_client.InferInput("nodes", nodes.shape, "INT64").set_data_from_numpy(nodes)
    with stock_client.InferenceServerClient(address) as client:
        return client.infer(model, [ids]).as_numpy("output")


def compare(bench: serving.Bench, name: str) -> None:
    workload = bench.workloads[bench.serve(name)]
    ours = f"{name}:{name}"
    nodes = workload.matrix.shape[0]

    def measure(label: str, address: str, *arguments: str) -> tuple[float, float]:
        options = [f"--open-inference={nodes}", f"--duration={bench.options.seconds}", "--json"]
        for clients in (1, CLIENTS):
            line = ["load-test", *arguments, *options, "--warmup=0.5", f"--clients={clients}"]
            report = json.loads(bench.command(*line, address=address))
            assert report["failed"] == 0, report["errors"]
            for key in ["p50_ms"] if clients == 1 else ["per_second", "p99_ms"]:
                bench.report(f"{name}, {label}, --clients={clients}: {key}", report["queries"][key])
        return report["queries"]["per_second"], report["queries"]["p99_ms"]

    with triton(workload, bench.client.graph_info(name).device.startswith("cuda")) as address:
        sample = np.random.default_rng(0).integers(nodes, size=(CLIENTS, 1))
        expected = ask(bench.address, ours, sample)
        peer = {}
        for model in ("uncached", "cached"):
            np.testing.assert_allclose(ask(address, model, sample), expected, atol=1e-4)
            peer[model] = measure(f"Triton, {model}", address, model)
    own = {
        "uncached": measure("tilegraph, uncached", bench.address, ours, "--no-cache"),
        "cached": measure("tilegraph, cached", bench.address, ours),
    }
    for mine, theirs in (("uncached", "uncached"), ("cached", "uncached"), ("cached", "cached")):
        (rate, p99), (peer_rate, peer_p99) = own[mine], peer[theirs]
        bench.report(f"{name}, {mine} over Triton {theirs}: throughput", rate / peer_rate, ">= 5")
        bench.report(f"{name}, {mine} over Triton {theirs}: p99", p99 / peer_p99, "<= 1")


if __name__ == "__main__":
    parts = {name: functools.partial(compare, name=name) for name in serving.WIDTHS}
    sys.exit(serving.main(__doc__, parts))
