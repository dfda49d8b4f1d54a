"""PyG's layers, each written in torch functions and the format's operations on graphs.

A layer's function takes the tracer and the layer, and then what the layer's forward takes.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch import Tensor

from tilegraph.export._steps import frozen
from tilegraph.export._structure import pool
from tilegraph.export._tracer import Refusal, Role, Tracer

_REDUCTIONS = {
    pyg.SumAggregation: "sum",
    pyg.MeanAggregation: "mean",
    pyg.MaxAggregation: "max",
    pyg.MinAggregation: "min",
}


def _option(layer: Any, option: str) -> Refusal:
    return Refusal(f"{type(layer).__name__} with {option}")


def _ends(t: Tracer, layer: Any, x: Any, size: Any = None) -> tuple[Tensor, Tensor | None]:
    """The features of the sources and of the targets."""
    source, target = (x, x) if isinstance(x, Tensor) else x
    for end in (source, target):
        if end is not None and (t.step(end).per_graph or end.dim() != 2):
            raise _option(layer, f"an input of shape {list(end.shape)}, not [nodes, channels]")
    if size is not None and any(side not in (None, t.graph.nodes) for side in size):
        raise _option(layer, f"size={size}")
    return source, target


def _reverse(t: Tracer, layer: Any, edge_index: Any, any_loops: bool) -> bool:
    """Checks that the layer runs on the graph's own edges. True if it goes against them."""
    role = t.value(edge_index)
    if role is Role.LOOPED or role is Role.OTHER_LOOPS:
        if not any_loops:
            raise _option(layer, role.value)
    elif role is not Role.EDGES:
        raise _option(layer, "edges other than the example's edge_index")
    return bool(layer.flow == "target_to_source")


def _weighted(t: Tracer, layer: Any, weights: Tensor | None) -> bool:
    if weights is None or (t.value(weights) is None and (weights == 1).all()):
        return False
    if t.value(weights) is not Role.WEIGHTS:
        raise _option(layer, "edge weights other than the example's")
    return True


def _require_sum(layer: Any) -> None:
    if type(layer.aggr_module) is not pyg.SumAggregation:
        raise _option(layer, f"aggr={layer.aggr!r}")


def _propagate(
    t: Tracer,
    layer: Any,
    x: Tensor,
    edge_index: Any,
    weights: Tensor | None = None,
    normalization: str | None = None,
    **options: Any,
) -> Tensor:
    if normalization:
        _require_sum(layer)
    looped = normalization is None and t.value(edge_index) is Role.LOOPED
    reverse = _reverse(t, layer, edge_index, any_loops=looped or normalization == "gcn")
    options |= {"reverse": reverse, "weighted": _weighted(t, layer, weights)}
    x, _ = _ends(t, layer, x)

    def aggregate(how: Any) -> Tensor:
        if type(how) is pyg.MultiAggregation and how.mode == "cat":
            return torch.cat([aggregate(part) for part in how.aggrs], -1)
        if type(how) not in _REDUCTIONS:
            raise _option(layer, f"aggr={how!r}")
        reduce = _REDUCTIONS[type(how)]
        if not looped:
            return t.emit("propagate", x, reduce=reduce, normalization=normalization, **options)
        if reduce not in ("sum", "mean") or (reduce == "mean" and "diagonal" in options):
            raise _option(layer, f"aggr={reduce!r} and {Role.LOOPED.value}")
        summed = options | {"reduce": "sum", "diagonal": options.get("diagonal", 0) + 1}
        total = t.emit("propagate", x, **summed)
        if reduce == "sum":
            return total
        return total / t.emit("propagate", x.new_ones(len(x), 1), **summed)

    return aggregate(layer.aggr_module)


def _gcn_normalization(layer: Any) -> str:
    return "gcn" if layer.add_self_loops else "symmetric"


def _biased(layer: Any, x: Tensor) -> Tensor:
    return x if layer.bias is None else x + layer.bias


def _gcn(t: Tracer, layer: Any, x: Tensor, edge_index: Any, edge_weight: Any = None) -> Tensor:
    normalization = _gcn_normalization(layer) if layer.normalize else None
    # PyG adds the loops before it makes up missing weights, so only a weighted layer is improved.
    if normalization == "gcn" and layer.improved and edge_weight is not None:
        normalization = "gcn_improved"
    if type(layer.aggr_module) not in (pyg.SumAggregation, pyg.MeanAggregation):
        return _biased(
            layer, _propagate(t, layer, layer.lin(x), edge_index, edge_weight, normalization)
        )
    # In this order the optimizer can choose the side of the linear map to aggregate on.
    return _biased(
        layer, layer.lin(_propagate(t, layer, x, edge_index, edge_weight, normalization))
    )


def _sage(t: Tracer, layer: Any, x: Any, edge_index: Any, size: Any = None) -> Tensor:
    source, target = _ends(t, layer, x, size)
    if layer.project:
        source = layer.lin(source).relu()
    out = layer.lin_l(_propagate(t, layer, source, edge_index))
    if layer.root_weight and target is not None:
        out = out + layer.lin_r(target)
    return F.normalize(out, dim=-1) if layer.normalize else out


def _gin(t: Tracer, layer: Any, x: Any, edge_index: Any, size: Any = None) -> Tensor:
    source, target = _ends(t, layer, x, size)
    own = 1 + float(layer.eps)
    if target is source:
        return layer.nn(_propagate(t, layer, source, edge_index, diagonal=own))
    out = _propagate(t, layer, source, edge_index)
    return layer.nn(out if target is None else out + own * target)


def _graph_conv(
    t: Tracer, layer: Any, x: Any, edge_index: Any, edge_weight: Any = None, size: Any = None
) -> Tensor:
    source, target = _ends(t, layer, x, size)
    out = layer.lin_rel(_propagate(t, layer, source, edge_index, edge_weight))
    return out if target is None else out + layer.lin_root(target)


def _sg(t: Tracer, layer: Any, x: Tensor, edge_index: Any, edge_weight: Any = None) -> Tensor:
    for _ in range(layer.K):
        x = _propagate(t, layer, x, edge_index, edge_weight, _gcn_normalization(layer))
    return layer.lin(x)


def _appnp(t: Tracer, layer: Any, x: Tensor, edge_index: Any, edge_weight: Any = None) -> Tensor:
    normalization = _gcn_normalization(layer) if layer.normalize else None
    teleport = layer.alpha * x
    for _ in range(layer.K):
        x = _propagate(t, layer, x, edge_index, edge_weight, normalization)
        x = x * (1 - layer.alpha) + teleport
    return x


def _lg(t: Tracer, layer: Any, x: Tensor, edge_index: Any, edge_weight: Any = None) -> Tensor:
    return _propagate(
        t, layer, x, edge_index, edge_weight, "symmetric" if layer.normalize else None
    )


def _cheb(
    t: Tracer,
    layer: Any,
    x: Tensor,
    edge_index: Any,
    edge_weight: Any = None,
    batch: Any = None,
    lambda_max: Any = None,
) -> Tensor:
    kinds = {None: "laplacian", "sym": "symmetric_laplacian", "rw": "random_walk_laplacian"}
    options: dict[str, Any] = {"diagonal": -1.0}
    if lambda_max is None:
        # PyG takes twice the Laplacian's largest entry, which is 1 if no weight can be negative.
        options["unit_peak"] = layer.normalization is None or _weighted(t, layer, edge_weight)
    elif t.value(lambda_max) is None and frozen(lambda_max).numel() == 1:
        options["scale"] = 2 / float(lambda_max)
    else:
        raise _option(layer, "a lambda_max for each graph of a batch")

    terms = [x]
    for order in range(1, len(layer.lins)):
        term = _propagate(
            t, layer, terms[-1], edge_index, edge_weight, kinds[layer.normalization], **options
        )
        terms.append(term if order == 1 else 2 * term - terms[-2])
    first, *others = (linear(term) for linear, term in zip(layer.lins, terms, strict=True))
    return sum(others, _biased(layer, first))


def _attend(t: Tracer, layer: Any, edge_index: Any, *inputs: Tensor, **options: Any) -> Tensor:
    _require_sum(layer)
    heads = getattr(layer, "heads", 1)
    reverse = _reverse(t, layer, edge_index, any_loops=options.get("self_loops", False))
    out = t.emit("attend", *inputs, heads=heads, reverse=reverse, **options)
    return out if heads == 1 or layer.concat else out.unflatten(1, (heads, -1)).mean(1)


def _edge_vector(t: Tracer, layer: Any, edge_attr: Any) -> Tensor | None:
    """What the layer makes of an edge of weight 1."""
    if edge_attr is None or layer.lin_edge is None:
        return None
    if layer.lin_edge.weight.shape[1] != 1:
        raise _option(layer, f"edge_dim={layer.edge_dim}: a served edge has one weight")
    if not _weighted(t, layer, edge_attr):
        raise _option(layer, "an edge_attr other than the example's")
    return frozen(layer.lin_edge.weight).flatten()


def _gat_family(
    t: Tracer, layer: Any, edge_index: Any, target: Any, *inputs: Tensor, **options: Any
) -> Tensor:
    if options["edge_vector"] is not None and layer.add_self_loops:
        fill = 1.0 if layer.fill_value is None else layer.fill_value
        if not isinstance(fill, str):
            options["loop_weight"] = float(fill)
        elif fill in ("mean", "sum", "add"):
            options["loop_fill"] = "mean" if fill == "mean" else "sum"
        else:
            raise _option(layer, f"fill_value={fill!r}")
    options |= {"slope": layer.negative_slope, "self_loops": bool(layer.add_self_loops)}
    out = _biased(layer, _attend(t, layer, edge_index, *inputs, **options))
    return out if layer.res is None or target is None else out + layer.res(target)


def _gat(
    t: Tracer, layer: Any, x: Any, edge_index: Any, edge_attr: Any = None, size: Any = None
) -> Tensor:
    source, target = _ends(t, layer, x, size)
    key = (layer.lin or layer.lin_src)(source)
    shared = target is None or (target is source and layer.lin is not None)
    query = key if shared else (layer.lin or layer.lin_dst)(target)
    edge = _edge_vector(t, layer, edge_attr)
    options = {
        "key_vector": frozen(layer.att_src).flatten(),
        "query_vector": None if target is None else frozen(layer.att_dst).flatten(),
        "edge_vector": None if edge is None else edge * frozen(layer.att_edge).flatten(),
    }
    return _gat_family(t, layer, edge_index, target, query, key, score="additive", **options)


def _gatv2(t: Tracer, layer: Any, x: Any, edge_index: Any, edge_attr: Any = None) -> Tensor:
    source, target = _ends(t, layer, x)
    key = layer.lin_l(source)
    query = key if layer.share_weights and target is source else layer.lin_r(target)
    options = {
        "key_vector": frozen(layer.att).flatten(),
        "edge_vector": _edge_vector(t, layer, edge_attr),
    }
    return _gat_family(t, layer, edge_index, target, query, key, score="dynamic", **options)


def _transformer(t: Tracer, layer: Any, x: Any, edge_index: Any, edge_attr: Any = None) -> Tensor:
    if edge_attr is not None and layer.lin_edge is None:
        raise _option(layer, "edge_attr but no edge_dim")
    source, target = _ends(t, layer, x)
    inputs = layer.lin_query(target), layer.lin_key(source), layer.lin_value(source)
    scale, edge = 1 / math.sqrt(layer.out_channels), _edge_vector(t, layer, edge_attr)
    out = _attend(t, layer, edge_index, *inputs, score="dot", scale=scale, edge_vector=edge)
    if not layer.root_weight:
        return out
    skip = layer.lin_skip(target)
    if layer.lin_beta is None:
        return out + skip
    beta = layer.lin_beta(torch.cat([out, skip, out - skip], -1)).sigmoid()
    return beta * skip + (1 - beta) * out


def _agnn(t: Tracer, layer: Any, x: Tensor, edge_index: Any) -> Tensor:
    unit = F.normalize(_ends(t, layer, x)[0], dim=-1)
    options = {"scale": float(layer.beta), "self_loops": bool(layer.add_self_loops)}
    return _attend(t, layer, edge_index, unit, unit, x, score="dot", **options)


def _layer_norm(t: Tracer, layer: Any, x: Tensor, batch: Any = None, batch_size: Any = None) -> Any:
    if layer.mode == "node":
        return F.layer_norm(x, (layer.in_channels,), layer.weight, layer.bias, layer.eps)

    def mean(values: Tensor) -> Tensor:
        of_rows = values.mean(-1, keepdim=True)
        if batch is None:
            return t.emit("overall_mean", of_rows)
        return t.emit("spread", pool(t, of_rows, batch, reduce="mean"))

    x = x - mean(x)
    variance = mean(x * x)
    x = x / (variance.sqrt() + layer.eps if batch is None else (variance + layer.eps).sqrt())
    return x if layer.weight is None else x * layer.weight + layer.bias


def _lstm(lstm: Any, inputs: list[Tensor], suffix: str) -> list[Tensor]:
    def gates_of(x: Tensor, kind: str) -> Tensor:
        weight, bias = (getattr(lstm, f"{part}_{kind}_l0{suffix}") for part in ("weight", "bias"))
        return F.linear(x, weight, bias)

    hidden = cell = inputs[0].new_zeros(len(inputs[0]), lstm.hidden_size)
    states = []
    for x in inputs:
        admit, keep, fresh, show = (gates_of(x, "ih") + gates_of(hidden, "hh")).chunk(4, 1)
        cell = keep.sigmoid() * cell + admit.sigmoid() * fresh.tanh()
        hidden = show.sigmoid() * cell.tanh()
        states.append(hidden)
    return states


def _jumping_knowledge(t: Tracer, layer: Any, xs: list[Tensor]) -> Tensor:
    if layer.mode != "lstm":
        return torch.cat(xs, -1) if layer.mode == "cat" else torch.stack(xs).amax(0)
    both_ways = _lstm(layer.lstm, xs, ""), _lstm(layer.lstm, xs[::-1], "_reverse")[::-1]
    scores = [layer.att(torch.cat(states, 1)) for states in zip(*both_ways, strict=True)]
    shares = torch.cat(scores, 1).softmax(1).split(1, 1)
    return torch.stack([x * share for x, share in zip(xs, shares, strict=True)]).sum(0)


def _multi_pool(t: Tracer, layer: Any, x: Tensor, index: Tensor, **options: Any) -> Tensor:
    """Without the fused form, which does not go through scatter."""
    return layer.combine([part(x, index, **options) for part in layer.aggrs])


LAYERS: dict[type, Callable[..., Tensor]] = {
    pyg.GCNConv: _gcn,
    pyg.SAGEConv: _sage,
    pyg.GINConv: _gin,
    pyg.GraphConv: _graph_conv,
    pyg.GATConv: _gat,
    pyg.GATv2Conv: _gatv2,
    pyg.TransformerConv: _transformer,
    pyg.AGNNConv: _agnn,
    pyg.SGConv: _sg,
    pyg.APPNP: _appnp,
    pyg.ChebConv: _cheb,
    pyg.LGConv: _lg,
    pyg.MultiAggregation: _multi_pool,
    pyg.LayerNorm: _layer_norm,
    pyg.JumpingKnowledge: _jumping_knowledge,
}
