"""Run the node's pipeline over a recording or table, at full speed, and print JSON Lines."""

import argparse
import logging
import sys
from pathlib import Path

from noctule.edge.cli.options import add_input_flags, add_settings_flags, settings_from
from noctule.edge.core.predictions import to_json
from noctule.edge.pipeline import Pipeline
from noctule.edge.readers.merging import read_sensors

WRITE_BYTES = 1 << 16
HINT = "`noctule decode` shows a capture's frames, and a radar's still targets need tracker.still_targets"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("parts", nargs="*", type=Path, metavar="FILE", help="further parts of the same sensor's data")
    add_settings_flags(parser)
    add_input_flags(parser)


def run(args: argparse.Namespace) -> None:
    settings = settings_from(args)
    tracked, lines = False, bytearray()
    write_bytes = WRITE_BYTES if args.file.is_file() else 0  # a pipe may be live
    try:
        for prediction in Pipeline(settings).run(read_sensors([args.file, *args.parts], args.others, settings)):
            lines += to_json(prediction)
            if len(lines) > write_bytes:
                full, lines = lines, bytearray()
                sys.stdout.buffer.write(full)
            tracked = tracked or len(prediction.tracks.ids) > 0
    finally:
        sys.stdout.buffer.write(lines)
    if not tracked:
        logging.getLogger(__name__).warning("%s gave no tracks; %s", args.file, HINT)
