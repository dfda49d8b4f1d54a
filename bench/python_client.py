"""Times the Python client beside the C++ client, over loopback.

    python bench/python_client.py [--device cpu] [--seconds 2] [--scale 0.1]

The server, the graph and the options are those of serving.py.
"""

import functools
import json
import random
import statistics
import sys
import timeit
from collections.abc import Callable

import grpc
import numpy as np
import serving

from tilegraph._api import DATA_TYPE, METHODS, pb

QUERIES = 2000
WIDTH = 378  # makes X 256 MB


def median_ms(call: Callable[[], object], repeats: int) -> float:
    return 1e3 * statistics.median(timeit.repeat(call, number=1, repeat=repeats))


def bare_query_ms(address: str, graph: str) -> float:
    """What no client on grpcio can beat: bytes that are ready go out, and the reply is not read."""
    node = pb.Tensor(type=DATA_TYPE.numbers["int64"], shape=[1], data=bytes(8))
    request = pb.InferRequest(
        forward=pb.Forward(model=graph, graph=graph), nodes=pb.Nodes(ids=node)
    )
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        stub = channel.unary_unary(METHODS["Infer"].path)
        return median_ms(functools.partial(stub, request.SerializeToString()), QUERIES)


def query(bench: serving.Bench) -> None:
    graph = bench.serve("arxiv-like")
    rows = bench.client.graph_info(graph).rows
    bench.client.infer(graph, graph)  # fills the cache
    native = bench.load_test(graph, "--clients=1")["queries"]["p50_ms"]
    own = median_ms(lambda: bench.client.infer(graph, graph, [random.randrange(rows)]), QUERIES)
    bench.report("node query in C++: p50 ms", native)
    bench.report("node query as a bare grpcio call: p50 ms", bare_query_ms(bench.address, graph))
    bench.report("node query: ms that Python adds", own - native, "<= 0.2")


def spmm(bench: serving.Bench) -> None:
    graph = bench.serve("arxiv-like")
    x = np.ones((bench.client.graph_info(graph).rows, WIDTH), np.float32)
    options = [f"--width={WIDTH}", "--clients=1", "--requests=5", "--json"]
    native = json.loads(bench.command("load-test", graph, *options))["queries"]["p50_ms"]
    own = median_ms(lambda: bench.client.spmm(graph, x), 5)
    bench.report(f"SpMM of {x.nbytes / 1e6:.0f} MB in C++: p50 ms", native)
    bench.report("the same: Python's time over that", own / native, "<= 1.2")


if __name__ == "__main__":
    sys.exit(serving.main(__doc__, {"query": query, "spmm": spmm}))
