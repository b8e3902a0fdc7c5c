"""Rotation matrices between right-handed frames whose axes point right, forward and up."""

import math

import numpy as np

from noctule.firmware_bridge.frames import Floats

_SMALL_ANGLE_RAD = 1e-9


def from_angles(yaw_rad: float, pitch_rad: float, roll_rad: float) -> Floats:
    """Aircraft angles, applied in this order: yaw to the right, pitch up, roll with the right side down."""
    cy, cp, cr = math.cos(yaw_rad), math.cos(pitch_rad), math.cos(roll_rad)
    sy, sp, sr = math.sin(yaw_rad), math.sin(pitch_rad), math.sin(roll_rad)
    return np.array(
        [
            [cy * cr + sy * sp * sr, sy * cp, cy * sr - sy * sp * cr],
            [cy * sp * sr - sy * cr, cy * cp, -sy * sr - cy * sp * cr],
            [-cp * sr, sp, cp * cr],
        ]
    )


def to_angles(rotation: Floats) -> tuple[float, float, float]:
    """Yaw, pitch and roll that give the rotation back, even when it looks straight down."""
    yaw_rad = math.atan2(rotation[0, 1], rotation[1, 1])
    unyawed = from_angles(-yaw_rad, 0.0, 0.0) @ rotation
    return yaw_rad, math.atan2(unyawed[2, 1], unyawed[1, 1]), math.atan2(unyawed[0, 2], unyawed[0, 0])


def from_vector(turn_rad: Floats) -> Floats:
    """The rotation about a vector by its length (Rodrigues)."""
    x, y, z = turn_rad.tolist()
    angle = max(math.hypot(x, y, z), _SMALL_ANGLE_RAD)
    c, s, k = math.cos(angle), math.sin(angle) / angle, 2 * (math.sin(angle / 2) / angle) ** 2
    return np.array(
        [
            [c + k * x * x, k * x * y - s * z, k * x * z + s * y],
            [k * x * y + s * z, c + k * y * y, k * y * z - s * x],
            [k * x * z - s * y, k * y * z + s * x, c + k * z * z],
        ]
    )


def to_vector(rotation: Floats) -> Floats:
    """The inverse of `from_vector`, for less than half a turn."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = rotation.tolist()
    twice_sine = max(math.hypot(zy - yz, xz - zx, yx - xy), _SMALL_ANGLE_RAD)
    scale = math.atan2(twice_sine, xx + yy + zz - 1) / twice_sine
    return np.array([scale * (zy - yz), scale * (xz - zx), scale * (yx - xy)])
