"""Loading models and running them."""

from __future__ import annotations

import itertools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import numpy as np

from tilegraph._api import DATA_TYPE, METRIC, ROUTE, Message, pb
from tilegraph._exchange import Exchange, HeldTensor
from tilegraph._features import in_graph_order, refuse_unless_in_node_order
from tilegraph._ids import encode_ids, id_array
from tilegraph._inputs import EdgesLike, NodesLike, edges_of_data, send_edges, send_ids, send_nodes
from tilegraph._steps import Blocking, Plan
from tilegraph._tensors import encode_features, is_torch
from tilegraph._values import Evaluation, ModelInfo, Nodes, Recommendations, Tensor, from_message

if TYPE_CHECKING:
    from typing_extensions import Unpack

_FILES = {"description": "model.json", "weights": "weights.safetensors"}


class ForwardOptions(TypedDict, total=False):
    """What every call that runs a model takes."""

    features: Tensor | NodesLike  # in place of the graph's own; with ids, unless those are rows
    precision: Literal["float32", "float16", "bfloat16"]
    extra_nodes: NodesLike  # a what-if query: nodes and edges that this call alone sees
    extra_edges: EdgesLike
    route: Literal["auto", "whole-graph", "neighborhood"]
    bypass_cache: bool


def _forward(
    exchange: Exchange, model: str, graph: str | None, options: ForwardOptions
) -> Plan[Message]:
    if graph is not None and not isinstance(graph, str):
        raise TypeError(f"the graph is the name of a resident one, not a {type(graph).__name__}")
    if not options:
        return pb.Forward(model=model, graph=graph)
    if unknown := options.keys() - ForwardOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    extra_nodes = options.get("extra_nodes")
    features = yield from in_graph_order(
        exchange, model, graph, options.get("features"), extra_nodes
    )
    return pb.Forward(
        model=model,
        graph=graph,
        precision=DATA_TYPE.number("precision", options.get("precision")),
        route=ROUTE.number("route", options.get("route")),
        bypass_cache=options.get("bypass_cache"),
        features=(yield from exchange.send(features, encode_features, graph=graph)),
        extra_nodes=(yield from send_nodes(exchange, extra_nodes)),
        extra_edges=(yield from send_edges(exchange, options.get("extra_edges"))),
    )


def _first_torch(*values: Any) -> Tensor:
    tensors = (value.features if isinstance(value, Nodes) else value for value in values)
    return next(filter(is_torch, tensors), None)


def _is_mask(ids: Tensor) -> bool:
    return bool(ids.size > 2 and ((ids == 0) | (ids == 1)).all())


def load_model(
    exchange: Exchange, /, name: str, folder: str | os.PathLike[str], *, graph: str | None = None
) -> Plan[ModelInfo]:
    """Loads a folder that tilegraph.export wrote. Calls that name no graph will use `graph`."""
    if not isinstance(folder, str | os.PathLike):
        raise TypeError("load_model takes a folder; tilegraph.export writes one from a model")
    files = {}
    for field, file in _FILES.items():
        contents = yield Blocking(Path(folder, file).read_bytes)
        files[field] = yield from exchange.send(np.frombuffer(contents, np.uint8))
    request = pb.LoadModelRequest(name=name, files=pb.ModelFiles(**files), graph=graph)
    return from_message(ModelInfo, (yield from exchange.call("LoadModel", request)))


def save_model(exchange: Exchange, /, name: str, folder: str | os.PathLike[str]) -> Plan[ModelInfo]:
    """Writes a resident model's files into a folder that does not hold a model yet."""
    reply = yield from exchange.call("ExportModel", pb.ExportModelRequest(name=name))
    contents = {}
    for field, file in _FILES.items():
        contents[Path(folder, file)] = yield from exchange.receive(getattr(reply.files, field))

    def write() -> None:
        if any(path.exists() for path in contents):
            raise FileExistsError(f"{folder} already holds a model")
        Path(folder).mkdir(parents=True, exist_ok=True)
        for path, data in contents.items():
            path.write_bytes(data)

    yield Blocking(write)
    return from_message(ModelInfo, reply.model)


def drop_model(exchange: Exchange, /, name: str) -> Plan[None]:
    """Removes a model. Calls that are using it finish first."""
    yield from exchange.call("DropModel", pb.DropModelRequest(name=name))


def list_models(exchange: Exchange, /) -> Plan[list[ModelInfo]]:
    """All models, by name."""
    reply = yield from exchange.call("ListModels", pb.ListModelsRequest())
    return [from_message(ModelInfo, model) for model in reply.models]


def model_info(exchange: Exchange, /, name: str) -> Plan[ModelInfo]:
    """The model's version, widths and layers."""
    reply = yield from exchange.call("DescribeModel", pb.DescribeModelRequest(name=name))
    return from_message(ModelInfo, reply)


def infer(
    exchange: Exchange,
    /,
    model: str,
    graph: str | None = None,
    nodes: Tensor | None = None,
    *,
    items: Tensor | None = None,
    keep: bool = False,
    **options: Unpack[ForwardOptions],
) -> Plan[Tensor]:
    """The model's outputs: one row per node asked for, in that order, or for every node.

    In a bipartite graph `nodes` are users, and the rows of `items` follow theirs. The result is a
    torch tensor if the features or the nodes are, and with `keep` a HeldTensor.
    """
    request = pb.InferRequest(
        forward=(yield from _forward(exchange, model, graph, options)),
        nodes=(yield from send_ids(exchange, nodes, items)),
        result=pb.ResultOptions(keep=True) if keep else None,
    )
    reply = yield from exchange.call("Infer", request)
    like = _first_torch(options.get("features"), nodes, items)
    return (yield from exchange.result(reply.output, like, keep))


def infer_graphs(
    exchange: Exchange,
    /,
    model: str,
    data: Any = None,
    *,
    edges: EdgesLike | None = None,
    batch: Tensor | None = None,
    **options: Unpack[ForwardOptions],
) -> Plan[Tensor]:
    """Runs a model on small graphs that travel with the call: one row per graph if it pools.

    Pass a PyG Batch or Data, or else `features`, `edges` and `batch`, the graph of each node.
    """
    features = options.pop("features", None)
    if data is not None:
        if edges is not None or batch is not None:
            raise ValueError("pass either a Data, or edges and batch")
        features = data.x if features is None else features
        edges, batch = edges_of_data(data), data.batch
    request = pb.InferRequest(
        forward=(yield from _forward(exchange, model, None, options)),
        small_graphs=pb.SmallGraphs(
            features=(yield from exchange.send(features, encode_features)),
            edges=(yield from send_edges(exchange, edges)),
            batch=(yield from exchange.send(batch)),
        ),
    )
    reply = yield from exchange.call("Infer", request)
    return (yield from exchange.receive(reply.output, features))


def score_links(
    exchange: Exchange,
    /,
    model: str,
    graph: str | None,
    pairs: EdgesLike,
    **options: Unpack[ForwardOptions],
) -> Plan[Tensor]:
    """The dot product of the two nodes' outputs, for each pair."""
    request = pb.ScoreLinksRequest(
        forward=(yield from _forward(exchange, model, graph, options)),
        pairs=(yield from send_edges(exchange, pairs)),
    )
    reply = yield from exchange.call("ScoreLinks", request)
    return (yield from exchange.receive(reply.scores, _first_torch(options.get("features"), pairs)))


def recommend(
    exchange: Exchange,
    /,
    model: str,
    graph: str | None,
    nodes: Tensor,
    k: int = 10,
    *,
    include_neighbors: bool = False,
    **options: Unpack[ForwardOptions],
) -> Plan[list[Recommendations]]:
    """For each node, the k others with the largest dot product; in a bipartite graph, items."""
    if k < 1:
        raise ValueError(f"k is {k}; it must be at least 1")
    request = pb.RecommendRequest(
        forward=(yield from _forward(exchange, model, graph, options)),
        nodes=(yield from exchange.send(nodes, encode_ids)),
        k=k,
        include_neighbors=include_neighbors,
    )
    reply = yield from exchange.call("Recommend", request)
    counts = yield from exchange.receive(reply.counts)
    ids = yield from exchange.receive(reply.ids)
    scores = yield from exchange.receive(reply.scores)
    bounds = itertools.pairwise(itertools.accumulate(counts, initial=0))
    return [Recommendations(ids[start:end], scores[start:end]) for start, end in bounds]


def evaluate(
    exchange: Exchange,
    /,
    model: str,
    graph: str | None,
    targets: Tensor,
    *,
    metric: Literal["accuracy", "smooth-l1"],
    nodes: Tensor | None = None,
    items: Tensor | None = None,
    sigma: float | None = None,
    **options: Unpack[ForwardOptions],
) -> Plan[Evaluation]:
    """Compares the model's outputs with `targets`, which has a row for each of the nodes."""
    if nodes is None and items is None and not isinstance(targets, HeldTensor):
        advice = "pass `nodes`, the id of each row of the targets"
        yield from refuse_unless_in_node_order(exchange, model, graph, targets, advice)
    if nodes is not None and not isinstance(nodes, HeldTensor) and _is_mask(id_array(nodes)):
        raise TypeError("the nodes are all 0 or 1, like a mask: pass numpy.flatnonzero(mask)")
    request = pb.EvaluateRequest(
        metric=METRIC.number("metric", metric),
        sigma=sigma,
        forward=(yield from _forward(exchange, model, graph, options)),
        nodes=(yield from send_ids(exchange, nodes, items)),
        targets=(yield from exchange.send(targets, graph=graph)),
    )
    return from_message(Evaluation, (yield from exchange.call("Evaluate", request)))
