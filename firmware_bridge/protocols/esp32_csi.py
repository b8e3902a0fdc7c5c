"""ESP32 boards that print `CSI_DATA` lines: the sender's MAC, its RSSI and the board's time. The CSI is not used."""

import re

from noctule.firmware_bridge.protocols.decoder import Decoded
from noctule.firmware_bridge.protocols.rssi_text import GatewayLineDecoder

_REPORT = re.compile(rb"CSI_DATA,\w*,((?:[0-9A-Fa-f]{2}:){5}[0-9A-Fa-f]{2}),(-?\d+),")
# The column of the time in microseconds, by the number of columns: ESP32-CSI-Tool, esp-csi, esp-csi on the C5 and C6.
TIME_COLUMNS = {26: 18, 25: 18, 15: 9}


class Esp32CsiDecoder(GatewayLineDecoder):
    name = "esp32-csi"
    bauds = (921600, 115200, 460800, 1000000, 2000000)

    def parse(self, line: bytes, end: int) -> list[Decoded]:
        start = line.rfind(b"CSI_DATA,")
        if start < 0:
            return []
        match = _REPORT.match(line, start)
        if match is None:
            raise ValueError("not a whole report")
        self.messages += 1
        fields: dict[str, str | float] = {"id": match[1].decode(), "rssi": match[2].decode()}
        columns = line[start:].partition(b"[")[0].split(b",")
        if len(columns) in TIME_COLUMNS:
            fields["t"] = int(columns[TIME_COLUMNS[len(columns)]]) % 2**32 / 1e6
        return [self.gateway.reading(fields, end)]


def encode(mac: str, dbm: float, time_s: float = 0.0) -> bytes:
    """A line as Espressif's esp-csi prints it, without subcarriers."""
    columns = ["CSI_DATA", 0, mac, round(dbm), *[0] * 14, round(time_s * 1e6) % 2**32, *[0] * 5, '"[]"']
    return ",".join(map(str, columns)).encode() + b"\n"
