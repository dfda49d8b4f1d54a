"""Edges and nodes, in the many forms that users have them, as the API's messages."""

from collections.abc import Mapping, Set
from typing import Any, TypeAlias

import numpy as np

from tilegraph._api import Message, pb
from tilegraph._exchange import Exchange
from tilegraph._ids import encode_ids
from tilegraph._steps import Plan
from tilegraph._tensors import encode_features, encode_weights, to_numpy
from tilegraph._values import Edges, Nodes, Tensor

# Edges, an edge_index of shape [2, n], or a list of (source, target) tuples.
EdgesLike: TypeAlias = Any
# Nodes, a mapping from id to features, or ids alone.
NodesLike: TypeAlias = Any

_FORMS_OF_EDGES = (
    "pass tilegraph.Edges(sources, targets), a list of (source, target) tuples, or an edge_index "
    "of shape [2, n]"
)


def is_edge_index(edges: EdgesLike) -> bool:
    if isinstance(edges, Edges):
        return False
    return not (isinstance(edges, list | Set) and all(isinstance(edge, tuple) for edge in edges))


def as_edges(edges: EdgesLike) -> Edges:
    if isinstance(edges, Edges):
        return edges
    if hasattr(edges, "columns"):
        raise TypeError("name a table's columns: tilegraph.Edges(table['source'], table['target'])")
    if is_edge_index(edges):
        return _rows_of_edge_index(edges)
    if {len(edge) for edge in edges} not in (set(), {2}, {3}):
        raise ValueError("the tuples must all be (source, target), or all (source, target, weight)")
    return Edges(*map(list, zip(*edges, strict=True))) if edges else Edges([], [])


def _rows_of_edge_index(edges: Any) -> Edges:
    nested = isinstance(edges, list | tuple)
    if not (nested or hasattr(edges, "shape")):
        raise TypeError(f"a {type(edges).__name__} is no form of edges: {_FORMS_OF_EDGES}")
    if len(edges) != 2 or np.ndim(edges[0]) != 1:
        raise ValueError(
            f"the edges have the shape {[len(edges), *np.shape(edges[0])]}: {_FORMS_OF_EDGES}. "
            "A dense adjacency matrix goes through scipy.sparse.csr_array"
        )
    sources, targets = edges[0], edges[1]
    if nested and isinstance(sources, list | tuple) and len(sources) == len(targets) == 2:
        raise ValueError(f"{edges} could be two edges or their two ends: {_FORMS_OF_EDGES}")
    return Edges(sources, targets)


def edges_of_data(data: Any) -> Edges:
    """The edges of a PyG Data, with the weights that a served graph has."""
    sources, targets, _ = _rows_of_edge_index(data.edge_index)
    weights, attributes = getattr(data, "edge_weight", None), data.edge_attr
    scalars = attributes is not None and attributes.numel() == len(sources)
    if weights is None and scalars and attributes.is_floating_point():
        weights = attributes
    return Edges(sources, targets, weights)


def as_nodes(nodes: NodesLike) -> Nodes:
    if isinstance(nodes, Mapping):
        return Nodes(list(nodes), [to_numpy(row) for row in nodes.values()])
    if getattr(nodes, "ndim", 1) > 1:
        raise TypeError("features need the ids of their nodes: tilegraph.Nodes(ids, features)")
    return nodes if isinstance(nodes, Nodes) else Nodes(nodes)


def refuse_labelled_rows(values: Tensor, advice: str) -> None:
    """A pandas index may hold node ids, or be what is left of an earlier order."""
    if hasattr(values, "iloc") and not np.array_equal(values.index, np.arange(len(values))):
        raise ValueError(
            f"the table's index does not count its rows: if it holds the node ids, {advice}; "
            "if the rows are in the order of the nodes, pass table.to_numpy()"
        )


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
