"""Print a recording's frames as JSON Lines.

The format is recognised. An unknown value is null. Damaged frames are counted on standard error.
"""

import argparse
import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from noctule.firmware_bridge.settings import SensorSettings

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a capture of a sensor's bytes, or an MCAP recording")
    parser.add_argument("--config", type=Path, action="append", default=[], metavar="F", help="a settings file")
    parser.add_argument("--cfg", type=Path, metavar="RADAR.cfg", help="the TI profile that the capture was made with")
    parser.add_argument("--protocol", metavar="NAME", help="where it cannot be recognised")
    parser.add_argument("--rate", type=float, metavar="HZ", help="frames a second, for a capture without time")


def sensor_settings(args: argparse.Namespace) -> "SensorSettings":
    from noctule.edge.config import load_settings

    return load_settings(
        args.config, {"sensor": {"cfg": args.cfg, "protocol": args.protocol, "rate_hz": args.rate}}
    ).sensor


def run(args: argparse.Namespace) -> None:
    import msgspec

    from noctule.firmware_bridge.recordings import read_capture
    from noctule.firmware_bridge.records import to_record

    capture = read_capture(args.file, sensor_settings(args))
    encode, write = msgspec.json.Encoder().encode, sys.stdout.buffer.write
    for t, frame in capture:
        write(encode(to_record(t, frame)) + b"\n")
    log.info("%s: %d frames, %d damaged", capture.protocol, capture.good_frames, capture.bad_frames)
