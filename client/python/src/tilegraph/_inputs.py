"""Users' graphs, edges and nodes, in the many forms that they have them, as the API's messages."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tilegraph._api import Message, pb
from tilegraph._exchange import Exchange
from tilegraph._steps import Plan
from tilegraph._tensors import (
    encode_features,
    encode_ids,
    encode_weights,
    id_array,
    is_torch,
    to_numpy,
)
from tilegraph._values import Edges, Nodes, Tensor

# Edges, an edge_index of shape [2, n], or a list of (source, target) tuples.
EdgesLike: TypeAlias = Any
# Nodes, a mapping from id to features, or ids alone.
NodesLike: TypeAlias = Any


def as_edges(edges: EdgesLike) -> Edges:
    if isinstance(edges, Edges):
        return edges
    if isinstance(edges, list) and all(isinstance(edge, tuple) for edge in edges):
        return Edges(*map(list, zip(*edges, strict=True))) if edges else Edges([], [])
    if hasattr(edges, "columns"):
        raise TypeError("name a table's columns: tilegraph.Edges(table['source'], table['target'])")
    if len(edges) != 2 or np.ndim(edges[0]) != 1:
        raise ValueError(
            "expected tilegraph.Edges, an edge_index of shape [2, n], or a list of tuples; "
            "a dense adjacency matrix goes through scipy.sparse.csr_array"
        )
    return Edges(edges[0], edges[1])


def as_nodes(nodes: NodesLike) -> Nodes:
    if isinstance(nodes, Mapping):
        return Nodes(list(nodes), [to_numpy(row) for row in nodes.values()])
    return nodes if isinstance(nodes, Nodes) else Nodes(nodes)


def send_edges(exchange: Exchange, edges: EdgesLike | None) -> Plan[Message]:
    if edges is None:
        return None
    sources, targets, weights = as_edges(edges)
    return pb.Edges(
        sources=(yield from exchange.send(sources, encode_ids)),
        targets=(yield from exchange.send(targets, encode_ids)),
        weights=(yield from exchange.send(weights, encode_weights)),
    )


def send_ids(exchange: Exchange, ids: Tensor | None, items: Tensor | None) -> Plan[Message]:
    if ids is None and items is None:
        return None
    return pb.Nodes(
        ids=(yield from exchange.send(ids, encode_ids)),
        item_ids=(yield from exchange.send(items, encode_ids)),
    )


def send_nodes(exchange: Exchange, nodes: NodesLike | None) -> Plan[Message]:
    if nodes is None:
        return None
    ids, features, items = as_nodes(nodes)
    return pb.NodeFeatures(
        nodes=(yield from send_ids(exchange, ids, items)),
        features=(yield from exchange.send(features, encode_features)),
    )


def edges_of_data(data: Any) -> Edges:
    """The edges of a PyG Data. Its weights are edge_weight, or an edge_attr of one float each."""
    weights = getattr(data, "edge_weight", None)
    attributes: Tensor = data.edge_attr
    scalars = attributes is not None and attributes.numel() == data.edge_index.shape[1]
    if weights is None and scalars and attributes.is_floating_point():
        weights = attributes
    return Edges(data.edge_index[0], data.edge_index[1], weights)


@dataclass
class GraphInput:
    """A matrix as CSR (`offsets`) or COO (`row_indices`), and what else its source knew."""

    shape: tuple[int, int]
    columns: Tensor
    offsets: Tensor | None = None
    row_indices: Tensor | None = None
    values: Tensor | None = None
    oriented: bool = False
    ids: Tensor | None = None
    items: Tensor | None = None
    features: Tensor | None = None


def _from_scipy(matrix: Any) -> GraphInput:
    if matrix.format in ("bsr", "dia"):  # the zeros that fill up a block are not edges
        matrix = matrix.tocsr(copy=True)
        matrix.eliminate_zeros()
    if matrix.format == "csr":
        return GraphInput(matrix.shape, matrix.indices, offsets=matrix.indptr, values=matrix.data)
    matrix = matrix.tocoo()
    return GraphInput(matrix.shape, matrix.col, row_indices=matrix.row, values=matrix.data)


def _from_torch(matrix: Any) -> GraphInput:
    matrix = matrix.to_sparse_coo().coalesce()
    rows, columns = matrix.indices()
    return GraphInput(tuple(matrix.shape), columns, row_indices=rows, values=matrix.values())


def _number(ids: NDArray[Any], count: int | None) -> tuple[NDArray[Any], int, Tensor | None]:
    """Row numbers for ids, the number of rows, and the rows' ids unless they are those numbers."""
    integers = ids.dtype != object
    if count is not None:
        if not integers:
            raise ValueError("with features or a node count, edges are row numbers; pass `ids`")
        return ids, count, None
    if integers and ids.min(initial=0) >= 0:
        count = int(ids.max(initial=-1)) + 1
        if count <= 2 * ids.size and count <= 2 * np.count_nonzero(np.bincount(ids)):
            return ids, count, None
    names, rows = np.unique(ids, return_inverse=True)
    return rows, len(names), names


def _from_edges(edges: Edges, nodes: int | None, items: int | None, bipartite: bool) -> GraphInput:
    sources, targets = id_array(edges.sources), id_array(edges.targets)
    if bipartite:
        users, rows, user_ids = _number(sources, nodes)
        chosen, cols, item_ids = _number(targets, items)
        return GraphInput(
            (rows, cols), chosen, None, users, edges.weights, ids=user_ids, items=item_ids
        )
    if nodes is not None and object not in (sources.dtype, targets.dtype):
        return GraphInput((nodes, nodes), sources, None, targets, edges.weights, oriented=True)
    ends, nodes, ids = _number(id_array(np.concatenate([sources, targets])), nodes)
    sources, targets = ends[: len(sources)], ends[len(sources) :]
    return GraphInput((nodes, nodes), sources, None, targets, edges.weights, True, ids)


def _is_sparse_torch(value: object) -> bool:
    return is_torch(value) and "sparse" in str(getattr(value, "layout", ""))


def as_graph(graph: Any, nodes: int | None, items: int | None, bipartite: bool) -> GraphInput:
    """`nodes` and `items` are the counts that the call's other arguments imply."""
    if isinstance(graph, str | os.PathLike):
        raise TypeError("the Python client reads no graph files; `tilegraph graph load` does")
    if hasattr(graph, "tocoo"):
        return _from_scipy(graph)
    if _is_sparse_torch(graph):
        return _from_torch(graph)
    if not hasattr(graph, "num_nodes"):
        return _from_edges(as_edges(graph), nodes, items, bipartite)

    if hasattr(graph, "edge_types"):
        raise TypeError("a graph has one type of node: pass data.to_homogeneous()")
    if bipartite:
        raise ValueError("a Data numbers all nodes together; pass a users × items matrix or edges")
    if getattr(graph, "edge_index", None) is not None:
        result = _from_edges(edges_of_data(graph), nodes or graph.num_nodes, None, bipartite=False)
    elif _is_sparse_torch(getattr(graph, "adj_t", None)):
        result = _from_torch(graph.adj_t)
        result.oriented = True
    else:
        raise ValueError("the Data has neither an edge_index nor a torch sparse adj_t")
    result.features = graph.x
    return result
