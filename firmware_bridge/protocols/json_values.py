"""Values from other programs' JSON. Whatever is not as expected raises `ValueError`, which a decoder counts."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timezone
from math import isfinite
from typing import Any

import msgspec

Fields = dict[str, Any]

MAX_TIME_S = 1e15  # above any date, even in microseconds


def json_value(text: bytes) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        raise ValueError("not JSON") from None


def json_object(text: bytes) -> dict[str, Any]:
    return as_object(json_value(text))


def as_object(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError("not an object")
    return value


def objects(value: Any) -> list[dict[str, Any]]:
    """Those of a list, or the one."""
    return [as_object(each) for each in (value if isinstance(value, list) else [value])]


def finite(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, (float, int, str)):
        raise ValueError("not a number")
    try:
        if isfinite(number := float(value)):
            return number
    except OverflowError:
        pass
    raise ValueError("not a finite number")


def seconds(value: Any) -> float:
    """A number as it is, or a date and time in RFC 3339 as Unix time. One without a zone is taken as UTC."""
    if not (isinstance(value, str) and ":" in value):
        if abs(time_s := finite(value)) > MAX_TIME_S:
            raise ValueError("not a time")
        return time_s
    try:
        moment = msgspec.convert(value, datetime)
    except msgspec.ValidationError:
        raise ValueError("not a time") from None
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()


def placeholder(part: str) -> str | None:
    """The name in `{name}`."""
    return part[1:-1] if part.startswith("{") and part.endswith("}") else None


def mapped_values(paths: Mapping[str, Sequence[str]], message: Any) -> Iterator[dict[str, Any]]:
    """The named values for each place that the path of `rssi` leads to.

    A `*` or `{name}` in that path stands for every item or key, and in the others for the same ones.
    """
    for keys in _branches(paths["rssi"], message):
        wildcards = filter(_is_wildcard, paths["rssi"])
        values = {name: key for name, key in zip(map(placeholder, wildcards), keys, strict=True) if name}
        found = {name: _value_at(path, keys, message) for name, path in paths.items()}
        yield values | {name: value for name, value in found.items() if value is not None}


def _is_wildcard(part: str) -> bool:
    return part == "*" or placeholder(part) is not None


def _children(value: Any) -> Mapping[str, Any]:
    if isinstance(value, list):
        return {str(index): item for index, item in enumerate(value)}
    return value if isinstance(value, dict) else {}


def _child(value: Any, key: str) -> Any:
    if isinstance(value, list):
        return value[int(key)] if key.isdecimal() and int(key) < len(value) else None
    return _children(value).get(key)


def _branches(path: Sequence[str], value: Any) -> Iterator[tuple[str, ...]]:
    if not path:
        if value is not None:
            yield ()
    elif _is_wildcard(path[0]):
        yield from ((key, *keys) for key, child in _children(value).items() for keys in _branches(path[1:], child))
    else:
        yield from _branches(path[1:], _child(value, path[0]))


def _value_at(path: Sequence[str], keys: Sequence[str], value: Any) -> Any:
    unused = iter(keys)
    for part in path:
        value = _child(value, next(unused, "0") if _is_wildcard(part) else part)
    return value
