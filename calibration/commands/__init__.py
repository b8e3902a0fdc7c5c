"""Fit a site file to a recording."""

import argparse

from noctule.edge.cli import add_commands

KINDS = ("rssi", "radar", "mount", "noise")


def configure(parser: argparse.ArgumentParser) -> None:
    add_commands(parser, {kind: f"{__name__}.{kind}" for kind in KINDS})
