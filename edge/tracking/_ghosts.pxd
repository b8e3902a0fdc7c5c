"""Multipath. A ghost lies beyond its source, is fainter than its range explains, and copies the source's motion."""

from libc.math cimport log10, sqrt

from noctule.edge.estimation._space cimport dot, subtract
from noctule.edge.tracking._sensor cimport Sensor
from noctule.edge.tracking._target cimport Target, could_move_at


cdef inline bint could_be_ghost(const Sensor* sensor, const Target* ghost, const Target* source) noexcept nogil:
    cdef double far[3]
    cdef double near[3]
    subtract(ghost.motion.x, sensor.position, far)
    subtract(source.motion.x, sensor.position, near)
    if not dot(far, far) > dot(near, near) or not _is_fainter(ghost, source, sqrt(dot(far, far) / dot(near, near))):
        return False
    return _is_mirror_image(ghost, source) or _is_second_bounce(ghost, source, far, near)


cdef inline bint outshines(const Sensor* sensor, const Target* source, const Target* other) noexcept nogil:
    """In a room, a strong target also throws brief ghosts that follow no simple geometry."""
    cdef double room_m = 8
    cdef double far[3]
    cdef double near[3]
    subtract(other.motion.x, sensor.position, far)
    subtract(source.motion.x, sensor.position, near)
    return dot(near, near) < min(dot(far, far), room_m**2) and 2 * other.shape.count + 1 < source.shape.count


cdef inline bint _is_fainter(const Target* ghost, const Target* source, double range_ratio) noexcept nogil:
    cdef double min_loss_db = 3, max_share_of_points = 0.35
    return (ghost.shape.count * range_ratio < max_share_of_points * source.shape.count
            or ghost.shape.snr_db + 40 * log10(range_ratio) < source.shape.snr_db - min_loss_db)


cdef inline bint _is_mirror_image(const Target* ghost, const Target* source) noexcept nogil:
    """In a wall or floor halfway between the two."""
    cdef double companion_m = 1.2  # people who walk side by side move like mirror images too
    cdef double normal[3]
    cdef double image[3]
    cdef const double* velocity = &source.motion.x[3]
    cdef int i
    subtract(ghost.motion.x, source.motion.x, normal)
    if dot(normal, normal) < companion_m**2:
        return False
    for i in range(3):
        image[i] = velocity[i] - 2 * dot(velocity, normal) / dot(normal, normal) * normal[i]
    return _moves_at(ghost, image)


cdef inline bint _is_second_bounce(const Target* ghost, const Target* source, const double* far,
                                   const double* near) noexcept nogil:
    """An echo that went from the target to the sensor's mount and back again: twice as far, and twice as fast."""
    cdef double miss[3]
    cdef double doubled[3]
    cdef const double* spread = &source.expected.spread[0]
    cdef int i
    for i in range(3):
        miss[i], doubled[i] = far[i] / 2 - near[i], 2 * source.motion.x[3 + i]
    return miss[0] ** 2 + miss[1] ** 2 < 2 * (spread[0] + spread[4]) and _moves_at(ghost, doubled)


cdef inline bint _moves_at(const Target* ghost, const double* velocity) noexcept nogil:
    cdef double tolerance_mps = 0.25, tolerance_share = 0.25
    cdef double slack_mps = sqrt(tolerance_mps**2 + tolerance_share**2 * dot(velocity, velocity))
    return could_move_at(ghost, velocity[0], velocity[1], slack_mps)
