"""Rewrites a traced model into fewer and cheaper steps with the same result.

Each rule looks at one step, and returns the step to replace it with, or None. It may take apart an
input only if `sole` says that nothing else reads it.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from torch import Tensor

from tilegraph.export._steps import Step, frozen, in_order

Sole = Callable[[Step], bool]
Rule = Callable[[Step, Sole], Step | None]

# (x - mean) * scale is accurate where x * scale - mean * scale cancels: for a time in seconds, say.
# So a shift moves behind a product only if it is then no larger than this.
_LARGEST_MOVED_SHIFT = 16


def optimize(output: Step) -> Step:
    for rules in (
        [_fold_affine, _fold_into_linear],
        [_narrow_first],
        [_fold_into_linear],
        [_fuse_bias, _fuse_addend, _fuse_relu],
    ):
        while (rewritten := _rewrite(output, rules)) is not None:
            output = rewritten
    return output


def _rewrite(output: Step, rules: Sequence[Rule]) -> Step | None:
    """Applies a rule to the first step that one fits. Returns the new output, or None."""
    steps = in_order(output)
    readers = Counter(source for step in steps for source in step.inputs)
    for step, rule in itertools.product(steps, rules):
        if (better := rule(step, lambda source: readers[source] == 1)) is None:
            continue
        for reader in steps:
            reader.inputs = [better if source is step else source for source in reader.inputs]
        return better if step is output else output
    return None


def _with(step: Step, *more_inputs: Step, **options: Any) -> Step:
    return replace(step, inputs=[*step.inputs, *more_inputs], options=step.options | options)


def _bias(step: Step) -> Tensor:
    bias = step.options.get("bias")
    return frozen(0).expand(step.width) if bias is None else bias


def _unless_zero(bias: Tensor) -> Tensor | None:
    return bias if bias.any() else None


def _would_cancel(shift: Tensor, factors: Tensor) -> bool:
    return bool(((shift * factors).abs() > _LARGEST_MOVED_SHIFT).any())


def _fold_affine(step: Step, sole: Sole) -> Step | None:
    """Moves a scale and a shift, such as a batch norm, into the weights that come before."""
    if step.op != "affine":
        return None
    (inner,), scale, shift = step.inputs, step.options["scale"], step.options["shift"]
    if (scale == 1).all() and not shift.any():
        return inner
    if not sole(inner):
        return None
    options = inner.options
    if inner.op == "affine" and not _would_cancel(options["shift"], scale):
        return _with(inner, scale=options["scale"] * scale, shift=options["shift"] * scale + shift)
    if inner.op == "linear":
        bias = _unless_zero(_bias(inner) * scale + shift)
        return _with(inner, weight=options["weight"] * scale[:, None], bias=bias)
    if inner.op == "propagate" and (scale == scale[0]).all() and not shift.any():
        factor = float(scale[0])
        return _with(
            inner,
            scale=options.get("scale", 1) * factor,
            diagonal=options.get("diagonal", 0) * factor,
        )
    if inner.op == "add" and all(
        part.op == "linear" and part.width == step.width and sole(part) for part in inner.inputs
    ):
        first, second = inner.inputs
        return replace(inner, inputs=[first.affine(scale, shift), second.affine(scale)])
    return None


def _fold_into_linear(step: Step, sole: Sole) -> Step | None:
    """Moves a scale and a shift into the weights that come after."""
    if step.op != "linear" or step.inputs[0].op != "affine":
        return None
    weight, inner = step.options["weight"], step.inputs[0]
    if _would_cancel(inner.options["shift"], weight):
        return None
    bias = _unless_zero(_bias(step) + weight @ inner.options["shift"])
    return replace(
        _with(step, weight=weight * inner.options["scale"], bias=bias), inputs=inner.inputs
    )


def _narrow_first(step: Step, sole: Sole) -> Step | None:
    """Applies a linear map that does not widen before the sum over the edges, and not after it."""
    if step.op != "linear":
        return None
    inner = step.inputs[0]
    commutes = inner.op == "propagate" and inner.options["reduce"] in ("sum", "mean")
    if not commutes or not sole(inner) or step.width > inner.width:
        return None
    mapped = replace(_with(step, bias=None), inputs=list(inner.inputs))
    summed = replace(inner, inputs=[mapped], width=step.width)
    bias = step.options.get("bias")
    return summed if bias is None else summed.affine(shift=bias)


def _open(step: Step, sole: Sole, *ops: str) -> bool:
    """Whether more can be added to the step's result inside its kernel."""
    return step.op in ops and sole(step) and not step.options.get("relu")


def _fuse_bias(step: Step, sole: Sole) -> Step | None:
    if step.op != "affine" or (step.options["scale"] != 1).any():
        return None
    inner = step.inputs[0]
    if not _open(inner, sole, "propagate", "attend", "linear"):
        return None
    return _with(inner, bias=_bias(inner) + step.options["shift"])


def _fuse_addend(step: Step, sole: Sole) -> Step | None:
    if step.op != "add" or step.inputs[0].width != step.inputs[1].width:
        return None
    hosts = [
        part
        for part in step.inputs
        if _open(part, sole, "propagate", "linear") and len(part.inputs) == 1
    ]
    if not hosts:
        return None
    # A matrix product starts from its bias or from an addend; both cost it another pass.
    host = min(hosts, key=lambda part: (part.op == "linear", part.options.get("bias") is not None))
    return _with(host, *(part for part in step.inputs if part is not host))


def _fuse_relu(step: Step, sole: Sole) -> Step | None:
    if step.op == "relu" and _open(step.inputs[0], sole, "propagate", "attend", "linear"):
        return _with(step.inputs[0], relu=True)
    return None
