"""What a node has learnt of its site, as one small file of plain data."""

import logging
import zlib
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
from numpy.typing import NDArray

from noctule.edge.core.arrays import pack, unpack
from noctule.edge.core.files import replacing
from noctule.edge.pose.settings import Latitude, Longitude, Metres
from noctule.firmware_bridge.settings import Section

MEMORY_VERSION = 1
MAX_MEMORY_BYTES = 16 << 20
_MAGIC = b"noctule site memory\n"

Arrays: TypeAlias = dict[str, NDArray[Any]]


class MemorySettings(Section, frozen=True):
    """What a node learns of its site as it runs."""

    initial: Path | None = None  # a site memory to start from, such as that of `noctule tune`
    keep: bool = True  # whether `noctule run` keeps it between runs


class SiteMemory(msgspec.Struct):
    stages: dict[str, dict[str, Any]]  # each one's arrays
    extrinsics: str  # of the sensors while it was learnt; it holds for no others
    origin: tuple[Latitude, Longitude, Metres] | None = None  # of the frame in which the forecaster learnt

    def to_bytes(self) -> bytes:
        content = pack(self)
        return _MAGIC + bytes([MEMORY_VERSION]) + zlib.crc32(content).to_bytes(4, "little") + content

    def save(self, path: Path) -> None:
        with replacing(path) as file:
            file.write(self.to_bytes())


def memory_from(data: bytes) -> SiteMemory:
    """Raises `ValueError`, with the cause, for anything else."""
    head, content = data[len(_MAGIC) : len(_MAGIC) + 5], data[len(_MAGIC) + 5 :]
    if not (data.startswith(_MAGIC) and content):
        raise ValueError("it is not a site memory")
    if head[0] != MEMORY_VERSION:
        raise ValueError(f"its version, {head[0]}, needs a later Noctule")
    if len(data) > MAX_MEMORY_BYTES or zlib.crc32(content) != int.from_bytes(head[1:], "little"):
        raise ValueError("it is damaged")
    try:
        return msgspec.convert(unpack(content), SiteMemory)
    except msgspec.ValidationError:
        raise ValueError("it is damaged") from None


def read_memory(path: Path) -> SiteMemory:
    with path.open("rb") as file:
        return memory_from(file.read(MAX_MEMORY_BYTES + 1))


def initial_memory(settings: MemorySettings) -> SiteMemory | None:
    try:
        return read_memory(settings.initial) if settings.initial else None
    except ValueError as error:
        logging.getLogger(__name__).warning("%s is set aside, as %s; starting without it", settings.initial, error)
        return None
