"""How a model is called on an example, and what the server would hold of that example."""

from __future__ import annotations

import copy
import inspect
import itertools
from collections.abc import Callable
from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.utils import is_torch_sparse_tensor, to_edge_index

from tilegraph._inputs import edges_of_data
from tilegraph.export._reference import Graph
from tilegraph.export._steps import ExportError, Step
from tilegraph.export._tracer import Refusal, Role, Tracer

_WHOLE = "the Data itself"
_SPELLINGS = {
    _WHOLE: "data batch_data batched_data graph g",
    "x": "x X features feats feat node_features node_feats h inputs input",
    "edge_index": "edge_index edge_idx edges adj adj_t",
    "edge_weight": "edge_weight edge_weights weight weights",
    "edge_attr": "edge_attr edge_attrs edge_features",
    "batch": "batch batch_index batch_idx",
    "num_graphs": "num_graphs batch_size",
    "n_id": "n_id node_id node_ids node_idx ids",
}
_MEANINGS = {name: meaning for meaning, names in _SPELLINGS.items() for name in names.split()}


def pick_method(model: torch.nn.Module, name: str | None) -> Callable[..., Any]:
    """What is served: a link predictor's node embeddings, and any other model's forward."""
    if name is None:
        no_forward = type(model).forward is torch.nn.Module.forward
        if isinstance(model, pyg.LightGCN):
            name = "get_embedding"
        elif isinstance(model, pyg.GAE) or (no_forward and hasattr(model, "encode")):
            name = "encode"
    method: Callable[..., Any] | None = model
    if name is not None and name != "forward":
        method = getattr(model, name, None)
    if method is None:
        raise ExportError(f"method={name!r} was given, but the model has no such method")
    return method


def parameters_of(model: torch.nn.Module, method: Callable[..., Any]) -> dict[str, bool]:
    """Their names, and whether each is required."""
    if isinstance(model, pyg.GAE) and method == model.encode:
        model = method = model.encoder
    if method is model and isinstance(model, pyg.Sequential):
        return dict.fromkeys(model.signature.param_dict, True)
    found = inspect.signature(getattr(method, "forward", method)).parameters.values()
    named = {
        parameter.name: parameter.default is parameter.empty
        for parameter in found
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }
    return named if named or not found else {"x": True, "edge_index": True}


def _with_edge_index(data: Data) -> Data:
    """Replaces the sparse adjacency that ToSparseTensor leaves. Layers take either."""
    if data.edge_index is None and is_torch_sparse_tensor(data.get("adj_t")):
        edges, values = to_edge_index(data.adj_t)
        if (values != 1).any():
            raise ExportError("the example's adj_t has weights; give it edge_index and edge_weight")
        data.num_nodes = len(data.adj_t)
        data.edge_index = data.adj_t = edges.flip(0)
    return data


def _fitted(given: Data, model: torch.nn.Module) -> Data:
    """A copy on the model's device, with a dense x, and floats of the type that it runs in."""
    weight = next(itertools.chain(model.parameters(), model.buffers()), torch.empty(0))
    data = _with_edge_index(copy.copy(given).to(weight.device))
    floats = torch.float64 if weight.dtype == torch.float64 else torch.float32
    for name, value in data.items():
        if isinstance(value, Tensor) and value.is_floating_point():
            data[name] = (value.to_dense() if name == "x" else value).to(floats)
    return data


class Example:
    def __init__(self, given: Data, model: torch.nn.Module) -> None:
        if not isinstance(given, Data):
            kind = type(given).__name__
            raise ExportError(f"the example must be a torch_geometric Data or Batch, not {kind}")
        self._model, self._given = model, given
        self.data = data = _fitted(given, model)
        nodes, edges = data.num_nodes, data.edge_index
        if not (nodes and isinstance(edges, Tensor) and isinstance(data.x, Tensor | None)):
            raise ExportError(f"the example needs nodes and an edge_index, in tensors: {given}")
        self.weights = edges_of_data(data).weights
        self.graph = Graph(
            nodes,
            None if data.x is None else data.x.reshape(nodes, -1),
            edges,
            torch.ones(edges.shape[1], device=edges.device)
            if self.weights is None
            else self.weights.flatten().float(),
            edges.new_zeros(nodes) if data.batch is None else data.batch,
        )

    def call(self, method: Callable[..., Any], tracer: Tracer | None = None) -> Any:
        data = copy.copy(self.data)
        if data.x is not None:
            data.x = data.x.clone()  # the model may overwrite it
        args, kwargs = self._arguments(data, parameters_of(self._model, method))
        if tracer is None:
            return method(*args, **kwargs)
        self._label(tracer, data)
        with tracer:
            return method(*args, **kwargs)

    def _arguments(
        self, data: Data, parameters: dict[str, bool]
    ) -> tuple[list[Any], dict[str, Any]]:
        required = [name for name, needed in parameters.items() if needed]
        offered = dict(data.items()) | {_WHOLE: data, "num_nodes": data.num_nodes}
        made_up = {
            "x": None,
            "batch": self.graph.batch,
            "num_graphs": self.graph.graphs,
            "edge_weight": self.weights,
            "edge_attr": self.weights,
            "n_id": torch.arange(data.num_nodes, device=data.edge_index.device),
        }
        args, kwargs = [], {}
        for position, (name, needed) in enumerate(parameters.items()):
            meaning = name if name in offered else _MEANINGS.get(name)
            if required == [name] and meaning in (None, "batch"):
                meaning = _WHOLE
            elif needed and meaning is None and position < 2:
                meaning = ("x", "edge_index")[position]
            if not needed:
                if meaning in offered:
                    kwargs[name] = offered[meaning]
            elif meaning in offered or meaning in made_up:
                args.append((made_up | offered)[meaning])
            else:
                raise ExportError(
                    f"the example has nothing to pass as the model's parameter {name!r}. To serve "
                    "another method, such as one that returns node embeddings, name it in method="
                )
        return args, kwargs

    def _label(self, tracer: Tracer, data: Data) -> None:
        """Says what each tensor of the example stands for."""
        for name, value in data.items():
            if not isinstance(value, Tensor) or name == "lambda_max":
                continue
            numbers_nodes = _MEANINGS.get(name) == "n_id" and torch.equal(
                value, torch.arange(data.num_nodes, device=value.device)
            )
            if name in ("edge_weight", "edge_attr") and self._are_weights(value):
                tracer.values[value] = Role.WEIGHTS
            elif not numbers_nodes:
                tracer.values[value] = Refusal(
                    f"a use of the example's {name}: a served graph has x, edge_index, and one "
                    "weight per edge"
                )
        tracer.values[data.edge_index] = Role.EDGES
        tracer.values[self.graph.batch] = Role.BATCH
        if self.graph.features is not None:
            features = Step("features", [], {}, self.graph.features.shape[1])
            # The second is for a model that reads the example from a global variable.
            tracer.values[data.x] = tracer.values[self._given.x] = features

    def _are_weights(self, values: Tensor) -> bool:
        return self.weights is not None and torch.equal(values.flatten(), self.weights.flatten())

    def varied(self, add_node: bool) -> Example:
        """A similar graph with other counts and features, directed and repeated edges, and loops.

        A model that has taken a size or a property of the example for a constant fails on it.
        """
        data, edges = copy.copy(self.data), self.data.edge_index
        count = edges.shape[1]
        numbers = torch.arange(count, device=edges.device)
        kept, looped = torch.cat([numbers[numbers % 3 != 2], numbers[:2]]), numbers[::7]
        data.edge_index = torch.cat([edges[:, kept], edges[:1, looped].expand(2, -1)], 1)
        last = self.graph.nodes - 1
        for name, value in self.data.items():
            if not isinstance(value, Tensor) or value.dim() == 0:
                continue
            if value is edges:
                data[name] = data.edge_index
            elif name.startswith("edge_") and len(value) == count:
                data[name] = value[torch.cat([kept, looped])]
            elif add_node and len(value) == last + 1:
                data[name] = torch.cat([value, value[last:]])
        if add_node:
            data.num_nodes = last + 2
        if data.x is not None:
            data.x = data.x.roll(1, 0)
        return Example(data, self._model)
