"""REYAX RYLR LoRa modules: `+RCV=address,length,data,RSSI,SNR`."""

import re

from noctule.firmware_bridge.protocols.decoder import Decoded
from noctule.firmware_bridge.protocols.rssi_text import GatewayLineDecoder

# Data may hold commas and the length is not always right, so the numbers are taken from both ends.
_RECEIVED = re.compile(rb"\+RCV=(\d{1,5}),\d{1,3},(.*), ?(-?\d{1,3}), ?-?\d{1,3}\s*")


class RylrDecoder(GatewayLineDecoder):
    name = "rylr"

    def parse(self, line: bytes, end: int) -> list[Decoded]:
        start = line.rfind(b"+RCV=")  # the last, in case a line lost its end
        if start < 0:
            return []
        match = _RECEIVED.fullmatch(line, start)
        if match is None:
            raise ValueError("not a whole report")
        self.messages += 1
        return self.gateway.packet(match[1].decode(), int(match[3]), match[2], end)


def encode(address: str, dbm: float, payload: bytes = b"", snr_db: int = 10) -> bytes:
    return b"+RCV=%s,%d,%s,%d,%d\r\n" % (address.encode(), len(payload), payload, round(dbm), snr_db)
