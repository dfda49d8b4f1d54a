"""Node ids, which are integers or text."""

from collections.abc import Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilegraph._tensors import Encoded, encode, encode_text, to_numpy
from tilegraph._values import Tensor

_INT64 = np.iinfo(np.int64)


def id_array(ids: Tensor) -> NDArray[Any]:
    """As int32 or int64, or else as an array of str objects."""
    array = to_numpy(list(ids) if isinstance(ids, Set) else ids)
    kind = array.dtype.kind
    if kind == "b":
        raise TypeError("expected node ids, not a mask: pass numpy.flatnonzero(mask)")
    if kind == "i" and array.itemsize >= 4:
        return array
    if array.size == 0 or (kind in "iu" and array.max() <= _INT64.max):
        return array.astype(np.int64)
    if isinstance(ids, list | tuple):
        array = np.array(ids, dtype=object)  # NumPy makes floats of integers that share no type
    items = array.reshape(-1).tolist()
    for item in items:
        if not isinstance(item, int | str | np.integer):
            raise TypeError(f"node ids are integers or text, but one is {item!r}")
    if all(not isinstance(item, str) and _INT64.min <= item <= _INT64.max for item in items):
        return array.astype(np.int64)
    return np.array([str(item) for item in items], dtype=object).reshape(array.shape)


def encode_ids(ids: Tensor) -> Encoded:
    array = id_array(ids)
    if array.ndim > 1:
        raise ValueError(f"expected a list of node ids, but its shape is {array.shape}")
    return (encode_text if array.dtype == object else encode)(array.reshape(-1))


def positions(ids: Tensor, among: Tensor, complaint: str) -> NDArray[np.intp]:
    """Where in `among` each of `ids` is. One that is not there ends the `complaint`."""
    ids, among = id_array(ids), id_array(among)
    if object in (ids.dtype, among.dtype) or among.size == 0:
        position = {str(name): row for row, name in enumerate(among.tolist())}
        found = np.array([position.get(str(name), -1) for name in ids.tolist()], np.intp)
        missing = ids[found < 0]
    else:
        order = among.argsort()
        found = order.take(among[order].searchsorted(ids), mode="clip")
        missing = ids[among[found] != ids]
    if missing.size > 0:
        raise ValueError(f"{complaint} {missing.item(0)!r}")
    return found
