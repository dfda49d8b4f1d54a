"""One attempt at a call, on one replica: its requests, and the tensors that go with them."""

import contextlib
import time
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field

import grpc
import numpy as np
from numpy.typing import NDArray

from tilegraph._api import DATA_TYPE, METHODS, Message, pb
from tilegraph._errors import Error, NotFoundError, UnavailableError, translate
from tilegraph._framing import chunk_of_reply, request_with_chunk
from tilegraph._replicas import Replica
from tilegraph._steps import Plan, Rpc, Together
from tilegraph._tensors import Encoded, decode, encode
from tilegraph._values import Tensor, Trace, from_message

# Larger than the C++ client's: grpcio copies with the GIL held, and each call waits for it often.
_USUAL_CHUNK, _LARGEST_CHUNK = 3 << 19, 3 << 20
_INLINE_BYTES = 2 << 20  # of all tensors in one request
_CLEAN_UP_SECONDS = 2.0

# Serialized, since the message itself would keep its whole response alive.
_trace: ContextVar[bytes | None] = ContextVar("tilegraph_trace", default=None)


def last_trace() -> Trace | None:
    """How this thread's or task's last computation was answered: versions, kernel and times."""
    trace = _trace.get()
    return None if trace is None else from_message(Trace, pb.Trace.FromString(trace))


@dataclass(frozen=True)
class HeldTensor:
    """A tensor on one server, which can be the input of later calls until it is released."""

    dtype: str
    shape: tuple[int, ...]
    _message: Message = field(repr=False, hash=False)
    _replica: Replica = field(repr=False)


class Exchange:
    def __init__(
        self,
        replica: Replica,
        metadata: tuple[tuple[str, str], ...],
        deadline: float | None,
        call_id: bytes,
    ) -> None:
        self.replica = replica
        self.call_id = call_id  # random, and the same in every attempt at one call
        self.safe_to_repeat = True
        self._metadata = metadata
        self._deadline = deadline
        self._inline_bytes = 0
        self._temporaries: list[str] = []

    def call(self, name: str, request: Message, *, safe_to_retry: bool = False) -> Plan[Message]:
        method = METHODS[name]
        if not (method.safe_to_retry or safe_to_retry):
            # A failure to connect looks like a lost reply, so find a live server first.
            yield from self._rpc("GetStatus", b"")
            self.safe_to_repeat = False
        try:
            reply = yield from self._rpc(name, request.SerializeToString())
        except NotFoundError as error:
            if any(temporary in str(error) for temporary in self._temporaries):
                raise self._lost_transfer() from error
            raise
        response = method.response.FromString(reply)
        if (trace := getattr(response, "trace", None)) is not None:
            _trace.set(trace.SerializeToString())
        return response

    def send(
        self,
        value: Tensor,
        encoder: Callable[[Tensor], Encoded] = encode,
        *,
        graph: str | None = None,
    ) -> Plan[Message]:
        """The Tensor message for a request. A large value is uploaded, to the device of `graph`."""
        if value is None:
            return None
        if isinstance(value, HeldTensor):
            return pb.Tensor(name=value._message.name)
        tensor = encoder(value)
        if self._inline_bytes + tensor.data.size > _INLINE_BYTES:
            return (yield from self.upload(tensor, graph))
        self._inline_bytes += tensor.data.size
        return pb.Tensor(type=tensor.type, shape=tensor.shape, data=tensor.data.tobytes())

    def receive(self, message: Message, like: Tensor = None) -> Plan[Tensor]:
        """The value of a response's Tensor message, or None if it is absent."""
        if not message.type:
            return None
        if message.name:
            self._temporaries.append(message.name)
            data = yield from self._download(message)
        else:
            data = np.frombuffer(bytearray(message.data), np.uint8)
        return decode(Encoded(message.type, tuple(message.shape), data), like)

    def result(self, message: Message, like: Tensor, keep: bool) -> Plan[Tensor]:
        return self.hold(message) if keep else (yield from self.receive(message, like))

    def hold(self, message: Message) -> HeldTensor:
        with contextlib.suppress(ValueError):
            self._temporaries.remove(message.name)
        dtype = DATA_TYPE.names[message.type]
        return HeldTensor(dtype, tuple(message.shape), message, self.replica)

    def fetch(self, held: HeldTensor, like: Tensor) -> Plan[Tensor]:
        data = yield from self._download(held._message)
        return decode(Encoded(held._message.type, held.shape, data), like)

    def upload(self, tensor: Encoded, graph: str | None) -> Plan[Message]:
        request = pb.CreateTensorRequest(
            type=tensor.type, shape=tensor.shape, size_bytes=tensor.data.size, graph=graph
        )
        created = yield from self.call("CreateTensor", request)
        self._temporaries.append(created.name)

        def write(offset: int, chunk: NDArray[np.uint8], connection: int) -> Plan[None]:
            head = pb.WriteTensorRequest(name=created.name, offset=offset)
            yield from self._rpc("WriteTensor", request_with_chunk(head, chunk), connection)

        yield from self._transfer(created.name, tensor.data, write)
        return created

    def clean_up(self) -> Plan[None]:
        """Drops what this attempt left on the server. Failing that, the server does so in time."""
        if self._temporaries:
            self._deadline = time.monotonic() + _CLEAN_UP_SECONDS
            with contextlib.suppress(Error):
                yield from self.call("DropTensors", pb.DropTensorsRequest(names=self._temporaries))

    def _download(self, held: Message) -> Plan[NDArray[np.uint8]]:
        def read(offset: int, chunk: NDArray[np.uint8], connection: int) -> Plan[None]:
            request = pb.ReadTensorRequest(name=held.name, offset=offset, length=chunk.size)
            reply = yield from self._rpc("ReadTensor", request.SerializeToString(), connection)
            chunk[:] = chunk_of_reply(reply, chunk.size)

        data = np.empty(held.size_bytes, np.uint8)
        yield from self._transfer(held.name, data, read)
        return data

    def _transfer(
        self,
        name: str,
        data: NDArray[np.uint8],
        move: Callable[[int, NDArray[np.uint8], int], Plan[None]],
    ) -> Plan[None]:
        """Moves every chunk, each over whichever connection is free."""
        connections = min(self.replica.connections, data.size // _USUAL_CHUNK + 1)
        size = min(data.size // connections + 1, _LARGEST_CHUNK)
        offsets = deque(range(0, data.size, size))

        def work(connection: int) -> Plan[None]:
            try:
                while True:
                    try:
                        offset = offsets.popleft()
                    except IndexError:
                        return
                    yield from move(offset, data[offset : offset + size], connection)
            except NotFoundError as error:
                if name in self._temporaries or connection > 0:
                    raise self._lost_transfer() from error
                raise
            finally:
                offsets.clear()  # after an error, the other connections stop too

        self.replica.owner.check_open()
        plans = [work(connection) for connection in range(connections)]
        yield Together(plans, self.replica.owner.threads)

    def _lost_transfer(self) -> Error:
        # Behind a balancer of connections, each may lead to another process.
        self.replica.connections = 1
        return UnavailableError(f"the server at {self.replica.address} changed during a transfer")

    def _rpc(self, name: str, request: bytes, connection: int = 0) -> Plan[bytes]:
        stub = self.replica.stub(connection, METHODS[name].path)
        timeout = None if self._deadline is None else self._deadline - time.monotonic()
        try:
            reply: bytes = yield Rpc(stub, request, timeout, self._metadata)
        except grpc.RpcError as failure:
            raise translate(failure, self.replica.address) from None
        return reply
