"""Matches the features that a call brings to the nodes of a resident graph."""

from collections.abc import Mapping

import numpy as np

from tilegraph._api import pb
from tilegraph._exchange import Exchange, HeldTensor
from tilegraph._inputs import NodesLike, as_nodes
from tilegraph._steps import Plan
from tilegraph._tensors import id_array, is_torch, to_numpy
from tilegraph._values import GraphInfo, Nodes, Tensor, from_message


def _names(*lists: Tensor | None) -> list[str]:
    return [str(id_) for ids in lists if ids is not None for id_ in id_array(ids).tolist()]


def _positions(given: list[str], wanted: list[str], kind: str) -> list[int]:
    position = {name: row for row, name in enumerate(given)}
    if (missing := next((name for name in wanted if name not in position), None)) is not None:
        raise ValueError(f"the features have no row for the {kind} {missing!r}")
    if len(given) != len(wanted):
        raise ValueError(f"the features list {len(given)} {kind}s, but there are {len(wanted)}")
    return [position[name] for name in wanted]


def _by_id(exchange: Exchange, graph: str, given: Nodes, extra: Nodes) -> Plan[Tensor]:
    reply = yield from exchange.call(
        "ExportGraph", pb.ExportGraphRequest(name=graph, with_nodes=True)
    )
    ids = yield from exchange.receive(reply.nodes.ids)
    items = yield from exchange.receive(reply.nodes.item_ids)
    # Row numbers are not sent.
    ids = _names(np.arange(reply.graph.rows) if ids is None else ids, extra.ids)
    if reply.graph.bipartite and items is None:
        items = np.arange(reply.graph.cols)
    items = _names(items, extra.items)
    rows = _positions(_names(given.ids), ids, "node")
    rows += [len(ids) + row for row in _positions(_names(given.items), items, "item")]
    features: Tensor = given.features if is_torch(given.features) else to_numpy(given.features)
    if np.shape(features)[:1] != (len(rows),):
        raise ValueError(f"{len(rows)} nodes have features of shape {tuple(np.shape(features))}")
    return features[rows]


def _graph_of(exchange: Exchange, model: str, graph: str | None) -> Plan[str]:
    if graph:
        return graph
    described = yield from exchange.call("DescribeModel", pb.DescribeModelRequest(name=model))
    return str(described.graph)


def refuse_unless_ids_are_rows(
    exchange: Exchange, model: str, graph: str | None, advice: str
) -> Plan[None]:
    """Rows without ids would otherwise meet the graph's ids in an order that the user never saw."""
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
        yield from refuse_unless_ids_are_rows(exchange, model, graph, advice)
    return features
