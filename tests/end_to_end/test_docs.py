"""Runs the commands and code in the README and the docs, and follows their links."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from tests.end_to_end.markdown import PAGES, ROOT, anchors, links, samples
from tests.end_to_end.operating import Authority, free_port, perf_analyzer_libraries, tool
from tests.end_to_end.plain_gcn import write_model
from torch_geometric.data import Data
from torch_geometric.nn import GCN
from torch_geometric.utils import to_undirected

import tilegraph

NODES, WIDTH, CLASSES = 40, 1433, 4

# Commands that are not run, with the reason. The project's files that they name must still exist.
NOT_RUN = {
    r"^scripts/(build|test|lint|demo)": "they build the project and start these tests",
    r"^docker ": "it needs a Docker engine",
    r"^kubectl (?!port-forward)": "it needs a cluster",
    r"^compute-sanitizer": "it needs a GPU",
    r"^python bench/(algebra|triton_peer)": "one needs a GPU, and the other Triton",
    r"^python bench/(?!\w+_report)|^tilegraph-bench": "other tests run them at a small size",
    r"^TILEGRAPH_FULL_SIZE": "these tests run at a small size",
    r"examples/java/": "test_java_example.py runs it, on packages that need root",
}
# Languages whose samples are run elsewhere.
ELSEWHERE = {"cpp": "test_install.py", "cmake": "test_install.py"}

PIP_INSTALL = ["pip", "install", "--no-index", "--no-deps", "--no-build-isolation", "--upgrade"]
# What stands in for the reader's own addresses, folders and cluster.
STAND_INS = {
    r"^tilegraph-server": "start_server",
    r"^kubectl port-forward .*": "start_server --tls-cert tls.crt --tls-key tls.key "
    "--access-file access",
    r"^helm (install|upgrade)": "helm template",
    r" --reuse-values": "",
    r"^python": sys.executable,
    r"^pip install": f"{sys.executable} -m {' '.join(PIP_INSTALL)} --target installed",
    r"^perf_analyzer (.*)": r"LD_LIBRARY_PATH=$LIBRARIES perf_analyzer \1 --request-count 10",
    r"(HOST|0\.0\.0\.0):8001": "127.0.0.1:$PORT",
    r"127\.0\.0\.1:8001": "$TILEGRAPH_SERVER",
    r"/mnt/repository": "repository",
    r"REGISTRY": "registry.test",
}
SHELL_PRELUDE = """
set -euo pipefail
start_server() {
  export TILEGRAPH_SERVER=127.0.0.1:$PORT
  coproc { exec tilegraph-server "$@" --listen "$TILEGRAPH_SERVER" --metrics-listen 127.0.0.1:0; }
  trap "kill $COPROC_PID; wait" EXIT
  read -r <&"${COPROC[0]}"
}
"""
OTHER_TOOLS = ["openssl", "helm", "grpcurl", "perf_analyzer"]


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    """The files and the variables that the pages take their reader to have."""
    torch.manual_seed(0)
    edges = to_undirected(torch.randint(NODES, (2, 100)))
    data = Data(x=torch.randn(NODES, WIDTH), edge_index=edges)
    model = GCN(WIDTH, 8, num_layers=2, out_channels=CLASSES).eval()
    folder = tmp_path_factory.mktemp("reader")
    tilegraph.export(model, folder / "my-model", example=data)

    def table(name, header, rows):
        lines = [header, *rows]
        (folder / name).write_text("".join(",".join(map(str, line)) + "\n" for line in lines))

    table("edges.csv", ["source", "target"], edges.T.tolist())
    table("new.csv", ["source", "target"], [(3, 17)])
    table("transfers.csv", ["from", "to"], [("acct-7", "acct-90")])
    table("accounts.csv", ["id", *(f"f{i}" for i in range(WIDTH))], [["acct-90", *[1] * WIDTH]])
    table("prices.csv", ["id", "a", "b", "c", "d"], [(3, 1, 2, 3, 4.5)])
    for name in ("features", "X", "users", "items"):
        np.save(folder / f"{name}.npy", data.x)
    np.save(folder / "labels.npy", np.arange(NODES) % CLASSES)
    np.save(folder / "test_mask.npy", np.arange(NODES) % 2 == 0)
    (folder / "ids.json").write_text('{"data": [{"nodes": [3]}, {"nodes": [17]}]}')
    for name in ("bench", "deploy"):
        (folder / name).symlink_to(ROOT / name)
    shutil.copytree(ROOT / "client/python", folder / "client/python")  # pip builds in place
    return folder, {"model": model, "data": data, "features": data.x[:1]}


@pytest.fixture(scope="module")
def own_server(start_module_server):
    return start_module_server()


@pytest.fixture
def variables(reader, own_server, bin_dir, tmp_path, monkeypatch):
    """Moves into a copy of the reader's folder, and loads what the pages take to be resident."""
    folder, variables = reader
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "work", symlinks=True))
    monkeypatch.setenv("PATH", str(bin_dir), prepend=os.pathsep)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.setenv("TILEGRAPH_SERVER", own_server.address)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    data = variables["data"]
    with tilegraph.Client() as client:
        client.load_graph("cora", data)
        client.load_graph("houses", data)
        client.load_graph("payments", data, ids=[f"acct-{node}" for node in range(NODES)])
        client.load_graph(
            "ratings", data.edge_index, bipartite=True, items=range(NODES), num_nodes=NODES
        )
        for name in ("gcn", "gcn-v2", "fraud", "prices"):
            client.load_model(name, "my-model", graph="cora")
        yield variables | {"client": client}


def run_shell(code):
    script, env = [], {"PORT": str(free_port())}
    for command in code.replace("\\\n", " ").splitlines():
        if any(re.search(pattern, command) for pattern in NOT_RUN):
            for path in re.findall(
                r"(?<![\w/])(?:scripts|bench|examples|tests|client)/[\w./-]+", command
            ):
                assert (ROOT / path).exists(), command
            continue
        for name in OTHER_TOOLS:
            if command.startswith(name):
                tool(name)
        if command.startswith("perf_analyzer"):
            env["LIBRARIES"] = perf_analyzer_libraries()
        if "--tls-ca ca.crt" in command:
            write_certificates()
        for pattern, stand_in in STAND_INS.items():
            command = re.sub(pattern, stand_in, command)
        script.append(command)
    run_checked(["bash", "-xc", SHELL_PRELUDE + "\n".join(script)], env)


def write_certificates():
    authority = Authority(Path.cwd())
    authority.issue("tls")


def run_python(code, variables, capsys):
    code = code.replace("127.0.0.1:8001", os.environ["TILEGRAPH_SERVER"])
    if "tritonclient" in code:  # it lives in another Python than the tests
        run_checked([tool("perf_analyzer").with_name("python"), "-I", "-c", code])
        return
    if "pandas" in code:
        pytest.importorskip("pandas")
    capsys.readouterr()
    exec(code, variables)
    printed = capsys.readouterr().out.splitlines()
    for line, comment in zip(
        printed, re.findall(r"print\(.*?(?:# (.*))?$", code, re.M), strict=True
    ):
        if comment:
            assert [float(number) for number in line.strip("[]").split()] == json.loads(comment)


def serve_model_description(code, client):
    described = json.loads(code)
    weights = {"1.weight": np.ones((7, WIDTH), "f4"), "2.bias": np.zeros(7, "f4")}
    folder = write_model(Path("described"), "", WIDTH, described["steps"], **weights)
    (folder / "model.json").write_text(code)
    client.load_model("described", folder)
    assert client.infer("described", "cora").shape == (NODES, 7)


def run_checked(command, env=None):
    result = subprocess.run(
        command, env=os.environ | (env or {}), capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    "page", [page for page in PAGES if samples(page)], ids=lambda page: page.name
)
def test_samples_run(page, variables, capsys):
    for language, code in samples(page):
        if language == "sh":
            run_shell(code)
        elif language == "python":
            run_python(code, variables, capsys)
        elif language == "json":
            serve_model_description(code, variables["client"])
        else:
            assert language in ELSEWHERE


def test_every_reason_not_to_run_is_still_needed():
    commands = [
        line for page in PAGES for _, code in samples(page, "sh") for line in code.split("\n")
    ]
    for pattern in NOT_RUN:
        assert any(re.search(pattern, command) for command in commands), pattern


def test_the_installed_package_queries_without_torch(variables):
    run_shell("pip install ./client/python")
    code = "import sys, tilegraph; assert 'installed' in tilegraph.__file__\n"
    code += f"assert tilegraph.Client().infer('gcn', 'cora', [3]).shape == (1, {CLASSES})\n"
    code += "assert 'torch' not in sys.modules and hasattr(tilegraph, 'export')"
    run_checked([sys.executable, "-c", code], {"PYTHONPATH": "installed"})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for link in links(page):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists(), link
            assert not anchor or anchor in anchors(target), link
