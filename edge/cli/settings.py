"""Write a commented settings file to start from, with every key and its default."""

import argparse
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", type=Path, metavar="FILE.toml", help="a new file; standard output without")


def run(args: argparse.Namespace) -> None:
    from noctule.edge.config.template import template

    if args.file is None:
        print(template(), end="")
    else:
        with args.file.open("x", encoding="utf-8") as file:
            file.write(template())
