"""Turns a trained PyTorch Geometric model into a folder that the server can load."""

from __future__ import annotations

import itertools
import json
import os
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor
from torch_geometric.data import Data

from tilegraph.export import _reference
from tilegraph.export._example import Example, pick_method
from tilegraph.export._functions import HANDLERS, join_rows
from tilegraph.export._leaves import evaluating, leaves
from tilegraph.export._optimize import optimize
from tilegraph.export._steps import FORMAT, ExportError, Step, serialize
from tilegraph.export._tracer import Tracer

__all__ = ["ExportError", "export"]

# Both sides of the check round to float32, each in its own order.
_TOLERANCE = 1e-4

Picker = Callable[[Any], Tensor]


def export(
    model: torch.nn.Module,
    folder: str | os.PathLike[str],
    example: Data,
    *,
    method: str | None = None,
    output: int | str | None = None,
) -> Path:
    """Writes model.json and weights.safetensors into `folder`, and returns its path.

    The model runs in eval mode on `example`, a Data or a Batch, whose fields are passed to it by
    the names of its parameters; a small graph will do. `method` names a method to export in place
    of forward, and `output` picks one of several results by its position or key.

    Raises ExportError, and writes nothing, if the model does something that the server cannot, or
    if the exported form does not give the model's own results. The model is left as it was.
    """
    if not isinstance(model, torch.nn.Module):
        raise ExportError(f"the model must be a torch.nn.Module, not {type(model).__name__}")
    model = getattr(model, "_orig_mod", model)  # what torch.compile wraps
    weight = next(itertools.chain(model.parameters(), model.buffers()), torch.empty(0))
    given = Example(example, weight.device)
    function = pick_method(model, method)

    with evaluating(model):
        expected = given.call(model, function)  # this also sizes lazy layers
    last, layers, pick = _trace(model, function, given, output)
    steps, weights = serialize(optimize(last))

    _compare("the example", pick(expected), _reference.run(given.graph, steps, weights))
    varied = given.varied(add_node=all(step["op"] != "table" for step in steps))
    other = "a variation of the example, so the model may depend on its size or on a stored graph"
    try:
        with evaluating(model):
            expected = varied.call(model, function)
    except (RuntimeError, IndexError) as error:
        raise ExportError(f"the model fails on {other}: {error}") from error
    _compare(other, pick(expected), _reference.run(varied.graph, steps, weights))

    reads_features = any(step["op"] in ("features", "lookup") for step in steps)
    features = given.graph.features
    description = FORMAT | {
        "name": type(model).__name__,
        "layers": layers,
        "input_width": features.shape[1] if features is not None and reads_features else 0,
        "steps": steps,
    }
    return _write(Path(folder), description, weights)


def _trace(
    model: torch.nn.Module, function: Callable[..., Any], example: Example, output: int | str | None
) -> tuple[Step, list[str], Picker]:
    """The last step, the names of the layers, and how to find that step in the model's result."""
    tracer = Tracer(model, example.graph, HANDLERS)
    with evaluating(model), leaves(tracer, model):
        result = example.call(model, function, tracer)

    if output is None and isinstance(result, Sequence | Mapping):
        # Users and items, say, that were split for the caller's convenience.
        if isinstance(result, Sequence) and (whole := join_rows(tracer, result)):
            return whole, tracer.layers, torch.cat
        output = next(iter(result)) if isinstance(result, Mapping) else 0
        if len(result) > 1:
            message = f"the model has {len(result)} results; exporting output={output!r}"
            warnings.warn(message, stacklevel=4)
    elif output is not None and not isinstance(result, Sequence | Mapping):
        raise ExportError(f"output={output!r} was given, but the model has only one result")

    def pick(results: Any) -> Tensor:
        return results if output is None else results[output]

    if not isinstance(pick(result), Tensor):
        raise ExportError(f"the model must return a tensor, not {type(pick(result)).__name__}")
    return tracer.step(pick(result)), tracer.layers, pick


def _compare(graph: str, expected: Tensor, exported: Tensor) -> None:
    if expected.numel() != exported.numel():
        shapes = f"{list(exported.shape)}, and the model {list(expected.shape)}"
        raise ExportError(f"the exported form gives the shape {shapes}, on {graph}")
    expected, exported = expected.double().flatten(), exported.double().flatten()
    finite = expected.isfinite()
    error = (exported - expected)[finite].norm()
    size = expected[finite].norm()
    if not error <= _TOLERANCE * size or exported[~finite].isfinite().any():
        raise ExportError(
            f"the exported form differs from the model, by a relative error of "
            f"{float(error / size):.2g}, on {graph}"
        )


def _write(folder: Path, description: dict[str, Any], weights: dict[str, Tensor]) -> Path:
    text = json.dumps(description, indent=2, allow_nan=False) + "\n"
    folder.mkdir(parents=True, exist_ok=True)
    # An earlier export stays whole until both new files are.
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as staging:
        Path(staging, "weights.safetensors").write_bytes(safetensors.torch.save(weights))
        Path(staging, "model.json").write_text(text, encoding="utf-8")
        for name in ("weights.safetensors", "model.json"):
            Path(staging, name).replace(folder / name)
    return folder
