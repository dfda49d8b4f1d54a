"""Each command gives the same answers however the files spell their ids, or says what to change."""

import csv

import numpy as np
import pytest
import scipy.sparse
from tests.end_to_end.accuracy import assert_close
from tests.end_to_end.plain_gcn import WIDTH, PlainGcn, random_graph, write_model

USERS, ITEMS = 8, 12
NODES = USERS + ITEMS
EDGES, FEATURES = random_graph(NODES, 90)
BOUGHT = np.array([(user, (3 * user + 5 * k) % ITEMS) for user in range(USERS) for k in range(3)])

# How a file spells the node in a row, and the options that loading it needs.
SPELLINGS = {
    "row-numbers": (int, []),
    "from-one": (lambda row: row + 1, ["--first-id=1"]),
    "sparse": (lambda row: 5000 - 100 * row, []),
    "text": (lambda row: f"n{row}", []),
}


def table(header, rows):
    return "".join(",".join(map(str, line)) + "\n" for line in [header, *rows])


def feature_table(ids, features):
    rows = [[node, *row] for node, row in zip(ids, features, strict=True)]
    return table(["id", *(f"f{i}" for i in range(WIDTH))], reversed(rows))


def edge_table(spell):
    return table(["source", "target"], (map(spell, edge) for edge in EDGES.T))


def linked(bought):
    """The edge_index that a model sees."""
    edges = (bought + np.array([0, USERS])).T
    return np.hstack([edges, edges[::-1]])


def outputs(server, *arguments):
    return np.array(server.json("infer", "ids-gcn", *arguments)["values"])


def refusal(server, *arguments):
    return server.run(*arguments, expect=1).stderr


@pytest.fixture(scope="module")
def gcn(server, tmp_path_factory):
    gcn = PlainGcn(tmp_path_factory.mktemp("gcn"))
    server.run("model", "load", "ids-gcn", gcn.folder)
    return gcn


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_load_update_crash_and_save(start_server, gcn, write, tmp_path, spelling):
    spell, options = SPELLINGS[spelling]
    features = write("features.csv", feature_table(map(spell, range(NODES)), FEATURES))
    server = start_server("--data-dir", tmp_path / "data")
    server.run("model", "load", "ids-gcn", gcn.folder)
    edges = write("edges.csv", edge_table(spell))
    server.run("graph", "load", "g", edges, "--features", features, *options)
    query = ("--nodes", f"{spell(17)},{spell(3)}")
    before = gcn(EDGES, FEATURES)[[17, 3]]
    assert_close(outputs(server, "g", *query), before)

    changed = FEATURES.copy()
    changed[[3, 5]] = -changed[[3, 5]]
    report = server.run(
        *("graph", "update", "g", "--undirected"),
        *("--add-edges", write("new.csv", table(["from", "to"], [(spell(3), spell(5))]))),
        *("--set-features", write("set.csv", feature_table(map(spell, [3, 5]), changed[[3, 5]]))),
    ).stdout
    assert "edges added: 2" in report and "new features: 2" in report
    server.kill()

    server = start_server("--data-dir", tmp_path / "data")
    server.run("graph", "save", "g", tmp_path / "saved.npz")
    server.run("graph", "load", "copy", tmp_path / "saved.npz")
    after = np.hstack([EDGES, [[3, 5], [5, 3]]])
    for graph in ("g", "copy"):
        assert_close(outputs(server, graph, *query), gcn(after, changed)[[17, 3]])
    assert_close(
        outputs(server, "g", *query, "--features", features), gcn(after, FEATURES)[[17, 3]]
    )


def test_a_file_that_counts_from_one_is_told_the_option(server, gcn, write, tmp_path):
    edges, x = write("edges.csv", edge_table(lambda row: row + 1)), write("x.npy", FEATURES)
    by_id = write("features.csv", feature_table(range(1, NODES + 1), FEATURES))
    classes = write("y.npy", gcn(EDGES, FEATURES).argmax(1))
    steps = [{"op": "table", "table": "embedding"}]
    server.run(
        "model",
        "load",
        "ids-table",
        write_model(tmp_path / "m", "Table", 0, steps, embedding=FEATURES),
    )
    commands = [
        ("infer", "ids-gcn", "from-one", "--features", x),
        ("infer", "ids-gcn", "from-one", "--features", by_id),
        ("infer", "ids-table", "from-one"),
        ("spmm", "from-one", x),
        ("eval", "ids-gcn", "from-one", "--targets", classes, "--metric=accuracy"),
        ("graph", "update", "from-one", "--set-features", x),
    ]
    assert "--first-id 1" in refusal(server, "graph", "load", "from-one", edges, "--features", x)
    assert "--first-id 1" in server.run("graph", "load", "from-one", edges).stdout
    for command in commands:
        assert "--first-id" in refusal(server, *command)

    server.run("graph", "load", "from-one", edges, "--features", x, "--first-id=1")
    for command in commands:
        server.run(*command)
    mask = write("mask.npy", np.isin(np.arange(NODES), [3, 17]))
    assert server.json("infer", "ids-gcn", "from-one", "--nodes-file", mask)["nodes"] == [4, 18]
    assert server.json(*commands[4], "--nodes-file", mask)["value"] == 1


@pytest.mark.parametrize("spelling", ["sparse", "text"])
def test_rows_without_ids_are_not_matched_to_sorted_ids_unasked(server, gcn, write, spelling):
    spell, _ = SPELLINGS[spelling]
    features = write("features.csv", feature_table(map(spell, range(NODES)), FEATURES))
    server.run("graph", "load", "named", write("e.csv", edge_table(spell)), "--features", features)
    order = sorted(range(NODES), key=spell)
    x, y = write("x.npy", FEATURES[order]), write("y.npy", gcn(EDGES, FEATURES).argmax(1)[order])
    evaluate = ("eval", "ids-gcn", "named", "--targets", y, "--metric=accuracy")
    for command in [
        ("infer", "ids-gcn", "named", "--features", x),
        ("infer", "ids-gcn", "named", "--nodes-file", write("mask.npy", np.ones(NODES, bool))),
        ("graph", "update", "named", "--set-features", x),
        evaluate,
    ]:
        assert "--id-column none" in refusal(server, *command)
        server.run(*command, "--id-column=none")
    assert server.json(*evaluate, "--id-column=none")["value"] == 1


def test_features_that_lead_with_nameless_ids(server, write):
    edges, x = write("edges.csv", edge_table(int)), write("x.npy", FEATURES)
    server.run("graph", "load", "nameless", edges, "--features", x)
    update = (
        "graph",
        "update",
        "nameless",
        "--set-features",
        write("set.csv", "3" + ",0.5" * WIDTH),
    )
    assert "--id-column 1" in refusal(server, *update)
    server.run(*update, "--id-column=1")


@pytest.mark.parametrize("spelling", ["row-numbers", "from-one", "text", "matrix"])
def test_bipartite(server, gcn, write, tmp_path, spelling):
    user, options = SPELLINGS.get(spelling, (int, []))
    item = "item{}".format if spelling == "text" else user
    edges = write("bought.csv", table(["user", "item"], [(user(u), item(i)) for u, i in BOUGHT]))
    if spelling == "matrix":
        edges = tmp_path / "bought.npz"
        scipy.sparse.save_npz(edges, scipy.sparse.csr_array((np.ones(len(BOUGHT)), BOUGHT.T)))

    def features(values):
        if spelling != "text":
            return write("x.npy", values)
        ids = [*map(user, range(USERS)), *map(item, range(ITEMS))]
        return write("x.csv", feature_table(ids, values))

    def check(bought, values, *more):
        expected = gcn(linked(bought), values)
        scores = expected[USERS:] @ expected[3]
        best = [i for i in np.argsort(-scores) if i not in bought[bought[:, 0] == 3, 1]]
        reply = server.json("recommend", "ids-gcn", "shop", "--nodes", user(3), "-k", 99, *more)
        [found] = reply["recommendations"]
        assert (found["node"], found["ids"]) == (user(3), [item(int(i)) for i in best])
        assert_close(np.array(found["scores"]), scores[best])
        both = outputs(server, "shop", "--nodes", user(3), "--items", item(10), *more)
        assert_close(both, expected[[3, USERS + 10]])

    load = ("graph", "load", "shop", edges, "--bipartite", "--features", features(FEATURES))
    if options:
        assert "--first-id 1" in refusal(server, *load)
    server.run(*load, *options)
    check(BOUGHT, FEATURES)
    check(BOUGHT, -FEATURES, "--features", features(-FEATURES))

    new = write("new.csv", table(["user", "item"], [(user(3), item(4))]))
    server.run("graph", "update", "shop", "--add-edges", new, "--set-features", features(-FEATURES))
    changed = -FEATURES
    changed[USERS + 10] = 1
    one = write("item.csv", feature_table([item(10)], changed[[USERS + 10]]))
    server.run("graph", "update", "shop", "--set-features", one, "--items")
    server.run("graph", "save", "shop", tmp_path / "saved.npz")
    server.run("graph", "load", "shop", tmp_path / "saved.npz")
    check(np.vstack([BOUGHT, [3, 4]]), changed)

    assert server.run("infer", "ids-gcn", "shop", "--items", item(10)).stdout.startswith("item")
    recommend = ("recommend", "ids-gcn", "shop", "--nodes", user(3))
    assert ".csv" in refusal(server, *recommend, "-o", tmp_path / "scores.npy")


def test_a_pooled_row_is_labelled_with_its_graph(server, write, tmp_path):
    server.run("model", "load", "ids-pooled", PlainGcn(tmp_path, pooled=True).folder)
    edges, x = write("edges.csv", edge_table(int)), write("x.npy", FEATURES)
    server.run("graph", "load", "molecule", edges, "--features", x)
    shown = server.run("infer", "ids-pooled", "molecule").stdout.splitlines()
    assert [line.split()[0] for line in shown[:2]] == ["graph", "molecule"]
    saved = server.run("infer", "ids-pooled", "molecule", "-o", "-").stdout.splitlines()
    assert [row[0] for row in csv.reader(saved)] == ["graph", "molecule"]
