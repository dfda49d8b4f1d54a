"""Times reading graph files, beside pandas and SciPy reading the same files.

    scripts/build tilegraph-read-file
    python bench/files.py [--edges 1000000,10000000] [--repeats 3] [CASE...]

tilegraph's time runs until the matrix is ready to upload, so it includes numbering the nodes and
adding up repeated entries, which the peers leave undone. The files are synthetic and in the page
cache. Exits 1 if a peer is faster at the largest size.
"""

import argparse
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas
import pyarrow
import pyarrow.csv
import scipy.io
import scipy.sparse
from harness import BIN

EDGES_PER_NODE = 10


def random_edges(count: int) -> dict[str, Any]:
    random = np.random.default_rng(1)
    source, target = random.integers(count // EDGES_PER_NODE, size=(2, count))
    return {"source": source, "target": target, "weight": random.random(count).round(6)}


def write_csv(path: Path, count: int, *, weights: bool = False, text: bool = False) -> None:
    columns = random_edges(count)
    if not weights:
        del columns["weight"]
    if text:
        names = pyarrow.array(f"user{i}" for i in range(count // EDGES_PER_NODE))
        columns = {name: names.take(ids) for name, ids in columns.items()}
    csv: Any = pyarrow.csv  # untyped
    options = csv.WriteOptions(quoting_style="none")
    csv.write_csv(pyarrow.table(columns), path, options)


def write_mtx(path: Path, count: int, *, in_order: bool = False) -> None:
    source, target, weight = random_edges(count).values()
    matrix = scipy.sparse.coo_array((weight, (target, source)), (count // EDGES_PER_NODE,) * 2)
    scipy.io.mmwrite(path, matrix.tocsr() if in_order else matrix, symmetry="general")


CASES: dict[str, Callable[[Path, int], None]] = {
    "plain.csv": write_csv,
    "weighted.csv": partial(write_csv, weights=True),
    "text-ids.csv": partial(write_csv, text=True),
    "sorted.mtx": partial(write_mtx, in_order=True),
    "shuffled.mtx": write_mtx,
}


def time_ours(path: Path) -> float:
    return float(subprocess.check_output([BIN / "tilegraph-read-file", path]).split()[1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--edges", default="1000000,10000000")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    sizes = sorted(map(int, options.edges.split(",")))

    missed = False
    print(f"{'file':14}{'edges':>12}{'tilegraph s':>13}{'peer s':>9}{'speed-up':>10}")
    for name in options.cases or CASES:
        peer = pandas.read_csv if name.endswith(".csv") else scipy.io.mmread
        for edges in sizes:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, name)
                CASES[name](path, edges)
                ours = min(time_ours(path) for _ in range(options.repeats))
                theirs = min(timeit.repeat(partial(peer, path), number=1, repeat=options.repeats))
            print(f"{name:14}{edges:12,}{ours:13.3f}{theirs:9.3f}{theirs / ours:10.2f}", flush=True)
        missed |= ours > theirs
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
