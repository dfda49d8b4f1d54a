"""Loading, changing and inspecting resident graphs."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from tilegraph._api import ROWS, pb
from tilegraph._exchange import Exchange
from tilegraph._graph_input import Side, as_graph
from tilegraph._inputs import (
    EdgesLike,
    NodesLike,
    refuse_labelled_rows,
    send_edges,
    send_ids,
    send_nodes,
)
from tilegraph._steps import Plan
from tilegraph._tensors import encode_features, encode_weights
from tilegraph._values import (
    Degrees,
    GraphContents,
    GraphDescription,
    GraphInfo,
    KernelChoice,
    Nodes,
    Tensor,
    from_message,
)


def load_graph(
    exchange: Exchange,
    /,
    name: str,
    graph: Any,
    *,
    features: Tensor | None = None,
    rows: Literal["sources", "targets"] | None = None,
    undirected: bool = False,
    bipartite: bool = False,
    ids: Tensor | None = None,
    items: Tensor | None = None,
    num_nodes: int | None = None,
    device: str | None = None,
) -> Plan[GraphInfo]:
    """Makes a graph resident, in place of any of the same name.

    Args:
        graph: A PyG Data, a SciPy or torch sparse matrix, Edges, or an edge_index.
        features: [nodes, width]; if bipartite, the users and then the items. By default data.x.
        rows: What a matrix's rows stand for. Models need it unless the matrix is symmetric.
        undirected: Adds the reverse edges that are missing.
        bipartite: The matrix is users × items, or the edges go from users to items.
        ids: The id of each row, by default its number. Later calls name nodes by it, and so do the
            Edges or tuples of this one. A Data, a matrix and an edge_index hold row numbers.
        items: The same for the columns of a bipartite graph.
        num_nodes: For edges, where nothing else gives the count; if bipartite, that of the users.
        device: "cuda:1". By default the one with the most free memory.
    """
    if isinstance(features, Nodes | Mapping):
        raise TypeError("pass the nodes' ids in `ids`, and a row for each of them in `features`")
    if ids is None:
        refuse_labelled_rows(features, "pass ids=table.index")
    if num_nodes is None and ids is not None:
        num_nodes = len(ids)
    if num_nodes is None and features is not None and not bipartite:
        num_nodes = np.shape(features)[0]
    item_count = None if items is None else len(items)
    given = as_graph(graph, Side(ids, num_nodes), Side(items, item_count), bipartite)
    if given.oriented and rows is not None:
        raise ValueError("`rows` is for matrices: edges already go from source to target")
    if features is not None and (given.ids is not None or given.items is not None):
        raise ValueError("the edges' ids are not row numbers, so features need `ids` and `items`")
    ids = given.ids if ids is None else ids
    items = given.items if items is None else items
    features = given.features if features is None else features

    request = pb.LoadGraphRequest(
        name=name,
        rows=ROWS.number("rows", "targets" if given.oriented else rows),
        undirected=undirected,
        bipartite=bipartite,
        device=device,
        matrix=pb.Matrix(
            rows=given.shape[0],
            cols=given.shape[1],
            row_offsets=(yield from exchange.send(given.offsets)),
            row_indices=(yield from exchange.send(given.row_indices)),
            column_indices=(yield from exchange.send(given.columns)),
            values=(yield from exchange.send(given.values, encode_weights)),
        ),
        nodes=(yield from send_ids(exchange, ids, items)),
        features=(yield from exchange.send(features, encode_features)),
    )
    return from_message(GraphInfo, (yield from exchange.call("LoadGraph", request)))


def update_graph(
    exchange: Exchange,
    /,
    name: str,
    *,
    add_nodes: NodesLike | None = None,
    remove_edges: EdgesLike | None = None,
    add_edges: EdgesLike | None = None,
    set_features: NodesLike | None = None,
    undirected: bool = False,
    expected_version: int | None = None,
    update_id: str | None = None,
) -> Plan[GraphInfo]:
    """Applies all of the changes, in the order of the arguments, or none.

    Args:
        undirected: Adds and removes each edge in both directions.
        expected_version: Raises AbortedError if the graph is at another version.
        update_id: A batch whose id was applied before is not applied again. The default is random,
            which makes the client's own retries safe; pass one to make yours safe too.
    """
    request = pb.UpdateGraphRequest(
        name=name,
        add_nodes=(yield from send_nodes(exchange, add_nodes)),
        remove_edges=(yield from send_edges(exchange, remove_edges)),
        add_edges=(yield from send_edges(exchange, add_edges)),
        set_features=(yield from send_nodes(exchange, set_features)),
        undirected=undirected,
        expected_version=expected_version,
        update_id=update_id or exchange.call_id.hex(),
    )
    reply = yield from exchange.call("UpdateGraph", request, safe_to_retry=True)
    return from_message(GraphInfo, reply)


def drop_graph(exchange: Exchange, /, name: str) -> Plan[None]:
    """Removes a graph. Calls that are using it finish first."""
    yield from exchange.call("DropGraph", pb.DropGraphRequest(name=name))


def list_graphs(exchange: Exchange, /) -> Plan[list[GraphInfo]]:
    """All graphs, by name."""
    reply = yield from exchange.call("ListGraphs", pb.ListGraphsRequest())
    return [from_message(GraphInfo, graph) for graph in reply.graphs]


def graph_info(exchange: Exchange, /, name: str) -> Plan[GraphInfo]:
    """The graph's size, version and place."""
    return (yield from describe_graph(exchange, name)).graph


def describe_graph(
    exchange: Exchange, /, name: str, *, picture_size: int = 0
) -> Plan[GraphDescription]:
    """Also its degrees, its kernels and, if asked for, pictures of where its entries lie."""
    request = pb.DescribeGraphRequest(name=name, picture_size=picture_size)
    reply = yield from exchange.call("DescribeGraph", request)
    return GraphDescription(
        graph=from_message(GraphInfo, reply.graph),
        degrees=from_message(Degrees, reply.degrees),
        kernels=[from_message(KernelChoice, choice) for choice in reply.kernels],
        picture=(yield from exchange.receive(reply.picture)),
        reordered_picture=(yield from exchange.receive(reply.reordered_picture)),
    )


def get_graph(
    exchange: Exchange, /, name: str, *, matrix: bool = True, features: bool = True
) -> Plan[GraphContents]:
    """Downloads a graph's ids, its features, and its matrix as spmm sees it, which needs SciPy."""
    if matrix:
        from scipy.sparse import csr_array

    request = pb.ExportGraphRequest(
        name=name, with_matrix=matrix, with_nodes=True, with_features=features
    )
    reply = yield from exchange.call("ExportGraph", request)
    csr = None
    if matrix:
        offsets = yield from exchange.receive(reply.matrix.row_offsets)
        columns = yield from exchange.receive(reply.matrix.column_indices)
        values = yield from exchange.receive(reply.matrix.values)
        if values is None:
            values = np.ones(len(columns), np.float32)
        csr = csr_array((values, columns, offsets), (reply.matrix.rows, reply.matrix.cols))
    return GraphContents(
        graph=from_message(GraphInfo, reply.graph),
        matrix=csr,
        ids=(yield from exchange.receive(reply.nodes.ids)),
        items=(yield from exchange.receive(reply.nodes.item_ids)),
        features=(yield from exchange.receive(reply.features)),
    )
