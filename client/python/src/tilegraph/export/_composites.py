"""Functions that are written in simpler ones, and traced as those. Importing this adds them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from tilegraph.export._functions import handles
from tilegraph.export._tracer import Refusal, Tracer, Value

Composite = Callable[..., Tensor]


def composite(names: str) -> Callable[[Composite], Composite]:
    def register(function: Composite) -> Composite:
        @functools.wraps(function)
        def handler(t: Tracer, *args: Any, **kwargs: Any) -> Value | None:
            with t:
                result = function(t, *args, **kwargs)
            return t.value(result)

        handles(names)(handler)
        return function

    return register


composite("softsign")(lambda t, x: x / (x.abs() + 1))
composite("lerp")(lambda t, x, end, weight: x + weight * (end - x))
composite("addcmul")(lambda t, x, tensor1, tensor2, value=1: x + value * tensor1 * tensor2)
composite("hstack")(lambda t, tensors: torch.cat(tensors, 1))
composite("column_stack")(lambda t, tensors: torch.cat([x.reshape(len(x), -1) for x in tensors], 1))

# Masks, which the server holds as 0 and 1.

composite("le less_equal")(lambda t, x, other: (x < other) | (x == other))
composite("ge greater_equal")(lambda t, x, other: (x > other) | (x == other))
composite("ne not_equal")(lambda t, x, other: ~(x == other))
composite("isnan")(lambda t, x: x != x)
composite("isinf")(lambda t, x: x.abs() == math.inf)
composite("isfinite")(lambda t, x: x.abs() < math.inf)
composite("masked_fill")(lambda t, x, mask, value: torch.where(mask, value, x))


def _masks(name: str, *operands: Tensor) -> list[Tensor]:
    if any(operand.dtype != torch.bool for operand in operands):
        raise Refusal(f"{name} of anything but masks")
    return [operand.float() for operand in operands]


composite("invert logical_not")(lambda t, x: 1 - _masks("not", x)[0])
composite("and logical_and")(lambda t, x, other: torch.minimum(*_masks("and", x, other)))
composite("or logical_or")(lambda t, x, other: torch.maximum(*_masks("or", x, other)))


@composite("setitem")
def _setitem(t: Tracer, x: Tensor, index: Any, value: Any) -> Tensor:
    if isinstance(index, Tensor) and index.dtype == torch.bool and index.shape == x.shape:
        if getattr(value, "ndim", 0) == 0:
            return torch.where(index, value, x)
    elif x.dim() == 2 and isinstance(index, tuple) and index[0] in (slice(None), ...):
        return _with_columns(t, x, index[1], value)
    raise Refusal("setitem, other than of columns, or of a number under a mask of the same shape")


def _with_columns(t: Tracer, x: Tensor, which: Any, value: Any) -> Tensor:
    if t.value(which) is not None:
        raise Refusal("setitem of columns that depend on the graph")
    columns = torch.arange(x.shape[1], device=x.device)
    shape = len(x), *columns[which].shape
    new = (value.expand(shape) if isinstance(value, Tensor) else x.new_full(shape, value)).to(
        x.dtype
    )
    joined = torch.cat([x, new.reshape(len(x), -1)], 1)
    columns[which] = torch.arange(x.shape[1], joined.shape[1], device=x.device).view(shape[1:])
    return joined[:, columns]


@composite("nan_to_num")
def _nan_to_num(
    t: Tracer, x: Tensor, nan: Any = None, posinf: Any = None, neginf: Any = None
) -> Tensor:
    largest = torch.finfo(torch.float32).max
    x = x.masked_fill(x.isnan(), nan or 0.0)
    x = x.masked_fill(x == math.inf, largest if posinf is None else posinf)
    return x.masked_fill(x == -math.inf, -largest if neginf is None else neginf)


# Statistics and norms.


@composite("var")
def _var(
    t: Tracer,
    x: Tensor,
    dim: Any = None,
    unbiased: bool = True,
    keepdim: bool = False,
    correction: float | None = None,
) -> Tensor:
    if not isinstance(dim, int):
        raise Refusal("a variance over more than one dimension")
    # The example does not tell how many nodes there will be.
    count = (x.isnan() * 0 + 1).sum(0, keepdim) if dim % x.dim() == 0 else x.shape[dim]
    squares = (x - x.mean(dim, keepdim=True)).square().sum(dim, keepdim)
    return squares / (count - (int(unbiased) if correction is None else correction))


composite("std")(lambda t, x, *args, **kwargs: x.var(*args, **kwargs).sqrt())


@composite("logsumexp")
def _logsumexp(t: Tracer, x: Tensor, dim: int, keepdim: bool = False) -> Tensor:
    peak = x.amax(dim, keepdim=True)
    return (x - peak).exp().sum(dim, keepdim).log() + x.amax(dim, keepdim)


@composite("norm")
def _norm(
    t: Tracer, x: Tensor, p: Any = 2, dim: Any = None, keepdim: bool = False, dtype: None = None
) -> Tensor:
    p = 2 if p in ("fro", None) else p
    if not isinstance(dim, int) or isinstance(p, str) or not 0 < p < math.inf or dtype is not None:
        raise Refusal(f"norm with p={p}, dim={dim} and dtype={dtype}")
    return x.abs().pow(p).sum(dim, keepdim).pow(1 / p)


composite("linalg_norm linalg_vector_norm")(
    lambda t, x, ord=2, dim=None, keepdim=False: _norm(t, x, ord, dim, keepdim)
)


@composite("cosine_similarity")
def _cosine_similarity(
    t: Tracer, x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8
) -> Tensor:
    dim = dim % max(x1.dim(), x2.dim()) - max(x1.dim(), x2.dim())
    return (F.normalize(x1, dim=dim, eps=eps) * F.normalize(x2, dim=dim, eps=eps)).sum(dim)


@composite("rms_norm")
def _rms_norm(
    t: Tracer, x: Tensor, shape: Sequence[int], weight: Any = None, eps: float | None = None
) -> Tensor:
    if len(shape) != 1:
        raise Refusal(f"rms_norm over {list(shape)}")
    eps = torch.finfo(torch.float32).eps if eps is None else eps
    x = x * (x.square().mean(-1, keepdim=True) + eps).rsqrt()
    return x if weight is None else x * weight


# Gates.


@composite("glu")
def _glu(t: Tracer, x: Tensor, dim: int = -1) -> Tensor:
    value, gate = x.chunk(2, dim)
    return value * gate.sigmoid()


@composite("gru_cell")
def _gru_cell(
    t: Tracer, x: Tensor, h: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Any = None, b_hh: Any = None
) -> Tensor:
    new, old = F.linear(x, w_ih, b_ih).chunk(3, 1), F.linear(h, w_hh, b_hh).chunk(3, 1)
    reset, keep = (new[0] + old[0]).sigmoid(), (new[1] + old[1]).sigmoid()
    return torch.lerp((new[2] + reset * old[2]).tanh(), h, keep)


@composite("pad")
def _pad(
    t: Tracer, x: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    if mode != "constant" or x.dim() != 2 or any(pad[2:]) or min(pad) < 0:
        raise Refusal("pad, other than with constant columns")
    left, right = (x.new_full((len(x), count), value or 0) for count in pad[:2])
    return torch.cat([part for part in (left, x, right) if part.shape[1] > 0], 1)
