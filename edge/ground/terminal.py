"""The view as text."""

import math
import shutil
import sys

from noctule.edge.ground.view import View

_HOME_AND_CLEAR = "\x1b[H\x1b[J"


def as_text(view: View) -> list[str]:
    lines = [f"link {link['url']} is down" for link in view.links if link["down"]]
    if view.refused:
        lines.append(f"{view.refused} reports were refused: damaged, of another version, or past a limit")
    for node in view.nodes:
        status = node.status
        health = f"silent for {node.silent_s:.0f} s" if node.stale else node.health
        counts = f"{node.tracks} tracks, {status.frames} frames, {status.bad_frames} bad"
        lines.append(f"node {status.name}: {health or 'ok'}; {counts}")
    if view.tracks:
        lines.append(f"{'track':<12} {'state':<8} {'east m':>9} {'north m':>9} {'± m':>6} {'m/s':>6}  forecast")
    for track in view.tracks:
        east, north, _ = track.position
        line = f"{track.label:<12} {track.state:<8} {east:9.2f} {north:9.2f} {track.ellipse[0]:6.2f}"
        line += f" {math.hypot(*track.velocity):6.2f}"
        if track.forecast:
            line += "  {:.2f}, {:.2f} ± {:.2f}".format(*track.forecast[-1]) + f" in {track.horizon_s:.2g} s"
        if track.geodetic:
            line += "  at {:.7f}, {:.7f}".format(*track.geodetic)
        lines.append(line)
        if track.ambiguity:
            lines.append(f"  {track.ambiguity.text}")
    return lines or ["waiting for a node"]


class Screen:
    """Redraws a terminal in place. Anything else, such as a log, gets a block of lines whenever they change."""

    def __init__(self, heading: str) -> None:
        self._heading = heading
        self._shown: list[str] = []

    def show(self, view: View) -> None:
        lines = as_text(view)
        if sys.stdout.isatty():
            lines = [_HOME_AND_CLEAR + self._heading, *lines][: shutil.get_terminal_size().lines - 2]
        if lines != self._shown:
            print(*lines, sep="\n", end="\n\n", flush=True)
        self._shown = lines
