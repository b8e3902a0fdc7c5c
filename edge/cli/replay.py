"""Play a recording on a pseudo-terminal or a real port, as its sensor would.

The port's name is printed first. Playing starts when a program opens it, and a TI radar's commands and a uRAD's polls
are answered. The port goes away at the end.
"""

import argparse
import logging
from pathlib import Path

from noctule.edge.cli.options import add_file_flags, add_settings_flags, settings_from
from noctule.edge.core.stopping import StopRequest
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.faults import FAULTS, inject

log = logging.getLogger(__name__)

USUAL_CHANCE = 0.02
STOP_CHECK_S = 0.2


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a capture, a recording, or RSSI, fixes or points")
    add_settings_flags(parser)
    add_file_flags(parser)
    parser.add_argument("--speed", type=float, default=1.0, metavar="N", help="times real time; inf for no pauses")
    parser.add_argument("--port", metavar="PORT", help="a real serial port to play on")
    parser.add_argument("--baud", type=int, help="of the real port; by default the sensor's usual rate")
    parser.add_argument(
        "--fault",
        action="append",
        default=[],
        metavar="NAME[=CHANCE]",
        help=f"one of {', '.join(FAULTS)}, and its chance for each frame (default {USUAL_CHANCE})",
    )
    parser.add_argument("--seed", type=int, default=0, help="of the faults")


def run(args: argparse.Namespace) -> None:
    from noctule.edge.testing.playback import read_playback
    from noctule.firmware_bridge.fake_device import FakeDevice
    from noctule.firmware_bridge.protocols import named

    settings = settings_from(args)
    protocol, chunks, profile = read_playback(args.file, settings)
    baud = args.baud or (profile.data_baud if profile else named(protocol).bauds[0])
    faulty = inject(chunks, dict(map(_fault, args.fault)), args.seed)
    with StopRequest() as stop, FakeDevice(faulty, protocol, args.speed, device=args.port, baud=baud) as device:
        print(device.port, flush=True)
        if device.command_port != device.port:
            log.info("the radar's command port is %s", device.command_port)
        if not args.port:
            polled = f" --protocol {protocol}" if device.firmware.polled else ""
            log.info("waiting for a reader, such as: noctule run --sensor %s%s", device.port, polled)
        while not (device.wait(STOP_CHECK_S) or stop.is_made()):
            pass


def _fault(option: str) -> tuple[str, float]:
    name, _, chance = option.partition("=")
    try:
        return name, float(chance or USUAL_CHANCE)
    except ValueError:
        raise NoctuleError(f"--fault {option}: the chance must be a number, as in {name}=0.05") from None
