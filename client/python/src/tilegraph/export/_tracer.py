"""Records what a model computes while it runs on the example.

The model's own Python runs as it always does, so any way of writing it works. Each tensor that
depends on the graph is given a value that says how to compute it; all others are constants. What
cannot be expressed gives a Refusal as its value, which is raised only if the output depends on it.
"""

from __future__ import annotations

import contextlib
import enum
import inspect
import linecache
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from tilegraph.export._reference import Graph, run_step
from tilegraph.export._steps import ExportError, Step, concatenate

_LIBRARIES = ("torch", "torch_geometric", "tilegraph", "contextlib")
_KEYWORDS = {"input": "x", "axis": "dim", "keepdims": "keepdim"}  # as the handlers spell them
_LEAVE_TORCH = {"item", "tolist", "numpy", "array", "bool", "int", "float", "index", "contains"}
_LEAVE_TORCH |= {"equal", "allclose", "is_nonzero"}


class Refusal(ExportError):
    """Something that has no exported form. The text is a clause that names it."""

    place: str | None = None

    def __str__(self) -> str:
        return f"cannot export {super().__str__()}{self.place or ''}"


class Role(enum.Enum):
    EDGES = "edge_index"
    SOURCES = "edge_index[0]"
    TARGETS = "edge_index[1]"
    LOOPED = "edge_index with a loop added to every node"
    OTHER_LOOPS = "edge_index with changed loops"
    WEIGHTS = "the edge weights"
    BATCH = "the batch vector"


@dataclass
class Stack:
    """torch.stack of steps. With the nodes not in front, it can only be weighted and reduced."""

    parts: list[Step]
    dim: int


@dataclass
class RowRange:
    """Some rows of a step, which can only be joined with the others again."""

    step: Step
    start: int
    stop: int


Value = Step | Role | Stack | RowRange | Refusal
Handler = Callable[..., Value | Sequence[Value] | None]  # None stands for a constant


def tensors_in(nested: Any) -> Iterator[Tensor]:
    if isinstance(nested, Tensor):
        yield nested
    elif isinstance(nested, tuple | list | Mapping):
        for part in nested.values() if isinstance(nested, Mapping) else nested:
            yield from tensors_in(part)


def _memory_of(tensor: Tensor) -> int:
    dense = tensor.layout == torch.strided
    return int(tensor.untyped_storage().data_ptr()) if dense else id(tensor)


class Tracer(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, model: torch.nn.Module, graph: Graph, handlers: dict[str, Handler]) -> None:
        super().__init__()
        self.graph = graph
        self.graphs = graph.graphs
        self.values = WeakIdKeyDictionary()
        self.layers: list[str] = []
        self.recording = True
        self._handlers = handlers
        self._paths = {id(module): path for path, module in model.named_modules()}
        self._tables = WeakIdKeyDictionary()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        recording, self.recording = self.recording, False
        try:
            yield
        finally:
            self.recording = recording

    def value(self, tensor: Any) -> Value | None:
        """None for a constant."""
        value: Value | None = self.values.get(tensor) if isinstance(tensor, Tensor) else None
        if isinstance(value, Refusal):
            raise value
        return value

    def step(self, tensor: Tensor) -> Step:
        """The step that computes `tensor`. A constant must have a row for each node."""
        value = self.value(tensor)
        if isinstance(value, Step):
            return value
        if isinstance(value, Role):
            raise Refusal(f"a computation on {value.value}, which layers must get unchanged")
        if isinstance(value, Stack):
            if value.dim == 0:
                raise Refusal(
                    "torch.stack in front, other than followed by a sum, mean, max or min"
                )
            joined = concatenate(value.parts)
            sizes = [size for dim, size in enumerate(tensor.shape) if dim not in (0, value.dim)]
            columns = torch.arange(joined.width).view(len(value.parts), *sizes)
            return joined.take(columns.movedim(0, value.dim - 1))
        if isinstance(value, RowRange):
            raise Refusal("a selection of rows; return them all, and ask the server for nodes")
        if tensor.dim() == 0 or len(tensor) != self.graph.nodes:
            shape = list(tensor.shape)
            raise Refusal(
                f"a constant of shape {shape} as the rows of {self.graph.nodes} nodes "
                "(for an embedding, give the example as many num_nodes)"
            )
        rows = tensor.detach().reshape(len(tensor), -1).float().clone()
        if len(rows) > 1 and (rows == rows[0]).all():
            return Step("constant", [], {"row": rows[0]}, rows.shape[1])
        known: Step | None = self._tables.get(tensor)
        if known is None or not torch.equal(known.options["table"], rows):
            known = self._tables[tensor] = Step("table", [], {"table": rows}, rows.shape[1])
        return known

    def is_batch(self, index: Any) -> bool:
        """Whether `index` gives the graph of each node."""
        if not isinstance(index, Tensor) or self.value(index) is not None:
            return self.value(index) is Role.BATCH
        return self.graphs == 1 and index.shape == (self.graph.nodes,) and not index.any()

    def rows(self, step: Step) -> int:
        return self.graphs if step.per_graph else self.graph.nodes

    def columns(self, tensor: Tensor) -> Tensor:
        """The column of its step that each element of `tensor` is in, for one row."""
        step = self.step(tensor)
        has_rows = tensor.dim() > 0 and len(tensor) == self.rows(step)
        return torch.arange(step.width).view((1, *tensor.shape[1:]) if has_rows else tensor.shape)

    def emit(self, op: str, *inputs: Tensor, **options: Any) -> Tensor:
        """Records an operation that torch has no function for, and computes it."""
        with self.paused():
            first, *others = map(self.step, inputs)
            step = first.then(op, *others, **options)
            step.source = self._where()[0]
            matrices = [tensor.reshape(len(tensor), -1).float() for tensor in inputs]
            result = run_step(self.graph, op, matrices, options).to(inputs[0].dtype)
        self.values[result] = step
        return result

    def refuse(self, result: Any, refusal: Refusal) -> None:
        for tensor in tensors_in(result):
            self.values[tensor] = self.placed(refusal)

    def placed(self, refusal: Refusal) -> Refusal:
        if refusal.place is None:
            path, file, line = self._where()
            code = linecache.getline(file, line).strip()
            refusal.place = (f", in {path}" if path else "") + (
                f", at {file}:{line}" + (f": {code}" if code else "") if file else ""
            )
        return refusal

    def _where(self) -> tuple[str, str, int]:
        """The innermost module of the model that is running, and the innermost line of the user."""
        path, file, line = None, "", 0
        frame = inspect.currentframe()
        while frame and (path is None or not file):
            library = frame.f_globals.get("__name__", "")
            if library == __package__:
                break  # what called export is not part of the model
            if path is None:
                path = self._paths.get(id(frame.f_locals.get("self")))
            if not file and library.split(".")[0] not in _LIBRARIES:
                file, line = frame.f_code.co_filename, frame.f_lineno
            frame = frame.f_back
        return path or "", file, line

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        traced = [tensor for tensor in tensors_in((args, kwargs)) if tensor in self.values]
        if not self.recording or not traced:
            return function(*args, **kwargs)

        is_property = function.__name__ == "__get__"
        name = (function.__self__ if is_property else function).__name__.strip("_")
        # Before the call, which may overwrite a constant that the handler has to copy.
        outcome = self._handle(name, traced, args, kwargs)
        result = function(*args, **kwargs)
        changed = args[0] if name == "setitem" else result
        if outcome is None:
            return result
        in_place = isinstance(changed, Tensor) and bool(args) and changed is args[0]
        if in_place and outcome is not self.values.get(changed):
            self._refuse_views_of(changed, name)
        if next(tensors_in(changed), None) is None and name in _LEAVE_TORCH:
            # An assertion cannot change the result; any other use of a value can.
            if not linecache.getline(*self._where()[1:]).lstrip().startswith("assert"):
                raise self.placed(Refusal(f"a Python value or branch taken from the data ({name})"))
        elif isinstance(outcome, Refusal):
            self.refuse(changed, outcome)
        else:
            outcomes = outcome if isinstance(outcome, Sequence) else [outcome]
            for tensor, value in zip(tensors_in(changed), outcomes, strict=False):
                self._assign(name, tensor, value, traced)
        return result

    def _refuse_views_of(self, changed: Tensor, name: str) -> None:
        """They change too, which the example may not show: it may have no NaN to replace, say."""
        memory = _memory_of(changed)
        for other in tensors_in([changed._base, *self.values.keys()]):
            if other is not changed and _memory_of(other) == memory:
                self.refuse(other, Refusal(f"{name} in place, on a view of a tensor"))

    def _handle(
        self, name: str, traced: list[Tensor], args: Any, kwargs: dict[str, Any]
    ) -> Value | Sequence[Value] | None:
        handler = self._handlers.get(name)
        try:
            if handler is None:
                for tensor in traced:
                    self.value(tensor)
                raise Refusal(f"the operation {name}")
            kwargs = {_KEYWORDS.get(key, key): value for key, value in kwargs.items()}
            if kwargs.pop("out", None) is not None:
                raise Refusal(f"{name} with out=")
            try:
                inspect.signature(handler).bind(self, *args, **kwargs)
            except TypeError as error:
                raise Refusal(f"this form of {name} ({error})") from None
            return handler(self, *args, **kwargs)
        except Refusal as refusal:
            return refusal

    def _assign(self, name: str, tensor: Tensor, value: Value, operands: list[Tensor]) -> None:
        if isinstance(value, Step):
            rows = self.rows(value)
            if tensor.numel() != rows * value.width or (rows > 1 and len(tensor) != rows):
                kind = "graph" if value.per_graph else "node"
                value = Refusal(f"{name} where it does not keep one row per {kind}")
        if isinstance(value, Refusal):
            self.placed(value)
        elif isinstance(value, Step) and all(value is not self.values[t] for t in operands):
            value.source = self._where()[0]
        self.values[tensor] = value
