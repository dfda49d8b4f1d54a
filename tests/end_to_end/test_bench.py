"""What `tilegraph-bench spmm` writes. Its times are not judged here."""

import csv
import subprocess

import pytest
import scipy.sparse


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
