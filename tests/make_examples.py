"""Writes the shipped simulated recordings, and their results as of now."""

from pathlib import Path

from noctule.edge import testing
from noctule.edge.cli import main
from noctule.edge.sim import gnss, points
from noctule.firmware_bridge.protocols import nmea, ti

FOLDER = Path(testing.__file__).with_name("examples")
RECORDINGS = {
    "walkers.dat": [ti.encode(each.frame, time_s=each.t) for each in points.walkers(3, count=2, false_alarms=3)],
    "drive.nmea": [nmea.encode(fix, t) for t, fix, _ in gnss.drive(4, rate_hz=5)],
}

FOLDER.mkdir(exist_ok=True)
for name, frames in RECORDINGS.items():
    (FOLDER / name).write_bytes(b"".join(frames))
    main(["check", str(FOLDER / name), str((FOLDER / name).with_suffix(".jsonl")), "--store"])
