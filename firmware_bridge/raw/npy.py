"""Cubes saved by NumPy: (chirps, samples), (chirps, antennas, samples) or (frames, chirps, antennas, samples)."""

from collections.abc import Iterator
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.raw.cube import CHIRP_NAMES, CubeFrame, Description

MAGIC = b"\x93NUMPY"
WORD_VALUES = 1 << 16


def read_npy(path: Path, description: Description) -> Iterator[tuple[float, CubeFrame]]:
    frames = _open(path)
    description = _with_shape(description, *frames.shape[1:])
    shape, waveform = description.shape(), description.waveform()
    for number in range(len(frames)):
        # A map for each frame, since pages once read count as the process's memory for as long as their map lives.
        with np.errstate(over="ignore"):
            cube = np.array(_open(path)[number], np.complex64 if frames.dtype.kind == "c" else np.float32, order="C")
        parts = cube.view(np.float32)
        if not (finite := np.isfinite(parts)).all():
            parts[~finite] = 0
        _restore_signs(parts)
        yield 0.0, CubeFrame(number, waveform, cube.reshape(shape), 1 - np.count_nonzero(finite) / finite.size)


def _open(path: Path) -> NDArray[Any]:
    try:
        array: NDArray[Any] = np.load(path, mmap_mode="r")
    except (ValueError, TypeError, OverflowError, EOFError, SyntaxError, TokenError) as error:
        raise NoctuleError(f"not a whole array of numbers ({error})") from None
    if array.dtype.kind not in "iufc" or array.ndim not in (2, 3, 4):
        raise NoctuleError(
            f"expected numbers shaped ([frames,] chirps, [antennas,] samples), not {array.dtype} {array.shape}"
        )
    return array[None, :, None] if array.ndim == 2 else array[None] if array.ndim == 3 else array


def _with_shape(description: Description, chirps: int, antennas: int, samples: int) -> Description:
    """The transmitters' turns may lie along either the chirps or the antennas."""
    description.require(*CHIRP_NAMES)
    description = description.assume(transmitters=1, samples=samples)
    values, transmitters = description.values, description.values["transmitters"]
    receivers = values.get("receivers", antennas // transmitters)
    if values["samples"] == samples:
        if antennas == transmitters * receivers:
            return Description(values | {"loops": chirps, "receivers": receivers})
        if antennas == receivers and chirps % transmitters == 0:
            return Description(values | {"loops": chirps // transmitters})
        if antennas == 1:  # one antenna cut from a larger cube
            single = {"loops": chirps, "transmitters": 1, "receivers": 1}
            return Description({"loop_s": transmitters * values["chirp_s"]} | values | single)
    raise NoctuleError(
        f"a frame is {chirps} chirps x {antennas} antennas x {samples} samples, but the radar has "
        f"{transmitters} transmitters, {receivers} receivers and {values['samples']} samples a chirp"
    )


def _restore_signs(parts: NDArray[np.float32]) -> None:
    """Some tools save signed 16-bit words as 0 to 65535, which tears a signal around zero in two."""
    if parts.min() >= 0 and WORD_VALUES / 2 <= parts.max() < WORD_VALUES:
        signed = parts.astype(np.uint16).view(np.int16)
        if signed.std() < parts.std():
            parts[:] = signed
