"""The many forms that users have a graph in, as the one matrix that the server takes."""

import os
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilegraph._ids import id_array, positions
from tilegraph._inputs import as_edges, edges_of_data, is_edge_index
from tilegraph._tensors import is_torch
from tilegraph._values import Edges, Tensor


class Side(NamedTuple):
    """What the caller has said of a graph's nodes, or of a bipartite one's users or items."""

    ids: Tensor | None = None
    size: int | None = None


@dataclass(kw_only=True)
class GraphInput:
    """A matrix as CSR (`offsets`) or COO (`row_indices`), and what else its source knew."""

    shape: tuple[int, int]
    columns: Tensor
    offsets: Tensor | None = None
    row_indices: Tensor | None = None
    values: Tensor | None = None
    oriented: bool = False
    ids: Tensor | None = None  # if the edges' own ids could not be row numbers
    items: Tensor | None = None
    features: Tensor | None = None


def as_graph(graph: Any, nodes: Side, items: Side, bipartite: bool) -> GraphInput:
    if isinstance(graph, str | os.PathLike):
        raise TypeError("the Python client reads no graph files; `tilegraph graph load` does")
    if hasattr(graph, "tocoo"):
        return _from_scipy(graph)
    if _is_sparse_torch(graph):
        return _from_torch(graph)
    if hasattr(graph, "num_nodes"):
        if bipartite:
            raise ValueError("a Data numbers all nodes together; pass a users × items matrix")
        return _from_data(graph, nodes.size)

    sources, targets, weights = as_edges(graph)
    if not is_edge_index(graph):  # which holds row numbers already
        sources = _rows_of(sources, nodes)
        targets = _rows_of(targets, items if bipartite else nodes)
    edges = Edges(id_array(sources), id_array(targets), weights)
    return _users_by_items(edges, nodes, items) if bipartite else _from_edges(edges, nodes.size)


def _is_sparse_torch(value: object) -> bool:
    return is_torch(value) and "sparse" in str(getattr(value, "layout", ""))


def _from_scipy(matrix: Any) -> GraphInput:
    if matrix.format in ("bsr", "dia"):  # the zeros that fill up a block are not edges
        matrix = matrix.tocsr(copy=True)
        matrix.eliminate_zeros()
    if matrix.format == "csr":
        return GraphInput(
            shape=matrix.shape, offsets=matrix.indptr, columns=matrix.indices, values=matrix.data
        )
    coo = matrix.tocoo()
    return GraphInput(shape=coo.shape, row_indices=coo.row, columns=coo.col, values=coo.data)


def _from_torch(matrix: Any) -> GraphInput:
    coo = matrix.to_sparse_coo().coalesce()
    rows, columns = coo.indices()
    return GraphInput(shape=coo.shape, row_indices=rows, columns=columns, values=coo.values())


def _from_data(data: Any, nodes: int | None) -> GraphInput:
    if hasattr(data, "edge_types"):
        raise TypeError("a graph has one type of node: pass data.to_homogeneous()")
    if getattr(data, "edge_index", None) is not None:
        graph = _adjacency(edges_of_data(data), nodes or data.num_nodes)
    elif _is_sparse_torch(getattr(data, "adj_t", None)):
        graph = _from_torch(data.adj_t)
    else:
        raise ValueError("the Data has neither an edge_index nor a torch sparse adj_t")
    graph.oriented, graph.features = True, data.x
    return graph


def _adjacency(edges: Edges, nodes: int, ids: Tensor | None = None) -> GraphInput:
    return GraphInput(
        shape=(nodes, nodes),
        row_indices=edges.targets,
        columns=edges.sources,
        values=edges.weights,
        oriented=True,
        ids=ids,
    )


def _from_edges(edges: Edges, nodes: int | None) -> GraphInput:
    if nodes is not None:
        _require_row_numbers(nodes, edges.sources, edges.targets)
        return _adjacency(edges, nodes)
    ends, nodes, ids = _number(id_array(np.concatenate(edges[:2])))
    sources, targets = np.split(ends, [len(edges.sources)])
    return _adjacency(Edges(sources, targets, edges.weights), nodes, ids)


def _users_by_items(edges: Edges, users: Side, items: Side) -> GraphInput:
    rows, user_count, user_ids = _number(edges.sources, users.size)
    columns, item_count, item_ids = _number(edges.targets, items.size)
    return GraphInput(
        shape=(user_count, item_count),
        row_indices=rows,
        columns=columns,
        values=edges.weights,
        ids=user_ids,
        items=item_ids,
    )


def _rows_of(ends: Tensor, side: Side) -> Tensor:
    if side.ids is None:
        return ends
    return positions(ends, side.ids, "edges name their ends by id, and the ids given lack")


def _number(ids: NDArray[Any], count: int | None = None) -> tuple[Tensor, int, Tensor | None]:
    """Row numbers for ids, the number of rows, and the rows' ids unless they are those numbers."""
    if count is not None:
        _require_row_numbers(count, ids)
        return ids, count, None
    if ids.dtype != object and ids.min(initial=0) >= 0:
        count = int(ids.max(initial=-1)) + 1
        if count <= 2 * ids.size and count <= 2 * np.count_nonzero(np.bincount(ids)):
            return ids, count, None
    names, rows = np.unique(ids, return_inverse=True)
    return rows, len(names), names


def _require_row_numbers(count: int, *ends: NDArray[Any]) -> None:
    advice = "pass tilegraph.Edges, and the id of each node in `ids`"
    if any(ids.dtype == object for ids in ends):
        raise ValueError(f"the edges' ids are text, but the {count} nodes are numbered: {advice}")
    bounds = [bound for ids in ends if ids.size > 0 for bound in (ids.min(), ids.max())]
    if not all(0 <= bound < count for bound in bounds):
        raise ValueError(
            f"the edges' ids run from {min(bounds)} to {max(bounds)}, but the {count} nodes are "
            f"numbered from 0: {advice}"
        )
