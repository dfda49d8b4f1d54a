"""Makes PyG's layers the leaves of a trace: while it runs, _layers.py stands in for them."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch.nn.parameter import is_lazy
from torch_geometric.nn import MessagePassing

from tilegraph.export._layers import LAYERS
from tilegraph.export._structure import FUNCTIONS
from tilegraph.export._tracer import Refusal, Tracer

_MESSAGE_METHODS = {"message", "aggregate", "message_and_aggregate", "update", "edge_update"}
_CACHES = ("_cached_edge_index", "_cached_adj_t", "_cached_x")
_patching = threading.Lock()


@contextlib.contextmanager
def evaluating(model: torch.nn.Module) -> Iterator[None]:
    """Puts the model in eval mode, without its caches and with 16-bit weights widened, and back."""
    with contextlib.ExitStack() as restore, torch.no_grad():
        for weight in (*model.parameters(), *model.buffers()):
            if weight.dtype in (torch.float16, torch.bfloat16) and not is_lazy(weight):
                restore.callback(setattr, weight, "data", weight.data)
                weight.data = weight.data.float()
        for module in model.modules():
            restore.callback(setattr, module, "training", module.training)
            for cache in _CACHES:
                if hasattr(module, cache):
                    restore.enter_context(mock.patch.object(module, cache, None))
        model.eval()
        yield


@contextlib.contextmanager
def leaves(tracer: Tracer, model: torch.nn.Module) -> Iterator[None]:
    """Other threads, and this one afterwards, see PyG as it is."""
    with _patching, contextlib.ExitStack() as restore:

        def stand_in(owner: Any, name: str, traced: Callable[..., Any]) -> None:
            replacement = _either(tracer, traced, getattr(owner, name))
            restore.enter_context(mock.patch.object(owner, name, replacement))

        for kind in LAYERS:
            stand_in(kind, "forward", _layer(kind))
        # A layer that is not replaced above gets as far as passing messages.
        for module in model.modules():
            if isinstance(module, MessagePassing):
                stand_in(module, "propagate", _unknown_layer(module))
        for library in list(sys.modules.values()):
            for function, traced in FUNCTIONS.items():
                if getattr(library, "__dict__", {}).get(function.__name__) is function:
                    stand_in(library, function.__name__, traced)
        yield


def _either(
    tracer: Tracer, traced: Callable[..., Any], original: Callable[..., Any]
) -> Callable[..., Any]:
    """`traced` while this thread records. If that refuses, `original` with its results marked."""
    thread = threading.get_ident()

    @functools.wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        if threading.get_ident() != thread or not tracer.recording:
            return original(*args, **kwargs)
        # Attention weights are refused, but only if the model goes on to use them.
        asks = kwargs.get("return_attention_weights") is not None
        wanted = {key: value for key, value in kwargs.items() if key != "return_attention_weights"}
        try:
            result = traced(tracer, *args, **wanted)
            refusal = Refusal("attention weights")
        except Refusal as raised:
            result, refusal = None, raised
        if result is not None and not asks:
            return result
        with tracer.paused():
            actual = original(*args, **kwargs)
        tracer.refuse(actual, refusal)
        if result is None:
            return actual
        return (result, actual[1]) if isinstance(actual, tuple) else result

    return call


def _layer(kind: type) -> Callable[..., Any]:
    def traced(tracer: Tracer, layer: Any, *args: Any, **kwargs: Any) -> Any:
        subclasses = type(layer).__mro__[: type(layer).__mro__.index(kind)]
        if changed := [
            name for sub in subclasses for name in vars(sub) if name in _MESSAGE_METHODS
        ]:
            raise Refusal(f"{type(layer).__name__}, which overrides {kind.__name__}.{changed[0]}")
        if isinstance(layer, MessagePassing):
            tracer.layers.append(kind.__name__)
        return LAYERS[kind](tracer, layer, *args, **kwargs)

    return traced


def _unknown_layer(layer: MessagePassing) -> Callable[..., Any]:
    def traced(tracer: Tracer, *_: Any, **__: Any) -> Any:
        known = ", ".join(kind.__name__ for kind in LAYERS if issubclass(kind, MessagePassing))
        raise Refusal(f"the layer {type(layer).__name__} (the supported ones are {known})")

    return traced
