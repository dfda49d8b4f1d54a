"""The two clients: the same calls, run by blocking or by awaiting."""

import functools
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec

import grpc

from tilegraph._calls import algebra, graphs, models, server
from tilegraph._exchange import Exchange
from tilegraph._session import Session
from tilegraph._steps import Plan, T, run, run_async

P = ParamSpec("P")


def _blocking(
    call: Callable[Concatenate[Exchange, P], Plan[T]],
) -> Callable[Concatenate[Session, P], T]:
    @functools.wraps(call)
    def method(self: Session, /, *arguments: P.args, **options: P.kwargs) -> T:
        return run(self._attempts(call, arguments, options))

    return method


def _awaitable(
    call: Callable[Concatenate[Exchange, P], Plan[T]],
) -> Callable[Concatenate[Session, P], Coroutine[Any, Any, T]]:
    @functools.wraps(call)
    async def method(self: Session, /, *arguments: P.args, **options: P.kwargs) -> T:
        return await run_async(self._attempts(call, arguments, options))

    return method


class Client(Session):
    """A blocking client, which threads may share."""

    _grpc_api = grpc

    status = _blocking(server.status)
    upload = _blocking(server.upload)
    download = _blocking(server.download)
    release = _blocking(server.release)

    load_graph = _blocking(graphs.load_graph)
    update_graph = _blocking(graphs.update_graph)
    drop_graph = _blocking(graphs.drop_graph)
    list_graphs = _blocking(graphs.list_graphs)
    graph_info = _blocking(graphs.graph_info)
    describe_graph = _blocking(graphs.describe_graph)
    get_graph = _blocking(graphs.get_graph)

    load_model = _blocking(models.load_model)
    save_model = _blocking(models.save_model)
    drop_model = _blocking(models.drop_model)
    list_models = _blocking(models.list_models)
    model_info = _blocking(models.model_info)
    infer = _blocking(models.infer)
    infer_graphs = _blocking(models.infer_graphs)
    score_links = _blocking(models.score_links)
    recommend = _blocking(models.recommend)
    evaluate = _blocking(models.evaluate)

    spmm = _blocking(algebra.spmm)
    spgemm = _blocking(algebra.spgemm)
    eigs = _blocking(algebra.eigs)
    sddmm = _blocking(algebra.sddmm)
    score_edges = _blocking(algebra.score_edges)

    def close(self) -> None:
        for channel in self._replicas.close():
            channel.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(Session):
    """The same calls as coroutines, for the tasks of one event loop."""

    _grpc_api = grpc.aio

    status = _awaitable(server.status)
    upload = _awaitable(server.upload)
    download = _awaitable(server.download)
    release = _awaitable(server.release)

    load_graph = _awaitable(graphs.load_graph)
    update_graph = _awaitable(graphs.update_graph)
    drop_graph = _awaitable(graphs.drop_graph)
    list_graphs = _awaitable(graphs.list_graphs)
    graph_info = _awaitable(graphs.graph_info)
    describe_graph = _awaitable(graphs.describe_graph)
    get_graph = _awaitable(graphs.get_graph)

    load_model = _awaitable(models.load_model)
    save_model = _awaitable(models.save_model)
    drop_model = _awaitable(models.drop_model)
    list_models = _awaitable(models.list_models)
    model_info = _awaitable(models.model_info)
    infer = _awaitable(models.infer)
    infer_graphs = _awaitable(models.infer_graphs)
    score_links = _awaitable(models.score_links)
    recommend = _awaitable(models.recommend)
    evaluate = _awaitable(models.evaluate)

    spmm = _awaitable(algebra.spmm)
    spgemm = _awaitable(algebra.spgemm)
    eigs = _awaitable(algebra.eigs)
    sddmm = _awaitable(algebra.sddmm)
    score_edges = _awaitable(algebra.score_edges)

    async def close(self) -> None:
        for channel in self._replicas.close():
            await channel.close()

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
