"""Print a recording's frames as JSON Lines.

The format is recognised. An unknown value is null. Damaged frames are counted on standard error.
"""

import argparse
import logging
import math
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from noctule.edge.cli.options import add_rate_flag, add_settings_flags, settings_from

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a sensor's capture, an MCAP recording or a table")
    add_settings_flags(parser)
    add_rate_flag(parser)


def run(args: argparse.Namespace) -> None:
    from noctule.edge.readers.inputs import read_inputs
    from noctule.firmware_bridge.recordings import is_mcap, read_capture

    settings = settings_from(args)
    # A recording is read without the autopilot's messages.
    frames: Any = read_capture(args.file) if is_mcap(args.file) else read_inputs(args.file, settings)
    _print(frames)
    if hasattr(frames, "bad_frames"):  # tables and raw captures warn of their own gaps
        log.info("%s: %d frames, %d damaged", frames.protocol, frames.good_frames, frames.bad_frames)


def _print(frames: Iterable[tuple[float, Any]]) -> None:
    from noctule.edge.measurements import Plot, Position, TaggedPositions
    from noctule.firmware_bridge.frame_json import to_record

    encode, write = msgspec.json.Encoder().encode, sys.stdout.buffer.write
    for t, frame in frames:
        if isinstance(frame, Position):
            record = {"kind": "position", "t": t, "position": frame.position_m.tolist()}
            if frame.accuracy_m > 0:
                record["accuracy_m"] = frame.accuracy_m
        elif isinstance(frame, TaggedPositions):
            key = "geodetic" if frame.geodetic else "position"
            rows = zip(frame.tags, frame.places.tolist(), frame.accuracies_m.tolist(), strict=True)
            targets = [{"tag": tag, key: place, "accuracy_m": accuracy_m} for tag, place, accuracy_m in rows]
            record = {"kind": "targets", "t": t, "targets": targets}
        elif isinstance(frame, Plot):
            record = {"kind": "plot", "t": t, "range_m": frame.range_m, "azimuth_deg": math.degrees(frame.azimuth_rad)}
        else:
            record = to_record(t, frame)
        write(encode(record) + b"\n")
