"""Compare a recording's tracks, or a node's printed output, with stored results; exit 1 on a regression."""

import argparse
import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from noctule.edge.cli.options import add_input_flags, add_settings_flags, settings_from
from noctule.edge.core.predictions import Prediction
from noctule.firmware_bridge.errors import NoctuleError

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a recording, a table, or a node's JSON Lines")
    parser.add_argument("results", type=Path, metavar="RESULTS.jsonl", help="from --store or `noctule track`")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--store", action="store_true", help="write the results, replacing earlier ones")
    mode.add_argument("--live", action="store_true", help="play the recording into a node, at true timing")
    parser.add_argument("--within", type=float, metavar="M", help="how far a track may move (0.01 m; more if live)")
    parser.add_argument("--differing", type=float, metavar="SHARE", help="of lines that may differ (0; 0.1 if live)")
    add_settings_flags(parser)
    add_input_flags(parser)


def run(args: argparse.Namespace) -> int:
    from noctule.edge.readers.runs import read_run
    from noctule.edge.testing import results

    settings = settings_from(args)
    tracked: Iterable[Prediction] = (prediction for prediction, _ in read_run(args.file, settings, args.others))
    if args.store:
        if args.results.exists():
            results.Results(args.results)  # so that swapped arguments cannot cost a recording
        log.info("stored %d lines in %s", results.write_results(args.results, tracked).count, args.results)
        return 0
    if not args.results.is_file():
        raise NoctuleError(f"{args.results}: no such file; --store writes the results to compare with")
    if not all(value is None or value >= 0 for value in (args.within, args.differing)):
        raise NoctuleError("--within and --differing cannot be negative")
    tolerance = results.LIVE if args.live else results.Tolerance()
    if args.within is not None:
        tolerance = replace(tolerance, distance_m=args.within, sigmas=0.0)
    if args.differing is not None:
        tolerance = replace(tolerance, differing_share=args.differing)
    expected = results.Results(args.results)
    if args.live and args.others:
        raise NoctuleError("--live plays one sensor; leave out --with")
    if args.live:
        from noctule.edge.testing.loop import run_in_the_loop  # only this needs pseudo-terminals, and so Linux

        tracked = run_in_the_loop(args.file, settings)
    verdict = results.compare(tracked, expected, tolerance)
    print(f"{'passed' if verdict.passed else 'FAILED'}: {verdict.text}")
    return 0 if verdict.passed else 1
