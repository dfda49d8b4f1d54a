"""Chunks of tensors, into and out of messages. Protobuf would copy each twice, holding the GIL."""

import io
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilegraph._api import Message, pb


class _Joined(io.RawIOBase):
    """A buffered read of this makes one bytes of the parts, and NumPy fills it without the GIL."""

    def __init__(self, *parts: NDArray[np.uint8]) -> None:
        self._parts = deque(parts)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        part = self._parts.popleft()
        size = min(part.size, len(buffer))
        np.frombuffer(buffer, np.uint8, size)[:] = part[:size]
        if size < part.size:
            self._parts.appendleft(part[size:])
        return size


def _field_prefix(number: int, length: int) -> bytes:
    """What precedes a bytes field on the wire."""
    prefix = bytearray([number << 3 | 2])
    while length >= 0x80:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*prefix, length])


def request_with_chunk(request: Message, chunk: NDArray[np.uint8]) -> bytes:
    """A serialized WriteTensorRequest, with `chunk` as its data."""
    head = request.SerializeToString() + _field_prefix(request.DATA_FIELD_NUMBER, chunk.size)
    joined = _Joined(np.frombuffer(head, np.uint8), chunk)
    return io.BufferedReader(joined, buffer_size=1).read(len(head) + chunk.size)


def chunk_of_reply(reply: bytes, size: int) -> NDArray[np.uint8]:
    """The data of a serialized ReadTensorResponse."""
    prefix = _field_prefix(pb.ReadTensorResponse.DATA_FIELD_NUMBER, size)
    if reply.startswith(prefix):
        return np.frombuffer(reply, np.uint8, size, len(prefix))
    # Protobuf does not promise the order of fields.
    return np.frombuffer(pb.ReadTensorResponse.FromString(reply).data, np.uint8)
