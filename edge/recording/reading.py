"""A recording as the pipeline's inputs, and the settings that it ran under."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from noctule.edge.config.migrations import migrated
from noctule.edge.core.memory import SiteMemory, memory_from
from noctule.edge.measurements import Input, RunStart, SystemClock
from noctule.edge.pose.samples import AutopilotMessage
from noctule.edge.recording.inputs import CLOCK, INPUTS, MEMORY, decode_input
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import NO_SENSOR, SensorFrame
from noctule.firmware_bridge.mcap_reader import OtherMessage, Recording
from noctule.firmware_bridge.recorder import AUTOPILOT

log = logging.getLogger(__name__)


def recorded_inputs(path: Path, *, with_memory: bool = True) -> Iterator[SensorFrame[Input]]:
    """All that entered the node's pipeline, in its order. News of the node itself goes with the next frame."""
    recording = Recording(path)
    context: list[tuple[float, Input]] = []
    with suppress(ValueError):
        context.append((0.0, RunStart(int(recording.run[:8], 16) & 0xFFFF_FFFF)))
    if recording.version == 1:
        context.append((0.0, SystemClock(recording.epoch_s)))
    for each in recording.inputs():
        found: Any = _other_input(*each) if isinstance(each, OtherMessage) else each
        if isinstance(found, SensorFrame):
            if context:
                found.context, context = tuple(context), []
            yield found
        elif found is not None and (with_memory or not isinstance(found[1], SiteMemory)):
            context = [*(news for news in context if type(news[1]) is not type(found[1])), found]


def _other_input(topic: str, t: float, data: bytes) -> tuple[float, Input] | None:
    try:
        if topic == AUTOPILOT.name:
            return SensorFrame(t, message, NO_SENSOR) if (message := _autopilot_message(data)) else None
        if topic == INPUTS.name:
            return SensorFrame(*decoded) if (decoded := decode_input(data)) else None
        if topic == CLOCK.name:
            return t, msgspec.json.decode(data, type=SystemClock)
        return (t, memory_from(data)) if topic == MEMORY.name else None
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        log.warning("a message of %s is left out: %s", topic, error)
        return None


def recorded_settings(path: Path) -> dict[str, Any]:
    """The tables to lay beneath any others. Profiles come with the frames, and a recording names no code to run."""
    recording = Recording(path, quiet=True)  # what is missing is said when the inputs are read
    if latest := recording.latest_run():
        log.warning("%s is not the latest run recorded under its name; %s is", path, latest)
    tables = migrated(_stored_settings(recording), recorded=True)
    entries = [tables.get("sensor"), *(more if isinstance(more := tables.get("more_sensors"), list) else ())]
    for entry in (each for each in entries if isinstance(each, dict)):
        entry.pop("cfg", None)
        if ":" in str(entry.get("protocol")):
            del entry["protocol"]
    for table, key in [*((entry, "source") for entry in entries), (tables.get("stages"), "forecaster")]:
        if isinstance(table, dict) and (name := table.pop(key, None)):
            log.info("%s was recorded with the %s %r, which runs only if --config names it", path, key, name)
    return tables


def recorded_sensors(path: Path) -> int:
    more = _stored_settings(Recording(path, quiet=True)).get("more_sensors")
    return 1 + (len(more) if isinstance(more, list) else 0)


def _stored_settings(recording: Recording) -> dict[str, Any]:
    try:
        return msgspec.json.decode(recording.settings_json, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        raise NoctuleError(f"{recording.path}: the recorded settings are damaged: {error}") from None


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
