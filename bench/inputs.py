"""The survey's synthetic graphs. All are symmetric."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from standins import Recipe, from_recipe

MOLECULE = 25  # nodes


def undirected(nodes: int, sources: Any, targets: Any) -> Any:
    ends = np.hstack([[sources, targets], [targets, sources]]).astype(np.int32)
    return scipy.sparse.csr_array((np.ones(ends.shape[1], np.float32), ends), (nodes, nodes))


def social(nodes: int) -> Any:
    return from_recipe(Recipe(nodes, 28 * nodes, 0.9, ((150, 0.6), (2_500, 0.25)), True, seed=7))


def weighted(nodes: int) -> Any:
    matrix = from_recipe(Recipe(nodes, 6 * nodes, 0.5, ((60, 0.8),), False, seed=8))
    matrix.data = np.random.default_rng(8).random(matrix.nnz, np.float32) + 0.1
    return matrix + matrix.T


def star(nodes: int) -> Any:
    return undirected(nodes, np.arange(1, nodes), np.zeros(nodes - 1))


def path(nodes: int) -> Any:
    return undirected(nodes, np.arange(1, nodes), np.arange(nodes - 1))


def molecules(nodes: int) -> Any:
    """Random trees."""
    children = np.flatnonzero(np.arange(nodes) % MOLECULE)
    steps = np.random.default_rng(9).integers(np.minimum(children % MOLECULE, 4)) + 1
    return undirected(nodes, children, children - steps)


class Input(NamedTuple):
    build: Callable[[int], Any]
    width: int  # of the X that it is multiplied with
    unfit: tuple[str, ...]  # the features that it cannot take


# Squaring a graph with hubs fills it, the peers' Lanczos methods stall on the repeated or crowded
# eigenvalues of trees, and only molecules fall apart into small graphs.
INPUTS = {
    "social": Input(social, 75, ("spgemm", "small-graphs")),
    "weighted": Input(weighted, 33, ("small-graphs",)),
    "star": Input(star, 20, ("spgemm", "eigs", "small-graphs")),
    "path": Input(path, 130, ("eigs", "small-graphs")),
    "molecules": Input(molecules, 9, ("eigs",)),
}
