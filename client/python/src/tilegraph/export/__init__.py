"""Turns a trained PyTorch Geometric model into a folder that the server can load."""

from __future__ import annotations

import json
import os
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import safetensors.numpy
import torch
from torch import Tensor
from torch_geometric.data import Data

from tilegraph.export import _composites, _reference, _shapes  # noqa: F401 (these add HANDLERS)
from tilegraph.export._example import Example, parameters_of, pick_method
from tilegraph.export._functions import HANDLERS
from tilegraph.export._leaves import evaluating, leaves
from tilegraph.export._optimize import optimize
from tilegraph.export._steps import FORMAT, ExportError, Step, serialize
from tilegraph.export._tracer import RowRange, Tracer

__all__ = ["ExportError", "export"]

# Both sides of the check round to float32, each in its own order.
_TOLERANCE = 1e-4
_VARIATION = "a variation of the example, so it may depend on its size or on a stored graph"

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
    for path, module in model.named_modules():
        if isinstance(module, torch.jit.ScriptModule):
            raise ExportError(
                f"cannot export TorchScript, in {path or 'the model'}; use the original"
            )
    given = Example(example, model)
    function = pick_method(model, method)

    with evaluating(model):
        expected = given.call(function)  # this also sizes lazy layers
    last, layers, pick = _trace(model, function, given, output)
    steps, weights = serialize(optimize(last))

    _compare("the example", pick(expected), _reference.run(given.graph, steps, weights))
    if parameters_of(model, function):  # or else it cannot be given another graph
        varied = given.varied(add_node=all(step["op"] != "table" for step in steps))
        try:
            with evaluating(model):
                expected = varied.call(function)
        except (RuntimeError, IndexError) as error:
            raise ExportError(f"the model fails on {_VARIATION}: {error}") from error
        _compare(_VARIATION, pick(expected), _reference.run(varied.graph, steps, weights))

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
        result = example.call(function, tracer)

    pick = _picker(tracer, result, output)
    with tracer:
        picked = pick(result)
    if not isinstance(picked, Tensor):
        raise ExportError(f"the model must return a tensor, not {type(picked).__name__}")
    return tracer.step(picked), tracer.layers, pick


def _picker(tracer: Tracer, result: Any, output: int | str | None) -> Picker:
    if not isinstance(result, Sequence | Mapping):
        if output is not None:
            raise ExportError(f"output={output!r} was given, but the model has only one result")
        return lambda only: only

    named = dict(result if isinstance(result, Mapping) else enumerate(result))
    if isinstance(output, int) and output < 0:
        output += len(named)
    if output is not None and output not in named:
        raise ExportError(f"output={output!r} was given, but the model's results are {list(named)}")
    values = {key: tracer.values.get(r) for key, r in named.items() if isinstance(r, Tensor)}
    keys = [next(iter(named)) if output is None else output]
    if isinstance(first := values.get(keys[0]), RowRange):
        # Users and items, say, that were split for the caller's convenience.
        keys = [k for k, v in values.items() if isinstance(v, RowRange) and v.step is first.step]
    if output is None and len(keys) < len(named):
        message = f"the model has {len(named)} results; exporting output={keys[0]!r}"
        warnings.warn(message, stacklevel=5)
    if len(keys) == 1:
        return lambda results: results[keys[0]]
    return lambda results: torch.cat([results[key] for key in keys])


def _compare(graph: str, expected: Tensor, exported: Tensor) -> None:
    if expected.numel() != exported.numel():
        shapes = f"{list(exported.shape)}, and the model {list(expected.shape)}"
        raise ExportError(f"the exported form gives the shape {shapes}, on {graph}")
    expected, exported = expected.double().flatten(), exported.double().flatten()
    finite = expected.isfinite()
    if not finite.any():
        raise ExportError(f"the model's results are all NaN or infinite, on {graph}")
    error = (exported - expected)[finite].norm()
    size = expected[finite].norm()
    if not error <= _TOLERANCE * size or exported[~finite].isfinite().any():
        raise ExportError(
            f"the exported form differs from the model, by a relative error of "
            f"{float(error / size):.2g}, on {graph}"
        )


def _write(folder: Path, description: dict[str, Any], weights: dict[str, Tensor]) -> Path:
    text = json.dumps(description, indent=2, allow_nan=False) + "\n"
    arrays = {name: weight.numpy() for name, weight in weights.items()}
    folder.mkdir(parents=True, exist_ok=True)
    # An earlier export stays whole until both new files are.
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as staging:
        Path(staging, "weights.safetensors").write_bytes(safetensors.numpy.save(arrays))
        Path(staging, "model.json").write_text(text, encoding="utf-8")
        for name in ("weights.safetensors", "model.json"):
            Path(staging, name).replace(folder / name)
    return folder
