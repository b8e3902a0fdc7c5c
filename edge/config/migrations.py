"""Brings the settings of earlier releases up to date."""

import math
from typing import Any

from noctule.firmware_bridge.errors import NoctuleError

SETTINGS_VERSION = 2
# Version 1 took these values of [tracker] to mean "unset", and its recordings hold them.
_UNSET_IN_VERSION_1 = {"range_noise_m": 0.05, "azimuth_noise_rad": math.radians(2), "doppler_noise_mps": 0.05}


def migrated(tables: dict[str, Any], *, recorded: bool = False) -> dict[str, Any]:
    """A file holds the keys that its user typed, and a recording holds them all. Without a version, it is the first."""
    version = tables.get("version", 1)
    if version not in range(1, SETTINGS_VERSION + 1):
        raise NoctuleError(f"settings version {version!r} is unknown; this Noctule reads up to {SETTINGS_VERSION}")
    tables = {**tables, "version": SETTINGS_VERSION}
    if version == 1 and recorded and isinstance(tracker := tables.get("tracker"), dict):
        tables["tracker"] = {key: value for key, value in tracker.items() if _UNSET_IN_VERSION_1.get(key) != value}
    return tables
