"""Write simulated sensor data and its truth, to try the other commands without hardware."""

import argparse
from pathlib import Path

from noctule.edge.core.files import replacing
from noctule.firmware_bridge.errors import NoctuleError

JOBS = {
    "walk": "three people before a TI radar",
    "room": "two radars and a tag in a room",
    "survey": "an RSSI survey of a hall, and a later walk through it",
    "search": "a drone's receiver that circles a beacon, and then crosses the circle",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", choices=JOBS, help="; ".join(f"{name}: {what}" for name, what in JOBS.items()))
    parser.add_argument("--out", type=Path, default=Path(), metavar="DIR", help="the folder; no file in it is replaced")
    parser.add_argument("--seed", type=int, default=0, help="another seed gives another scene of the same kind")


def run(args: argparse.Namespace) -> None:
    from noctule.edge.demo import samples

    files: list[samples.Sample] = getattr(samples, args.job)(abs(args.seed))
    for file in files:
        if (path := args.out / file.name).exists() and path.read_bytes() != file.content:
            raise NoctuleError(f"{path} exists; name another folder with --out")
    width = max(len(str(args.out / file.name)) for file in files)
    for file in files:
        with replacing(args.out / file.name) as written:
            written.write(file.content)
        print(f"{args.out / file.name!s:{width}}  {file.about}")
