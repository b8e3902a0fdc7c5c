"""NumPy arrays in MessagePack, as plain data: no pickles, and nothing to import."""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

_ARRAY = 1  # the extension's code


def pack(value: Any) -> bytes:
    return msgspec.msgpack.encode(value, enc_hook=_to_extension)


def unpack(data: bytes) -> Any:
    """Raises `ValueError` for damaged data."""
    try:
        return msgspec.msgpack.decode(data, ext_hook=_from_extension)
    except (msgspec.DecodeError, TypeError, RecursionError, OverflowError) as error:
        raise ValueError(str(error)) from None


def _to_extension(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "biufcSU":
        raise TypeError(f"a {type(value).__name__} is not plain data")
    return msgspec.msgpack.Ext(_ARRAY, msgspec.msgpack.encode((value.dtype.str, value.shape, value.tobytes())))


def _from_extension(_code: int, data: memoryview) -> NDArray[Any]:
    dtype, shape, content = msgspec.msgpack.decode(data, type=tuple[str, tuple[int, ...], bytearray])
    if dtype[1:2] not in tuple("biufcSU") or not dtype[2:].isdigit():
        raise ValueError(f"{dtype!r} is not a plain type")
    return np.frombuffer(content, dtype).reshape(shape)
