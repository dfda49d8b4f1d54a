"""What bench/survey.py writes. Its times are not judged here."""

import csv
import re

import pytest
from tests.end_to_end.bench_scripts import run_script

INTERFACES = {"c++", "python", "command", "oip"}


@pytest.fixture(scope="module")
def survey(device, tmp_path_factory):
    """The rows of the CSV file, and what was printed."""
    table = tmp_path_factory.mktemp("survey") / "survey.csv"
    options = ["--device", device, "--nodes", "100", "--inputs", "weighted", "molecules"]
    printed = run_script("survey.py", *options, "--csv", table, folder=table.parent)
    return list(csv.DictReader(table.read_text().splitlines())), printed


def test_each_feature_is_timed_through_the_interfaces_that_offer_it(survey):
    rows, _ = survey
    served = {"forward-gcn", "forward-gat", "query", "query-cached"}
    fewer = {"small-graphs": {"c++", "python"}, "save-mtx": {"command"}}
    assert {row["feature"] for row in rows} > {*served, *fewer, "spgemm", "eigs", "update"}
    for row in rows:
        usual = INTERFACES if row["feature"] in served else INTERFACES - {"oip"}
        timed = {name for name in INTERFACES if row[f"{name}_ms"] and row[f"{name}_wire_ms"]}
        assert timed == fewer.get(row["feature"], usual), row
        assert bool(row["peer"]) == (row["feature"] not in ("load", "save")), row
        assert row["nodes"] == "1000" or not row["growth"], row


def test_the_peers_compute_the_same_thing(survey):
    compared = [row for row in survey[0] if row["difference"]]
    assert len({row["feature"] for row in compared}) == 12
    for row in compared:
        assert float(row["difference"]) <= (1e-3 if row["feature"] == "spmm-half" else 1e-5), row


def test_the_gaps_come_worst_first(survey):
    rows, printed = survey
    factors = [float(factor) for factor in re.findall(r"^\| ([\d.]+)×", printed, re.MULTILINE)]
    assert factors == sorted(factors, reverse=True)
    slowest = max(float(row["compute_ms"]) / float(row["peer_ms"]) for row in rows if row["peer"])
    assert slowest <= max(factors, default=1) + 0.05
