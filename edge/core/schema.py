"""Checks plain data against a settings class, in words that help whoever typed it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.settings import Section

SectionT = TypeVar("SectionT", bound=Section)


def convert(values: Mapping[str, Any], kind: type[SectionT], folder: Path = Path()) -> SectionT:
    """Builds `kind` from a file's tables or a caller's keywords. Relative paths start at `folder`."""
    try:
        return msgspec.convert(
            msgspec.to_builtins(values, enc_hook=_plain),
            kind,
            dec_hook=lambda _, path: folder / Path(path).expanduser(),
        )
    except msgspec.ValidationError as error:
        raise NoctuleError(_explain(str(error), kind)) from None


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _explain(problem: str, kind: type[Section]) -> str:
    text, _, place = problem.partition(" - at `$")
    place = place.strip(".`")
    unknown = re.fullmatch(r"Object contains unknown field `(.*)`", text, re.DOTALL)
    if text.startswith("Invalid enum value"):
        info = _keys(msgspec.inspect.type_info(kind)).get(_without_indices(place))
        choices = (str(value) for each in (info, *inner_types(info)) for value in getattr(each, "values", ()))
        text = f"{text.removeprefix('Invalid enum value ')} is none of its choices: {', '.join(choices)}"
    if unknown is None:
        return f"setting '{place}': {text[0].lower()}{text[1:]}" if place else text
    key = f"{place}.{unknown[1]}".lstrip(".")
    return f"unknown setting '{key}'{_suggestion(key, kind)}"


def _suggestion(key: str, kind: type[Section]) -> str:
    from difflib import get_close_matches

    known = _keys(msgspec.inspect.type_info(kind))
    key = _without_indices(key).lower()
    table, _, name = key.rpartition(".")
    siblings = [other.rpartition(".")[2] for other in known if other.rpartition(".")[0] == table]
    elsewhere = sorted((other for other in known if other.rpartition(".")[2] == name), key=lambda key: key.count("."))
    # difflib ranks the commonest slips poorly: a missing unit, and swapped letters.
    near = [other for other in siblings if other.startswith(f"{name}_") or sorted(other) == sorted(name)]
    near += get_close_matches(name, siblings)
    matches = elsewhere or [f"{table}.{other}".lstrip(".") for other in near]
    return f"; did you mean '{matches[0]}'?" if matches else f"; choose from {', '.join(siblings)}"


def _without_indices(key: str) -> str:
    return re.sub(r"\[[^]]*]", "", key)


def _keys(info: Any, prefix: str = "") -> dict[str, Any]:
    """The type of every dotted key below a type, through lists, tables and unions."""
    keys: dict[str, Any] = {}
    for field in info.fields if isinstance(info, msgspec.inspect.StructType) else ():
        name = prefix + field.encode_name
        keys |= {name: field.type} | _keys(field.type, f"{name}.")
    for each in inner_types(info):
        keys |= _keys(each, prefix)
    return keys


def inner_types(info: Any) -> list[Any]:
    """What a union, list or table of msgspec's type information may hold."""
    inner = getattr(info, "item_type", None) or getattr(info, "value_type", None)
    return list(getattr(info, "types", [inner] if inner else []))
