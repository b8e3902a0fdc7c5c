"""A recording as the pipeline's inputs, and the settings that it ran under."""

import atexit
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from noctule.edge.measurements import Input
from noctule.edge.pose.samples import AutopilotMessage
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import AutopilotBytes
from noctule.firmware_bridge.mcap_reader import Recording


def recorded_inputs(path: Path) -> Iterator[tuple[float, Input]]:
    from pymavlink.dialects.v20 import common

    parser = common.MAVLink(None)
    for t, frame in Recording(path).inputs():
        if isinstance(frame, AutopilotBytes):
            with suppress(common.MAVError, IndexError):
                yield t, AutopilotMessage(parser.decode(bytearray(frame.data)))
        else:
            yield t, frame


def recorded_settings(path: Path) -> dict[str, Any]:
    """The tables to lay beneath any others. The radar's profile is the recorded one, wherever its file is now."""
    recording = Recording(path)
    try:
        tables = msgspec.json.decode(recording.settings_json, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        raise NoctuleError(f"{path}: the recorded settings are damaged: {error}") from None
    if profile := recording.profile:
        with tempfile.NamedTemporaryFile("w", suffix=".cfg", delete=False) as file:
            file.write("\n".join(profile.commands))
        atexit.register(Path(file.name).unlink, missing_ok=True)
        tables.setdefault("sensor", {})["cfg"] = file.name
    return tables
