"""A recording as the pipeline's inputs, and the settings that it ran under."""

import atexit
import logging
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from noctule.edge.measurements import Input
from noctule.edge.pose.samples import AutopilotMessage
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import AutopilotBytes
from noctule.firmware_bridge.mcap_reader import Recording

log = logging.getLogger(__name__)


def recorded_inputs(path: Path) -> Iterator[tuple[float, Input]]:
    for t, frame in Recording(path).inputs():
        if not isinstance(frame, AutopilotBytes):
            yield t, frame
        elif message := _autopilot_message(frame.data):
            yield t, message


def recorded_settings(path: Path) -> dict[str, Any]:
    """The tables to lay beneath any others. The radar's profile is the recorded one, wherever its file is now."""
    recording = Recording(path, quiet=True)  # what is missing is said when the inputs are read
    if latest := recording.latest_run():
        log.warning("%s is not the latest run recorded under its name; %s is", path, latest)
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


@cache
def _mavlink() -> tuple[Any, type[Exception]]:
    from pymavlink.dialects.v20 import ardupilotmega as dialect  # slow to load, and only a flight needs it

    return dialect.MAVLink(None), dialect.MAVError


def _autopilot_message(data: bytes) -> AutopilotMessage | None:
    parser, parser_error = _mavlink()
    try:
        return AutopilotMessage(parser.decode(bytearray(data)))
    except (parser_error, IndexError):
        return None
