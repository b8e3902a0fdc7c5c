"""A commented settings file, made from the schema itself so that it cannot fall behind."""

import inspect
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from noctule.edge.config import Settings
from noctule.edge.config.migrations import SETTINGS_VERSION
from noctule.edge.core.schema import inner_types
from noctule.firmware_bridge.settings import Section

_INTRODUCTION = f"""\
# Noctule's settings, for `--config`. Every key is shown with its default: remove the # before those you change.
# A key with nothing after its = is unset. Paths are relative to this file.
version = {SETTINGS_VERSION}"""


def template() -> str:
    info, shown = msgspec.inspect.type_info(Settings), dict[type, str]()
    assert isinstance(info, msgspec.inspect.StructType)
    tables = (line for field in info.fields for line in _table(field.name, field.type, shown))
    return "\n".join([_INTRODUCTION, *tables]) + "\n"


def _section_in(info: Any) -> Any:
    """The settings class that a field holds, be it optional, repeated or named."""
    if isinstance(info, msgspec.inspect.StructType):
        return info
    return next(filter(None, map(_section_in, inner_types(info))), None)


def _table(name: str, info: Any, shown: dict[type, str], *, optional: bool = False) -> Iterator[str]:
    section = _section_in(info)
    if section is None:
        return
    optional = optional or section is not info
    heading = (
        f"[[{name}]]" if hasattr(info, "item_type") else f"[{name}.NAME]" if hasattr(info, "key_type") else f"[{name}]"
    )
    yield ""
    if hasattr(section.cls, "overrides"):
        yield f"# {heading}  # takes the keys of [{name.rpartition('.')[2]}], for this sensor alone"
        return
    if section.cls in shown:
        yield f"# {heading}  # takes the keys of {shown[section.cls]}"
        return
    shown[section.cls] = heading
    if section.cls.__doc__:
        yield from (f"# {line}".rstrip() for line in inspect.cleandoc(section.cls.__doc__).splitlines())
    yield f"# {heading}" if optional else heading
    classes = [each for each in section.cls.__mro__ if issubclass(each, Section)]
    remarks = {key: remark for each in classes for key, remark in _remarks(each).items()}
    for field in section.fields:
        if _section_in(field.type) is None:
            remark = "; ".join(filter(None, [_choices(field.type), remarks.get(field.name)]))
            yield f"# {field.name} = {_toml(field.default)}".rstrip() + (f"  # {remark}" if remark else "")
    for field in section.fields:
        yield from _table(f"{name}.{field.name}", field.type, shown, optional=optional)


def _remarks(section: type) -> dict[str, str]:
    """Each field's comment in the source, from the lines above it or the end of its own."""
    fields = re.findall(r"(?m)((?:^    # .*\n)*)^    (\w+): .*?(?:  # (.*))?$", inspect.getsource(section))
    return {name: " ".join([*re.findall(r"# (.*)", above), beside]).strip() for above, name, beside in fields}


def _choices(info: Any) -> str:
    values = getattr(info, "values", ())
    return " | ".join(map(str, values)) or "".join(map(_choices, inner_types(info)))


def _toml(default: Any) -> str:
    if default is None or default is msgspec.NODEFAULT:
        return ""
    return msgspec.json.encode(
        float(f"{default:.6g}") if isinstance(default, float) else default, enc_hook=str
    ).decode()
