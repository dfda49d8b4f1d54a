"""Overload, races and long runs. With TILEGRAPH_FULL_SIZE=1 they take minutes and 20 GB of memory.

bench/serving.py measures the latencies, which a test cannot do on a shared machine.
"""

import contextlib
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import coo_array
from tests.end_to_end.accuracy import assert_close
from tests.end_to_end.plain_gcn import PlainGcn, random_graph

import tilegraph
from tilegraph import Edges, last_trace

FULL_SIZE = bool(os.environ.get("TILEGRAPH_FULL_SIZE"))
MB = 10**6


def resident_bytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmRSS:\s*(\d+) kB", status)[1]) * 1024


@pytest.fixture
def gcn(tmp_path):
    return PlainGcn(tmp_path)


@pytest.fixture
def serve(start_server, device, gcn):
    """serve(*arguments): a server that holds the model, and a client of it."""
    with contextlib.ExitStack() as cleanup:

        def start(*arguments):
            server = start_server(*arguments, device=device)
            client = cleanup.enter_context(tilegraph.Client(server.address))
            client.load_model("gcn", gcn.folder)
            return server, client

        yield start


def test_overload_is_refused_and_passes(serve, gcn):
    server, client = serve("--max-queue-length=8")
    edges, features = random_graph(100_000, 2_000_000)
    client.load_graph("g", edges, features=features)

    def load_test(*options):
        # So many nodes are too many to batch, so every query takes a forward of its own.
        heavy = ["g", "--model=gcn", "--no-cache", "--nodes-per-query=2000"]
        return server.json("load-test", *heavy, f"--duration={20 if FULL_SIZE else 1}", *options)

    capacity = load_test("--clients=4")
    assert capacity["failed"] == 0
    before = resident_bytes(server)
    overload = load_test(f"--rate={10 * capacity['queries']['per_second']}")

    assert set(overload["errors"]) == {"RESOURCE_EXHAUSTED"}
    assert "overloaded" in overload["errors"]["RESOURCE_EXHAUSTED"]["example"]
    assert overload["refusals"]["count"] > overload["queries"]["count"] > 0
    assert resident_bytes(server) - before < 100 * MB
    assert_close(client.infer("gcn", "g", bypass_cache=True), gcn(edges, features))


def test_threads_that_fight_over_names_get_no_wrong_answer(serve, gcn):
    _, client = serve("--max-queue-length=1000")
    graphs = [random_graph(40, 120, seed) for seed in range(3)]
    extra = np.array([[1], [0]])
    changes = {}  # (name, version): the graph that was loaded, or None for an update
    answers = []

    def work(seed):
        random = np.random.default_rng(seed)
        for _ in range(1000 if FULL_SIZE else 8):
            name, graph = f"g{random.integers(4)}", graphs[random.integers(3)]
            changes[name, client.load_graph(name, graph[0], features=graph[1]).version] = graph
            with contextlib.suppress(tilegraph.NotFoundError):  # another thread dropped it
                rows = client.infer("gcn", name, [0, 1, 2])
                answers.append((name, last_trace().graph_version, rows))
                changes[name, client.update_graph(name, add_edges=Edges(*extra)).version] = None
                rows = client.infer("gcn", name, [0, 1, 2])
                answers.append((name, last_trace().graph_version, rows))
                client.drop_graph(name)

    with ThreadPoolExecutor(32) as threads:
        list(threads.map(work, range(32)))

    current, contents = {}, {}
    for name, version in sorted(changes):
        graph = changes[name, version] or (np.hstack([current[name][0], extra]), current[name][1])
        current[name] = contents[name, version] = graph
    assert len(answers) > 32
    for name, version, rows in answers:
        assert_close(rows, gcn(*contents[name, version])[:3])


def test_mixed_requests_do_not_grow_the_process(serve):
    server, client = serve()
    edges, features = random_graph(2000, 8000)
    client.load_graph("g", edges, features=features)
    mixes = {
        0.6: ["--model=gcn"],
        0.2: ["--model=gcn", "--no-cache"],
        0.15: ["--model=gcn", "--updates=0.05"],
        0.05: ["--width=4"],
    }

    def run(requests):
        for share, options in mixes.items():
            report = server.json("load-test", "g", f"--requests={int(share * requests)}", *options)
            assert report["failed"] == 0

    run(100_000 if FULL_SIZE else 4000)
    before = resident_bytes(server)
    run(1_000_000 if FULL_SIZE else 8000)
    assert resident_bytes(server) - before < 50 * MB
    assert client.status().held_tensors == 0


def test_a_large_tensor_goes_in_and_comes_back(serve):
    _, client = serve()
    rows, width = (2**20 + 2**13 if FULL_SIZE else 2**13), 1024  # 4.03 GiB or 32 MiB
    x = np.arange(rows * width, dtype=np.uint32).reshape(rows, width)
    x %= 16_777_213  # a prime that float32 holds exactly
    x = x.astype(np.float32)
    reverse = coo_array((np.ones(rows), (np.arange(rows), np.arange(rows)[::-1])))
    client.load_graph("reverse", reverse)
    assert np.array_equal(client.spmm("reverse", x), x[::-1])
    assert client.status().held_bytes == 0


def test_running_out_of_device_memory_fails_only_that_request(serve):
    _, client = serve("--device-memory=64MiB")
    client.load_graph("tall", coo_array(([2.0], ([0], [0])), (100_000, 1)))
    with pytest.raises(tilegraph.ResourceExhaustedError, match=r"needs 381\.5 MiB"):
        client.spmm("tall", np.ones((1, 1000), np.float32))
    assert client.spmm("tall", np.ones((1, 3), np.float32)).sum() == 6
