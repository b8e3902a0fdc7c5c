"""What all RSSI gateways share: who heard whom, which values are valid, and patterns for free text."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from math import nan
from typing import Any

from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import RssiReading
from noctule.firmware_bridge.protocols.decoder import Decoded
from noctule.firmware_bridge.protocols.json_values import finite, mapped_values, objects, placeholder
from noctule.firmware_bridge.settings import GatewaySettings

BAUDS = (115200, 9600, 57600, 38400, 19200, 230400, 921600)
FIELDS = ("rssi", "id", "anchor", "tag", "t", "x", "y", "z", "lat", "lon", "alt")
SYNONYMS = {"dbm": "rssi", "mac": "id", "address": "id", "time": "t"}  # for one field, the earlier counts
MAX_ID_LENGTH = 64
MAX_PATH_PARTS = 16
UNNAMED_SENDER = "sender"
# Meshtastic's counts of hops, as its log, its JSON and its API spell them.
HOP_FIELDS = {
    **dict.fromkeys(("hoplim", "hoplimit", "hop_limit", "hop limit"), "hop_limit"),
    **dict.fromkeys(("hopstart", "hop_start", "hop start"), "hop_start"),
    **dict.fromkeys(("hopsaway", "hops_away"), "hops_away"),
}
_HOP_COUNT = re.compile(rf"\b({'|'.join(HOP_FIELDS)})\W{{1,4}}(\d{{1,3}})".encode(), re.IGNORECASE)


class Gateway:
    def __init__(self, settings: GatewaySettings) -> None:
        self._settings = settings
        self._pattern = None if settings.pattern is None else _compile(settings.pattern)
        self._paths = None if settings.fields is None else _paths(settings.fields)

    def reading(self, fields: Mapping[str, Any], end: int, listener: str | None = None) -> Decoded:
        """One reading from named values, where `id` is the sender. Raises `ValueError` for an invalid one."""
        settings = self._settings
        dbm = finite(fields["rssi"])
        if not settings.valid_dbm[0] <= dbm <= settings.valid_dbm[1]:
            raise ValueError("outside the valid range")
        sender, listener = fields.get("id", UNNAMED_SENDER), listener or settings.id
        anchor, tag = (sender, listener) if settings.role == "tag" else (listener, sender)
        if "id" not in fields and ("anchor" in fields) != ("tag" in fields):
            anchor = tag = listener  # the line names the other end
        elif "id" in fields and ("anchor" in fields or "tag" in fields):
            anchor = tag = sender
        reading = RssiReading(_id(fields.get("anchor", anchor)), _id(fields.get("tag", tag)), dbm)
        if "x" in fields:
            reading.anchor_position = _position(fields, "x", "y", "z")
        elif "lat" in fields:
            reading.anchor_geodetic = lat, lon, _ = _position(fields, "lat", "lon", "alt")
            if abs(lat) > 90 or abs(lon) > 180:
                raise ValueError("not on the globe")
        return reading, finite(fields["t"]) if "t" in fields else None, end

    def matches(self, text: bytes) -> list[dict[str, str]]:
        """The named values of each match of the settings' pattern."""
        found = self._pattern.finditer(text.decode(errors="replace")) if self._pattern else ()
        return [{name: value for name, value in match.groupdict().items() if value} for match in found]

    def json_fields(self, message: Any) -> list[dict[str, Any]]:
        """The named values of each reading that was not relayed: by the settings' `fields`, or by the usual names."""
        if self._paths:
            found = list(mapped_values(self._paths, message))
        elif isinstance(message, int | float):
            found = [{"rssi": message}]
        else:
            found = [named_values(each, each.values()) for each in objects(message)]
        direct = (fields for fields in found if "rssi" in fields and not is_relayed(fields))
        return [{name: fields[name] for name in FIELDS if name in fields} for fields in direct]

    def packet(self, sender: str, dbm: float | None, payload: bytes, end: int) -> list[Decoded]:
        """A radio packet's own strength or, given a pattern, the readings that its sender reports in it."""
        if self._pattern:
            return [self.reading(fields, end, listener=sender) for fields in self.matches(payload)]
        return [] if dbm is None else [self.reading({"id": sender, "rssi": dbm}, end)]


def field_names(names: Iterable[str]) -> list[str]:
    lowered = (name.strip().lower() for name in names)
    return [SYNONYMS.get(name, name) for name in lowered]


def named_values(names: Iterable[str], values: Iterable[Any]) -> dict[str, Any]:
    """By field, without the empty ones. A field's own name goes before its synonyms, in whatever order they come."""
    lowered, synonyms = _spelling(*names)
    fields = {name: value for name, value in zip(lowered, values, strict=True) if value is not None and value != ""}
    for synonym in synonyms:
        if synonym in fields:
            fields.setdefault(SYNONYMS[synonym], fields.pop(synonym))
    return fields


@lru_cache(maxsize=8)  # line after line has the same
def _spelling(*names: str) -> tuple[list[str], list[str]]:
    lowered = [name.strip().lower() for name in names]
    return lowered, [synonym for synonym in SYNONYMS if synonym in lowered]


def is_relayed(fields: Mapping[str, Any]) -> bool:
    """Whether a mesh passed the packet on, so that its strength is the last repeater's and not its sender's."""
    if HOP_FIELDS.keys().isdisjoint(fields):
        return False
    hops = {HOP_FIELDS[name]: finite(value) for name, value in fields.items() if name in HOP_FIELDS}
    # The API leaves out a limit that has run down to zero. The JSON has no limit, but says how far the sender is.
    return hops.get("hops_away", hops.get("hop_start", 0) - hops.get("hop_limit", 0)) > 0


def is_relayed_line(line: bytes) -> bool:
    """Free text may be abridged, so there a start without a limit proves nothing."""
    hops = {HOP_FIELDS[name.decode().lower()]: count.decode() for name, count in _HOP_COUNT.findall(line)}
    return hops.keys() != {"hop_start"} and is_relayed(hops)


def _compile(pattern: str) -> re.Pattern[str]:
    try:
        compiled = re.compile(pattern)
    except (re.error, ValueError, OverflowError, RecursionError) as error:
        raise NoctuleError(f"setting 'sensor.gateway.pattern': {error}") from None
    if "rssi" not in compiled.groupindex or not set(compiled.groupindex) <= set(FIELDS):
        raise NoctuleError(
            "setting 'sensor.gateway.pattern' needs a group (?P<rssi>...), and may also name " + ", ".join(FIELDS[1:])
        )
    return compiled


def _paths(fields: Mapping[str, str]) -> dict[str, list[str]]:
    paths = {name: path.split(".") for name, path in fields.items()}
    names = {*paths, *filter(None, map(placeholder, paths.get("rssi", ())))}
    allowed = (*FIELDS, *dict.fromkeys(HOP_FIELDS.values()))
    if "rssi" not in paths or not names <= set(allowed) or max(map(len, paths.values())) > MAX_PATH_PARTS:
        raise NoctuleError(
            f"setting 'sensor.gateway.fields' needs rssi, and may also name {', '.join(allowed[1:])}, "
            f"each with a path of at most {MAX_PATH_PARTS} keys"
        )
    return paths


def _id(value: Any) -> str:
    text = str(value).strip()
    if not isinstance(value, (str, int)) or not 0 < len(text) <= MAX_ID_LENGTH or not text.isprintable():
        raise ValueError("not an id")
    return text


def _position(fields: Mapping[str, Any], first: str, second: str, height: str) -> tuple[float, float, float]:
    return finite(fields[first]), finite(fields[second]), finite(fields[height]) if height in fields else nan
