"""Play a recording on a pseudo-terminal or a real port, as its sensor would.

The port's name is printed first. Playing starts when a program opens it, and a TI radar's commands and a uRAD's polls
are answered. The port goes away at the end.
"""

import argparse
import logging
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from noctule.edge.cli.options import add_rate_flag, add_settings_flags, settings_from
from noctule.edge.config import Settings
from noctule.firmware_bridge.errors import NoctuleError, UnknownCaptureError
from noctule.firmware_bridge.faults import FAULTS, Chunk, inject

log = logging.getLogger(__name__)

USUAL_CHANCE = 0.02


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a capture, an MCAP recording, or an RSSI or GPS table")
    add_settings_flags(parser)
    add_rate_flag(parser)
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
    from noctule.firmware_bridge.fake_device import FakeDevice
    from noctule.firmware_bridge.protocols import named
    from noctule.firmware_bridge.recordings import read_capture

    settings = settings_from(args)
    try:
        capture = read_capture(args.file, settings.sensor)
        protocol, profile, chunks = capture.protocol, capture.profile, capture.chunks()
    except UnknownCaptureError:
        (protocol, chunks), profile = _table_as_sensor(args.file, settings), None
    baud = args.baud or (profile.data_baud if profile else named(protocol).bauds[0])
    faulty = inject(chunks, dict(map(_fault, args.fault)), args.seed)
    with FakeDevice(faulty, protocol, args.speed, device=args.port, baud=baud) as device:
        print(device.port, flush=True)
        if device.command_port != device.port:
            log.info("the radar's command port is %s", device.command_port)
        if not args.port:
            polled = f" --protocol {protocol}" if device.firmware.polled else ""
            log.info("waiting for a reader, such as: noctule run --sensor %s%s", device.port, polled)
        device.wait()


def _table_as_sensor(path: Path, settings: Settings) -> tuple[str, Iterator[Chunk]]:
    """Readings as a gateway's JSON lines, and latitudes and longitudes as NMEA."""
    from noctule.edge.inputs import read_inputs
    from noctule.firmware_bridge.frames import Fix, RssiReading
    from noctule.firmware_bridge.protocols import nmea, rssi_text

    rows = iter(read_inputs(path, settings))
    head = list(islice(rows, 1))
    rows = chain(head, rows)
    if head and isinstance(head[0][1], Fix):
        return "nmea", ((t, nmea.encode(fix, t)) for t, fix in rows if isinstance(fix, Fix))
    if head and isinstance(head[0][1], RssiReading):
        return "json", ((t, rssi_text.encode_json(each, t)) for t, each in rows if isinstance(each, RssiReading))
    raise NoctuleError(f"{path}: no serial sensor sends this; `noctule track` reads it")


def _fault(option: str) -> tuple[str, float]:
    name, _, chance = option.partition("=")
    try:
        return name, float(chance or USUAL_CHANCE)
    except ValueError:
        raise NoctuleError(f"--fault {option}: the chance must be a number, as in {name}=0.05") from None
