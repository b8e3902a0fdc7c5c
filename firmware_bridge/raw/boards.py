"""Where the antennas lie on TI's boards, and which board a profile is for."""

import re
from typing import Any, NamedTuple

from noctule.firmware_bridge.radar_profile import HIGH_BAND_HZ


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
# By their names in the setting `cube.board`.
_LOW_BAND = {"isk": RAISED, "aop": AOP_6843, "ods": ODS}
_HIGH_BAND = {"aop": AOP_1843, "xwr1443": RAISED, "xwr1642": FLAT, "xwr1843": RAISED}
_VARIANT = re.compile(r"(?<![a-z])(?:isk.?)?(aop|ods|isk)(?:evm)?(?![a-z])")
# TI's Visualizer writes the platform. Its xWR68xx settles nothing, as that is also what it calls an ODS.
_EVALUATION_BOARD = re.compile(r"(?<=platform:xwr)1[468](?=xx(?!.?aop))|1[468](?=4[23]boost(?!.?ods))")
_CHIPS = {"14": "xwr1443", "16": "xwr1642", "18": "xwr1843"}


def names_in(remarks: str, signs: list[float]) -> set[str]:
    """The boards that a profile names, or whose reversed receivers its phase compensation shows."""
    text = remarks.lower()
    signed = {name for name in ("aop", "ods") if tuple(signs) == _LOW_BAND[name].signs * len(ODS.transmitters)}
    return {*_VARIANT.findall(text), *(_CHIPS[chip] for chip in _EVALUATION_BOARD.findall(text)), *signed}


def describe(names: set[str], start_hz: float, masks: list[int], receivers: list[int]) -> dict[str, Any]:
    """The antennas of the transmitters that fire in turn. None unless just one board is named, and it fits."""
    board = (_HIGH_BAND if start_hz > HIGH_BAND_HZ else _LOW_BAND).get(min(names)) if len(names) == 1 else None
    if board is None or max(receivers) >= len(board.receivers):
        return {"antennas": None}
    origins = [board.transmitters.get(mask) for mask in masks] if len(masks) > 1 else [(0, 0)]
    if None in origins:
        return {"antennas": None}
    places = [board.receivers[index] for index in receivers]
    signs = [board.signs[index] for index in receivers] * len(origins)
    return {
        "antennas": tuple((x + across, z + up) for x, z in filter(None, origins) for across, up in places),
        "inverted": tuple(index for index, sign in enumerate(signs) if sign < 0),
    }
