"""Home-made RSSI gateways, which print JSON lines, CSV lines, or any text that a pattern in the settings describes."""

import re
from typing import Any, ClassVar

import msgspec

from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import RssiReading
from noctule.firmware_bridge.protocols.decoder import Decoded, LineDecoder
from noctule.firmware_bridge.protocols.gateway import (
    BAUDS,
    Gateway,
    field_names,
    is_relayed,
    is_relayed_line,
    named_values,
)
from noctule.firmware_bridge.protocols.json_values import json_object, json_value
from noctule.firmware_bridge.radar_profile import RadarProfile
from noctule.firmware_bridge.settings import GatewaySettings, SensorSettings

USUAL_COLUMNS = {2: ("id", "rssi"), 3: ("anchor", "tag", "rssi"), 4: ("t", "anchor", "tag", "rssi")}
MAX_MESSAGE_BYTES = 1024
_ANY_GATEWAY = Gateway(GatewaySettings(valid_dbm=(-1e18, 1e18)))  # the node that heard a reading has checked it
_FRACTION = re.compile(r"-?\d*\.\d+")


class GatewayLineDecoder(LineDecoder):
    """The base of gateways that print text. Lines of another kind, such as a board's log, are passed over."""

    bauds: ClassVar[tuple[int, ...]] = BAUDS
    periodic = False

    def __init__(self, settings: SensorSettings, profile: RadarProfile | None = None) -> None:
        super().__init__(settings, profile)
        self.gateway = Gateway(settings.gateway)


class PatternDecoder(GatewayLineDecoder):
    name = "pattern"

    def __init__(self, settings: SensorSettings, profile: RadarProfile | None = None) -> None:
        super().__init__(settings, profile)
        if settings.protocol == self.name and settings.gateway.pattern is None:
            raise NoctuleError("the protocol 'pattern' needs the setting 'sensor.gateway.pattern'")

    def parse(self, line: bytes, end: int) -> list[Decoded]:
        decoded = []
        matches = self.gateway.matches(line)
        self.messages += len(matches)
        for fields in matches if matches and not is_relayed_line(line) else ():
            try:
                decoded.append(self.gateway.reading(fields, end))
            except (ValueError, LookupError):
                self.bad_frames += 1
        return decoded


class JsonDecoder(GatewayLineDecoder):
    name = "json"

    def parse(self, line: bytes, end: int) -> list[Decoded]:
        start = line.find(b"{")
        if start < 0:
            return []
        if self.settings.gateway.fields:
            found = self.gateway.json_fields(json_value(line if line.startswith(b"[{") else line[start:]))
            self.messages += len(found)
            return [self.gateway.reading(fields, end) for fields in found]
        fields = _json_fields(line[start:])
        if "rssi" not in fields:
            return []
        self.messages += 1
        return [] if is_relayed(fields) else [self.gateway.reading(fields, end)]


class CsvDecoder(GatewayLineDecoder):
    """Columns are those of the settings, else of the last header line, else the usual ones for their number."""

    name = "csv"
    proof = 3

    def __init__(self, settings: SensorSettings, profile: RadarProfile | None = None) -> None:
        super().__init__(settings, profile)
        self._columns = list(settings.gateway.columns or ())
        if self._columns and "rssi" not in field_names(self._columns):
            raise NoctuleError("setting 'sensor.gateway.columns' must include 'rssi'")

    def parse(self, line: bytes, end: int) -> list[Decoded]:
        cells = [cell.strip(' \t"') for cell in line.decode().removeprefix("\ufeff").split(",")]
        if len(cells) < 2:
            return []
        if "rssi" in field_names(cells):
            self._columns = list(self.settings.gateway.columns or cells)
            return []
        fields = named_values(self._columns or _usual_columns(cells), cells)
        reading = self.gateway.reading(fields, end)
        self.messages += 1
        return [] if is_relayed(fields) else [reading]


def encode_json(reading: RssiReading, time_s: float | None = None) -> bytes:
    dated = {} if time_s is None else {"t": time_s}
    return msgspec.json.encode(dated | reading.fields(), enc_hook=float) + b"\n"


def decode_json(message: bytes) -> tuple[RssiReading, float | None] | None:
    """What `encode_json` wrote on another node: the reading and its time. None for anything else."""
    try:
        fields = _json_fields(message[:MAX_MESSAGE_BYTES])
        reading, time_s, _ = _ANY_GATEWAY.reading(fields, end=0)
    except (ValueError, LookupError):
        return None
    return (reading, time_s) if isinstance(reading, RssiReading) and {"anchor", "tag"} <= fields.keys() else None


def encode_csv(reading: RssiReading, time_s: float | None = None) -> bytes:
    prefix = "" if time_s is None else f"{time_s:.6f},"
    return f"{prefix}{reading.anchor},{reading.tag},{reading.dbm:g}\n".encode()


def _json_fields(text: bytes) -> dict[str, Any]:
    values = json_object(text)
    return named_values(values, values.values())


def _usual_columns(cells: list[str]) -> tuple[str, ...]:
    """A number with a fraction is no id: first of three it is the time, and elsewhere the line is something else."""
    columns = ("t", "id", "rssi") if len(cells) == 3 and _FRACTION.fullmatch(cells[0]) else USUAL_COLUMNS[len(cells)]
    for name, cell in zip(columns[:-1], cells, strict=False):
        if name != "t" and (cell.startswith("-") or ("." in cell and _FRACTION.fullmatch(cell))):
            raise ValueError("not an id")
    return columns
