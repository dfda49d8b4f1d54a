"""Sparse algebra on resident graphs."""

from typing import Literal

import numpy as np

from tilegraph._api import OPERATOR, REDUCE, pb
from tilegraph._exchange import Exchange
from tilegraph._steps import Plan
from tilegraph._values import Edges, Eigenpairs, GraphInfo, Tensor, from_message


def spmm(
    exchange: Exchange,
    /,
    graph: str,
    x: Tensor,
    *,
    reduce: Literal["sum", "mean", "max", "min"] = "sum",
    transpose: bool = False,
    keep: bool = False,
) -> Plan[Tensor]:
    """A·x, of the type of x: NumPy in, NumPy out; torch in, torch out; with `keep` a HeldTensor."""
    request = pb.SpmmRequest(
        graph=graph,
        reduce=REDUCE.number("reduce", reduce),
        transpose=transpose,
        result=pb.ResultOptions(keep=keep),
        x=(yield from exchange.send(x, graph=graph)),
    )
    reply = yield from exchange.call("Spmm", request)
    return (yield from exchange.result(reply.y, x, keep))


def spgemm(
    exchange: Exchange,
    /,
    name: str,
    a: str,
    b: str,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    drop_diagonal: bool = False,
    top_k: int | None = None,
) -> Plan[GraphInfo]:
    """Makes the product of two graphs resident as `name`, with at most `top_k` entries a row."""
    request = pb.SpgemmRequest(
        name=name,
        a=a,
        b=b,
        transpose_a=transpose_a,
        transpose_b=transpose_b,
        drop_diagonal=drop_diagonal,
        top_k=top_k,
    )
    return from_message(GraphInfo, (yield from exchange.call("Spgemm", request)).graph)


def eigs(
    exchange: Exchange,
    /,
    graph: str,
    k: int = 1,
    *,
    of: Literal["matrix", "normalized-adjacency", "laplacian", "normalized-laplacian"] = "matrix",
    vectors: bool = True,
    tolerance: float | None = None,
    max_iterations: int | None = None,
) -> Plan[Eigenpairs]:
    """The k largest eigenpairs of a symmetric matrix."""
    if k < 1:
        raise ValueError(f"k is {k}; it must be at least 1")
    request = pb.EigsRequest(
        graph=graph,
        k=k,
        of=OPERATOR.number("of", of),
        with_vectors=vectors,
        tolerance=tolerance,
        max_iterations=max_iterations,
    )
    reply = yield from exchange.call("Eigs", request)
    return Eigenpairs(
        eigenvalues=np.array(reply.eigenvalues),
        vectors=(yield from exchange.receive(reply.vectors)),
        residuals=np.array(reply.residuals),
        iterations=reply.iterations,
    )


def sddmm(
    exchange: Exchange, /, graph: str, x: Tensor, y: Tensor | None = None, *, keep: bool = False
) -> Plan[Tensor]:
    """x[target]·y[source] for every edge, in the order of loading. By default y is x."""
    request = pb.SddmmRequest(
        graph=graph,
        x=(yield from exchange.send(x, graph=graph)),
        y=(yield from exchange.send(y, graph=graph)),
        keep=keep,
    )
    reply = yield from exchange.call("Sddmm", request)
    return (yield from exchange.result(reply.scores, x, keep))


def score_edges(
    exchange: Exchange, /, graph: str, x: Tensor, y: Tensor | None = None
) -> Plan[Edges]:
    """The graph's edges by id, with the scores of sddmm as their weights."""
    request = pb.SddmmRequest(
        graph=graph,
        x=(yield from exchange.send(x, graph=graph)),
        y=(yield from exchange.send(y, graph=graph)),
        with_edges=True,
    )
    reply = yield from exchange.call("Sddmm", request)
    return Edges(
        sources=(yield from exchange.receive(reply.edges.sources, x)),
        targets=(yield from exchange.receive(reply.edges.targets, x)),
        weights=(yield from exchange.receive(reply.scores, x)),
    )
