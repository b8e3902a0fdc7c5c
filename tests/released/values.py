"""Objects as plain values, so that what one version read can be noted down and compared with what another reads."""

import dataclasses
import enum
import math
from pathlib import Path

import msgspec
import numpy as np


def plain(value):
    if isinstance(value, msgspec.Struct):
        value = {field.encode_name: getattr(value, field.name) for field in msgspec.structs.fields(value)}
    elif dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif hasattr(value, "get_msgbuf"):  # a MAVLink message
        value = value.to_dict() | {"system": value.get_srcSystem(), "component": value.get_srcComponent()}
    elif isinstance(value, np.ndarray | np.generic):
        value = (np.stack([value.real, value.imag], -1) if np.iscomplexobj(value) else value).tolist()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    if isinstance(value, enum.Enum):
        return value.value
    return str(value) if isinstance(value, Path) else value


def differences(noted, found, place=""):
    """Where `found` lacks or changes something that was noted. It may have more keys."""
    if isinstance(noted, dict) and isinstance(found, dict):
        for key, item in noted.items():
            yield from differences(item, found[key], f"{place}.{key}") if key in found else [f"{place}.{key} is gone"]
    elif isinstance(noted, list) and isinstance(found, list):
        if len(noted) != len(found):
            yield f"{place} has {len(found)} items, not {len(noted)}"
        for index, pair in enumerate(zip(noted, found, strict=False)):
            yield from differences(*pair, f"{place}[{index}]")
    elif isinstance(noted, float) and isinstance(found, float):
        if not (math.isclose(noted, found, rel_tol=1e-9, abs_tol=1e-9) or (math.isnan(noted) and math.isnan(found))):
            yield f"{place} is {found}, not {noted}"
    elif noted != found:
        yield f"{place} is {found!r}, not {noted!r}"
