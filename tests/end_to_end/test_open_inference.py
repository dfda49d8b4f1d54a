"""The Open Inference Protocol, through stock clients."""

import base64
import csv
import json
import os
from pathlib import Path

import grpc
import numpy as np
import pytest
from tests.end_to_end.example import example
from tests.end_to_end.operating import perf_analyzer_libraries, run, tool

import tilegraph

NODES = [17, 3, 299, 3]


@pytest.fixture(scope="module")
def address(start_module_server, device):
    tool("perf_analyzer")
    server = start_module_server(device=device)
    example().load(server.run)
    with tilegraph.Client(server.address) as client:
        names = [f"n{node:03}" for node in range(example().nodes)]
        client.load_graph("named", example().data, ids=names)
        client.load_model("unbound", example().models[0])
    return server.address


def triton(address, *calls):
    python = tool("perf_analyzer").with_name("python")
    script = Path(__file__).with_name("triton_client.py")
    return json.loads(run(python, "-I", script, address, input=json.dumps(calls)))


def infer(model="gcn", **options):
    return "infer", {"model_name": model, "nodes": NODES} | options


def test_tritonclient_gets_right_answers(address):
    answers = triton(
        address,
        infer(request_id="r1", model_version="1"),
        infer(datatype="INT32", parameters={"bypass_cache": True}),
        infer(nodes=[[node] for node in NODES]),
        infer(nodes=list(map(str, NODES)), datatype="BYTES"),
        infer("unbound:named", nodes=[f"n{node:03}" for node in NODES], datatype="BYTES"),
    )
    for answer in answers:
        assert example().matches(np.array(answer["rows"]), NODES), answer
    assert (answers[0]["id"], answers[0]["model_version"]) == ("r1", "1")
    assert answers[0]["parameters"] == {"graph_version": {"int64_param": "1"}}


def test_a_large_answer_comes_whole(address):
    nodes = list(range(example().nodes)) * 500
    [answer] = triton(address, infer(nodes=nodes))
    assert example().matches(np.array(answer["rows"]), nodes)


def test_no_nodes_give_no_rows(address):
    [answer] = triton(address, infer(nodes=[]))
    assert answer["outputs"][0]["shape"] == ["0", "4"] and answer["rows"] == []


def test_bytes_that_are_no_request_are_refused(address):
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        call = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
        with pytest.raises(grpc.RpcError, match="no ModelInferRequest"):
            call(b"\x0a\x05gcn")


def test_tritonclient_reads_health_and_metadata(address):
    live, ready, model, absent, unbound, server, metadata, named, config = triton(
        address,
        ("is_server_live", {}),
        ("is_server_ready", {}),
        *(("is_model_ready", {"model_name": name}) for name in ("gcn", "absent", "unbound")),
        ("get_server_metadata", {"as_json": True}),
        ("get_model_metadata", {"model_name": "gcn", "as_json": True}),
        ("get_model_metadata", {"model_name": "gcn:named", "as_json": True}),
        ("get_model_config", {"model_name": "gcn", "as_json": True}),
    )
    assert [live, ready, model, absent, unbound] == [True, True, True, False, False]
    assert server["name"] == "tilegraph"
    assert metadata["versions"] == ["1"]
    assert metadata["inputs"] == [{"name": "nodes", "datatype": "INT64", "shape": ["-1"]}]
    assert metadata["outputs"] == [{"name": "output", "datatype": "FP32", "shape": ["-1", "4"]}]
    assert named["inputs"][0]["datatype"] == "BYTES"
    assert config["config"]["output"][0]["data_type"] == "TYPE_FP32"


def test_a_wrong_request_is_told_what_is_wrong(address):
    cases = [
        (infer("absent"), "NOT_FOUND", "absent"),
        (infer(model_version="7"), "NOT_FOUND", '"7"'),
        (infer(nodes=[300]), "NOT_FOUND", "300"),
        (infer("unbound"), "INVALID_ARGUMENT", "unbound:GRAPH"),
        (infer(datatype="FP32"), "INVALID_ARGUMENT", "FP32"),
        (infer(nodes=[[1, 2], [3, 4]]), "INVALID_ARGUMENT", "[2, 2]"),
        (infer(input_name="x"), "INVALID_ARGUMENT", '"x"'),
        (infer(output_name="y"), "INVALID_ARGUMENT", '"y"'),
        (infer(classes=2), "INVALID_ARGUMENT", "classification"),
    ]
    answers = triton(address, *(call for call, _, _ in cases))
    for answer, (_, code, value) in zip(answers, cases, strict=True):
        assert answer.startswith(code) and value in answer


def grpcurl_infer(address, tensor, raw=(), **options):
    request = {
        "model_name": "gcn",
        "inputs": [{"name": "nodes"} | tensor],
        "raw_input_contents": raw,
    }
    method = "inference.GRPCInferenceService/ModelInfer"
    return run("grpcurl", "-plaintext", "-d", json.dumps(request), address, method, **options)


@pytest.mark.parametrize(
    ("datatype", "contents"),
    [
        ("INT64", {"int64_contents": NODES}),
        ("INT32", {"int_contents": NODES}),
        ("BYTES", {"bytes_contents": [base64.b64encode(b"%d" % node).decode() for node in NODES]}),
    ],
)
def test_grpcurl_sends_typed_contents(address, datatype, contents):
    answer = grpcurl_infer(address, {"datatype": datatype, "shape": [4], "contents": contents})
    raw = base64.b64decode(json.loads(answer)["raw_output_contents"][0])
    assert example().matches(np.frombuffer(raw, np.float32).reshape(4, 4), NODES)


@pytest.mark.parametrize(
    ("tensor", "raw"),
    [
        ({"datatype": "INT64", "shape": [5], "contents": {"int64_contents": NODES}}, []),
        ({"datatype": "INT64", "shape": [-1]}, [""]),
        ({"datatype": "INT64", "shape": [2]}, ["AAAAAAAAAAA="]),
        ({"datatype": "BYTES", "shape": [1]}, ["/////w=="]),
        (
            {"datatype": "INT64", "shape": [1], "contents": {"int64_contents": [1]}},
            ["AAAAAAAAAAA="],
        ),
    ],
)
def test_contents_must_fit_the_shape(address, tensor, raw):
    assert "InvalidArgument" in grpcurl_infer(address, tensor, raw, succeeds=False)


def test_grpcurl_calls_the_native_api(address):
    ids = base64.b64encode(np.array(NODES, np.int64).tobytes()).decode()
    nodes = {"ids": {"type": "DATA_TYPE_INT64", "shape": [4], "data": ids}}
    request = json.dumps({"forward": {"model": "gcn"}, "nodes": nodes})
    answer = run("grpcurl", "-plaintext", "-d", request, address, "tilegraph.v1.Tilegraph/Infer")
    raw = base64.b64decode(json.loads(answer)["output"]["data"])
    assert example().matches(np.frombuffer(raw, np.float32).reshape(4, 4), NODES)


def test_perf_analyzer_measures_right_answers(address, tmp_path):
    (tmp_path / "ids.json").write_text('{"data": [{"nodes": [3]}, {"nodes": [17]}]}')
    flags = ["-i", "grpc", "-u", address, "-m", "gcn", "--shape=nodes:1", "--input-data=ids.json"]
    flags += ["--request-count=200", "-f", "report.csv", "--profile-export-file=profile.json"]
    run(
        "perf_analyzer",
        *flags,
        cwd=tmp_path,
        env=os.environ | {"LD_LIBRARY_PATH": perf_analyzer_libraries()},
    )

    [report] = csv.DictReader((tmp_path / "report.csv").read_text().splitlines())
    assert float(report["Inferences/Second"]) > 0
    [experiment] = json.loads((tmp_path / "profile.json").read_text())["experiments"]
    nodes = [call["request_inputs"]["nodes"] for call in experiment["requests"]]
    rows = [call["response_outputs"][0]["output"] for call in experiment["requests"]]
    assert set(nodes) == {3, 17} and example().matches(np.array(rows), nodes)
