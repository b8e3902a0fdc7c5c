"""Fit each anchor's path loss and a radio map to an RSSI survey.

The survey has a row for each packet (anchor, rssi, x, y[, z][, t][, tag]), from static points or a walk. Beside
SITE.toml go SITE.map.npz, which the node needs too, and a report, SITE.html. Without a survey, the file holds just the
anchors.
"""

import argparse
import logging
import os
from collections.abc import Sequence
from pathlib import Path

from noctule.calibration.commands.output import add_output_flags, check_free
from noctule.edge.config import write_settings
from noctule.edge.core.files import replacing
from noctule.firmware_bridge.errors import NoctuleError

log = logging.getLogger(__name__)

FITTED = ("method", "area_m", "height_m", "near_m", "shadow_db", "region_scale", "anchors")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("surveys", type=Path, nargs="*", metavar="SURVEY.csv", help="packets at known positions")
    parser.add_argument("--anchors", type=Path, required=True, metavar="A.csv", help="a table of anchor, x, y[, z]")
    parser.add_argument("--truth", type=Path, action="append", metavar="F", help="a recording's t, x, y[, z]; one each")
    parser.add_argument("--tag", help="the surveying tag, where the surveys hold several")
    add_output_flags(parser, "SITE.toml")
    parser.add_argument("--model", type=Path, metavar="BUNDLE", help="a Conv-BiLSTM to try in place of the shipped one")


def run(args: argparse.Namespace) -> None:
    from noctule.calibration.rssi.checks import likelier_position
    from noctule.calibration.rssi.fit import bare_anchors, fit_site
    from noctule.calibration.rssi.report import Report
    from noctule.calibration.rssi.survey import read_recorded_survey, read_survey
    from noctule.calibration.rssi.validation import validate
    from noctule.edge.rssi.site import read_anchors
    from noctule.edge.rssi.tracker import FIXING_ANCHORS

    map_path, page_path = (args.out.parent / f"{args.out.stem}{suffix}" for suffix in (".map.npz", ".html"))
    _check_outputs([args.out, map_path, page_path] if args.surveys else [args.out], args)
    positions_m = read_anchors(args.anchors)
    if len(positions_m) < FIXING_ANCHORS:
        log.warning("it takes %d anchors to place a tag; with fewer its region stays wide", FIXING_ANCHORS)
    if not args.surveys:
        write_settings(args.out, {"rssi": {"anchors": bare_anchors(positions_m)}})
        print(f"Wrote {args.out} with {len(positions_m)} anchors. A survey would narrow the errors.")
        return
    heard = (
        read_recorded_survey(args.surveys, args.truth, args.tag) if args.truth else read_survey(args.surveys, args.tag)
    )
    survey = heard.spelt_as(positions_m)
    if not set(survey.names) & positions_m.keys():
        raise NoctuleError(f"{args.anchors} lists {_some(list(positions_m))}, but the survey has {_some(survey.names)}")
    if unlisted := [name for name in survey.names if name not in positions_m]:
        log.warning("leaving out the survey's %s: not in %s", _some(unlisted), args.anchors)
    site = fit_site(survey, positions_m)
    if unheard := [name for name in positions_m if name not in site.map.anchors]:
        log.warning("%s: hardly in the survey, so taken to be like the other anchors", _some(unheard))
    validation = validate(survey, positions_m, site, args.model)
    likelier_m = {fit.hearing.name: likelier_position(fit, site) for fit in site.anchors}
    report = Report(site, validation, {name: place for name, place in likelier_m.items() if place is not None})

    with replacing(page_path) as file:
        file.write(report.page().encode())
    site.map.save(map_path)
    files = {"map": map_path.name, "model": _beside(args.model, args.out) if args.model else None}
    settings = validation.apply(site.settings)
    write_settings(args.out, {"rssi": files | {key: getattr(settings, key) for key in FITTED}})
    print(f"{report.text()}\nWrote {args.out}, {map_path.name} (keep the two together) and {page_path.name}.")


def _check_outputs(paths: list[Path], args: argparse.Namespace) -> None:
    if args.out.is_dir() or len(set(paths)) < len(paths):
        raise NoctuleError(f"--out {args.out} must name a .toml file")
    for path in paths:
        check_free(path, [args.anchors, *args.surveys, *(args.truth or ())], force=args.force)


def _beside(path: Path, site_file: Path) -> str:
    return Path(os.path.relpath(path, site_file.parent)).as_posix()


def _some(names: Sequence[str], most: int = 4) -> str:
    return ", ".join(map(repr, names[:most])) + (f" and {len(names) - most} more" if len(names) > most else "")
