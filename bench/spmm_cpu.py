"""Times the CPU kernel beside SciPy and torch's CSR product, in float32 at width 128.

python bench/spmm_cpu.py ../shared/data/graphs/*.npz
"""

import argparse
import csv
import statistics
import subprocess
import tempfile
import timeit
import warnings
from pathlib import Path

import scipy.sparse
import torch
from harness import BIN

WIDTH = 128


def our_microseconds(files: list[Path]) -> list[float]:
    with tempfile.NamedTemporaryFile("r") as results:
        options = ["--cpu", "--dtypes", "float32", "--widths", str(WIDTH), "--csv", results.name]
        command = [str(BIN / "tilegraph-bench"), "spmm", *map(str, files)]
        subprocess.run([*command, *options], check=True, stdout=subprocess.DEVNULL)
        return [float(row["time_us"]) for row in csv.DictReader(results)]


def peer_microseconds(file: Path) -> list[float]:
    matrix = scipy.sparse.load_npz(file).tocsr().astype("float32")
    tensor = torch.sparse_csr_tensor(matrix.indptr, matrix.indices, matrix.data, matrix.shape)
    x = torch.rand(matrix.shape[1], WIDTH)
    y = torch.empty(matrix.shape[0], WIDTH)  # our result's memory is reused too
    products = (lambda: matrix @ x.numpy(), lambda: torch.addmm(y, tensor, x, beta=0, out=y))
    return [1e6 * statistics.median(timeit.repeat(run, number=1, repeat=5)) for run in products]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="SciPy .npz matrices")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Sparse")

    print(f"{'graph':20}{'time_us':>12}{'scipy_us':>12}{'torch_us':>12}{'over faster':>13}")
    ratios = []
    times = our_microseconds(options.files)
    for file, ours in zip(options.files, times, strict=True):
        peers = peer_microseconds(file)
        ratios.append(min(peers) / ours)
        print(f"{file.stem:20}", *(f"{t:11.0f}" for t in (ours, *peers)), f"{ratios[-1]:11.2f}×")
    print(f"geometric mean: {statistics.geometric_mean(ratios):.2f}×")


if __name__ == "__main__":
    main()
