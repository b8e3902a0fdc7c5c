"""Where the antennas lie on TI's boards, and which board a profile is for."""

import re
from typing import Any, NamedTuple

HIGH_BAND_HZ = 70e9  # between the 60 and 77 GHz chips
THIRD_TRANSMITTER = 4


class Board(NamedTuple):
    """Places are x right and z up in half wavelengths: those of the mmWave SDK's antenna_geometry.c, negated."""

    transmitters: dict[int, tuple[int, int]]  # by enable mask
    receivers: tuple[tuple[int, int], ...]
    signs: tuple[int, ...] = (1, 1, 1, 1)  # -1 for a receiver that is fed from the opposite side


_ROW = ((0, 0), (-1, 0), (-2, 0), (-3, 0))
FLAT = Board({1: (0, 0), 2: (-4, 0)}, _ROW)  # xWR1642
RAISED = Board({1: (0, 0), 2: (-2, 1), 4: (-4, 0)}, _ROW)  # xWR1443, xWR1843, xWR6843ISK
AOP_1843 = Board({1: (0, 0), 2: (0, -1), 4: (0, -2)}, _ROW[::-1])
AOP_6843 = Board({1: (0, 0), 2: (-2, -2), 4: (0, -2)}, ((-1, -1), (-1, 0), (0, -1), (0, 0)), (1, -1, 1, -1))
ODS = Board({1: (0, 0), 2: (-2, 0), 4: (-2, -2)}, ((0, 0), (0, -1), (-1, -1), (-1, 0)), (1, -1, -1, 1))
_NAME = re.compile(r"(?<![a-z])(?:isk.?)?(aop|ods|isk)(?:evm)?(?![a-z])")


def identify(remarks: str, signs: list[float], start_hz: float) -> list[Board]:
    """The boards that a profile names, or whose signs its phase compensation holds."""
    by_name = {"aop": AOP_1843 if start_hz > HIGH_BAND_HZ else AOP_6843, "ods": ODS, "isk": RAISED}
    names = set(_NAME.findall(remarks.lower()))
    return [
        board
        for name, board in by_name.items()
        if name in names or (-1 in board.signs and tuple(signs) == board.signs * len(board.transmitters))
    ]


def describe(candidates: list[Board], masks: list[int], receivers: list[int]) -> dict[str, Any]:
    """The antennas of the transmitters that fire in turn, or None where the board is in doubt."""
    board, *others = candidates or [RAISED if THIRD_TRANSMITTER in masks else FLAT]
    origins = [board.transmitters.get(mask) for mask in masks] if len(masks) > 1 else [(0, 0)]
    if others or None in origins or max(receivers) >= len(board.receivers):
        return {"antennas": None}
    places = [board.receivers[index] for index in receivers]
    signs = [board.signs[index] for index in receivers] * len(origins)
    return {
        "antennas": tuple((x + across, z + up) for x, z in filter(None, origins) for across, up in places),
        "inverted": tuple(index for index, sign in enumerate(signs) if sign < 0),
    }
