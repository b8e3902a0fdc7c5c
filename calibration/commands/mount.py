"""Find the radar's mounting angles and delay from a recorded flight over still ground.

Fly for about a minute: forward, back and to both sides, with brisk starts and stops.
"""

import argparse
import math
from pathlib import Path

from noctule.calibration.commands.output import add_output_flags, check_free
from noctule.edge.cli.options import add_settings_flags, settings_from
from noctule.edge.config import write_settings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FLIGHT.mcap", help="from `noctule run --record`")
    add_output_flags(parser, "MOUNT.toml")
    add_settings_flags(parser)


def run(args: argparse.Namespace) -> None:
    from noctule.calibration.mount import fit_mount
    from noctule.edge.readers.inputs import read_inputs
    from noctule.firmware_bridge.radar_profile import read_profile
    from noctule.firmware_bridge.recordings import read_capture

    check_free(args.out, [args.file, *args.config], force=args.force)
    settings = settings_from(args)
    profile = read_profile(settings.sensor.cfg) if settings.sensor.cfg else read_capture(args.file).profile
    profile_limit_mps = profile.max_speed_mps if profile else None
    max_speed_mps = settings.tracker.max_doppler_mps or profile_limit_mps or math.inf
    fit = fit_mount(read_inputs(args.file, settings), settings, max_speed_mps)
    mount = fit.mount
    write_settings(args.out, {"mount": mount})
    print(f"yaw {mount.yaw_deg}°, pitch {mount.pitch_deg}°, roll {mount.roll_deg}° (± {fit.angle_sigma_deg:.2f}°)")
    print(f"delay {mount.delay_s * 1e3:.1f} ms (± {fit.delay_sigma_s * 1e3:.1f} ms), from {fit.frames} frames")
