"""The settings file that a calibration writes."""

import argparse
from collections.abc import Iterable
from pathlib import Path

from noctule.firmware_bridge.errors import NoctuleError


def add_output_flags(parser: argparse.ArgumentParser, metavar: str) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar=metavar, help="the file to write, for --config")
    parser.add_argument("--force", action="store_true", help="replace an earlier result")


def check_free(path: Path, inputs: Iterable[Path], *, force: bool) -> None:
    """Not even `force` replaces one of the inputs."""
    if path.exists() and (not force or any(map(path.samefile, inputs))):
        raise NoctuleError(f"{path} exists; name another file, or add --force to replace an earlier result")
