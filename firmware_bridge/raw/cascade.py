"""TI's four-chip cascade (MMWCAS-RF-EVM): a data file and an index file for each chip."""

import math
import re
import struct
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import numpy as np

from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.raw.cube import CHIRP_NAMES, WORD_BYTES, CubeFrame, Description

CHIPS = ("master", "slave1", "slave2", "slave3")
FILE_NAME = re.compile(r"(?:master|slave[123])_(\d{4})_(?:data|idx)\.bin")
INDEX_START = struct.Struct("<12xI8x28xI")  # the number of frames, and the first one's bytes
CHIP_RECEIVERS = 4
# In half wavelengths at DESIGN_HZ. TI's MIMO script fires transmitter 12 first, and 1 last.
DESIGN_HZ = 76.8e9
TRANSMITTERS = (*((x, 0) for x in range(0, 33, 4)), (9, 1), (10, 4), (11, 6))
CHIP_OFFSETS = (11, 50, 46, 0)


def capture_parts(path: Path) -> list[tuple[Path, str]]:
    """The folder and number of each set of files that `path` names: one file's own, or all in a folder."""
    files = path.iterdir() if path.is_dir() else [path]
    return sorted({(file.parent, match[1]) for file in files if (match := FILE_NAME.fullmatch(file.name))})


def read_cascade(path: Path, description: Description) -> Iterator[tuple[float, CubeFrame]]:
    rate_hz, slope_hz_per_s, start_hz, _, samples, _ = description.require(*CHIRP_NAMES, "samples", "loops")
    stretch = (start_hz + slope_hz_per_s * samples / rate_hz / 2) / DESIGN_HZ
    receivers = [offset + index for offset in CHIP_OFFSETS for index in range(CHIP_RECEIVERS)]
    antennas = tuple((stretch * (x + offset), stretch * z) for x, z in TRANSMITTERS for offset in receivers)
    board = {"receivers": len(receivers), "antennas": antennas, "inverted": ()}
    description = Description(description.values | board).assume(transmitters=len(TRANSMITTERS))
    shape, waveform = description.shape(), description.waveform()
    chip_bytes = math.prod(shape) // len(CHIPS) * 2 * WORD_BYTES
    numbers = count()
    for folder, part in capture_parts(path):
        frames = min(_frame_count(folder, f"{chip}_{part}", chip_bytes) for chip in CHIPS)
        with ExitStack() as stack:
            files = [stack.enter_context((folder / f"{chip}_{part}_data.bin").open("rb")) for chip in CHIPS]
            for _ in range(frames):
                cube = np.empty((shape[0] * waveform.transmitters, len(CHIPS), CHIP_RECEIVERS, samples), np.complex64)
                for chip, file in enumerate(files):
                    pairs = np.frombuffer(file.read(chip_bytes), "<i2").astype(np.float32).view(np.complex64)
                    cube[:, chip] = pairs.reshape(-1, samples, CHIP_RECEIVERS).transpose(0, 2, 1)
                yield 0.0, CubeFrame(next(numbers), waveform, cube.reshape(shape))


def _frame_count(folder: Path, stem: str, frame_bytes: int) -> int:
    """A data file is made larger than needed, so only its index says how many frames are real."""
    index = folder / f"{stem}_idx.bin"
    with index.open("rb") as file:
        start = file.read(INDEX_START.size)
    frames, first_bytes = INDEX_START.unpack(start.ljust(INDEX_START.size, b"\0"))
    if first_bytes not in (0, frame_bytes):
        raise NoctuleError(
            f"{index.name} says that a frame is {first_bytes} bytes, "
            f"but cube.loops, cube.transmitters and cube.samples make it {frame_bytes}"
        )
    return int(min(frames, (folder / f"{stem}_data.bin").stat().st_size // frame_bytes))
