"""The server as a process: its flags, ports, health, and how it ends."""

import json
import os
import queue
import re
import resource
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest
import scipy.sparse
from tests.end_to_end.operating import (
    ROOT,
    connect,
    eventually,
    free_port,
    http,
    is_serving,
    outcome,
)

import tilegraph
from tilegraph._api import METHODS, pb

RING = scipy.sparse.csr_array(np.roll(np.eye(5, dtype=np.float32), 1, axis=1))


def failure_of(server):
    return server.process.wait(120), server.log


def health_of(server):
    """Liveness and readiness over HTTP, and then over gRPC."""
    pages = [http(f"http://{server.metrics_address}/{page}")[0] for page in ("livez", "readyz")]
    with connect(server.address) as channel:
        return pages, [is_serving(channel, name) for name in ("liveness", "readiness", "")]


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        (["--listen=8001"], 2, "not an IP address and a port"),
        (["--data-dir=d", "--in-memory"], 2, "excludes"),
        (["--data-dir", ""], 2, "--data-dir: is empty"),
        (["--tls-cert=c"], 2, "requires --tls-key"),
        (["--max-upload-bytes=lots"], 2, "--max-upload-bytes"),
        (["--kernel-family=pascal"], 2, "pascal"),
        (["--device=tpu"], 1, "tpu"),
    ],
)
def test_a_wrong_flag_is_named_in_one_line(start_server, arguments, status, complaint):
    code, log = failure_of(start_server(*arguments, wait=False))
    assert code == status and complaint in log and log.count("\n") == 1


def test_every_flag_is_documented(bin_dir):
    text = subprocess.check_output([bin_dir / "tilegraph-server", "--help"], text=True)
    flags = set(re.findall(r"--[a-z-]+", text)) - {"--help", "--version"}
    page = (ROOT / "docs" / "operations.md").read_text()
    assert flags == set(re.findall(r"^\| `(--[a-z-]+)", page, re.MULTILINE))


def test_running_out_of_descriptors_passes_and_costs_no_cpu(start_server):
    server = start_server()
    process = Path(f"/proc/{server.process.pid}")

    def cpu_seconds():
        fields = (process / "stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    before = len(list((process / "fd").iterdir()))
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (before + 4, before + 4))
    host, port = server.address.split(":")
    crowd = [socket.create_connection((host, int(port))) for _ in range(20)]
    eventually(lambda: "Cannot accept a connection" in server.log)
    start = cpu_seconds()
    time.sleep(1)
    assert cpu_seconds() - start < 0.1
    for connection in crowd:
        connection.close()
    assert server.json("status")["ready"]
    eventually(lambda: len(list((process / "fd").iterdir())) <= before, "closed connections")


def test_limits_come_from_flags(start_server):
    server = start_server("--max-nodes=4", "--max-upload-bytes=2KiB", "--device-memory=1GiB")
    with tilegraph.Client(server.address) as client:
        assert client.status().devices[0].budget_bytes == 1 << 30
        with pytest.raises(tilegraph.ResourceExhaustedError, match=r"limit of 4;.*--max-nodes"):
            client.load_graph("ring", RING)
        with pytest.raises(tilegraph.ResourceExhaustedError, match="limit of 2048"):
            client.upload(np.zeros(1024, np.float32))


def test_without_flags_changes_are_kept(bin_dir, tmp_path):
    command = [bin_dir / "tilegraph-server", "--device=cpu"]
    command += ["--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"]
    for graphs in ([], ["ring"]):
        environment = {"HOME": str(tmp_path)}
        with subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, text=True
        ) as server:
            try:
                client = tilegraph.Client(re.search(r"grpc=(\S+)", server.stdout.readline())[1])
                assert [graph.name for graph in client.list_graphs()] == graphs
                client.load_graph("ring", RING)
            finally:
                server.kill()
    assert (tmp_path / ".local/share/tilegraph").is_dir()


@pytest.mark.parametrize("flag", ["--listen", "--metrics-listen"])
def test_a_second_server_cannot_share_a_port(server, start_server, flag):
    taken = server.address if flag == "--listen" else server.metrics_address
    code, log = failure_of(start_server(flag, taken.replace("127.0.0.1", "localhost"), wait=False))
    assert code == 1 and f"{flag} {taken}" in log and "already in use" in log


def test_the_metrics_port_serves_nothing_else_and_outlasts_silent_peers(server):
    host, port = server.metrics_address.split(":")
    silent = [socket.create_connection((host, int(port))) for _ in range(50)]
    assert health_of(server) == ([200, 200], [True, True, True])
    assert http(f"http://{server.metrics_address}/")[0] == 404
    with connect(server.metrics_address) as channel:
        assert outcome(channel, METHODS["GetStatus"].path) == "UNAVAILABLE"
    for peer in silent:
        peer.close()


def test_a_restoring_server_is_live_but_not_ready(start_server, command, tmp_path):
    scipy.sparse.save_npz(tmp_path / "ring.npz", RING)
    published = command("publish", "graph", tmp_path, "ring", tmp_path / "ring.npz", "--json")
    for file in Path(json.loads(published.stdout)["folder"]).iterdir():
        file.unlink()
        os.mkfifo(file)  # a volume that never answers
    address, metrics = (f"127.0.0.1:{free_port()}" for _ in range(2))
    flags = [f"--listen={address}", f"--metrics-listen={metrics}", f"--repository={tmp_path}"]
    server = start_server(*flags, wait=False)
    server.address, server.metrics_address = address, metrics

    eventually(lambda: "\ntilegraph_ready 0" in http(f"http://{metrics}/metrics")[1])
    assert health_of(server) == ([200, 503], [True, False, False])
    with connect(address) as channel:
        assert outcome(channel, METHODS["GetStatus"].path) == "OK"
        assert outcome(channel, METHODS["ListGraphs"].path) == "UNAVAILABLE"
    assert server.stop() == 0


def test_a_draining_server_is_live_and_answers_but_is_not_ready(start_server):
    server = start_server("--drain-delay=600")
    server.process.terminate()
    eventually(lambda: health_of(server) == ([200, 503], [True, False, False]))
    with connect(server.address) as channel:
        assert outcome(channel, METHODS["ListGraphs"].path) == "OK"
    server.run("status", expect=1)

    server.process.send_signal(signal.SIGINT)
    assert server.process.wait(120) == 1


def test_the_drain_is_bounded(start_server):
    server = start_server("--drain-timeout=0.2")
    with connect(server.address) as channel:
        requests = queue.SimpleQueue()
        path = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
        endless = channel.stream_stream(path)(iter(requests.get, None))
        requests.put(b"\x3a\x00")  # list_services
        next(endless)
        assert server.stop() == 0
        requests.put(None)
    assert "Cancelling calls in flight: 1" in server.log


def test_a_health_watch_does_not_hold_up_the_drain(start_server):
    server = start_server("--drain-timeout=10000")
    with connect(server.address) as channel:
        endless = channel.unary_stream("/grpc.health.v1.Health/Watch")(b"")
        next(endless)
        assert server.stop() == 0


def test_sigterm_under_load_fails_no_accepted_request(start_server, device, tmp_path):
    server = start_server("--data-dir", tmp_path, device=device)
    with tilegraph.Client(server.address) as client:
        loaded = client.load_graph("ring", RING, rows="targets").version
    node = pb.Tensor(type="DATA_TYPE_INT64", shape=[1], data=bytes(8))
    ones = pb.Tensor(type="DATA_TYPE_FLOAT32", shape=[5], data=np.ones(5, np.float32).tobytes())
    requests = {
        "UpdateGraph": pb.UpdateGraphRequest(
            name="ring", add_edges={"sources": node, "targets": node}
        ),
        "Spmm": pb.SpmmRequest(graph="ring", x=ones),
    }
    answered = []

    def call_until_refused(method):
        with connect(server.address) as channel, pytest.raises(grpc.RpcError) as refusal:
            call = channel.unary_unary(METHODS[method].path)
            while True:
                call(requests[method].SerializeToString())
                answered.append(method)
        return refusal.value.code().name

    with ThreadPoolExecutor(16) as pool:
        refusals = pool.map(call_until_refused, list(requests) * 8)
        try:
            eventually(lambda: min(map(answered.count, requests)) >= 50)
        finally:
            status = server.stop()
    assert status == 0
    assert set(refusals) == {"UNAVAILABLE"}
    # Every update that the server took on was answered.
    restored = start_server("--data-dir", tmp_path).json("graph", "info", "ring")
    assert restored["version"] == loaded + answered.count("UpdateGraph")


def test_a_stuck_device_ends_the_process(start_server):
    server = start_server("--stuck-after=0.001")
    nodes = 1 << 16
    band = scipy.sparse.diags_array([1.0] * 16, offsets=range(16), shape=(nodes, nodes))
    client = tilegraph.Client(server.address, retry_for=0)
    with pytest.raises(tilegraph.UnavailableError):
        client.load_graph("band", band)
        for _ in range(100):
            client.spmm("band", np.ones((nodes, 64)))
    code, log = failure_of(server)
    assert code == 70 and "stuck" in log
