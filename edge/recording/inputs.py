"""The recorded form of inputs that came without a sensor's bytes, such as a link's frames."""

import dataclasses
from typing import Any, get_args

from noctule.edge import measurements
from noctule.edge.core.arrays import pack, unpack
from noctule.edge.measurements import Input
from noctule.firmware_bridge import frames
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.mcap_writer import Topic

INPUTS = Topic("/inputs", "msgpack")
CLOCK = Topic("/clock", schema_name="noctule.SystemClock")
MEMORY = Topic("/memory", "bytes")

_KINDS = {
    kind.__name__: kind
    for kind in (*get_args(measurements.Input), frames.Sweep, frames.FirmwareTracks)
    if dataclasses.is_dataclass(kind)
}


def encode_input(t: float, frame: Input, sensor: int) -> bytes:
    if not isinstance(frame, tuple(_KINDS.values())):
        raise NoctuleError(
            f"a link's {type(frame).__name__} cannot be recorded; frames of your own kind must come from a protocol"
        )
    return pack([t, sensor, _plain(frame)])


def decode_input(data: bytes) -> tuple[float, Input, int] | None:
    try:
        t, sensor, frame = unpack(data)
        return float(t), _restored(frame), int(sensor)
    except (ValueError, TypeError, LookupError, AttributeError):
        return None


def _plain(value: Any) -> Any:
    kind = next((kind for kind in _KINDS.values() if isinstance(value, kind)), None)
    if kind is None:
        return value
    own = (field.name for field in dataclasses.fields(kind) if field.name != "profile")
    return {"kind": kind.__name__, "fields": {name: _plain(getattr(value, name)) for name in own}}


def _restored(value: Any) -> Any:
    if isinstance(value, dict):
        return _KINDS[value["kind"]](**{name: _restored(each) for name, each in value["fields"].items()})
    return tuple(value) if isinstance(value, list) else value
