"""Run the node's pipeline over a recording or table, at full speed, and print JSON Lines."""

import argparse
import logging
import sys
from pathlib import Path

from noctule.edge.cli.options import add_rate_flag, add_settings_flags, settings_from
from noctule.edge.core.predictions import to_json
from noctule.edge.pipeline import Pipeline
from noctule.edge.readers.inputs import read_inputs

HINT = "`noctule decode` shows a capture's frames, and a radar's still targets need tracker.still_targets"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE")
    add_settings_flags(parser)
    add_rate_flag(parser)


def run(args: argparse.Namespace) -> None:
    settings = settings_from(args)
    tracked = False
    for prediction in Pipeline(settings).run(read_inputs(args.file, settings)):
        sys.stdout.buffer.write(to_json(prediction))
        tracked = tracked or len(prediction.tracks.ids) > 0
    if not tracked:
        logging.getLogger(__name__).warning("%s gave no tracks; %s", args.file, HINT)
