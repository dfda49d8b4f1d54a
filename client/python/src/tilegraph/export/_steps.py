"""A model as a dataflow graph of steps, and its two files. docs/models.md lists the operations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

FORMAT = {"format": "tilegraph-model", "version": 1}


class ExportError(ValueError):
    """The model cannot be exported. Nothing was written."""


@dataclass(eq=False)
class Step:
    op: str
    inputs: list[Step]
    options: dict[str, Any]  # numbers, flags, text and weights; None and False are left out
    width: int
    per_graph: bool = False  # its rows are graphs, not nodes
    source: str = ""  # the module that it came from

    def then(self, op: str, *others: Step, width: int | None = None, **options: Any) -> Step:
        """A step that reads this one, and `others`."""
        inputs = [self, *others]
        width = width or max(step.width for step in inputs)
        per_graph = {"pool": True, "spread": False}.get(op, self.per_graph)
        return Step(op, inputs, options, width, per_graph, self.source)

    def linear(self, weight: Tensor, bias: Tensor | None = None) -> Step:
        bias = None if bias is None else frozen(bias)
        return self.then("linear", width=len(weight), weight=frozen(weight), bias=bias)

    def affine(self, scale: Tensor | float = 1.0, shift: Tensor | float = 0.0) -> Step:
        scale, shift = (frozen(part).flatten().expand(self.width) for part in (scale, shift))
        return self.then("affine", scale=scale, shift=shift)

    def columns(self, start: int, stop: int) -> Step:
        if (start, stop) == (0, self.width):
            return self
        return self.then("slice", width=stop - start, start=start, stop=stop)

    def take(self, columns: Tensor) -> Step:
        """These columns, in this order."""
        picked = columns.flatten().tolist()
        if picked == list(range(picked[0], picked[-1] + 1)):
            return self.columns(picked[0], picked[-1] + 1)
        return self.then("take", width=len(picked), columns=frozen(columns).flatten())


def concatenate(steps: Sequence[Step]) -> Step:
    if len(steps) == 1:
        return steps[0]
    return steps[0].then("concatenate", *steps[1:], width=sum(step.width for step in steps))


def frozen(value: Tensor | float) -> Tensor:
    """A copy in float64, in which weights are folded together before they are rounded once."""
    return torch.as_tensor(value, dtype=torch.float64).detach().to("cpu", copy=True)


def in_order(output: Step) -> list[Step]:
    """The steps that `output` needs, each after its inputs."""
    done: dict[Step, None] = {}
    pending = [output]
    while pending:
        missing = [step for step in pending[-1].inputs if step not in done]
        if missing:
            pending.append(missing[0])
        else:
            done[pending.pop()] = None
    return list(done)


def serialize(output: Step) -> tuple[list[dict[str, Any]], dict[str, Tensor]]:
    """The `steps` of model.json, and the weights that they name."""
    numbers = {step: number for number, step in enumerate(in_order(output))}
    records, weights = [], {}
    for step, number in numbers.items():
        record: dict[str, Any] = {"op": step.op}
        if step.source:
            record["source"] = step.source
        if step.inputs:
            record["inputs"] = [numbers[source] for source in step.inputs]
        for name, value in step.options.items():
            if isinstance(value, Tensor):
                record[name] = f"{number}.{name}"
                weights[record[name]] = value.detach().to(
                    "cpu", torch.float32, copy=True, memory_format=torch.contiguous_format
                )
            elif value is not None and value is not False:
                record[name] = value
        records.append(record)
    return records, weights
