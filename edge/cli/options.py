"""The flags that commands share, and the settings that they add up to."""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from noctule.edge.config import Settings, load_settings
from noctule.edge.config.sensors import SensorEntry
from noctule.edge.tracking.presets import PRESETS
from noctule.firmware_bridge.recordings import is_mcap


def add_settings_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config", type=Path, action="append", default=[], metavar="F", help="a settings file; later ones win"
    )
    parser.add_argument("--preset", choices=PRESETS, help="settings for a known kind of job, beneath any file")
    parser.add_argument("--cfg", type=Path, metavar="RADAR.cfg", help="the TI radar's profile")
    parser.add_argument("--protocol", metavar="NAME", help="the sensor's protocol, if it cannot be recognised")


def add_rate_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rate", type=float, metavar="HZ", help="frames a second, for captures without time")


def add_input_flags(parser: argparse.ArgumentParser) -> None:
    """For a command that tracks its `file` offline."""
    add_rate_flag(parser)
    parser.add_argument(
        "--with",
        dest="others",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="the next sensor's data, on the same clock; may be repeated",
    )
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
    recorded = {}
    if (file := getattr(args, "file", None)) and is_mcap(file):
        from noctule.edge.recording.reading import recorded_settings

        recorded = recorded_settings(file)
    settings = load_settings(args.config, flags, {"link": {"urls": links}, **recorded, **PRESETS.get(args.preset, {})})
    if others := getattr(args, "others", None):
        from noctule.edge.readers.merging import sensors_in

        missing = sensors_in(args.file) + len(others) - len(settings.sensors)
        entry = SensorEntry(rate_hz=getattr(args, "rate", None))
        settings = replace(settings, more_sensors=settings.more_sensors + (entry,) * missing)
    return settings
