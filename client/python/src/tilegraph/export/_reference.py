"""What each operation of the format means, in plain torch. Export checks its work with this."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import add_self_loops, get_laplacian, remove_self_loops, scatter, softmax


@dataclass
class Graph:
    """What the server would hold of an example."""

    nodes: int
    features: Tensor | None  # [nodes, width]
    edges: Tensor
    weights: Tensor
    batch: Tensor

    @property
    def graphs(self) -> int:
        return int(self.batch.max()) + 1


def _normalized(graph: Graph, kind: str, weighted: bool, reverse: bool) -> tuple[Tensor, Tensor]:
    weights = graph.weights if weighted else torch.ones_like(graph.weights)
    if kind == "none":
        return graph.edges, weights
    if kind.endswith("laplacian"):
        how = {"symmetric_laplacian": "sym", "random_walk_laplacian": "rw"}.get(kind)
        edges, weights = get_laplacian(graph.edges, weights, how, num_nodes=graph.nodes)
    else:
        flow = "target_to_source" if reverse else "source_to_target"
        improved, loops = kind == "gcn_improved", kind != "symmetric"
        edges, weights = gcn_norm(graph.edges, weights, graph.nodes, improved, loops, flow)
    return edges, weights


def _propagate(
    graph: Graph,
    x: Tensor,
    addend: Tensor = 0,
    *,
    reduce: str = "sum",
    normalization: str = "none",
    weighted: bool = False,
    reverse: bool = False,
    unit_peak: bool = False,
    scale: float = 1,
    diagonal: float = 0,
    bias: Tensor = 0,
) -> Tensor:
    edges, weights = _normalized(graph, normalization, weighted, reverse)
    if unit_peak:
        weights = weights / weights.max()
    sources, targets = edges.flip(0) if reverse else edges
    received = scatter(x[sources].mul_(weights[:, None]), targets, 0, graph.nodes, reduce)
    return scale * received + diagonal * x + addend + bias


def _attend(
    graph: Graph,
    query: Tensor,
    key: Tensor,
    value: Tensor | None = None,
    *,
    score: str,
    heads: int,
    key_vector: Tensor = 0,
    query_vector: Tensor = 0,
    edge_vector: Tensor | None = None,
    slope: float = 0,
    scale: float = 1,
    self_loops: bool = False,
    loop_fill: str = "constant",
    loop_weight: float = 1,
    reverse: bool = False,
    bias: Tensor = 0,
) -> Tensor:
    edges, weights = graph.edges, graph.weights
    if self_loops:
        fill = loop_weight if loop_fill == "constant" else loop_fill
        edges, weights = add_self_loops(*remove_self_loops(edges, weights), fill, graph.nodes)
    sources, targets = edges.flip(0) if reverse else edges
    edge = 0 if edge_vector is None else weights[:, None] * edge_vector
    messages = key[sources] if value is None else value[sources] + edge
    if score == "additive":
        terms = (key * key_vector)[sources] + (query * query_vector)[targets] + edge
    elif score == "dynamic":
        terms = key_vector * F.leaky_relu(key[sources] + query[targets] + edge, slope)
    else:
        terms = query[targets] * (key[sources] + edge)
    scores = terms.unflatten(1, (heads, -1)).sum(2)
    scores = F.leaky_relu(scores, slope) if score == "additive" else scale * scores
    shares = softmax(scores, targets, num_nodes=graph.nodes)
    shared = (messages.unflatten(1, (heads, -1)) * shares[..., None]).flatten(1)
    return scatter(shared, targets, 0, graph.nodes) + bias


def _fold(x: Tensor, groups: int, reduce: str) -> Tensor:
    combine = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax, "min": torch.amin}[reduce]
    return combine(x.unflatten(1, (groups, -1)), 1)


def _elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    return scale * torch.where(x > 0, x, alpha * torch.expm1(input_scale * x))


_ON_GRAPH: dict[str, Callable[..., Tensor]] = {
    "features": lambda graph: graph.features.float(),
    "table": lambda graph, table: table,
    "constant": lambda graph, row: row.expand(graph.nodes, -1),
    "lookup": lambda graph, table, column: table[graph.features[:, column].long()],
    "propagate": _propagate,
    "attend": _attend,
    "pool": lambda graph, x, reduce: scatter(x, graph.batch, 0, graph.graphs, reduce),
    "spread": lambda graph, x: x[graph.batch],
    "overall_mean": lambda graph, x: x.mean(0).expand_as(x),
}

_ON_ROWS: dict[str, Callable[..., Tensor]] = {
    "linear": lambda x, addend=0, *, weight, bias=None: F.linear(x, weight, bias) + addend,
    "affine": lambda x, scale, shift: x * scale + shift,
    "add": torch.add,
    "subtract": torch.subtract,
    "multiply": torch.multiply,
    "divide": torch.divide,
    "maximum": torch.maximum,
    "minimum": torch.minimum,
    "less": lambda a, b: (a < b).float(),
    "equal": lambda a, b: (a == b).float(),
    "where": lambda condition, a, b: torch.where(condition != 0, a, b),
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "exp": torch.exp,
    "log": torch.log,
    "abs": torch.abs,
    "sign": torch.sign,
    "sin": torch.sin,
    "cos": torch.cos,
    "truncate": torch.trunc,
    "silu": F.silu,
    "mish": F.mish,
    "hardswish": F.hardswish,
    "hardsigmoid": F.hardsigmoid,
    "log_sigmoid": F.logsigmoid,
    "softmax": lambda x: x.softmax(1),
    "log_softmax": lambda x: x.log_softmax(1),
    "leaky_relu": lambda x, slope: F.leaky_relu(x, slope),
    "elu": _elu,
    "gelu": lambda x, tanh=False: F.gelu(x, approximate="tanh" if tanh else "none"),
    "softplus": F.softplus,
    "clamp": torch.clamp,
    "power": lambda x, exponent: x**exponent,
    "layer_norm": lambda x, eps, scale=None, shift=None: F.layer_norm(
        x, x.shape[1:], scale, shift, eps
    ),
    "normalize": F.normalize,
    "concatenate": lambda *parts: torch.cat(parts, 1),
    "slice": lambda x, start, stop: x[:, start:stop],
    "take": lambda x, columns: x[:, columns.long()],
    "fold": _fold,
}


def run_step(graph: Graph, op: str, inputs: list[Tensor], options: dict[str, Any]) -> Tensor:
    given = {
        name: value.to(graph.weights) if isinstance(value, Tensor) else value
        for name, value in options.items()
        if value is not None
    }
    relu = given.pop("relu", False)
    y = (
        _ON_GRAPH[op](graph, *inputs, **given)
        if op in _ON_GRAPH
        else _ON_ROWS[op](*inputs, **given)
    )
    return y.relu() if relu else y


def run(graph: Graph, steps: list[dict[str, Any]], weights: dict[str, Tensor]) -> Tensor:
    """The output of a serialized model."""
    results: list[Tensor] = []
    for step in steps:
        options = {
            name: weights.get(value, value)
            for name, value in step.items()
            if name not in ("op", "source", "inputs")
        }
        inputs = [results[number] for number in step.get("inputs", [])]
        results.append(run_step(graph, step["op"], inputs, options))
    return results[-1]
