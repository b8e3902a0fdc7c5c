"""Classes from a user's own package, named as `package.module:Class`."""

import re
from importlib import import_module
from typing import TypeVar

from noctule.firmware_bridge.errors import NoctuleError

BaseT = TypeVar("BaseT")

CLASS_NAME = re.compile(r"[^\W\d][\w.]*:[^\W\d]\w*")
# A recording names its protocols too, but opening a file must run no code that the user has not asked for.
loaded: set[str] = set()


def load_class(name: str, base: type[BaseT]) -> type[BaseT]:
    if not CLASS_NAME.fullmatch(name):
        raise NoctuleError(f"{name!r} does not name a class; write it as package.module:Class")
    module, _, attribute = name.partition(":")
    try:
        found = getattr(import_module(module), attribute)
    except Exception as error:  # a module may raise anything
        raise NoctuleError(f"cannot import {name}: {type(error).__name__}: {error}") from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise NoctuleError(f"{name} is not a subclass of {base.__module__}.{base.__name__}")
    if missing := getattr(found, "__abstractmethods__", None):
        raise NoctuleError(f"{name} must define {' and '.join(sorted(missing))}")
    loaded.add(name)
    return found
