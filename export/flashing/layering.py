"""Lays the settings that `flash` is given over those that the board has."""

import logging
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from noctule.edge.config import Settings, load_settings, write_settings
from noctule.edge.config.migrations import migrated
from noctule.edge.tracking.presets import PRESETS
from noctule.export.flashing.board.sites import SETTINGS
from noctule.export.flashing.site import SiteFolder
from noctule.firmware_bridge.errors import NoctuleError

log = logging.getLogger(__name__)


def read_settings(text: str) -> Settings:
    with tempfile.TemporaryDirectory() as folder:
        return _load(text, Path(folder, SETTINGS))


def layer_site(
    text: str, given: Callable[[Sequence[Path]], Settings], configs: Sequence[Path], preset: str | None, prefix: str
) -> tuple[Settings, SiteFolder | None]:
    """The board's next settings, and their site unless it has that one.

    `text` is the board's settings file, and `given` reads the command's settings over a list of files.
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name, "site")  # stands for the board's
        beneath = [folder / SETTINGS, Path(name, "preset.toml")]
        before = _load(text, beneath[0])
        beneath[0].write_bytes(msgspec.toml.encode(_not_replaced(_tables(text), configs)))
        write_settings(beneath[1], PRESETS[preset] if preset else {})
        settings = given(beneath)
        own = set(_paths(before)) - set(_paths(given([])))
        on_board = {path: _spelling(path, folder) for path in own}
        site = SiteFolder(settings, configs, prefix, on_board)
    _announce(_tables(text), _tables(site.files[SETTINGS].decode()))
    return settings, None if text and settings == before and len(site.files) == 1 else site


def _load(text: str, path: Path) -> Settings:
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, encoding="utf-8")
    try:
        return load_settings([path])
    except NoctuleError as error:
        problem = str(error).replace(str(path), "the board's settings")
        raise NoctuleError(f"{problem}; mend them there, or give --reset and all settings") from None


def _tables(text: str) -> dict[str, Any]:
    return migrated(msgspec.toml.decode(text.removeprefix("\ufeff"), type=dict[str, Any]))


def _not_replaced(tables: dict[str, Any], configs: Sequence[Path]) -> dict[str, Any]:
    """A file replaces whole tables, so that a line or an anchor deleted from it is gone from the board too.

    A bundle's folder only names its model. Steering is never left on by a file that does not ask for it.
    """
    for path in (path for path in configs if not path.is_dir()):
        named = _tables(path.read_text(encoding="utf-8")).keys() - {"version"}
        tables = {name: table for name, table in tables.items() if name not in named}
        tables.get("link", {}).pop("follow", None)
    return tables


def _paths(value: Any) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, msgspec.Struct):
        yield from _paths(msgspec.structs.astuple(value))
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _paths(item)


def _spelling(path: Path, site_folder: Path) -> str:
    return Path(os.path.relpath(path, site_folder) if path.is_relative_to(site_folder) else path).as_posix()


def _announce(before: dict[str, Any], after: dict[str, Any]) -> None:
    if kept := [name for name, table in before.items() if name != "version" and after.get(name) == table]:
        log.info("the board keeps its settings in [%s]", "], [".join(kept))
    if dropped := list(_dropped(before, after)):
        log.warning("the board's %s will be unset", ", ".join(dropped))
    if recording := after.get("record", {}).get("path"):
        log.info("the board will record to %s", recording)
    elif not after.get("link", {}).get("urls"):
        log.warning("the settings name no link and no recording, so the node's predictions will go nowhere")


def _dropped(before: dict[str, Any], after: dict[str, Any]) -> Iterator[str]:
    for key, value in before.items():
        if key not in after:
            yield key
        elif isinstance(value, dict) and isinstance(after[key], dict):
            yield from (f"{key}.{inner}" for inner in _dropped(value, after[key]))
