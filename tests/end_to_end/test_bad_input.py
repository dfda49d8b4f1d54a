"""Wrong requests, sent without a client's own checks. Each gets its status and changes nothing."""

import time

import grpc
import numpy as np
import pytest
from tests.end_to_end.example import example

from tilegraph._api import METHODS, pb

INVALID = grpc.StatusCode.INVALID_ARGUMENT
NOT_FOUND = grpc.StatusCode.NOT_FOUND


class Wire:
    def __init__(self, server):
        self.channel = grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)])

    def call(self, name, /, **fields):
        method, request = METHODS[name], getattr(pb, f"{name}Request")(**fields)
        reply = self.channel.unary_unary(method.path)(request.SerializeToString(), timeout=60)
        return method.response.FromString(reply)

    def refusal(self, name, /, **fields):
        with pytest.raises(grpc.RpcError) as raised:
            self.call(name, **fields)
        return raised.value.code(), raised.value.details()


def tensor(values, dtype="float32", **changes):
    array = np.asarray(values, dtype)
    fields = {"type": f"DATA_TYPE_{dtype.upper()}", "shape": array.shape, "data": array.tobytes()}
    return fields | changes


def indices(*values):
    return tensor(values, "int64")


def csr(**changes):
    """The path 0 - 1 - 2."""
    arrays = {"row_offsets": indices(0, 1, 3, 4), "column_indices": indices(1, 0, 2, 1)}
    fields = {"rows": 3, "cols": 3} | arrays | changes
    return {name: value for name, value in fields.items() if value is not None}


@pytest.fixture
def wire(server):
    """Afterwards the graph `intact` must be as it was, and nothing else may have stayed."""
    wire = Wire(server)
    loaded = wire.call("LoadGraph", name="intact", matrix=csr())

    def resident():
        status = wire.call("GetStatus")
        return status.graphs, status.models, status.held_tensors

    before = resident()
    yield wire
    assert resident() == before
    reply = wire.call("Spmm", graph="intact", x=tensor([[1], [10], [100]]))
    assert np.frombuffer(reply.y.data, np.float32).tolist() == [10, 101, 10]
    assert reply.trace.graph_version == loaded.version
    wire.call("DropGraph", name="intact")


BAD_GRAPHS = {
    "column out of range": ({"matrix": csr(column_indices=indices(1, 0, 77, 1))}, "77"),
    "negative column": ({"matrix": csr(column_indices=indices(1, -5, 2, 1))}, "-5"),
    "column that wraps": ({"matrix": csr(column_indices=indices(1, 0, 2**32, 1))}, str(2**32)),
    "row out of range": ({"matrix": csr(row_offsets=None, row_indices=indices(0, 1, 41, 2))}, "41"),
    "offsets that fall": ({"matrix": csr(row_offsets=indices(0, 3, 1, 4))}, "3"),
    "offsets past the end": ({"matrix": csr(row_offsets=indices(0, 1, 3, 99))}, "99"),
    "too few offsets": ({"matrix": csr(rows=1234, cols=1234)}, "123"),
    "too many values": ({"matrix": csr(values=tensor([1] * 19))}, "19"),
    "negative size": ({"matrix": csr(cols=-8)}, "-8"),
    "float indices": ({"matrix": csr(column_indices=tensor([1, 0, 2, 1]))}, "float"),
    "too many feature rows": ({"matrix": csr(), "features": tensor(np.ones((23, 2)))}, "23"),
    "no matrix": ({}, ""),
}


@pytest.mark.parametrize("name", ["intact", "never-loaded"])
@pytest.mark.parametrize("case", BAD_GRAPHS)
def test_bad_graph(wire, case, name):
    fields, value = BAD_GRAPHS[case]
    code, message = wire.refusal("LoadGraph", name=name, **fields)
    assert (code, value in message.lower()) == (INVALID, True), message


BAD_OPERANDS = {
    "wrong rows": (tensor(np.ones((57, 2))), "57"),
    "three dimensions": (tensor(np.ones((3, 2, 2))), "not 3"),
    "too few bytes": (tensor(np.ones((3, 2)), shape=[3, 31]), "31"),
    "negative extent": (tensor([], shape=[3, -6]), "-6"),
    "integers": (tensor([[1], [2], [3]], "int64"), "int64"),
}


@pytest.mark.parametrize("case", BAD_OPERANDS)
def test_bad_operand(wire, case):
    x, value = BAD_OPERANDS[case]
    code, message = wire.refusal("Spmm", graph="intact", x=x)
    assert (code, value in message.lower()) == (INVALID, True), message


def test_shape_that_overflows(wire):
    shape = [2**62, 4]  # its size wraps to 0
    for code, message in (
        wire.refusal("Spmm", graph="intact", x=tensor([], shape=shape)),
        wire.refusal("CreateTensor", type="DATA_TYPE_FLOAT32", shape=shape),
    ):
        assert code in (INVALID, grpc.StatusCode.RESOURCE_EXHAUSTED)
        assert str(2**62) in message


@pytest.mark.parametrize(
    ("method", "fields"),
    [
        ("Spmm", {"graph": "unheard-of", "x": tensor([[1]])}),
        ("Spmm", {"graph": "intact", "x": {"name": "unheard-of"}}),
        ("Infer", {"forward": {"model": "unheard-of", "graph": "intact"}}),
        ("DescribeGraph", {"name": "unheard-of"}),
        ("DropGraph", {"name": "unheard-of"}),
        ("DropModel", {"name": "unheard-of"}),
        ("WriteTensor", {"name": "unheard-of", "data": b"1234"}),
    ],
)
def test_unknown_name(wire, method, fields):
    code, message = wire.refusal(method, **fields)
    assert (code, "unheard-of" in message) == (NOT_FOUND, True), message


def test_range_outside_a_tensor(wire):
    name = wire.call("CreateTensor", type="DATA_TYPE_FLOAT32", shape=[3, 1]).name
    wire.call("WriteTensor", name=name, data=bytes(12))
    for offset in (-4, 10, 2**63 - 2):
        for code, message in (
            wire.refusal("WriteTensor", name=name, offset=offset, data=bytes(4)),
            wire.refusal("ReadTensor", name=name, offset=offset, length=4),
        ):
            assert (code, str(offset) in message) == (INVALID, True), message
    wire.call("DropTensors", names=[name])


def test_upload_that_stops_halfway(start_server, device):
    wire = Wire(start_server("--max-idle-upload-seconds=2", device=device))
    name = wire.call("CreateTensor", type="DATA_TYPE_INT64", shape=[4]).name
    for _ in range(2):  # the same half twice is no whole
        wire.call("WriteTensor", name=name, data=indices(1, 0)["data"])
    code, message = wire.refusal("LoadGraph", name="g", matrix=csr(column_indices={"name": name}))
    assert (code, "16" in message) == (grpc.StatusCode.FAILED_PRECONDITION, True), message

    deadline = time.monotonic() + 60
    while (status := wire.call("GetStatus")).held_tensors and time.monotonic() < deadline:
        time.sleep(0.2)
    assert (status.graphs, status.held_tensors, status.held_bytes) == (0, 0, 0)


def test_model_with_a_weight_missing(wire):
    safetensors = pytest.importorskip("safetensors.numpy")
    weights = safetensors.load_file(example().models[0] / "weights.safetensors")
    missing, _ = weights.popitem()
    files = {
        "description": (example().models[0] / "model.json").read_bytes(),
        "weights": safetensors.save(weights),
    }
    files = {part: tensor(list(data), "uint8") for part, data in files.items()}
    code, message = wire.refusal("LoadModel", name="broken", files=files)
    assert (code, missing in message) == (INVALID, True), message
