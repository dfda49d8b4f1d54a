"""NumPy arrays, torch tensors and lists, to and from the bytes of the API's tensors.

torch is never imported here: whoever passes a torch tensor has imported it already.
"""

import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilegraph._api import DATA_TYPE
from tilegraph._values import Tensor

_TEXT = DATA_TYPE.numbers["text"]
_BFLOAT16 = DATA_TYPE.numbers["bfloat16"]
_DTYPES = {n: np.dtype(name) for n, name in DATA_TYPE.names.items() if n not in (_TEXT, _BFLOAT16)}
_TYPES = {dtype: number for number, dtype in _DTYPES.items()}


class Encoded(NamedTuple):
    type: int
    shape: tuple[int, ...]
    data: NDArray[np.uint8]


def is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _is_bfloat16(value: Tensor) -> bool:
    return str(getattr(value, "dtype", "")).endswith("bfloat16")


def _flatten(array: NDArray[Any]) -> NDArray[np.uint8]:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def to_numpy(value: Tensor) -> NDArray[Any]:
    """Sparse arrays become dense, and torch's bfloat16 becomes float32."""
    if is_torch(value):
        value = value.detach().to_dense()
        value = (value.float() if _is_bfloat16(value) else value).numpy(force=True)
    elif hasattr(value, "toarray"):
        value = value.toarray()
    return np.asarray(value)


def encode(value: Tensor) -> Encoded:
    """Keeps the type, except that integers which the API lacks become int64."""
    if is_torch(value) and _is_bfloat16(value):
        bits = value.detach().to_dense().view(sys.modules["torch"].int16).numpy(force=True)
        return Encoded(_BFLOAT16, bits.shape, _flatten(bits))
    array = to_numpy(value)
    if array.dtype not in _TYPES:
        if _is_bfloat16(array):
            return Encoded(_BFLOAT16, array.shape, _flatten(array))
        if array.dtype == object:  # what a table with columns of several types gives
            array = array.astype(np.float64)
        whole = array.dtype.kind in "biu"
        array = array.astype(np.int64 if whole else array.dtype.newbyteorder("="))
        if array.dtype not in _TYPES:
            raise TypeError(f"expected numbers of at most 64 bits, but found dtype {array.dtype}")
    return Encoded(_TYPES[array.dtype], array.shape, _flatten(array))


def encode_features(value: Tensor) -> Encoded:
    """As encode, with integers and booleans as float32, and a vector as one column."""
    if not _is_bfloat16(value):
        value = to_numpy(value)
        value = value.astype(np.float32) if value.dtype.kind in "biu" else value
    return encode(value[:, None] if value.ndim == 1 else value)


def encode_weights(value: Tensor) -> Encoded:
    """In a type that a matrix can have, without loss."""
    array = to_numpy(value)
    return encode(array.astype(np.result_type(array.dtype, np.float32), copy=False).reshape(-1))


def encode_text(texts: NDArray[Any]) -> Encoded:
    encoded = (text.encode() for text in texts)
    data = b"".join(len(text).to_bytes(4, "little") + text for text in encoded)
    return Encoded(_TEXT, (len(texts),), np.frombuffer(data, np.uint8))


def _decode_text(data: bytes) -> NDArray[Any]:
    names, end = [], 0
    while end < len(data):
        start = end + 4
        end = start + int.from_bytes(data[end:start], "little")
        names.append(data[start:end].decode())
    return np.array(names, dtype=object)


def decode(tensor: Encoded, like: Tensor = None) -> Tensor:
    """A torch tensor on the device of `like` if that is one, and otherwise a NumPy array."""
    if tensor.type == _TEXT:
        return _decode_text(tensor.data.tobytes())
    bfloat16 = tensor.type == _BFLOAT16
    array = tensor.data.view(np.int16 if bfloat16 else _DTYPES[tensor.type]).reshape(tensor.shape)
    if is_torch(like):
        torch = sys.modules["torch"]
        result = torch.from_numpy(array)
        return (result.view(torch.bfloat16) if bfloat16 else result).to(like.device)
    if not bfloat16:
        return array
    if isinstance(like, np.ndarray) and _is_bfloat16(like):
        return array.view(like.dtype)
    return (array.astype(np.int32) << 16).view(np.float32)  # NumPy has no bfloat16 of its own
