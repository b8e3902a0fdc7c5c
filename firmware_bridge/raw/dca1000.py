"""TI's DCA1000 capture card: its .bin files, and its UDP packets in a pcap or pcapng file."""

import logging
import math
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path

import numpy as np

from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.raw.assembly import AdcPacket, Assembled, assemble
from noctule.firmware_bridge.raw.cube import CHIRP_NAMES, WORD_BYTES, Cube, CubeFrame, Description

log = logging.getLogger(__name__)

DATA_PORT = 4098
PACKET_HEADER = struct.Struct("<I6s")  # sequence number, bytes sent before
SAVED_HEADER = struct.Struct("<II6s")  # in a .bin: sequence number, bytes in this packet, bytes sent before
MAX_PACKET_BYTES = 1 << 14
USUAL_PACKET_BYTES = 1456
PCAP_MAGICS = tuple(map(bytes.fromhex, ("d4c3b2a1", "a1b2c3d4", "4d3cb2a1", "a1b23c4d", "0a0d0d0a")))
FOUR_LANES = 4
LINUX_SLL2 = 276  # the link type of `tcpdump -i any`


def decode_words(data: bytes | bytearray, shape: tuple[int, int, int], receivers: int, order: str, lanes: int) -> Cube:
    """One frame's 16-bit words as a cube."""
    words, parts = np.frombuffer(data, "<i2"), 1 if order == "real" else 2
    cube = np.empty((*shape, parts), np.float32)
    for part in range(parts):
        source = parts - 1 - part if order == "qi" else part
        if lanes == FOUR_LANES:  # each sample holds one part for all receivers, then the other
            by_sample = words.reshape(-1, shape[2], parts, receivers)[:, :, source]
            cube.reshape(-1, receivers, shape[2], parts)[..., part] = by_sample.transpose(0, 2, 1)
        else:  # two samples' first parts, then their second parts
            for lane in range(parts):
                cube.reshape(-1, parts, parts)[:, lane, part] = words.reshape(-1, parts, parts)[:, source, lane]
    return (cube if order == "real" else cube.view(np.complex64))[..., 0]


def read_bin(path: Path, description: Description) -> Iterator[tuple[float, CubeFrame]]:
    layout = _Layout(description)
    if packets := _saved_packets(path):
        yield from ((0.0, layout.frame(assembled)) for assembled in assemble(packets, layout.frame_bytes))
        return
    if left_over := path.stat().st_size % layout.frame_bytes:
        log.warning(
            "%s ends %d bytes into a frame of %d; if it was not cut short, the chirp settings are wrong",
            *(path, left_over, layout.frame_bytes),
        )
    with path.open("rb") as file:
        for number, data in enumerate(iter(lambda: file.read(layout.frame_bytes), b"")):
            if len(data) == layout.frame_bytes:
                yield 0.0, layout.frame(Assembled(0.0, number, data, 0))


def read_pcap(path: Path, description: Description) -> Iterator[tuple[float, CubeFrame]]:
    layout = _Layout(description)
    for assembled in assemble(_data_packets(path), layout.frame_bytes):
        yield assembled.origin_s, layout.frame(assembled)


class _Layout:
    def __init__(self, description: Description) -> None:
        description = description.assume(transmitters=1, receivers=4, lanes=2)
        *_, self._receivers, self._order, self._lanes = description.require(
            *CHIRP_NAMES, "samples", "loops", "receivers", "sample_order", "lanes"
        )
        self._shape, self._waveform = description.shape(), description.waveform()
        if self._order != "real" and self._lanes != FOUR_LANES and math.prod(self._shape) % 2:
            raise NoctuleError("two lanes carry samples in pairs, so a frame cannot hold an odd number")
        self.frame_bytes = math.prod(self._shape) * WORD_BYTES * (1 if self._order == "real" else 2)

    def frame(self, assembled: Assembled) -> CubeFrame:
        cube = decode_words(assembled.data, self._shape, self._receivers, self._order, self._lanes)
        return CubeFrame(assembled.number, self._waveform, cube, assembled.lost_bytes / self.frame_bytes)


def _saved_packets(path: Path) -> Iterator[AdcPacket] | None:
    """None for a file of samples alone. In those, no two headers in a row would count packets and bytes in step."""
    for has_sizes in (True, False):
        with suppress(NoctuleError):
            for first, second in pairwise(islice(_read_packets(path, has_sizes), 2)):
                if second.offset - first.offset == (second.sequence - first.sequence) * len(first.data) != 0:
                    return _read_packets(path, has_sizes)
    return None


def _read_packets(path: Path, has_sizes: bool) -> Iterator[AdcPacket]:
    """mmWave Studio saves each packet's size in its header. Scripts save the datagrams as they came."""
    header = SAVED_HEADER if has_sizes else PACKET_HEADER
    with path.open("rb") as file:
        while len(start := file.read(header.size)) == header.size:
            sequence, *stated, offset = header.unpack(start)
            size = stated[0] if has_sizes else USUAL_PACKET_BYTES
            if size > MAX_PACKET_BYTES:
                raise NoctuleError(f"the packet header at byte {file.tell() - header.size} is damaged")
            yield AdcPacket(0.0, sequence, int.from_bytes(offset, "little"), file.read(size))


def _data_packets(path: Path) -> Iterable[AdcPacket]:
    import dpkt  # type: ignore[import-untyped, unused-ignore]

    links = {
        dpkt.pcap.DLT_EN10MB: dpkt.ethernet.Ethernet,
        dpkt.pcap.DLT_LINUX_SLL: dpkt.sll.SLL,
        LINUX_SLL2: dpkt.sll2.SLL2,
    }
    with path.open("rb") as file:
        try:
            reader = dpkt.pcap.UniversalReader(file)
            if reader.datalink() not in links:
                raise NoctuleError(f"link type {reader.datalink()} is not Ethernet")
            for t, record in reader:
                try:
                    udp = links[reader.datalink()](record).data.data
                except (dpkt.UnpackError, AttributeError):  # other traffic
                    continue
                if isinstance(udp, dpkt.udp.UDP) and udp.dport == DATA_PORT and len(udp.data) > PACKET_HEADER.size:
                    sequence, offset = PACKET_HEADER.unpack_from(udp.data)
                    yield AdcPacket(
                        float(t), sequence, int.from_bytes(offset, "little"), udp.data[PACKET_HEADER.size :]
                    )
        except NoctuleError:
            raise
        except (dpkt.Error, ValueError, struct.error, MemoryError):
            log.warning("%s is cut short or damaged at byte %d; the rest is left out", path, file.tell())
