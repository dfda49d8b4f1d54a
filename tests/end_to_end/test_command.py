"""The `tilegraph` command as a person or a script meets it."""

import contextlib
import csv
import io
import json
import os
import pty
import re
import shlex
import socket
import subprocess

import numpy as np
import pytest
import scipy.sparse
from tests.end_to_end.example import example
from tests.end_to_end.operating import ACCESS, CHANGER, READER, ROOT, Authority


def one_line(result):
    assert result.stdout == ""
    assert result.stderr.startswith("tilegraph: ") and result.stderr.count("\n") == 1
    return result.stderr


def rows_of(text):
    return list(csv.reader(io.StringIO(text)))


@pytest.fixture
def silent_address():
    """A port that is ours, and that nothing listens on."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture(scope="module")
def served(server):
    """The example graph and its model, under names that are also commands."""
    server.run("graph", "load", "graph", *example().graph)
    server.run("model", "load", "model", example().models[0])
    yield server
    server.run("model", "drop", "model")
    server.run("graph", "drop", "graph")


@pytest.fixture(scope="module")
def help_pages(command):
    pages, paths = {}, [()]
    for path in paths:
        pages[path] = command(*path, "--help").stdout
        listed = pages[path].partition("SUBCOMMANDS:")[2].partition("Examples:")[0]
        paths += [(*path, name) for name in re.findall(r"^  (\S+)", listed, re.MULTILINE)]
    return pages


def test_every_command_has_examples_that_parse(command, help_pages, silent_address, tmp_path):
    assert ("graph", "load") in help_pages
    for path, page in help_pages.items():
        examples = re.findall(r"^  tilegraph (.*)", page, re.MULTILINE)
        assert examples or "SUBCOMMANDS:" in page, path
        with contextlib.chdir(tmp_path):
            for line in examples:
                arguments = shlex.split(line.replace("--wait 60", "--wait 0"))
                result = command("--server", silent_address, *arguments, expect=None)
                assert result.returncode != 2, f"{line}: {result.stderr}"


def test_manual_names_every_command_and_option(help_pages):
    manual = (ROOT / "docs" / "command-line.md").read_text()
    for path, page in help_pages.items():
        for word in [" ".join(path), *re.findall(r"--[a-z][a-z-]*[a-z]", page)]:
            assert word in manual


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("grpah list", "Did you mean graph?"),
        ("graph lsit", "Did you mean list?"),
        ("load graph g edges.csv", "Did you mean tilegraph graph load?"),
        ("infer m g --nodse 3", "Did you mean --nodes?"),
        ("graph load g", "FILE is required"),
        ("graph update g", "--add-edges"),
        ("spmm g x.npy --reduce median", "median"),
        ("recommend m g", "--nodes"),
        ("recommend m g --nodes 1 -k 0", "-k"),
        ("infer m g --nodes ''", "empty"),
        ("publish graph folder g --undirected", "FILE"),
        ("load-test g --rate nan", "--rate"),
    ],
)
def test_wrong_usage(command, silent_address, line, complaint):
    assert complaint in one_line(command("--server", silent_address, *shlex.split(line), expect=2))


def test_no_server(command, silent_address):
    message = one_line(command("status", env={"TILEGRAPH_SERVER": silent_address}, expect=1))
    assert f"no server answers at {silent_address}" in message


def test_status(server):
    status = server.json("status")
    assert status["ready"] and not status["durable"]
    assert [device["name"] for device in status["devices"]] == [server.device]
    assert status["devices"][0]["kernel_family"] in server.run("status").stdout


def test_command_needs_neither_cuda_nor_libtorch(bin_dir):
    linked = subprocess.check_output(["ldd", bin_dir / "tilegraph"], text=True)
    assert "libgrpc" in linked
    assert not re.search(r"lib(cuda|torch|c10|arrow)", linked)


def test_mistyped_names(served):
    assert 'did you mean "graph"?' in one_line(served.run("infer", "model", "grahp", expect=1))
    assert 'did you mean "model"?' in one_line(served.run("infer", "Modle", "graph", expect=1))
    assert "did you mean" not in one_line(served.run("graph", "info", "far-from-all", expect=1))


def test_first_mistakes_get_advice(served, write, tmp_path):
    assert "the model comes first" in one_line(served.run("infer", "graph", "model", expect=1))
    infer = ["infer", "model", "graph"]
    assert "commas" in one_line(served.run(*infer, "--nodes", 3, 17, expect=2))
    assert ".npy or .csv" in one_line(served.run(*infer, "-o", tmp_path / "out.JSON", expect=2))
    edges = write("new.csv", "source,target\n3,100000\n")
    update = served.run("graph", "update", "graph", "--add-edges", edges, expect=1)
    assert "--add-nodes" in one_line(update)


def test_graph_info(served):
    matrix = scipy.sparse.load_npz(example().graph[0])
    info = served.json("graph", "info", "graph", "--draw")
    assert (info["rows"], info["cols"], info["entries"]) == (*matrix.shape, matrix.nnz)
    lengths = np.diff(matrix.indptr)
    assert (info["degrees"]["min"], info["degrees"]["max"]) == (lengths.min(), lengths.max())
    assert np.sum(info["picture"]) == matrix.nnz
    assert info["name"] in [graph["name"] for graph in served.json("graph", "list")["graphs"]]

    text = served.run("graph", "info", "graph", "--draw").stdout
    for part in (f"max {lengths.max()}", info["kernels"][0]["kernel"], "memory", "tiles", "░░"):
        assert part in text


def test_infer_in_every_output_form(served, write):
    nodes, arguments = [17, 3], ("infer", "model", "graph", "--nodes", "17, 3")
    reply = served.json(*arguments)
    assert reply["nodes"] == nodes and example().matches(np.array(reply["values"]), nodes)

    header, *rows = rows_of(served.run(*arguments, "-o", "-").stdout)
    assert header == ["node", "y0", "y1", "y2", "y3"] and [row[0] for row in rows] == ["17", "3"]
    assert example().matches(np.array(rows, float)[:, 1:], nodes)

    best = example().outputs[0][17].argmax()
    assert served.run(*arguments).stdout.splitlines()[1].split()[:2] == ["17", str(best)]
    assert len(served.run("infer", "model", "graph").stdout.splitlines()) < 15

    mask = np.isin(np.arange(example().nodes), nodes)
    text, from_powershell = write("ids.txt", "\ufeff3\r\n17\r\n\r\n"), write("wide.txt", "")
    from_powershell.write_text("3\r\n17\r\n", "utf-16")
    table, column = write("ids.csv", ",id\n0,3\n1,17\n"), write("ids.npy", np.argwhere(mask))
    masks = write("mask.npy", mask), write("bits.npy", mask.astype(int))
    for file in (text, from_powershell, table, column, *masks):
        assert served.json("infer", "model", "graph", "--nodes-file", file)["nodes"] == [3, 17]


def test_request_features_are_joined_by_id(served, write):
    features = example().data.x.numpy()
    lines = [f"{node}," + ",".join(map(str, row)) for node, row in enumerate(features)]
    table = write("features.csv", "\n".join(["id,a,b,c,d,e,f,g,h", *reversed(lines)]))
    reply = served.json("infer", "model", "graph", "--features", table)
    assert example().matches(np.array(reply["values"]), slice(None))


def test_scores_and_recommendations(served, write):
    outputs = example().outputs[0]
    pairs = write("pairs.csv", "source,target\n3,17\n5,5\n")
    scores = served.json("score", "model", "graph", "--pairs", pairs)["scores"]
    assert scores == pytest.approx([outputs[3] @ outputs[17], outputs[5] @ outputs[5]], abs=1e-5)

    arguments = ("recommend", "model", "graph", "--nodes", "3,17", "-k", 4, "--include-neighbors")
    expected = {
        node: [other for other in np.argsort(-outputs @ outputs[node]) if other != node][:4]
        for node in (3, 17)
    }
    lists = served.json(*arguments)["recommendations"]
    assert {found["node"]: found["ids"] for found in lists} == expected
    rows = rows_of(served.run(*arguments, "-o", "-").stdout)[1:]
    assert [(int(a), int(b)) for a, b, _ in rows] == [(a, b) for a in expected for b in expected[a]]


def test_what_if_leaves_the_graph_alone(served, write):
    before = served.json("graph", "info", "graph")
    new = example().nodes
    node = write("node.npy", np.ones((1, 8), np.float32))
    edge = write("edge.csv", f"source,target\n{new},3\n")
    extras = ("--extra-nodes", node, "--extra-edges", edge)
    reply = served.json("infer", "model", "graph", *extras, "--nodes", f"3,{new}")
    assert reply["shape"] == [2, 4] and not example().matches(np.array(reply["values"][:1]), [3])
    after = served.json("graph", "info", "graph")
    assert (after["version"], after["rows"]) == (before["version"], before["rows"])


def test_names_stay_text(server, write):
    edges = write("edges.csv", 'source,target\n=1+1,"a,b"\n"a,b",Zoë\n')
    server.run("graph", "load", "odd-names", edges)
    x = write("x.npy", np.float32([[1], [10], [100]]))
    rows = rows_of(server.run("spmm", "odd-names", x, "-o", "-").stdout)
    assert rows[1:] == [["'=1+1", "0"], ["Zoë", "100"], ["a,b", "1"]]
    assert server.json("spmm", "odd-names", x)["nodes"] == ["=1+1", "Zoë", "a,b"]
    assert "\x1b" not in one_line(server.run("spmm", "odd-names", "two\nlines\x1b[2J", expect=1))
    server.run("graph", "drop", "odd-names")


def test_options_reach_the_readers(server, write):
    edges = write("edges.txt", "; a note\n7 8 9\n1 2 3\n3 1 5\n")
    options = ("--comment", ";", "--text-ids", "--source-column=2", "--target-column=1")
    for header, entries in (("--header", 2), ("--no-header", 3)):
        graph = server.json("graph", "load", "read", edges, *options, "--weight-column=3", header)
        assert (graph["entries"], graph["id_kind"]) == (entries, "text") and graph["value_type"]
    server.run("graph", "drop", "read")


def test_update_and_save(server, write, tmp_path):
    edges = write("edges.csv", "source,target\nann,bob\nbob,cy\n")
    features = write("features.csv", "id,age\nann,1\nbob,2\ncy,3\n")
    version = server.json("graph", "load", "people", edges, "--features", features)["version"]
    update = (
        *("graph", "update", "people", "--update-id", "first"),
        *("--add-nodes", write("new.csv", "id,age\ndee,4\n")),
        *("--add-edges", write("add.csv", "source,target\ndee,ann\n")),
        *("--remove-edges", write("remove.csv", "source,target\nbob,cy\n")),
        *("--set-features", write("set.csv", "id,age\nbob,20\n")),
    )
    for _ in range(2):
        assert server.json(*update)["version"] == version + 1
    stale = ("graph", "update", "people", "--add-edges", edges, "--expect-version", version)
    assert "version" in one_line(server.run(*stale, expect=1))

    server.run("graph", "save", "people", tmp_path / "saved.npz")
    saved = scipy.sparse.load_npz(tmp_path / "saved.npz").tocoo()
    assert list(zip(saved.row, saved.col, strict=True)) == [(0, 3), (1, 0)]
    assert np.load(tmp_path / "saved.npz")["features"].ravel().tolist() == [1, 20, 3, 4]
    server.run("graph", "drop", "people")


def test_held_tensors_chain_commands(served, write, tmp_path):
    matrix = scipy.sparse.load_npz(example().graph[0])
    x = np.random.default_rng(0).standard_normal((example().nodes, 3))
    before = served.json("status")["held_tensors"]
    put = served.run("tensor", "put", write("x.npy", x)).stdout.strip()
    once = served.run("spmm", "graph", put, "--keep").stdout.strip()
    twice = served.json("spmm", "graph", once, "--transpose", "--keep")["tensor"]
    served.run("tensor", "get", twice, "-o", tmp_path / "y.npy")
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), matrix.T @ (matrix @ x), atol=1e-10)
    for name in (put, once, twice):
        served.run("tensor", "drop", name)
    assert served.json("status")["held_tensors"] == before


def test_progress_shows_on_a_terminal_only(served, bin_dir, write, tmp_path):
    x = write("x.npy", np.ones((example().nodes, 8000), np.float32))
    arguments = ["spmm", "graph", x, "-o", tmp_path / "y.npy"]
    assert served.run(*arguments).stderr == ""

    screen, terminal = pty.openpty()
    program = [bin_dir / "tilegraph", "--server", served.address]
    subprocess.run([*program, *arguments], stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    shown = os.read(screen, 1 << 16).decode()
    for descriptor in (screen, terminal):
        os.close(descriptor)
    assert re.search(r"sending \[#+-+\] .* of 9.2 MiB", shown)


def test_failure_keeps_an_earlier_output(served, write):
    output = write("y.npy", np.arange(3))
    x = write("x.npy", np.ones((7, 2), np.float32))
    assert "7" in one_line(served.run("spmm", "graph", x, "-o", output, expect=1))
    assert "absent.npy" in one_line(served.run("spmm", "graph", "absent.npy", expect=1))
    assert np.load(output).tolist() == [0, 1, 2]


def test_published_from_a_server_serves_the_same(served, start_server, tmp_path):
    for version in (1, 2):
        published = served.json("publish", "graph", tmp_path, "graph", "--keep", 1)
        assert published["version"] == version
    assert [folder.name for folder in tmp_path.glob("graphs/graph/[0-9]*")] == ["2"]
    served.run("publish", "model", tmp_path, "model")
    reply = start_server("--repository", tmp_path).json("infer", "model", "graph")
    assert example().matches(np.array(reply["values"]), slice(None))


def test_tls_with_tokens_and_certificates(start_server, write, tmp_path):
    authority = Authority(tmp_path / "ours")
    certificate, key = authority.issue("server")
    access = write("access", ACCESS + "change certificate deployer\n")
    server = start_server(
        *("--tls-cert", certificate, "--tls-key", key, "--tls-client-ca", authority.certificate),
        *("--access-file", access),
    )
    tls = ("--tls-ca", authority.certificate)
    load = ("graph", "load", "g", write("edges.txt", "0 1\n"))
    reader = {"TILEGRAPH_TOKEN": READER}

    server.run(*tls, "status", env=reader)
    server.run(*tls, "--tls-server-name", "server.test", "status", env=reader)
    server.run(*tls, "--token-file", write("token", f"{CHANGER}\n"), *load)
    certificate, key = authority.issue("deployer")
    loaded = server.run(*tls, "--tls-cert", certificate, "--tls-key", key, *load, "--json")
    assert json.loads(loaded.stdout)["version"] == 2

    def refusal(*arguments, env=None):
        return one_line(server.run(*arguments, env=env, expect=1))

    assert "--tls" in refusal("status")
    assert "--token-file" in refusal(*tls, "status")
    assert READER not in refusal(*tls, *load, env=reader)
    stranger = Authority(tmp_path / "theirs").certificate
    assert "certificate" in refusal("--tls-ca", stranger, "status", env=reader).lower()
    assert "other.test" in refusal(*tls, "--tls-server-name", "other.test", "status", env=reader)
