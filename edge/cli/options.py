"""The flags that commands share, and the settings that they add up to."""

import argparse
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from noctule.edge.config import Settings, load_settings
from noctule.edge.config.files import FileSettings
from noctule.edge.config.sensors import SensorEntry
from noctule.edge.core.schema import convert
from noctule.edge.tracking.presets import PRESETS

log = logging.getLogger(__name__)

# The arguments of any command that may name tables.
FILE_ARGUMENTS = ("file", "parts", "others", "log", "recordings", "surveys", "truth", "anchors")


def add_settings_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config", type=Path, action="append", default=[], metavar="F", help="a settings file; later ones win"
    )
    parser.add_argument("--preset", choices=PRESETS, help="settings for a known kind of job, beneath any file")
    parser.add_argument("--cfg", type=Path, metavar="RADAR.cfg", help="the TI radar's profile")
    parser.add_argument("--protocol", metavar="NAME", help="the sensor's protocol, if it cannot be recognised")


def add_format_flags(parser: argparse.ArgumentParser) -> None:
    """For a command that reads tables or other programs' files."""
    parser.add_argument(
        "--columns",
        action="append",
        default=[],
        metavar="[FILE:]NAME=HEADING[:UNIT],...",
        help="a table's columns, by heading or number, as in t=millis:ms,x=2:mm; may be repeated for other tables",
    )
    parser.add_argument("--sheet", metavar="NAME", help="of a workbook that holds several tables")
    parser.add_argument("--topic", action="append", default=[], metavar="NAME", help="of a ROS bag; may be repeated")


def add_file_flags(parser: argparse.ArgumentParser) -> None:
    """For a command that reads a sensor's data from files."""
    add_format_flags(parser)
    parser.add_argument("--rate", type=float, metavar="HZ", help="frames a second, for captures without time")


def add_input_flags(parser: argparse.ArgumentParser) -> None:
    """For a command that tracks its `file` offline."""
    add_file_flags(parser)
    parser.add_argument(
        "--with",
        dest="others",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="the next sensor's data, on the same clock, or a radar's flight log; may be repeated",
    )
    parser.add_argument("--start", type=float, metavar="S", help="seconds into the flight log at which the radar began")
    parser.add_argument("--memory", type=Path, metavar="FILE", help="a site memory to start from")


def add_link_flag(parser: argparse.ArgumentParser, meaning: str) -> None:
    parser.add_argument("--link", action="append", metavar="URL", help=f"{meaning}; may be repeated")


def settings_from(
    args: argparse.Namespace, sensor: Mapping[str, Any] | None = None, links: Sequence[str] = (), **tables: Any
) -> Settings:
    """`sensor` and `tables` hold the values of the command's own flags. `links` serve if nothing names any."""
    shared = {"cfg": args.cfg, "protocol": args.protocol, "rate_hz": getattr(args, "rate", None)}
    flags = {"sensor": {**shared, **(sensor or {})}, "link": {"urls": getattr(args, "link", None)}, **tables}
    flags["memory"] = {"initial": getattr(args, "memory", None)}
    flags["files"] = _file_flags(args)

    def layered(stored: Mapping[str, Any]) -> Settings:
        return load_settings(args.config, flags, {"link": {"urls": links}, **stored, **PRESETS.get(args.preset, {})})

    settings = given = layered({})
    if file := getattr(args, "file", None):
        from noctule.edge.readers.registry import open_reader  # a live node reads no such files

        if stored := open_reader([file], settings).stored_settings():
            settings = layered(stored)
            if "others" in args:  # a command that tracks, and does not just read the frames
                _explain_missing_files(file, settings, given)
    if getattr(args, "others", None):
        settings = _with_other_sensors(args, settings)
    return _with_columns(args, settings)


def files_from(args: argparse.Namespace) -> FileSettings:
    """For a command that takes the flags of formats, but no settings."""
    return _with_columns(args, load_settings(flags={"files": _file_flags(args)})).files


def _explain_missing_files(recording: Path, settings: Settings, given: Settings) -> None:
    """A board's recording names its radio map and models by the board's paths."""
    if missing := sorted(str(path) for path in _model_files(settings) - _model_files(given) if not path.exists()):
        log.warning(
            "%s was recorded with %s, not found here; give --config the settings and bundles that the node was given",
            recording,
            " and ".join(missing),
        )


def _model_files(settings: Settings) -> set[Path]:
    paths = set[Path]()
    msgspec.to_builtins(replace(settings, record=Settings().record, memory=Settings().memory), enc_hook=paths.add)
    return paths


def _file_flags(args: argparse.Namespace) -> dict[str, Any]:
    given = vars(args)
    return {"sheet": given.get("sheet"), "topics": given.get("topic") or None, "start_s": given.get("start")}


def _with_other_sensors(args: argparse.Namespace, settings: Settings) -> Settings:
    """An entry for each `--with` that the settings have none for, with the mount that its file holds."""
    from noctule.edge.readers.merging import sensors_in
    from noctule.edge.readers.registry import open_reader
    from noctule.firmware_bridge.recordings import is_mcap

    entries = []
    for path in args.others[max(0, len(settings.sensors) - sensors_in(args.file)) :]:
        mount = None if is_mcap(path) else open_reader([path], settings).stored_settings().get("mount")
        entries.append(convert({"rate_hz": getattr(args, "rate", None), "mount": mount}, SensorEntry))
    return replace(settings, more_sensors=(*settings.more_sensors, *entries))


def _with_columns(args: argparse.Namespace, settings: Settings) -> Settings:
    if not getattr(args, "columns", None):
        return settings
    from noctule.edge.readers.column_flags import columns_by_file

    values = filter(None, (getattr(args, name, None) for name in FILE_ARGUMENTS))
    paths = [path for value in values for path in ([value] if isinstance(value, Path) else value)]
    anchors = [settings.rssi.anchors_file] if settings.rssi.anchors_file else []
    columns = settings.files.columns | columns_by_file(args.columns, paths + anchors, settings)
    files = replace(settings.files, columns=columns)
    if text := "".join(map(files.columns_of, anchors)):
        settings = replace(settings, rssi=replace(settings.rssi, anchors_columns=text))
    return replace(settings, files=files)
