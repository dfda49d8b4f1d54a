"""Messages that the clients would never build, as someone with generated stubs might."""

import resource
import time

import grpc
import numpy as np
import pytest
from tests.end_to_end.plain_gcn import WIDTH, PlainGcn, random_graph

import tilegraph
from tilegraph._api import DATA_TYPE, METHODS, pb

INVALID = grpc.StatusCode.INVALID_ARGUMENT
NOT_FOUND = grpc.StatusCode.NOT_FOUND
EXHAUSTED = grpc.StatusCode.RESOURCE_EXHAUSTED
FLOAT32, TEXT = DATA_TYPE.numbers["float32"], DATA_TYPE.numbers["text"]


def tensor(values, dtype="int64"):
    array = np.asarray(values, dtype)
    return {"type": DATA_TYPE.numbers[dtype], "shape": array.shape, "data": array.tobytes()}


def ones(*shape):
    return tensor(np.ones(shape), "float32")


def call(server, method, **fields):
    request = getattr(pb, f"{method}Request")(**fields)
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        reply = channel.unary_unary(METHODS[method].path)(request.SerializeToString(), timeout=60)
    return METHODS[method].response.FromString(reply)


def assert_refused(server, method, fields, code, text):
    with pytest.raises(grpc.RpcError) as failure:
        call(server, method, **fields)
    assert (failure.value.code(), text in failure.value.details()) == (code, True), failure.value


@pytest.fixture(scope="module")
def strict(start_module_server, device, tmp_path_factory):
    limits = ["--max-query-nodes=100", "--max-entries=1000", "--max-idle-upload-seconds=1"]
    server = start_module_server("--host-memory=64MiB", *limits, device=device)
    edges, features = random_graph(10, 30)
    with tilegraph.Client(server.address) as client:
        client.load_graph("g", edges, features=features)
        client.load_model("m", PlainGcn(tmp_path_factory.mktemp("gcn")).folder)
    return server


def spmm(x, **more):
    return "Spmm", {"graph": "g", "x": x} | more


def query(ids, **forward):
    return "Infer", {"forward": {"model": "m", "graph": "g"} | forward, "nodes": {"ids": ids}}


def load(rows=2, **matrix):
    return "LoadGraph", {"name": "g", "matrix": {"rows": rows, "cols": 2} | matrix}


def small_graphs(sources, targets, batch):
    edges = {"sources": tensor(sources), "targets": tensor(targets)}
    graphs = {"features": ones(3, WIDTH), "edges": edges, "batch": tensor(batch)}
    return "Infer", {"forward": {"model": "m"}, "small_graphs": graphs}


def link(method, **fields):
    return method, {"forward": {"model": "m", "graph": "g"}} | fields


CASES = [
    (spmm(None), INVALID, "no X"),
    (spmm(ones(9, 2)), INVALID, "float32 [9, 2], but the 10 x 10 graph"),
    (spmm(ones()), INVALID, "needs 10 rows"),
    (spmm(ones(10, 1, 1)), INVALID, "not 3"),
    (spmm(tensor(range(10))), INVALID, "it is int64 [10]"),
    (spmm(ones(10) | {"data": b"123"}), INVALID, "takes 40 bytes, but 3 were sent"),
    (spmm(ones(10) | {"type": 99}), INVALID, "99"),
    (spmm(ones(10) | {"shape": [-10, -1]}), INVALID, "[-10, -1] is negative"),
    (spmm(ones(10) | {"shape": [2**62, 2**62]}), INVALID, "overflows"),
    (spmm(ones(0) | {"shape": [0, 2**21]}), EXHAUSTED, "--max-width"),
    (spmm({"name": "gone"}), NOT_FOUND, 'no tensor "gone"'),
    (spmm(ones(10), reduce=9), INVALID, "reduction 9"),
    (spmm(ones(10), graph="h"), NOT_FOUND, '"h"'),
    (spmm(ones(10), graph="../g\n"), INVALID, r'"../g\n" cannot name a graph'),
    (spmm(ones(10), graph="g" * 999), INVALID, "--max-name-length"),
    (query(tensor([10])), NOT_FOUND, "10"),
    (query(tensor([-1])), NOT_FOUND, "-1"),
    (query(tensor([2**32])), NOT_FOUND, str(2**32)),
    (query(ones(1)), INVALID, "not float32 [1]"),
    (query(tensor([0] * 101)), EXHAUSTED, "--max-query-nodes"),
    (query({"type": TEXT, "shape": [1], "data": b"\x09\0\0\0a"}), INVALID, "past the end"),
    (query({"type": TEXT, "shape": [1], "data": b"\x01\0\0\0ab"}), INVALID, "1 bytes follow"),
    (query({"type": TEXT, "shape": [2**40], "data": b"\0" * 4}), INVALID, "cannot hold"),
    (query(tensor([0]), model="n"), NOT_FOUND, '"n"'),
    (query(tensor([0]), graph=""), INVALID, "bound to no graph"),
    (query(tensor([0]), features=ones(10, 3)), INVALID, "takes 8 features per node"),
    (query(tensor([0]), features=ones(9, WIDTH)), INVALID, "[9, 8]"),
    (query(tensor([0]), precision=DATA_TYPE.numbers["int32"]), INVALID, "INT32"),
    (
        query(tensor([0]), extra_edges={"sources": tensor([0]), "targets": tensor([77])}),
        NOT_FOUND,
        "77",
    ),
    (small_graphs([0], [3], [0, 0, 1]), INVALID, "item 0 of the targets is 3"),
    (small_graphs([0], [2], [0, 0, 1]), INVALID, "from graph 0 to graph 1"),
    (small_graphs([0], [1], [1, 1, 0]), INVALID, "node 2 is in graph 0 after graph 1"),
    (small_graphs([0], [1], [0, 0, 2**40]), INVALID, str(2**40)),
    (small_graphs([0], [1], [0, 0]), INVALID, "the batch is of 2"),
    (small_graphs([0, 1], [1], [0, 0, 0]), INVALID, "2 sources but 1 targets"),
    (link("ScoreLinks", pairs={"sources": tensor([1])}), INVALID, "1 sources but 0 targets"),
    (link("Recommend", nodes=tensor([1]), k=-1), INVALID, "not -1"),
    (link("Recommend", nodes=tensor([1] * 11)), EXHAUSTED, "times k"),
    (load(), INVALID, ""),
    (load(rows=-1), INVALID, "-1 x 2"),
    (load(rows=2**40), EXHAUSTED, "--max-nodes"),
    (load(rows=10**9, row_indices=tensor([]), column_indices=tensor([])), EXHAUSTED, "is free"),
    (load(row_indices=tensor([0] * 1001), column_indices=tensor([0] * 1001)), EXHAUSTED, "entries"),
    (load(row_indices=tensor([0]), column_indices=tensor([55])), INVALID, "55"),
    (load(row_offsets=tensor([0, 7, 1]), column_indices=tensor([0])), INVALID, "7"),
    (("LoadModel", {"name": "m"}), INVALID, "description"),
    (("DescribeGraph", {"name": "g", "picture_size": 257}), INVALID, "not 257"),
    (("CreateTensor", {"type": FLOAT32, "shape": [2**38]}), EXHAUSTED, "--max-upload-bytes"),
    (("CreateTensor", {"type": FLOAT32, "shape": [2**25]}), EXHAUSTED, "128.0 MiB of host memory"),
    (("CreateTensor", {"type": FLOAT32, "shape": [2], "size_bytes": 9}), INVALID, "is 9"),
    (("ReadTensor", {"name": "gone", "length": 2**30}), INVALID, str(2**30)),
]


@pytest.mark.parametrize(("message", "code", "text"), CASES, ids=[text for *_, text in CASES])
def test_a_bad_request_is_named_and_changes_nothing(strict, message, code, text):
    before = call(strict, "ListGraphs"), call(strict, "ListModels")
    assert_refused(strict, *message, code, text)
    assert (call(strict, "ListGraphs"), call(strict, "ListModels")) == before
    assert call(strict, "GetStatus").held_tensors == 0


def test_an_upload_that_stops_halfway_is_unusable_and_then_gone(strict):
    name = call(strict, "CreateTensor", type=FLOAT32, shape=[10]).name
    call(strict, "WriteTensor", name=name, offset=8, data=bytes(12))
    precondition = grpc.StatusCode.FAILED_PRECONDITION
    assert_refused(strict, *spmm({"name": name}), precondition, "lacks 28 of its 40 bytes")
    deadline = time.monotonic() + 30
    while call(strict, "GetStatus").held_bytes > 0:
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert_refused(strict, *spmm({"name": name}), NOT_FOUND, "idle")


def test_claims_of_a_terabyte_are_refused_under_a_memory_cap(start_server):
    server = start_server()
    assert call(server, "ListGraphs") == pb.ListGraphsResponse()  # starts gRPC's threads
    pid = server.process.pid
    with open(f"/proc/{pid}/statm") as statm:
        cap = int(statm.read().split()[0]) * resource.getpagesize() + 2**30
    resource.prlimit(pid, resource.RLIMIT_AS, (cap, cap))

    terabyte = {"type": FLOAT32, "shape": [2**28, 2**10]}
    assert_refused(server, "CreateTensor", terabyte, EXHAUSTED, "--max-upload-bytes")
    assert_refused(server, *spmm(terabyte | {"data": b"1"}), EXHAUSTED, "--max-upload-bytes")
    assert_refused(server, *load(rows=2**38), EXHAUSTED, "--max-nodes")
    assert call(server, "GetStatus").ready


def test_text_ids_may_lie_on_a_device(server, client):
    client.load_graph("lettered", [("a", "b"), ("b", "a")])
    data = b"\1\0\0\0b"
    held = call(server, "CreateTensor", type=TEXT, shape=[1], size_bytes=5, graph="lettered")
    call(server, "WriteTensor", name=held.name, data=data)
    ends = {"name": held.name}
    loop = {"sources": ends, "targets": ends}
    call(server, "UpdateGraph", name="lettered", add_edges=loop)
    call(server, "DropTensors", names=[held.name])
    np.testing.assert_array_equal(client.spmm("lettered", np.eye(2)), [[0, 1], [1, 1]])
