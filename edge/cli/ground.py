"""Run the ground station: a web page and a table in the terminal, of live nodes or of a recording."""

import argparse
import gc
import logging
import math
from pathlib import Path

from noctule.edge.cli.options import add_input_flags, add_link_flag, add_settings_flags, settings_from
from noctule.edge.config import Settings
from noctule.edge.core.stopping import StopRequest
from noctule.firmware_bridge.errors import NoctuleError

log = logging.getLogger(__name__)

DEFAULT_LINK = "udpin:127.0.0.1:14550"
REDRAW_S = 0.5
DAY_S = 86_400


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", nargs="?", type=Path, metavar="FILE", help="a recording, or JSON Lines of one run or more"
    )
    add_link_flag(parser, f"where nodes are heard (default {DEFAULT_LINK})")
    parser.add_argument(
        "--host", default="127.0.0.1", help="the page's address; 0.0.0.0 opens it to any device that has its token"
    )
    parser.add_argument("--port", type=int, help="the page's port (default 8750, or any free one)")
    parser.add_argument(
        "--map", metavar="FILE", help="offline tiles (.mbtiles), a floor plan (.toml), or a tile server's URL"
    )
    parser.add_argument(
        "--forward",
        action="append",
        default=[],
        metavar="URL",
        help="pass the picture on, as cot+tcp:... or mqtt://...",
    )
    history = parser.add_mutually_exclusive_group()
    history.add_argument(
        "--history", type=Path, metavar="FILE", help="where to keep it (default ~/.local/share/noctule/history.sqlite)"
    )
    history.add_argument("--no-history", action="store_true", help="keep nothing once the station ends")
    parser.add_argument("--keep-days", type=float, default=math.inf, metavar="N", help="delete older history")
    parser.add_argument(
        "--export",
        type=Path,
        metavar="OUT",
        help="write the history, or FILE, as .csv, .geojson or .kml, and end; it holds the tracks, "
        "unless its name begins with finds, regions or events",
    )
    parser.add_argument("--from", dest="since", metavar="TIME", help="of an export, as in 2027-01-31T12:00:00Z")
    parser.add_argument("--to", dest="until", metavar="TIME", help="of an export")
    add_settings_flags(parser)
    add_input_flags(parser)


def run(args: argparse.Namespace) -> None:
    if not args.keep_days > 0:
        raise NoctuleError("--keep-days must be above 0")
    if (args.since or args.until) and not args.export:
        raise NoctuleError("--from and --to need --export")
    if args.forward and (args.file or args.export):
        raise NoctuleError("--forward passes on live nodes only, so that nobody takes the past for the present")
    settings = settings_from(args, links=[DEFAULT_LINK])
    gc.set_threshold(100_000)  # a view makes many short-lived lists, and no cycles
    if args.export:
        _export(args, settings)
        log.info("wrote %s", args.export)
        return
    with StopRequest() as stop:
        (_play if args.file else _listen)(args, settings, stop)


def _listen(args: argparse.Namespace, settings: Settings, stop: StopRequest) -> None:
    from noctule.edge.ground.database import default_path
    from noctule.edge.ground.forwarding import Forwarder
    from noctule.edge.ground.maps import open_map
    from noctule.edge.ground.server import serve
    from noctule.edge.ground.station import Station
    from noctule.edge.ground.terminal import MOST_LISTED, Screen

    history = None if args.no_history else args.history or default_path()
    with (
        Station(settings.link, history=history, keep_s=args.keep_days * DAY_S) as station,
        Forwarder(station, args.forward, settings.link),
        serve(station, args.host, args.port, base_map=open_map(args.map)) as address,
    ):
        heading = f"listening on {', '.join(settings.link.urls)}; the page is at {address}"
        log.info("%s", heading)
        if history and not station.history.error:
            log.info("the history is kept in %s", history)
        screen = Screen(heading)
        while True:
            screen.show(station.view(), *station.latest(MOST_LISTED))
            if stop.is_made(REDRAW_S):
                break


def _play(args: argparse.Namespace, settings: Settings, stop: StopRequest) -> None:
    from noctule.edge.ground.maps import open_map
    from noctule.edge.ground.playback import play
    from noctule.edge.ground.server import serve

    log.info("reading %s", args.file)
    with serve(play(args.file, settings, args.others), args.host, args.port, base_map=open_map(args.map)) as address:
        log.info("the page is at %s", address)
        while not stop.is_made(REDRAW_S):
            pass


def _export(args: argparse.Namespace, settings: Settings) -> None:
    from noctule.edge.core.files import replacing
    from noctule.edge.ground.database import default_path
    from noctule.edge.ground.exports import EXPORTS, export_named, span_of
    from noctule.edge.ground.history import DAMAGE, History
    from noctule.edge.ground.playback import play

    try:
        name, span = export_named(args.export.name), span_of(args.since, args.until)
    except ValueError as error:
        raise NoctuleError(str(error)) from None
    if args.file:
        if args.export.exists() and args.export.samefile(args.file):
            raise NoctuleError(f"{args.export} is the file to be read; give the export another name")
        playback = play(args.file, settings, args.others)
        with replacing(args.export) as file:
            file.writelines(playback.export(name, span))
        return
    with History(path := args.history or default_path(), read_only=True) as history, replacing(args.export) as file:
        try:
            file.writelines(EXPORTS[name](history, span))
        except DAMAGE as error:
            raise NoctuleError(f"{path} is damaged: {error}") from None
        if history.error:
            raise NoctuleError(f"{path}: {history.error}")
