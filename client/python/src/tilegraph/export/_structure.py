"""PyG's functions of the edges and the batch vector. Each takes the tracer first."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch_geometric import utils

from tilegraph.export._tracer import Refusal, Role, Tracer


def pool(
    t: Tracer, src: Tensor, index: Tensor, dim: int = 0, dim_size: Any = None, reduce: str = "sum"
) -> Tensor:
    """PyG's scatter, which all its poolings call."""
    if not t.is_batch(index) or dim % src.dim() or t.step(src).per_graph:
        raise Refusal("scatter, other than of the nodes by the batch vector")
    reduce = {"add": "sum", "amax": "max", "amin": "min"}.get(reduce, reduce)
    if reduce not in ("sum", "mean", "max", "min"):
        raise Refusal(f"pooling with reduce={reduce!r}")
    return t.emit("pool", src, reduce=reduce).view(-1, *src.shape[1:])


def _degree(t: Tracer, index: Tensor, num_nodes: Any = None, dtype: Any = None) -> Tensor:
    ones = torch.ones(t.graph.nodes, device=index.device)
    if t.is_batch(index):
        counts = pool(t, ones, index)
    elif t.value(index) in (Role.SOURCES, Role.TARGETS):
        counts = t.emit("propagate", ones, reduce="sum", reverse=t.value(index) is Role.SOURCES)
    else:
        raise Refusal("degree, other than of a row of edge_index or of the batch vector")
    return counts.view(-1).to(dtype or counts.dtype)


def _with_loops(
    change: Callable[..., Any],
    t: Tracer,
    edge_index: Tensor,
    edge_attr: Any = None,
    *args: Any,
    **kwargs: Any,
) -> Any:
    role = t.value(edge_index)
    if role not in (Role.EDGES, Role.LOOPED, Role.OTHER_LOOPS) or edge_attr is not None:
        raise Refusal(f"{change.__name__}, other than of the example's edge_index without weights")
    with t.paused():
        edges, _ = change(edge_index, None, *args, **kwargs)
    added = change.__name__ == "add_self_loops" and role is Role.EDGES
    t.values[edges] = Role.LOOPED if added else Role.OTHER_LOOPS
    return edges, None


FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    utils.scatter: pool,
    utils.degree: _degree,
    **{
        change: functools.partial(_with_loops, change)
        for change in (
            utils.add_self_loops,
            utils.add_remaining_self_loops,
            utils.remove_self_loops,
        )
    },
}
