"""Rotation matrices between right-handed frames whose axes point right, forward and up."""

from libc.math cimport atan2, cos, sin, sqrt

from noctule.edge.estimation._space cimport dot
from noctule.firmware_bridge._arrays cimport as_doubles, doubles, new_doubles

cdef double SMALL_ANGLE_RAD = 1e-9


def from_angles(double yaw_rad, double pitch_rad, double roll_rad):
    """Aircraft angles, applied in this order: yaw to the right, pitch up, roll with the right side down."""
    cdef double* data
    rotation = new_doubles(&data, 3, 3)
    set_angles(yaw_rad, pitch_rad, roll_rad, data)
    return rotation


def to_angles(rotation):
    """Yaw, pitch and roll that give the rotation back, even when it looks straight down."""
    cdef double yaw_rad = atan2(rotation[0, 1], rotation[1, 1])
    unyawed = from_angles(-yaw_rad, 0, 0) @ rotation
    return yaw_rad, atan2(unyawed[2, 1], unyawed[1, 1]), atan2(unyawed[0, 2], unyawed[0, 0])


def from_vector(turn_rad):
    """The rotation about a vector by its length."""
    cdef double* data
    rotation, turn_rad = new_doubles(&data, 3, 3), as_doubles(turn_rad)
    set_turn(doubles(turn_rad, 3), data)
    return rotation


cdef void set_angles(double yaw_rad, double pitch_rad, double roll_rad, double* rotation) noexcept nogil:
    cdef double cy = cos(yaw_rad), cp = cos(pitch_rad), cr = cos(roll_rad)
    cdef double sy = sin(yaw_rad), sp = sin(pitch_rad), sr = sin(roll_rad)
    _set_row(rotation, 0, cy * cr + sy * sp * sr, sy * cp, cy * sr - sy * sp * cr)
    _set_row(rotation, 1, cy * sp * sr - sy * cr, cy * cp, -sy * sr - cy * sp * cr)
    _set_row(rotation, 2, -cp * sr, sp, cp * cr)


cdef void set_turn(const double* turn_rad, double* rotation) noexcept nogil:
    """Rodrigues' formula."""
    cdef double x = turn_rad[0], y = turn_rad[1], z = turn_rad[2]
    cdef double angle = max(sqrt(dot(turn_rad, turn_rad)), SMALL_ANGLE_RAD)
    cdef double c = cos(angle), s = sin(angle) / angle, k = 2 * (sin(angle / 2) / angle) ** 2
    _set_row(rotation, 0, c + k * x * x, k * x * y - s * z, k * x * z + s * y)
    _set_row(rotation, 1, k * x * y + s * z, c + k * y * y, k * y * z - s * x)
    _set_row(rotation, 2, k * x * z - s * y, k * y * z + s * x, c + k * z * z)


cdef void turn_between(const double* first, const double* second, double* turn_rad) noexcept nogil:
    """The turn about the first rotation's own axes that gives the second, if it is less than half a turn."""
    cdef double change[3][3]
    cdef int i, j
    for i in range(3):
        for j in range(3):
            change[i][j] = first[i] * second[j] + first[3 + i] * second[3 + j] + first[6 + i] * second[6 + j]
    _set_row(turn_rad, 0, change[2][1] - change[1][2], change[0][2] - change[2][0], change[1][0] - change[0][1])
    cdef double twice_sine = max(sqrt(dot(turn_rad, turn_rad)), SMALL_ANGLE_RAD)
    cdef double scale = atan2(twice_sine, change[0][0] + change[1][1] + change[2][2] - 1) / twice_sine
    for i in range(3):
        turn_rad[i] *= scale


cdef inline void _set_row(double* matrix, int row, double x, double y, double z) noexcept nogil:
    matrix[3 * row], matrix[3 * row + 1], matrix[3 * row + 2] = x, y, z
