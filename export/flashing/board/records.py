"""What the host asks of the board, and what the board remembers."""

import json
from dataclasses import asdict, dataclass
from typing import Any

from noctule.firmware_bridge.errors import NoctuleError

RECORD_VERSION = 1


@dataclass(frozen=True)
class Release:
    """Each part is named by a digest of its content, so releases share the parts that did not change."""

    name: str
    environment: str  # the wheels, unpacked
    site: str  # the settings, and the files that they name


@dataclass(frozen=True)
class Order:
    release: Release
    files: dict[str, str]  # the SHA-256 of each, by its path in the parcel
    links: dict[str, str]  # in the site's folder
    trial_s: float
    keep_data: bool  # whether a release that stops hearing the sensor has failed


@dataclass(frozen=True)
class State:
    good: Release | None = None  # the last that passed its trial
    previous: Release | None = None
    failure: str = ""  # of the latest installation


def encode(record: Order | State) -> bytes:
    return json.dumps({"version": RECORD_VERSION, **asdict(record)}, indent=1).encode()


def decode_order(text: str) -> Order:
    values = _decode(text)
    return Order(Release(**values.pop("release")), **values)


def decode_state(text: str | None) -> State:
    if text is None:
        return State()
    values = _decode(text)
    good, previous = (values[key] and Release(**values[key]) for key in ("good", "previous"))
    return State(good, previous, values["failure"])


def _decode(text: str) -> dict[str, Any]:
    try:
        values: dict[str, Any] = json.loads(text)
    except ValueError:
        raise NoctuleError("the board's record of its releases is damaged; uninstall, then flash again") from None
    if values.pop("version") != RECORD_VERSION:
        raise NoctuleError("a newer Noctule flashed this board; upgrade this one, or uninstall first")
    return values
