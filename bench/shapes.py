"""Synthetic matrices that are unlike the graphs of GNN benchmarks.

python bench/shapes.py OUT_DIR    # writes NAME.npz
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from inputs import path, star

random = np.random.default_rng(0)


def scattered(shape: tuple[int, int], draws: int, skews: tuple[float, float]) -> Any:
    """Rows and columns are drawn by log-normal weights."""
    weights = (random.lognormal(0, skew, size) for size, skew in zip(shape, skews, strict=True))
    ends = [random.choice(len(each), draws, p=each / each.sum()) for each in weights]
    return scipy.sparse.csr_array((np.ones(draws), ends), shape).sign()


def with_weights(matrix: Any) -> Any:
    matrix.data = random.random(matrix.nnz)
    return matrix


def stencil(side: int) -> Any:
    """Each point of a cube is joined to the 27 around it."""
    line = scipy.sparse.diags_array([1.0, 1, 1], offsets=[-1, 0, 1], shape=(side, side))
    return scipy.sparse.kron(scipy.sparse.kron(line, line, "csr"), line, "csr")


SHAPES: dict[str, Callable[[], Any]] = {
    "flat": partial(scattered, (200, 500_000), 2_000_000, (0, 0)),
    "path": partial(path, 300_000),
    "pruned": lambda: with_weights(scattered((2048, 2048), 440_000, (0, 0))),
    "ratings": lambda: with_weights(scattered((70_000, 10_000), 6_000_000, (1, 1.5))),
    "star": partial(star, 300_000),
    "stencil": lambda: with_weights(stencil(64)),
    "tiny": partial(scattered, (2700, 2700), 10_000, (0.8, 0.8)),
}

if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name, build in SHAPES.items():
        matrix = build().astype(np.float32)
        scipy.sparse.save_npz(folder / f"{name}.npz", matrix, compressed=False)
        print(f"{name}: {matrix.shape[0]} x {matrix.shape[1]}, {matrix.nnz} entries")
