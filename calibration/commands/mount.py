"""Find how radars are mounted: on a drone from a flight over still ground, or fixed ones from a walk before them.

Fly for about a minute: forward, back and to both sides, with brisk starts and stops. Or let one person walk loops for
a minute where two fixed radars both see, to find the second one's place and heading.
"""

import argparse
import math
from pathlib import Path
from typing import Any

import msgspec

from noctule.calibration.commands.output import add_output_flags, check_free
from noctule.edge.cli.messages import each_message_once
from noctule.edge.cli.options import add_input_flags, add_settings_flags, settings_from
from noctule.edge.config import Settings, write_settings
from noctule.edge.config.sensors import SensorEntry
from noctule.edge.pose.settings import MountSettings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a recording, or with --with the first radar's data")
    add_output_flags(parser, "MOUNT.toml")
    add_settings_flags(parser)
    add_input_flags(parser)


def run(args: argparse.Namespace) -> None:
    from noctule.edge.pose.samples import AutopilotMessage, PoseSample
    from noctule.edge.readers.merging import read_sensors

    check_free(args.out, [args.file, *args.others, *args.config], force=args.force)
    settings = settings_from(args)
    with each_message_once():
        inputs = read_sensors([args.file], args.others, settings)
        if len(settings.sensors) == 1 or any(isinstance(frame, AutopilotMessage | PoseSample) for _, frame in inputs):
            _from_flight(args, settings)
        else:
            _from_walk(args, settings)


def _from_flight(args: argparse.Namespace, settings: Settings) -> None:
    from noctule.calibration.mount import fit_mount
    from noctule.edge.pose.samples import PoseSample
    from noctule.edge.readers.merging import read_sensors
    from noctule.firmware_bridge.frames import PointFrame, sensor_of
    from noctule.firmware_bridge.radar_profile import read_profile

    firsts: dict[int, PointFrame] = {}
    joined = False  # whether the pose is a flight log's, whose clock is known only as well as the radar's start
    for each in read_sensors([args.file], args.others, settings):
        joined = joined or (bool(args.others) and isinstance(each[1], PoseSample))
        if isinstance(each[1], PointFrame):
            firsts.setdefault(sensor_of(each), each[1])
    mounts = {}
    for sensor in sorted(firsts) or [0]:
        own = settings.of_sensor(sensor)
        profile = read_profile(own.sensor.cfg) if own.sensor.cfg else firsts[sensor].profile if firsts else None
        max_speed_mps = own.tracker.max_doppler_mps or (profile.max_speed_mps if profile else math.inf)
        inputs = read_sensors([args.file], args.others, settings)
        fit = fit_mount(
            (each for each in inputs if not isinstance(each[1], PointFrame) or sensor_of(each) == sensor),
            own,
            max_speed_mps,
        )
        mount = mounts[sensor] = msgspec.structs.replace(fit.mount, delay_s=own.mount.delay_s) if joined else fit.mount
        which = f"sensor {sensor}: " * (len(firsts) > 1)
        angles = f"yaw {mount.yaw_deg}°, pitch {mount.pitch_deg}°, roll {mount.roll_deg}°"
        print(f"{which}{angles} (± {fit.angle_sigma_deg:.2f}°)")
        if joined:
            print("the delay is left as it was: it cannot be told from the offset between two files' clocks")
        else:
            print(f"delay {mount.delay_s * 1e3:.1f} ms (± {fit.delay_sigma_s * 1e3:.1f} ms), from {fit.frames} frames")
    _write(args, settings, mounts)


def _from_walk(args: argparse.Namespace, settings: Settings) -> None:
    from noctule.calibration.registration import register_radars
    from noctule.edge.readers.merging import read_sensors

    found = register_radars(read_sensors([args.file], args.others, settings), settings)
    for sensor, fit in found.items():
        right_m, forward_m, _ = fit.mount.offset_m
        print(
            f"sensor {sensor}: {right_m:.2f} m right and {forward_m:.2f} m forward (± {fit.place_sigma_m:.2f} m), "
            f"yaw {fit.mount.yaw_deg:.1f}° to the right (± {fit.yaw_sigma_deg:.1f}°); "
            f"its track lay {fit.gap_m:.2f} m from the other's, over {fit.agreeing_s:.0f} s"
        )
    _write(args, settings, {sensor: fit.mount for sensor, fit in found.items()})


def _write(args: argparse.Namespace, settings: Settings, mounts: dict[int, MountSettings]) -> None:
    """A later file replaces a list as a whole, so this one repeats every further sensor's entry."""
    tables: dict[str, Any] = {}
    if 0 in mounts:
        tables = {"sensor": {"mount": mounts[0]}} if settings.sensor.mount or len(mounts) > 1 else {"mount": mounts[0]}
    if mounts.keys() - {0}:
        usual = msgspec.structs.asdict(SensorEntry())
        tables["more_sensors"] = [
            {key: value for key, value in msgspec.structs.asdict(entry).items() if value != usual[key]}
            | ({"mount": mounts[sensor]} if sensor in mounts else {})
            for sensor, entry in enumerate(settings.more_sensors, 1)
        ]
    write_settings(args.out, tables)
