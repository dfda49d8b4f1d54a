"""One exception per gRPC status that a caller may want to tell apart."""

import grpc


class Error(Exception):
    """A call failed. The text is the server's message, and `code` its gRPC status."""

    code = grpc.StatusCode.UNKNOWN


class InvalidArgumentError(Error, ValueError):
    """The request is wrong in itself, or does not fit its graph or model."""

    code = grpc.StatusCode.INVALID_ARGUMENT


class NotFoundError(Error, LookupError):
    """There is no such graph, model, node or held tensor."""

    code = grpc.StatusCode.NOT_FOUND


class FailedPreconditionError(Error):
    """The graph or the server is not in a state that allows the call."""

    code = grpc.StatusCode.FAILED_PRECONDITION


class AbortedError(Error):
    """The graph is not at the expected version."""

    code = grpc.StatusCode.ABORTED


class ResourceExhaustedError(Error):
    """The request is past a limit, or the server is overloaded or out of memory or disk."""

    code = grpc.StatusCode.RESOURCE_EXHAUSTED


class UnavailableError(Error, ConnectionError):
    """No server answered."""

    code = grpc.StatusCode.UNAVAILABLE


class DeadlineExceededError(Error, TimeoutError):
    """The call outlasted the client's timeout."""

    code = grpc.StatusCode.DEADLINE_EXCEEDED


class UnauthenticatedError(Error):
    """The credential is missing or wrong."""

    code = grpc.StatusCode.UNAUTHENTICATED


class PermissionDeniedError(Error):
    """The credential's role does not allow the call."""

    code = grpc.StatusCode.PERMISSION_DENIED


_BY_CODE = {cls.code: cls for cls in Error.__subclasses__()}


def translate(failure: grpc.RpcError, address: str) -> Error:
    code, message = failure.code(), failure.details()
    # A server that is shutting down cancels the calls that it has not yet taken.
    if code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
        return UnavailableError(f"the server at {address} is unavailable: {message}")
    error = _BY_CODE.get(code, Error)(message)
    error.code = code
    return error
