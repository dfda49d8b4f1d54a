"""The benchmarks run, and the docs give their results. No time is judged here."""

import csv
import subprocess

import pytest
import scipy.sparse
from tests.end_to_end.bench_scripts import run_script
from tests.end_to_end.markdown import ROOT

SMALL = "--scale 0.002 --seconds 0.1 --device cpu"
# Each script's arguments, and a part of the last line that it prints.
SCRIPTS = {
    "standins.py": (". small", "small: 25000 nodes"),
    "shapes.py": (".", "tiny: 2700 x 2700"),
    "spmm_cpu.py": ("graph.npz", "geometric mean"),
    "forward.py": ("graph.npz --device cpu --repeats 1 --chart forward.svg", "GAT: "),
    "serving.py": (SMALL, "growth in MB"),
    "python_client.py": (SMALL, "Python's time over that"),
    "updates.py": (SMALL, "edges/s"),
    "files.py": ("--edges 1000 --repeats 1", "shuffled.mtx"),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_runs_to_its_end(name, tmp_path):
    matrix = scipy.sparse.random(200, 200, density=0.05, format="csr", rng=0)
    scipy.sparse.save_npz(tmp_path / "graph.npz", matrix)
    arguments, last = SCRIPTS[name]
    printed = run_script(name, *arguments.split(), folder=tmp_path, may_miss=True)
    assert last in printed.splitlines()[-1]


@pytest.mark.parametrize("name", ["spmm", "survey"])
def test_the_docs_have_the_tables_of_the_stored_results(name, tmp_path):
    tables = run_script(f"{name}_report.py", ROOT / f"bench/results/{name}.csv", folder=tmp_path)
    page = (ROOT / "docs/performance.md").read_text().splitlines()
    assert tables and [line for line in tables.splitlines() if line not in page] == []


@pytest.mark.parametrize("weights", [[], ["--random-weights"]])
def test_every_case_gets_a_row_with_its_error(bin_dir, device, tmp_path, weights):
    matrix = scipy.sparse.random(300, 200, density=0.05, format="csr", rng=0)
    scipy.sparse.save_npz(tmp_path / "a,b.npz", 1e9 * matrix)
    options = ["--widths", "7,32", "--dtypes", "float32,float16", "--csv", tmp_path / "out.csv"]
    options += weights + (["--cpu"] if device == "cpu" else [])
    subprocess.run(
        [bin_dir / "tilegraph-bench", "spmm", tmp_path / "a,b.npz", *options], check=True
    )

    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    cases = [("a,b", dtype, width) for dtype in ("float32", "float16") for width in ("7", "32")]
    assert [(row["graph"], row["dtype"], row["width"]) for row in rows] == cases
    for row in rows:
        assert 0 < float(row["rel_error"]) <= {"float32": 1e-5, "float16": 1e-3}[row["dtype"]]
        assert float(row["time_us"]) > 0
        assert float(row["prepare_ms"]) >= 0
        assert bool(row["cusparse_us"]) == (device != "cpu")


def test_a_missing_file_and_a_wrong_type_are_told_apart(bin_dir, tmp_path):
    def run(*options):
        command = [bin_dir / "tilegraph-bench", "spmm", tmp_path / "absent.npz", *options]
        return subprocess.run(command, capture_output=True, text=True)

    missing = run()
    assert missing.returncode == 1
    assert "absent.npz" in missing.stderr
    assert run("--dtypes", "int8").returncode == 2
