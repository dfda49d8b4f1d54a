"""Transfers, retries and credentials, against scripted servers on loopback."""

import asyncio
import collections
import contextlib
import re
import socket
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest
import tomllib

import tilegraph
from tilegraph._api import METHODS, pb

ROOT = Path(__file__).resolve().parents[3]
LARGE = np.arange(3_000_001, dtype=np.float32).reshape(-1, 1)


class EchoServer(grpc.GenericRpcHandler):
    """Its SpMM returns X. `faults[method]` lists the statuses that the next calls fail with."""

    def __init__(self):
        self.requests = collections.defaultdict(list)
        self.faults = collections.defaultdict(list)
        self.tensors = {}
        self.peers = set()
        self.metadata = {}
        self.delay = 0
        self.grpc = grpc.server(ThreadPoolExecutor(8), [self])
        self.address = f"127.0.0.1:{self.grpc.add_insecure_port('127.0.0.1:0')}"
        self.grpc.start()

    def service(self, details):
        name = details.method.rpartition("/")[2]

        def handle(request, context):
            self.requests[name].append(request)
            self.peers.add(context.peer())
            self.metadata = dict(details.invocation_metadata)
            time.sleep(self.delay)
            if self.faults[name]:
                context.abort(self.faults[name].pop(0), f"{name} failed")
            answer = getattr(self, name, lambda _: None)
            return (answer(request) or METHODS[name].response()).SerializeToString()

        return grpc.unary_unary_rpc_method_handler(handle, getattr(pb, f"{name}Request").FromString)

    def hold(self, like, data):
        name = uuid.uuid4().hex
        tensor = pb.Tensor(name=name, type=like.type, shape=like.shape, size_bytes=len(data))
        self.tensors[name] = tensor, bytearray(data)
        return tensor

    def CreateTensor(self, request):
        return self.hold(request, bytes(request.size_bytes))

    def WriteTensor(self, request):
        _, data = self.tensors[request.name]
        data[request.offset : request.offset + len(request.data)] = request.data

    def ReadTensor(self, request):
        tensor, data = self.tensors[request.name]
        part = bytes(data[request.offset : request.offset + request.length])
        return pb.ReadTensorResponse(data=part, tensor=tensor)

    def DropTensors(self, request):
        for name in request.names:
            self.tensors.pop(name, None)

    def Spmm(self, request):
        x = request.x
        return pb.SpmmResponse(
            y=self.hold(*self.tensors[x.name]) if x.name else x, trace=pb.Trace(graph_version=7)
        )


@pytest.fixture
def start():
    with contextlib.ExitStack() as cleanup:

        def start_one():
            server = EchoServer()
            cleanup.callback(server.grpc.stop, 0)
            return server

        yield start_one


@pytest.fixture
def echo(start):
    return start()


@pytest.fixture
def client(echo):
    with tilegraph.Client(echo.address) as client:
        yield client


@pytest.fixture
def dead_address():
    with socket.socket() as bound:  # never listens
        bound.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound.getsockname()[1]}"


def test_descriptors_match_the_proto_files(tmp_path):
    protoc = pytest.importorskip("grpc_tools.protoc")
    from google.protobuf.descriptor_pb2 import FileDescriptorSet

    files = sorted(map(str, (ROOT / "proto/tilegraph/v1").glob("*.proto")))
    fresh = tmp_path / "api.binpb"
    assert protoc.main(["", f"-I{ROOT / 'proto'}", "--include_imports", f"-o{fresh}", *files]) == 0
    carried = Path(tilegraph.__file__).with_name("api.binpb")
    assert FileDescriptorSet.FromString(fresh.read_bytes()) == FileDescriptorSet.FromString(
        carried.read_bytes()
    ), "run scripts/generate-python-api"


def test_a_plain_install_can_export_beside_the_users_own_torch_and_pyg():
    package = ROOT / "client" / "python"
    required = tomllib.loads((package / "pyproject.toml").read_text())["project"]["dependencies"]
    sources = "".join(path.read_text() for path in package.glob("src/tilegraph/export/*.py"))
    imported = set(re.findall(r"^(?:from|import) (\w+)", sources, re.MULTILINE))
    present = {"tilegraph", "torch", "torch_geometric", *sys.stdlib_module_names}
    assert imported - present <= {re.match(r"\w+", requirement)[0] for requirement in required}


def test_importing_needs_neither_torch_nor_scipy():
    check = "from tilegraph import *; import sys; assert not {'torch', 'scipy'} & set(sys.modules)"
    source = Path(tilegraph.__file__).parents[1]
    subprocess.run([sys.executable, "-c", check], cwd=source, check=True)


@pytest.mark.parametrize("dtype", ["float16", "float32", ">f8", "complex64", "complex128"])
def test_a_small_call_is_one_round_trip(client, echo, dtype):
    x = np.arange(12).reshape(3, 4).astype(dtype).T
    y = client.spmm("g", x)
    np.testing.assert_array_equal(y, x)
    assert y.dtype.name == x.dtype.name and y.flags.writeable
    assert list(echo.requests) == ["Spmm"]
    assert tilegraph.last_trace().graph_version == 7


def test_large_tensors_use_several_connections_and_leave_nothing(client, echo):
    echo.delay = 0.02
    np.testing.assert_array_equal(client.spmm("g", LARGE), LARGE)
    assert len(echo.peers) > 1
    assert not echo.tensors


def test_threads_that_share_a_client_each_get_their_own_result(echo):
    with tilegraph.Client(echo.address, connections=2) as client, ThreadPoolExecutor(4) as callers:
        results = callers.map(lambda shift: client.spmm("g", LARGE + shift), range(4))
        for shift, result in enumerate(results):
            np.testing.assert_array_equal(result, LARGE + shift)
    assert not echo.tensors


def test_the_async_client_does_the_same(echo):
    async def main():
        async with tilegraph.AsyncClient(echo.address) as client:
            echo.faults["WriteTensor"] = [grpc.StatusCode.UNAVAILABLE]
            return await asyncio.gather(client.spmm("g", LARGE), client.spmm("g", LARGE[:3]))

    large, small = asyncio.run(main())
    np.testing.assert_array_equal(large, LARGE)
    np.testing.assert_array_equal(small, LARGE[:3])
    assert not echo.tensors


def test_a_cancelled_task_drops_its_upload(echo):
    async def main():
        async with tilegraph.AsyncClient(echo.address, connections=1) as client:
            task = asyncio.create_task(client.spmm("g", LARGE))
            while not echo.requests["WriteTensor"]:
                await asyncio.sleep(0.005)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task

    echo.delay = 0.05
    asyncio.run(main())
    assert not echo.tensors and not echo.requests["Spmm"]


def test_an_error_carries_the_message_and_frees_the_upload(client, echo):
    echo.faults["Spmm"] = [grpc.StatusCode.RESOURCE_EXHAUSTED]
    with pytest.raises(tilegraph.ResourceExhaustedError, match=r"^Spmm failed$"):
        client.spmm("g", LARGE)
    assert len(echo.requests["Spmm"]) == 1
    assert not echo.tensors


def test_an_update_is_retried_under_one_id(client, echo):
    echo.faults["UpdateGraph"] = [grpc.StatusCode.UNAVAILABLE]
    client.update_graph("g", add_edges=[(0, 1)])
    client.update_graph("g", add_edges=[(0, 1)])
    first, retry, second = (request.update_id for request in echo.requests["UpdateGraph"])
    assert first == retry != second


def test_what_is_unsafe_to_repeat_is_sent_once(client, echo):
    echo.faults["Spgemm"] = [grpc.StatusCode.UNAVAILABLE]
    with pytest.raises(tilegraph.UnavailableError):
        client.spgemm("a", "a", "a")
    assert len(echo.requests["Spgemm"]) == 1


def test_calls_spread_over_the_replicas_that_answer(start, dead_address):
    servers = start(), start()
    addresses = [dead_address, *(server.address for server in servers)]
    with tilegraph.Client(addresses, retry_for=0) as client:
        for _ in range(12):
            client.drop_graph("g")
    counts = [len(server.requests["DropGraph"]) for server in servers]
    assert sum(counts) == 12 and min(counts) >= 3


def test_a_held_tensor_keeps_its_calls_on_its_replica(start):
    with tilegraph.Client([start().address, start().address]) as client:
        held = client.upload(LARGE[:5])
        for _ in range(3):
            held = client.spmm("g", held, keep=True)
        assert (held.dtype, held.shape) == ("float32", (5, 1))
        np.testing.assert_array_equal(client.download(held), LARGE[:5])


def test_connections_that_reach_other_processes_fall_back_to_one(client, echo):
    echo.faults["WriteTensor"] = [grpc.StatusCode.NOT_FOUND]
    np.testing.assert_array_equal(client.spmm("g", LARGE), LARGE)
    echo.peers.clear()
    client.spmm("g", LARGE)
    assert len(echo.peers) == 1


def test_no_server(dead_address):
    with pytest.raises(tilegraph.UnavailableError, match=dead_address):
        tilegraph.Client(dead_address, retry_for=0.1).status()


def test_timeout(echo):
    echo.delay = 0.5
    with pytest.raises(tilegraph.DeadlineExceededError):
        tilegraph.Client(echo.address, timeout=0.05).status()


def test_a_closed_client_says_so(client):
    held = client.upload(LARGE)
    client.close()
    with pytest.raises(tilegraph.Error, match="closed"):
        client.status()
    with pytest.raises(tilegraph.Error, match="closed"):
        client.download(held)


def test_a_token_goes_to_loopback_without_tls(echo):
    tilegraph.Client(echo.address.replace("127.0.0.1", "localhost"), token="secret\n").status()
    assert echo.metadata["authorization"] == "Bearer secret"


def test_a_token_goes_nowhere_else_without_tls():
    with pytest.raises(ValueError, match="in the clear"):  # before any lookup or connection
        tilegraph.Client("graphs.invalid:8001", token="secret")
