"""The steps that torch's functions become. A handler's parameters are the options it supports."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from tilegraph.export._steps import Step, concatenate, frozen
from tilegraph.export._tracer import Handler, Refusal, Role, RowRange, Stack, Tracer, Value

# By the name of the function or method, without underscores at its ends.
HANDLERS: dict[str, Handler] = {}
H = TypeVar("H", bound=Handler)


def _handles(names: str) -> Callable[[H], H]:
    def register(handler: H) -> H:
        HANDLERS.update(dict.fromkeys(names.split(), handler))
        return handler

    return register


def _constant(t: Tracer, name: str, *operands: Any) -> None:
    if any(t.value(operand) is not None for operand in operands):
        raise Refusal(f"{name} with a weight or an option that depends on the graph")


def _along_rows(t: Tracer, x: Tensor, dim: int) -> bool:
    return dim % x.dim() == 0 and len(x) == t.rows(t.step(x))


def _whole_row(t: Tracer, name: str, x: Tensor, dim: int = -1) -> Step:
    """The step of `x`, whose dimension `dim` must hold all the values of a row."""
    step = t.step(x)
    if x.shape[dim] != step.width or _along_rows(t, x, dim):
        raise Refusal(f"{name} along dimension {dim} of {list(x.shape)}, which is not a whole row")
    return step


def _aligned(steps: Sequence[Step]) -> list[Step]:
    """Where the one row of a graph is broadcast over its nodes, says so."""
    if all(step.per_graph for step in steps):
        return list(steps)
    return [step.then("spread") if step.per_graph else step for step in steps]


# What changes no value, and what reads none.


@_handles(
    "view reshape flatten unflatten squeeze unsqueeze view_as reshape_as contiguous clone detach "
    "data cpu cuda float double requires_grad"
)
def _same(t: Tracer, x: Tensor, *_: Any, **__: Any) -> Value | None:
    return t.value(x)


@_handles("to type type_as")
def _cast(t: Tracer, x: Tensor, *args: Any, **kwargs: Any) -> Value | None:
    target = x.dtype
    for arg in (*args, *kwargs.values()):
        if isinstance(arg, torch.dtype) or hasattr(arg, "dtype"):
            target = getattr(arg, "dtype", arg)
    if t.value(x) is None or target in (x.dtype, torch.float32, torch.float64):
        return t.value(x)
    if target in (torch.int32, torch.int64):
        return _to_integer(t, x)
    raise Refusal(f"a conversion to {target}")


@_handles("long int")
def _to_integer(t: Tracer, x: Tensor) -> Value | None:
    return t.step(x).then("truncate") if x.is_floating_point() else t.value(x)


@_handles("new_zeros new_ones new_full new_empty new_tensor zeros_like ones_like full_like")
def _fresh(t: Tracer, like: Tensor, *args: Any, **_: Any) -> None:
    _constant(t, "a new tensor", *args)


@_handles("dropout dropout1d alpha_dropout feature_alpha_dropout")
def _dropout(
    t: Tracer,
    x: Tensor,
    p: float,
    training: bool = False,
    inplace: bool = False,
    train: bool = False,
) -> Value | None:
    if (training or train) and p > 0:
        raise Refusal("dropout that stays on in eval mode; pass it training=self.training")
    return t.value(x)


# Activations.


def _activation(names: str, op: str, options: Callable[..., dict[str, Any]] = dict) -> None:
    def handler(t: Tracer, x: Tensor, *args: Any, inplace: bool = False, **kwargs: Any) -> Step:
        _constant(t, op, *args, *kwargs.values())
        return t.step(x).then(op, **options(*args, **kwargs))

    _handles(names)(handler)


def _bounds(min: float | None = None, max: float | None = None) -> dict[str, Any]:
    bounds = {"min": min, "max": max}
    if any(isinstance(bound, Tensor) and bound.numel() > 1 for bound in bounds.values()):
        raise Refusal("clamp with a bound for each column")
    return {k: float(v) for k, v in bounds.items() if v is not None and math.isfinite(v)}


_PLAIN = "relu sigmoid tanh exp log abs silu mish hardswish hardsigmoid log_sigmoid"
for _name in _PLAIN.split():
    _activation(_name, _name)
_activation("leaky_relu", "leaky_relu", lambda negative_slope=0.01: {"slope": negative_slope})
_activation("elu", "elu", lambda alpha=1.0: {"alpha": alpha})
_activation("celu", "elu", lambda alpha=1.0: {"alpha": alpha, "input_scale": 1 / alpha})
_activation("selu", "elu", lambda: {"alpha": 1.6732632423543772, "scale": 1.0507009873554805})
_activation("gelu", "gelu", lambda approximate="none": {"tanh": approximate == "tanh"})
_activation(
    "softplus", "softplus", lambda beta=1, threshold=20: {"beta": beta, "threshold": threshold}
)
_activation("clamp clip clamp_min", "clamp", _bounds)
_activation("clamp_max", "clamp", lambda max: _bounds(max=max))
_activation("hardtanh", "clamp", lambda min_val=-1, max_val=1: _bounds(min_val, max_val))
_activation("relu6", "clamp", lambda: _bounds(0, 6))
_activation("sqrt", "power", lambda: {"exponent": 0.5})
_activation("rsqrt", "power", lambda: {"exponent": -0.5})
_activation("square", "power", lambda: {"exponent": 2})
_activation("reciprocal", "power", lambda: {"exponent": -1})
HANDLERS["neg"] = lambda t, x: t.step(x).affine(-1)
HANDLERS["log1p"] = lambda t, x: t.step(x).affine(shift=1).then("log")


@_handles("pow")
def _power(t: Tracer, x: Tensor, exponent: float) -> Step:
    _constant(t, "pow", exponent)
    if isinstance(exponent, Tensor) and exponent.numel() != 1:
        raise Refusal("pow with more than one exponent")
    return t.step(x).then("power", exponent=float(exponent))


@_handles("prelu")
def _prelu(t: Tracer, x: Tensor, weight: Tensor) -> Step:
    _constant(t, "prelu", weight)
    if weight.numel() == 1:
        return t.step(x).then("leaky_relu", slope=float(weight))
    step = _whole_row(t, "prelu", x, 1)
    return step.then("relu").then("add", step.then("clamp", max=0.0).affine(weight))


def _softmax(
    op: str, t: Tracer, x: Tensor, dim: int | None = None, dtype: Any = None, _stacklevel: int = 0
) -> Step:
    if dtype not in (None, torch.float32, torch.float64):
        raise Refusal(f"{op} in {dtype}")
    return _whole_row(t, op, x, -1 if dim is None else dim).then(op)


for _name in ("softmax", "log_softmax"):
    HANDLERS[_name] = functools.partial(_softmax, _name)


# Arithmetic.


def _as_row(t: Tracer, constant: Any, x: Tensor) -> Tensor | None:
    """What `constant` is broadcast to in each row of `x`, or None if that differs between rows."""
    constant, rows = frozen(constant), t.rows(t.step(x))
    by_row = constant.expand(torch.broadcast_shapes(constant.shape, x.shape))
    if rows == 1:
        return by_row.flatten()
    same = by_row.stride(0) == 0 or (by_row == by_row[0]).all()
    return by_row[0].flatten() if same else None


def _arithmetic(op: str, t: Tracer, a: Any, b: Any, *, alpha: float = 1) -> Step | Stack:
    a_varies, b_varies = t.value(a) is not None, t.value(b) is not None
    x, other = (a, b) if a_varies else (b, a)
    if op == "multiply" and isinstance(stack := t.value(x), Stack) and a_varies != b_varies:
        factors = frozen(other).expand(x.shape).movedim(stack.dim, 0)
        if not any(factors.stride()[1:]):  # one factor for each part
            parts = zip(stack.parts, factors, strict=True)
            return Stack([part.affine(factor.flatten()[0]) for part, factor in parts], stack.dim)
    row = None if a_varies and b_varies else _as_row(t, other, x)
    if row is None:
        first, second = _aligned([t.step(a), t.step(b)])
        if first.width != second.width and min(first.width, second.width) != 1:
            raise Refusal(f"{op} of the shapes {list(a.shape)} and {list(b.shape)}")
        return first.then(op, second if alpha == 1 else second.affine(alpha))

    step = t.step(x)
    if step.width == 1 and len(row) > 1:
        step = step.linear(torch.ones(len(row), 1))
    if len(row) != step.width:
        raise Refusal(f"{op} that broadcasts {list(x.shape)} to {len(row)} values per row")
    if op in ("add", "subtract"):
        factor = alpha if op == "add" else -alpha
        return step.affine(1, factor * row) if a_varies else step.affine(factor, row)
    if op == "multiply":
        return step.affine(row)
    if op == "divide":
        return step.affine(1 / row) if a_varies else step.then("power", exponent=-1).affine(row)
    bound: dict[str, Any] = {"min" if op == "maximum" else "max": 0.0}
    return step.affine(shift=-row).then("clamp", **bound).affine(shift=row)


def _reflected(op: str, t: Tracer, a: Any, b: Any) -> Value:
    return _arithmetic(op, t, b, a)


for _op, _names, _reflected_names in [
    ("add", "add iadd", "radd"),
    ("subtract", "sub subtract isub", "rsub"),
    ("multiply", "mul multiply imul", "rmul"),
    ("divide", "div divide truediv true_divide idiv itruediv", "rdiv rtruediv"),
    ("maximum", "maximum", ""),
    ("minimum", "minimum", ""),
]:
    _handles(_names)(functools.partial(_arithmetic, _op))
    _handles(_reflected_names)(functools.partial(_reflected, _op))


# Linear maps, embeddings and norms.


@_handles("linear")
def _linear(t: Tracer, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Step:
    _constant(t, "a matrix product", weight, bias)
    return _whole_row(t, "a matrix product", x).linear(weight.reshape(-1, x.shape[-1]), bias)


@_handles("matmul mm")
def _matmul(t: Tracer, x: Tensor, other: Tensor) -> Step:
    _constant(t, "a matrix product", other)
    return _linear(t, x, other.t())


@_handles("addmm")
def _addmm(t: Tracer, bias: Tensor, x: Tensor, other: Tensor) -> Step:
    _constant(t, "addmm", bias, other)
    if bias.dim() > 1:
        raise Refusal("addmm with more than a bias to add")
    return _whole_row(t, "addmm", x).linear(other.t()).affine(shift=bias)


def _lookup(t: Tracer, ids: Tensor, table: Tensor) -> Step:
    _constant(t, "an embedding", table)
    step, start = t.step(ids), 0
    width, table = step.width, table.detach().reshape(len(table), -1).float().clone()
    while step.op in ("slice", "truncate"):
        step, start = step.inputs[0], start + step.options.get("start", 0)
    if step.op != "features":
        raise Refusal("an embedding of anything but columns of x or the numbers of the nodes")
    return concatenate(
        [
            Step("lookup", [], {"table": table, "column": column}, table.shape[1])
            for column in range(start, start + width)
        ]
    )


@_handles("embedding")
def _embedding(
    t: Tracer, ids: Tensor, weight: Tensor, max_norm: float | None, norm_type: float, **_: Any
) -> Step:
    """The other options only affect training."""
    return _lookup(t, ids, weight if max_norm is None else weight.renorm(norm_type, 0, max_norm))


@_handles("one_hot")
def _one_hot(t: Tracer, ids: Tensor, num_classes: int = -1) -> Step:
    if num_classes < 0:
        raise Refusal("one_hot without num_classes")
    return _lookup(t, ids, torch.eye(num_classes))


@_handles("batch_norm")
def _batch_norm(
    t: Tracer,
    x: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Step:
    _constant(t, "batch_norm", running_mean, running_var, weight, bias)
    step = _whole_row(t, "batch_norm", x, 1)
    if training:
        centered = step.then("subtract", step.then("overall_mean"))
        variance = centered.then("power", exponent=2).then("overall_mean")
        step = centered.then("divide", variance.affine(shift=eps).then("power", exponent=0.5))
    else:
        scale = (frozen(running_var) + eps).rsqrt()
        step = step.affine(scale, -frozen(running_mean) * scale)
    return step.affine(1.0 if weight is None else weight, 0.0 if bias is None else bias)


@_handles("layer_norm")
def _layer_norm(
    t: Tracer, x: Tensor, shape: Any, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Step:
    _constant(t, "layer_norm", weight, bias)
    if math.prod(shape) != t.step(x).width:
        raise Refusal(f"layer_norm over {list(shape)}, which is not a whole row")
    scale, shift = (None if part is None else frozen(part).flatten() for part in (weight, bias))
    return t.step(x).then("layer_norm", scale=scale, shift=shift, eps=eps)


@_handles("normalize")
def _normalize(t: Tracer, x: Tensor, p: float, dim: int, eps: float) -> Step:
    if not math.isfinite(p):
        raise Refusal(f"normalize with p={p}")
    return _whole_row(t, "normalize", x, dim).then("normalize", p=p, eps=eps)


@_handles("norm")
def _norm(
    t: Tracer, x: Tensor, p: Any = 2, dim: Any = None, keepdim: bool = False, dtype: None = None
) -> Step:
    p = 2 if p == "fro" else p
    if not isinstance(dim, int) or isinstance(p, str) or not 0 < p < math.inf:
        raise Refusal(f"norm with p={p} and dim={dim}")
    step = _whole_row(t, "norm", x, dim)
    powers = step.then("abs").then("power", exponent=p)
    return powers.then("fold", width=1, groups=step.width, reduce="sum").then(
        "power", exponent=1 / p
    )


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
    if _along_rows(t, x, dim):
        if step.per_graph:
            raise Refusal(f"{how} over the graphs of a batch")
        return step.then("pool", reduce=how)
    if math.prod(x.shape[:dim]) != t.rows(step):
        raise Refusal(f"{how} along dimension {dim} of {list(x.shape)}")
    return step.then("fold", width=step.width // x.shape[dim], groups=x.shape[dim], reduce=how)


def _extreme(how: str, t: Tracer, x: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
    if isinstance(dim, Tensor):
        return _arithmetic(f"{how}imum", t, x, dim)
    values = _reduce(how, t, x, dim)
    return values and (values, Refusal(f"the indices that {how} returns"))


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


@_handles("cat concat concatenate")
def _cat(t: Tracer, tensors: Sequence[Tensor], dim: int = 0) -> Step:
    if dim == 0 and (whole := _join_rows(t, tensors)):
        return whole
    return concatenate(_aligned([_whole_row(t, "cat", tensor, dim) for tensor in tensors]))


HANDLERS["hstack"] = lambda t, tensors: _cat(t, tensors, -1)


@_handles("stack")
def _stack(t: Tracer, tensors: Sequence[Tensor], dim: int = 0) -> Stack:
    return Stack(_aligned([t.step(tensor) for tensor in tensors]), dim % (tensors[0].dim() + 1))


def _cut(t: Tracer, name: str, x: Tensor, dim: int, start: int, stop: int) -> Step | RowRange:
    if (start, stop) == (0, x.shape[dim]):
        return t.step(x)
    if _along_rows(t, x, dim):
        return RowRange(t.step(x), start, stop)
    if start >= stop:
        raise Refusal(f"{name} that leaves no columns")
    return _whole_row(t, name, x, dim).columns(start, stop)


def _split(name: str, t: Tracer, x: Tensor, sizes: Any, dim: int = 0) -> list[Value]:
    lengths = [part.shape[dim] for part in getattr(x, name)(sizes, dim)]
    bounds = itertools.pairwise(itertools.accumulate(lengths, initial=0))
    return [_cut(t, name, x, dim, start, stop) for start, stop in bounds]


for _name in ("split", "chunk"):
    HANDLERS[_name] = functools.partial(_split, _name)


@_handles("index_select")
def _index_select(t: Tracer, x: Tensor, dim: int, index: Tensor) -> Value | None:
    return _getitem(t, x, (slice(None),) * (dim % x.dim()) + (index,))


@_handles("getitem")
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
        return _lookup(t, part, x)
    step = t.step(x)
    if step.per_graph and dim == 0 and t.is_batch(part):
        return step.then("spread")
    if isinstance(part, slice) and part.step in (None, 1):
        return _cut(t, "a slice", x, dim, *part.indices(x.shape[dim])[:2])
    if t.value(part) is None:
        picked = torch.arange(x.shape[dim], device=x.device)[part].flatten().tolist()
        if picked == list(range(x.shape[dim])):
            return step
        if picked and not _along_rows(t, x, dim):
            row = _whole_row(t, "indexing", x, dim)
            return concatenate([row.columns(column, column + 1) for column in picked])
    raise Refusal("a selection of rows; export what has a row per node, and ask for nodes or links")
