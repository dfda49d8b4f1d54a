import json
import signal
import subprocess
import time

import pytest
from tests.end_to_end.example import example
from tests.end_to_end.operating import eventually


@pytest.fixture(scope="module")
def loaded(start_module_server):
    server = start_module_server()
    example().load(server.run)
    return server


@pytest.fixture
def start_load(loaded, bin_dir):
    """Starts a load test with updates, and returns once they arrive."""
    processes = []

    def start(*options):
        program = [bin_dir / "tilegraph", "--server", loaded.address, "load-test", "g", "--json"]
        command = [*program, "--model=gcn", "--updates=0.5", *options]
        processes.append(subprocess.Popen(command, stdout=subprocess.PIPE))
        eventually(lambda: any(g["version"] > 1 for g in loaded.json("graph", "list")["graphs"]))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


def assert_only_the_original_remains(server):
    graphs = server.json("graph", "list")["graphs"]
    assert [(graph["name"], graph["version"]) for graph in graphs] == [("g", 1)]


@pytest.mark.parametrize("workload", ["--model=gcn", "--width=4"])
def test_closed_loop(loaded, workload):
    report = loaded.json("load-test", "g", workload, "--requests=200", "--clients=4")
    queries = report["queries"]
    assert (report["requests"], queries["count"], report["failed"]) == (200, 200, 0)
    assert 0 < queries["p50_ms"] <= queries["p99_ms"] <= queries["max_ms"]
    assert queries["per_second"] == pytest.approx(200 / report["seconds"])


def test_open_inference_protocol(loaded):
    nodes = loaded.json("graph", "info", "g")["rows"]
    options = ["--requests=50", "--nodes-per-query=3", "--no-cache"]
    report = loaded.json("load-test", "gcn:g", f"--open-inference={nodes}", *options)
    assert (report["queries"]["count"], report["failed"]) == (50, 0)
    beyond = loaded.run("load-test", "gcn:g", f"--open-inference={2**30}", expect=1)
    assert "node" in beyond.stderr


def test_updates_go_to_a_copy(loaded):
    arguments = ("load-test", "g", "--model=gcn", "--requests=100", "--clients=2", "--updates=0.3")
    report = loaded.json(*arguments)
    assert report["failed"] == 0 and 10 < report["updates"]["count"] < 50
    assert_only_the_original_remains(loaded)


def test_open_loop_counts_a_stall_against_every_call_it_delays(loaded, start_load):
    test = start_load("--rate=50", "--requests=150", "--clients=1")
    loaded.process.send_signal(signal.SIGSTOP)
    time.sleep(1)
    loaded.process.send_signal(signal.SIGCONT)
    report = json.loads(test.communicate()[0])
    assert (report["requests"], report["failed"]) == (150, 0) and report["seconds"] >= 3
    # One call met the stall, but 40 were due 200 ms or more before it ended.
    assert report["queries"]["p90_ms"] > 200


def test_interrupt_reports_and_cleans_up(loaded, start_load):
    test = start_load("--rate=100", "--duration=120", "--clients=2")
    test.send_signal(signal.SIGINT)
    assert 0 < json.loads(test.communicate()[0])["seconds"] < 120
    assert_only_the_original_remains(loaded)


def test_table_and_wrong_names(loaded):
    table = loaded.run("load-test", "g", "--model=gcn", "--requests=5").stdout.splitlines()
    assert "p99 ms" in table[0] and table[1].split()[:2] == ["queries", "5"]
    assert 'did you mean "gcn"' in loaded.run("load-test", "g", "--model=gnc", expect=1).stderr
