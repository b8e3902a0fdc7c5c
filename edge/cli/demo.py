"""Run a simulated sensor, a real node and the ground station, and end with the errors against truth."""

import argparse
from pathlib import Path

from noctule.edge.cli.options import add_link_flag
from noctule.firmware_bridge.errors import NoctuleError

DEFAULT_SECONDS = 30.0
DEFAULT_HEADLESS_SECONDS = 10.0
FLIGHT_SECONDS = 45.0
MAX_SECONDS = 3600.0  # all is kept for scoring


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scene", choices=("radar", "beat", "rssi", "gnss", "fusion", "drone"), default="radar")
    parser.add_argument(
        "--seconds", type=float, metavar="S", help="how long to run (default 30; headless 10; drone 45)"
    )
    parser.add_argument("--headless", action="store_true", help="serve no page and open no browser")
    parser.add_argument("--seed", type=int, default=0, help="another seed gives another scene of the same kind")
    parser.add_argument("--record", type=Path, metavar="F.mcap", help="record the run; no file is replaced or deleted")
    add_link_flag(parser, "also send the predictions there, as to your own `noctule ground`")


def run(args: argparse.Namespace) -> None:
    from noctule.edge.demo.drone import DroneDemo
    from noctule.edge.demo.runner import Demo
    from noctule.edge.demo.scenes import SCENES

    flies, seed = args.scene == "drone", abs(args.seed)
    default_seconds = FLIGHT_SECONDS if flies else DEFAULT_HEADLESS_SECONDS if args.headless else DEFAULT_SECONDS
    seconds = default_seconds if args.seconds is None else args.seconds
    if not 0 < seconds <= MAX_SECONDS:
        raise NoctuleError(f"--seconds must be above 0 and at most {MAX_SECONDS:g}")
    demo = DroneDemo(seed, seconds) if flies else Demo(SCENES[args.scene](seed), seconds)
    print(demo.run(headless=args.headless, record=args.record, links=args.link or ()))
