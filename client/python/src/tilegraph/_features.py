"""Matches the features that a call brings to the nodes of a resident graph."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from tilegraph._api import pb
from tilegraph._exchange import Exchange, HeldTensor
from tilegraph._ids import id_array, positions
from tilegraph._inputs import NodesLike, as_nodes, refuse_labelled_rows
from tilegraph._steps import Plan
from tilegraph._tensors import is_torch, to_numpy
from tilegraph._values import GraphInfo, Nodes, Tensor, from_message


def _rows_for(kind: str, given: Tensor | None, *lists: Tensor | None) -> NDArray[np.intp]:
    """Where in `given` the ids of the lists are. It must have no others."""
    given = [] if given is None else given
    wanted = [id_ for ids in lists if ids is not None for id_ in id_array(ids).tolist()]
    rows = positions(wanted, given, f"the features have no row for the {kind}")
    if len(given) != len(rows):
        raise ValueError(f"the features list {len(given)} {kind}s, but there are {len(rows)}")
    return rows


def _by_id(exchange: Exchange, graph: str, given: Nodes, extra: Nodes) -> Plan[Tensor]:
    reply = yield from exchange.call(
        "ExportGraph", pb.ExportGraphRequest(name=graph, with_nodes=True)
    )
    ids = yield from exchange.receive(reply.nodes.ids)
    items = yield from exchange.receive(reply.nodes.item_ids)
    # Row numbers are not sent.
    if ids is None:
        ids = np.arange(reply.graph.rows)
    if reply.graph.bipartite and items is None:
        items = np.arange(reply.graph.cols)
    node_rows = _rows_for("node", given.ids, ids, extra.ids)
    item_rows = _rows_for("item", given.items, items, extra.items)
    rows = np.concatenate([node_rows, len(node_rows) + item_rows])
    features: Tensor = given.features if is_torch(given.features) else to_numpy(given.features)
    if np.shape(features)[:1] != (len(rows),):
        raise ValueError(f"{len(rows)} nodes have features of shape {tuple(np.shape(features))}")
    return features[rows]


def _graph_of(exchange: Exchange, model: str, graph: str | None) -> Plan[str]:
    if graph:
        return graph
    described = yield from exchange.call("DescribeModel", pb.DescribeModelRequest(name=model))
    return str(described.graph)


def refuse_unless_in_node_order(
    exchange: Exchange, model: str, graph: str | None, values: Tensor, advice: str
) -> Plan[None]:
    """Rows without ids would otherwise meet the graph's ids in an order that the user never saw."""
    refuse_labelled_rows(values, advice)
    name = yield from _graph_of(exchange, model, graph)
    listed = yield from exchange.call("ListGraphs", pb.ListGraphsRequest())
    for info in (from_message(GraphInfo, each) for each in listed.graphs if each.name == name):
        if info.id_kind != "row-numbers" or (info.bipartite and info.item_id_kind != "row-numbers"):
            raise ValueError(f"the ids of the graph {name!r} are not row numbers: {advice}")


def in_graph_order(
    exchange: Exchange, model: str, graph: str | None, features: Tensor, extra: NodesLike | None
) -> Plan[Tensor]:
    """A row for each node of the graph, and for the `extra` ones of a what-if query."""
    if isinstance(features, Nodes | Mapping):
        name = yield from _graph_of(exchange, model, graph)
        return (yield from _by_id(exchange, name, as_nodes(features), as_nodes(extra)))
    if features is not None and not isinstance(features, HeldTensor):
        advice = "pass features=tilegraph.Nodes(ids, features), or a dict from id to features"
        yield from refuse_unless_in_node_order(exchange, model, graph, features, advice)
    return features
