"""The Python client of tilegraph.

import tilegraph

tilegraph.export(model, "my-model", example=data)
client = tilegraph.Client("127.0.0.1:8001")
client.load_graph("cora", data)
client.load_model("gcn", "my-model")
client.infer("gcn", "cora", nodes=[3, 17])
"""

import importlib
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

from tilegraph._client import AsyncClient, Client
from tilegraph._errors import (
    AbortedError,
    DeadlineExceededError,
    Error,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    ResourceExhaustedError,
    UnauthenticatedError,
    UnavailableError,
)
from tilegraph._exchange import HeldTensor, last_trace
from tilegraph._replicas import Tls
from tilegraph._values import (
    Degrees,
    DeviceInfo,
    Edges,
    Eigenpairs,
    Evaluation,
    GraphContents,
    GraphDescription,
    GraphInfo,
    KernelChoice,
    ModelInfo,
    Nodes,
    Recommendations,
    ServerStatus,
    Trace,
)

__version__ = "0.1.0"

# `export` is left out: a star import must work without torch.
__all__ = [
    "AbortedError",
    "AsyncClient",
    "Client",
    "DeadlineExceededError",
    "Degrees",
    "DeviceInfo",
    "Edges",
    "Eigenpairs",
    "Error",
    "Evaluation",
    "FailedPreconditionError",
    "GraphContents",
    "GraphDescription",
    "GraphInfo",
    "HeldTensor",
    "InvalidArgumentError",
    "KernelChoice",
    "ModelInfo",
    "Nodes",
    "NotFoundError",
    "PermissionDeniedError",
    "Recommendations",
    "ResourceExhaustedError",
    "ServerStatus",
    "Tls",
    "Trace",
    "UnauthenticatedError",
    "UnavailableError",
    "last_trace",
]

if TYPE_CHECKING:
    from tilegraph.export import export as export


class _Exporter(ModuleType):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self.export(*arguments, **options)


class _Package(ModuleType):
    """Imports `tilegraph.export`, which needs torch, on first use, and makes it callable."""

    def __getattr__(self, name: str) -> Any:
        if name != "export":
            raise AttributeError(f"module 'tilegraph' has no attribute {name!r}")
        try:
            return importlib.import_module("tilegraph.export")
        except ModuleNotFoundError as error:
            message = f"tilegraph.export needs {error.name}: install the package's [export] extra"
            raise ModuleNotFoundError(message, name=error.name) from error

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "export" and isinstance(value, ModuleType):  # however it came to be imported
            value.__class__ = _Exporter
        super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
