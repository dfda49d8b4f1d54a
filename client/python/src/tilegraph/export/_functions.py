"""The steps that torch's functions become. A handler's parameters are the options it supports."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from tilegraph.export._steps import Step, concatenate, frozen
from tilegraph.export._tracer import Handler, Refusal, Stack, Tracer, Value, tensors_in

# By the name of the function or method, without underscores at its ends.
HANDLERS: dict[str, Handler] = {}
H = TypeVar("H", bound=Handler)

_MOST_LINES = 64  # that a function is applied to within one row, each in steps of its own


def handles(names: str) -> Callable[[H], H]:
    def register(handler: H) -> H:
        HANDLERS.update(dict.fromkeys(names.split(), handler))
        return handler

    return register


def _constant(t: Tracer, name: str, *operands: Any) -> None:
    if any(t.value(operand) is not None for operand in operands):
        raise Refusal(f"{name} with a weight or an option that depends on the graph")


def along_rows(t: Tracer, x: Tensor, dim: int) -> bool:
    return dim % x.dim() == 0 and len(x) == t.rows(t.step(x))


def whole_row(t: Tracer, name: str, x: Tensor, dim: int = -1) -> Step:
    """The step of `x`, whose dimension `dim` must hold all the values of a row."""
    step = t.step(x)
    if x.shape[dim] != step.width or along_rows(t, x, dim):
        raise Refusal(f"{name} along dimension {dim} of {list(x.shape)}, which is not a whole row")
    return step


def along(t: Tracer, name: str, x: Tensor, dim: int, function: Callable[[Step], Step]) -> Step:
    """Applies a function of whole rows along `dim`: to each head, say."""
    step, lines = t.step(x), t.columns(x).movedim(dim, -1)
    if along_rows(t, x, dim) or step.width > _MOST_LINES * x.shape[dim]:
        raise Refusal(f"{name} along dimension {dim} of {list(x.shape)}")
    joined = concatenate([function(step.take(line)) for line in lines.reshape(-1, x.shape[dim])])
    return joined.take(torch.arange(joined.width).view(*lines.shape[:-1], -1).movedim(-1, dim))


def aligned(steps: Sequence[Step]) -> list[Step]:
    """Where the one row of a graph is broadcast over its nodes, says so."""
    if all(step.per_graph for step in steps):
        return list(steps)
    return [step.then("spread") if step.per_graph else step for step in steps]


def _constant_per_graph(like: Step, row: Tensor) -> Step:
    """The step `constant` has a row per node, so this is 0 × (a column that is never NaN) + row."""
    column = like.columns(0, 1)
    never_nan = column.then("equal", column)
    return never_nan.take(torch.zeros(row.numel(), dtype=torch.long)).affine(0, row)


def elementwise(op: str, t: Tracer, *operands: Any) -> Step:
    """One step of tensors and numbers, with torch's broadcasting."""
    like = next(operand for operand in operands if t.value(operand) is not None)
    pairs = []
    for operand in operands:
        row = None if t.value(operand) is not None else _as_row(t, operand, like)
        if row is None:
            pairs.append((t.step(operand), t.columns(operand)))
            continue
        step = Step("constant", [], {"row": row.flatten()}, row.numel())
        if t.step(like).per_graph:
            step = _constant_per_graph(t.step(like), row)
        pairs.append((step, torch.arange(row.numel()).view(row.shape)))
    shape = torch.broadcast_shapes(*(columns.shape for _, columns in pairs))
    first, *others = aligned(
        [step if step.width == 1 else step.take(columns.expand(shape)) for step, columns in pairs]
    )
    return first.then(op, *others)


# What changes no value, and what reads none.


@handles(
    "view reshape flatten unflatten squeeze unsqueeze view_as reshape_as contiguous clone detach "
    "data cpu cuda float double requires_grad"
)
def _same(t: Tracer, x: Tensor, *_: Any, **__: Any) -> Value | None:
    return t.value(x)


@handles("to type type_as")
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


@handles("long int")
def _to_integer(t: Tracer, x: Tensor) -> Value | None:
    return t.step(x).then("truncate") if x.is_floating_point() else t.value(x)


@handles("new_zeros new_ones new_full new_empty new_tensor zeros_like ones_like full_like")
def _fresh(t: Tracer, like: Tensor, *args: Any, **_: Any) -> None:
    _constant(t, "a new tensor", *args)


@handles("dropout dropout1d alpha_dropout feature_alpha_dropout")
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

    handles(names)(handler)


def _bounds(min: float | None = None, max: float | None = None) -> dict[str, Any]:
    bounds = {"min": min, "max": max}
    if any(isinstance(bound, Tensor) and bound.numel() > 1 for bound in bounds.values()):
        raise Refusal("clamp with a bound for each column")
    return {k: float(v) for k, v in bounds.items() if v is not None and math.isfinite(v)}


_PLAIN = "relu sigmoid tanh exp log abs sign sin cos silu mish hardswish hardsigmoid log_sigmoid"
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


@handles("rrelu")
def _rrelu(t: Tracer, x: Tensor, lower: float, upper: float, training: bool, inplace: bool) -> Step:
    if training:
        raise Refusal("rrelu that stays random in eval mode")
    return t.step(x).then("leaky_relu", slope=(lower + upper) / 2)


@handles("pow")
def _power(t: Tracer, x: Tensor, exponent: float) -> Step:
    _constant(t, "pow", exponent)
    if isinstance(exponent, Tensor) and exponent.numel() != 1:
        raise Refusal("pow with more than one exponent")
    return t.step(x).then("power", exponent=float(exponent))


@handles("prelu")
def _prelu(t: Tracer, x: Tensor, weight: Tensor) -> Step:
    _constant(t, "prelu", weight)
    if weight.numel() == 1:
        return t.step(x).then("leaky_relu", slope=float(weight))
    step = whole_row(t, "prelu", x, 1)
    return step.then("relu").then("add", step.then("clamp", max=0.0).affine(weight))


def _softmax(
    op: str, t: Tracer, x: Tensor, dim: int | None = None, dtype: Any = None, _stacklevel: int = 0
) -> Step:
    if dtype not in (None, torch.float32, torch.float64):
        raise Refusal(f"{op} in {dtype}")
    return along(t, op, x, -1 if dim is None else dim, lambda line: line.then(op))


for _name in ("softmax", "log_softmax"):
    HANDLERS[_name] = functools.partial(_softmax, _name)


# Arithmetic.


def _as_row(t: Tracer, constant: Any, x: Tensor) -> Tensor | None:
    """What `constant` is broadcast to in each row of `x`, or None if that differs between rows."""
    constant, rows = frozen(constant), t.rows(t.step(x))
    by_row = constant.expand(torch.broadcast_shapes(constant.shape, x.shape))
    if rows == 1:
        return by_row
    same = by_row.stride(0) == 0 or (by_row == by_row[0]).all()
    return by_row[:1] if same else None


def arithmetic(op: str, t: Tracer, a: Any, b: Any, *, alpha: float = 1) -> Step | Stack:
    a_varies, b_varies = t.value(a) is not None, t.value(b) is not None
    x, other = (a, b) if a_varies else (b, a)
    if op == "multiply" and isinstance(stack := t.value(x), Stack) and a_varies != b_varies:
        factors = frozen(other).expand(x.shape).movedim(stack.dim, 0)
        if not any(factors.stride()[1:]):  # one factor for each part
            parts = zip(stack.parts, factors, strict=True)
            return Stack([part.affine(factor.flatten()[0]) for part, factor in parts], stack.dim)
    is_affine = a_varies != b_varies and op not in ("maximum", "minimum")
    row = _as_row(t, other, x) if is_affine else None
    if row is None:
        step = elementwise(op, t, a, b)
        if alpha != 1:
            step.inputs[1] = step.inputs[1].affine(alpha)
        return step

    step, row = t.step(x).take(t.columns(x).expand(row.shape)), row.flatten()
    if op in ("add", "subtract"):
        factor = alpha if op == "add" else -alpha
        return step.affine(1, factor * row) if a_varies else step.affine(factor, row)
    if op == "multiply":
        return step.affine(row)
    return step.affine(1 / row) if a_varies else step.then("power", exponent=-1).affine(row)


def _reflected(op: str, t: Tracer, a: Any, b: Any) -> Value:
    return arithmetic(op, t, b, a)


for _op, _names, _reflected_names in [
    ("add", "add iadd", "radd"),
    ("subtract", "sub subtract isub", "rsub"),
    ("multiply", "mul multiply imul", "rmul"),
    ("divide", "div divide truediv true_divide idiv itruediv", "rdiv rtruediv"),
    ("maximum", "maximum", ""),
    ("minimum", "minimum", ""),
]:
    handles(_names)(functools.partial(arithmetic, _op))
    handles(_reflected_names)(functools.partial(_reflected, _op))


handles("lt less")(functools.partial(elementwise, "less"))
handles("gt greater")(lambda t, x, other: elementwise("less", t, other, x))
handles("eq")(functools.partial(elementwise, "equal"))


@handles("where")
def _where(t: Tracer, condition: Tensor, x: Any, other: Any) -> Step:
    if condition.dtype != torch.bool:  # as in x.where(condition, other)
        condition, x = x, condition
    return elementwise("where", t, condition, x, other)


# Linear maps, embeddings and norms.


@handles("linear")
def _linear(t: Tracer, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Step:
    _constant(t, "a matrix product", weight, bias)
    weight = weight.reshape(-1, x.shape[-1])
    return along(t, "a matrix product", x, -1, lambda line: line.linear(weight, bias))


@handles("matmul mm")
def _matmul(t: Tracer, x: Tensor, other: Tensor) -> Step:
    _constant(t, "a matrix product", other)
    if other.dim() > 2:
        raise Refusal(f"a matrix product with a batch of matrices, {list(other.shape)}")
    return _linear(t, x, other.t())


@handles("einsum")
def _einsum(t: Tracer, equation: str, *operands: Any) -> Step:
    """One that maps each row by itself: its matrix is what it makes of the unit vectors."""
    operands = tuple(tensors_in(operands))
    varying = [operand for operand in operands if t.value(operand) is not None]
    inputs, _, output = equation.replace(" ", "").partition("->")
    rows = output[:1]
    # The index of the rows must lead the varying operand, and stand nowhere else among the inputs.
    keeps_rows = rows.isalpha() and all(
        term.rfind(rows) == (0 if operand is varying[0] else -1)
        for term, operand in zip(inputs.split(","), operands, strict=True)
    )
    if len(varying) > 1 or not keeps_rows:
        raise Refusal(f"einsum {equation!r}, which does not multiply each row with weights")
    x, step = varying[0], t.step(varying[0])
    units = torch.eye(step.width, dtype=torch.float64).view(-1, *x.shape[1:])
    images = torch.einsum(equation, *(units if part is x else frozen(part) for part in operands))
    return step.linear(images.reshape(step.width, -1).t())


@handles("addmm")
def _addmm(t: Tracer, bias: Tensor, x: Tensor, other: Tensor) -> Step:
    _constant(t, "addmm", bias, other)
    if bias.dim() > 1:
        raise Refusal("addmm with more than a bias to add")
    return whole_row(t, "addmm", x).linear(other.t()).affine(shift=bias)


def lookup(t: Tracer, ids: Tensor, table: Tensor) -> Step:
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


@handles("embedding")
def _embedding(
    t: Tracer, ids: Tensor, weight: Tensor, max_norm: float | None, norm_type: float, **_: Any
) -> Step:
    """The other options only affect training."""
    return lookup(t, ids, weight if max_norm is None else weight.renorm(norm_type, 0, max_norm))


@handles("one_hot")
def _one_hot(t: Tracer, ids: Tensor, num_classes: int = -1) -> Step:
    if num_classes < 0:
        raise Refusal("one_hot without num_classes")
    return lookup(t, ids, torch.eye(num_classes))


@handles("batch_norm")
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
    step = whole_row(t, "batch_norm", x, 1)
    if training:
        centered = step.then("subtract", step.then("overall_mean"))
        variance = centered.then("power", exponent=2).then("overall_mean")
        step = centered.then("divide", variance.affine(shift=eps).then("power", exponent=0.5))
    else:
        step = step.affine(shift=-frozen(running_mean)).affine((frozen(running_var) + eps).rsqrt())
    return step.affine(1.0 if weight is None else weight, 0.0 if bias is None else bias)


@handles("layer_norm")
def _layer_norm(
    t: Tracer, x: Tensor, shape: Any, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Step:
    _constant(t, "layer_norm", weight, bias)
    scale, shift = (None if part is None else frozen(part).flatten() for part in (weight, bias))

    def normalized(line: Step) -> Step:
        return line.then("layer_norm", scale=scale, shift=shift, eps=eps)

    if len(shape) == 1:
        return along(t, "layer_norm", x, -1, normalized)
    if math.prod(shape) != t.step(x).width:
        raise Refusal(f"layer_norm over {list(shape)}, which is not a whole row")
    return normalized(t.step(x))


@handles("normalize")
def _normalize(t: Tracer, x: Tensor, p: float, dim: int, eps: float) -> Step:
    if not math.isfinite(p):
        raise Refusal(f"normalize with p={p}")
    return along(t, "normalize", x, dim, lambda line: line.then("normalize", p=p, eps=eps))
