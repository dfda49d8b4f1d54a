"""The steps that torch's reductions, joins and cuts become. Importing this adds their handlers."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tilegraph.export._functions import (
    HANDLERS,
    aligned,
    along_rows,
    arithmetic,
    handles,
    lookup,
)
from tilegraph.export._steps import Step, concatenate
from tilegraph.export._tracer import Refusal, Role, RowRange, Stack, Tracer, Value

# Reductions.


def _reduce(how: str, t: Tracer, x: Tensor, dim: Any = None, keepdim: bool = False) -> Step | None:
    value = t.value(x)
    if value is Role.BATCH and how == "max":
        return None  # the number of graphs, which only ever sizes a pooling
    if isinstance(dim, Sequence) and len(dim) == 1:
        dim = dim[0]
    if not isinstance(dim, int):
        raise Refusal(f"{how} over more than one dimension")
    if isinstance(value, Stack) and dim % x.dim() == value.dim:
        op = {"max": "maximum", "min": "minimum"}.get(how, "add")
        total = functools.reduce(lambda a, b: a.then(op, b), value.parts)
        return total.affine(1 / len(value.parts)) if how == "mean" else total
    step = t.step(x)
    if along_rows(t, x, dim):
        if step.per_graph:
            raise Refusal(f"{how} over the graphs of a batch")
        return step.then("pool", reduce=how)
    grouped = step.take(t.columns(x).movedim(dim, 0))
    return grouped.then("fold", width=step.width // x.shape[dim], groups=x.shape[dim], reduce=how)


def _extreme(how: str, t: Tracer, x: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
    if isinstance(dim, Tensor):
        return arithmetic(f"{how}imum", t, x, dim)
    values = _reduce(how, t, x, dim)
    return None if values is None else (values, Refusal(f"the indices that {how} returns"))


for _name in ("sum", "mean", "amax", "amin"):
    HANDLERS[_name] = functools.partial(_reduce, _name.removeprefix("a"))
for _name in ("max", "min"):
    HANDLERS[_name] = functools.partial(_extreme, _name)


# Joining and cutting.


def _join_rows(t: Tracer, tensors: Sequence[Tensor]) -> Step | None:
    """The step whose rows `tensors` are, in order, if there is one."""
    ranges = [part for tensor in tensors if isinstance(part := t.value(tensor), RowRange)]
    if len(ranges) < len(tensors) or any(part.step is not ranges[0].step for part in ranges):
        return None
    starts, stops = [part.start for part in ranges], [part.stop for part in ranges]
    return ranges[0].step if [*starts, t.rows(ranges[0].step)] == [0, *stops] else None


@handles("cat concat concatenate")
def _cat(t: Tracer, tensors: Sequence[Tensor], dim: int = 0) -> Step:
    if dim == 0 and (whole := _join_rows(t, tensors)):
        return whole
    if any(along_rows(t, tensor, dim) for tensor in tensors):
        raise Refusal("cat of rows")
    steps = aligned([t.step(tensor) for tensor in tensors])
    starts = itertools.accumulate((step.width for step in steps), initial=0)
    columns = [t.columns(tensor) + start for tensor, start in zip(tensors, starts, strict=False)]
    return concatenate(steps).take(torch.cat(columns, dim))


@handles("stack")
def _stack(t: Tracer, tensors: Sequence[Tensor], dim: int = 0) -> Stack:
    return Stack(aligned([t.step(tensor) for tensor in tensors]), dim % (tensors[0].dim() + 1))


def _cut(t: Tracer, name: str, x: Tensor, dim: int, start: int, stop: int) -> Step | RowRange:
    if (start, stop) == (0, x.shape[dim]):
        return t.step(x)
    if along_rows(t, x, dim):
        return RowRange(t.step(x), start, stop)
    if start >= stop:
        raise Refusal(f"{name} that leaves no columns")
    return t.step(x).take(t.columns(x).narrow(dim, start, stop - start))


def _split(name: str, t: Tracer, x: Tensor, sizes: Any, dim: int = 0) -> list[Value]:
    lengths = [part.shape[dim] for part in getattr(x, name)(sizes, dim)]
    bounds = itertools.pairwise(itertools.accumulate(lengths, initial=0))
    return [_cut(t, name, x, dim, start, stop) for start, stop in bounds]


for _name in ("split", "chunk"):
    HANDLERS[_name] = functools.partial(_split, _name)


@handles("unbind")
def _unbind(t: Tracer, x: Tensor, dim: int = 0) -> list[Value]:
    if t.value(x) is Role.EDGES and dim == 0:
        return [Role.SOURCES, Role.TARGETS]
    if along_rows(t, x, dim):
        raise Refusal("a loop over the rows")
    return [t.step(x).take(columns) for columns in t.columns(x).unbind(dim)]


def _rearrange(name: str, t: Tracer, x: Tensor, *args: Any, **kwargs: Any) -> Step | None:
    """Finds out what a function does with the elements by giving it their numbers."""
    if t.value(x) is None:
        return None
    step = t.step(x)
    moved = getattr(torch.arange(x.numel()).view(x.shape), name)(*args, **kwargs)
    if step.per_graph and t.graphs == 1 and moved.dim() > 1 and len(moved) == t.graph.nodes:
        step, starts = step.then("spread"), torch.zeros(len(moved), 1, dtype=torch.long)
    else:
        starts = torch.arange(t.rows(step))[:, None] * step.width
    if moved.numel() > 0 and len(starts) in (1, len(moved)):
        columns = moved.reshape(len(starts), -1) - starts
        if (columns == columns[0]).all():
            return step.take(columns[0])
    raise Refusal(f"the operation {name}, where it moves values between rows")


_REARRANGEMENTS = "expand expand_as repeat tile repeat_interleave transpose permute flip roll"
for _name in _REARRANGEMENTS.split():
    HANDLERS[_name] = functools.partial(_rearrange, _name)


@handles("index_select")
def _index_select(t: Tracer, x: Tensor, dim: int, index: Tensor) -> Value | None:
    return _getitem(t, x, (slice(None),) * (dim % x.dim()) + (index,))


@handles("getitem")
def _getitem(t: Tracer, x: Tensor, index: Any) -> Value | None:
    parts = [part for part in (index if isinstance(index, tuple) else [index]) if part is not None]
    for position, part in enumerate(parts):
        if part is ...:
            parts[position : position + 1] = [slice(None)] * (x.dim() - len(parts) + 1)
            break
    chosen = [
        (dim, part)
        for dim, part in enumerate(parts)
        if not isinstance(part, slice) or part != slice(None)
    ]
    if not chosen or (t.value(x) is Role.WEIGHTS and [dim for dim, _ in chosen] == [1]):
        return t.value(x)
    if len(chosen) > 1:
        raise Refusal("indexing along several dimensions")
    dim, part = chosen[0]
    if t.value(x) is None and dim == 0:
        return lookup(t, part, x)
    if t.value(x) is Role.EDGES and dim == 0 and isinstance(part, int):
        return (Role.SOURCES, Role.TARGETS)[part]
    step = t.step(x)
    if step.per_graph and dim == 0 and t.is_batch(part):
        return step.then("spread")
    if isinstance(part, slice) and part.step in (None, 1):
        return _cut(t, "a slice", x, dim, *part.indices(x.shape[dim])[:2])
    if t.value(part) is None:
        picked = torch.arange(x.shape[dim], device=x.device)[part].flatten().tolist()
        if picked == list(range(x.shape[dim])):
            return step
        if picked and not along_rows(t, x, dim):
            return step.take(t.columns(x).index_select(dim, torch.tensor(picked)))
    raise Refusal("a selection of rows; export what has a row per node, and ask for nodes or links")
