"""Learns how dense the points are that belong to no track: a map of fixed sources, and an even background.

Still and moving points are kept apart, so that furniture does not hide the person who walks past it.
"""

from libc.math cimport exp, fabs, isnan
from libc.stdint cimport int64_t, uint64_t

from noctule.edge.tracking._sensor cimport Point

cdef double CELL_M = 0.3
cdef double MEMORY_S = 20
cdef double SETTLING_S = 2  # a new map counts as this old, or it would take the first targets for clutter
cdef double MAPPED_SHARE = 0.15  # of the frames
cdef double FIELD_OF_VIEW_RAD = 2
cdef double MIN_COUNT = 0.2  # points a frame
cdef double MIN_DEPTH_M = 5
cdef double MIN_DOPPLER_SPAN_MPS = 3
cdef double MAX_WEIGHT = 1e20
cdef double POINTS_TO_FILL_VIEW = 300


cdef void rate(const Clutter* clutter, Sensor* sensor, double interval_s) noexcept nogil:
    """Gives each point the density of clutter like it."""
    cdef double even[2]
    cdef double depth_m[2]
    cdef double per_frame = 1 / max(clutter.frames, clutter.weight * SETTLING_S / interval_s, 1.0)
    cdef double per_speed = 1 / max(4 * _mean(&clutter.backgrounds[0], clutter.backgrounds[0].speed_mps), MIN_DOPPLER_SPAN_MPS)
    cdef double mapped, density
    cdef const Background* background
    cdef const Cell* cell
    cdef Point* point
    cdef uint32_t key
    cdef int i
    for i in range(2):
        background = &clutter.backgrounds[i]
        depth_m[i] = max(2 * _mean(background, background.range_m), MIN_DEPTH_M)
        even[i] = max(background.count / max(clutter.frames, 1.0), MIN_COUNT) / FIELD_OF_VIEW_RAD
    for i in range(sensor.count):
        point = &sensor.points[i]
        key = _key(point)
        cell = &clutter.cells[key >> (32 - CELL_BITS)]
        mapped = cell.weight * per_frame if cell.key == key else 0
        density = even[point.still] / (max(point.range_m, CELL_M) * max(depth_m[point.still], point.range_m))
        density += mapped * (1 / CELL_M**2)
        point.crowding = density
        if not isnan(point.doppler):
            density *= 0.5 / point.still_mps if point.still else per_speed
        point.clutter, point.mapped = density, mapped > MAPPED_SHARE


cdef void learn(Clutter* clutter, const Sensor* sensor, double dt) noexcept nogil:
    cdef const Point* point
    cdef Background* background
    cdef int i
    clutter.weight = max(clutter.weight, 1.0) * exp(min(dt / MEMORY_S, 1.0))
    if clutter.weight > MAX_WEIGHT:
        _rescale(clutter)
    clutter.frames += clutter.weight
    for i in range(sensor.count):
        point = &sensor.points[i]
        if point.tracked:
            continue
        _mark(clutter, _key(point))
        if not point.mapped:
            background = &clutter.backgrounds[point.still]
            background.count += clutter.weight
            background.range_m += clutter.weight * point.range_m
            background.speed_mps += 0 if isnan(point.doppler) else clutter.weight * fabs(point.doppler)


cdef bint fills_view(const Clutter* clutter) noexcept nogil:
    """Whether there is enough scattered clutter to show where the field of view ends."""
    return clutter.backgrounds[0].count + clutter.backgrounds[1].count > POINTS_TO_FILL_VIEW * clutter.weight


cdef inline double _mean(const Background* background, double total) noexcept nogil:
    return total / background.count if background.count > 0 else 0


cdef inline uint32_t _key(const Point* point) noexcept nogil:
    """Knuth's multiplicative hash of the cell. The offset makes truncation round down."""
    cdef uint64_t east = <int64_t> (point.position[0] * (1 / CELL_M) + 1e10)
    cdef uint64_t north = <int64_t> (point.position[1] * (1 / CELL_M) + 1e10)
    return (((east * 1000003 + north) * 2 + point.still) * 0x9E3779B97F4A7C15ULL) >> 32


cdef inline void _mark(Clutter* clutter, uint32_t key) noexcept nogil:
    """A cell counts once a frame. Where two places share a cell, each wears the other down, and the busier keeps it."""
    cdef Cell* cell = &clutter.cells[key >> (32 - CELL_BITS)]
    if cell.key == key and cell.marked_at == <float> clutter.weight:
        return
    cell.marked_at = clutter.weight
    cell.weight += clutter.weight if cell.key == key else -clutter.weight
    if cell.weight <= 0:
        cell.key, cell.weight = key, clutter.weight


cdef void _rescale(Clutter* clutter) noexcept nogil:
    cdef int i
    for i in range(1 << CELL_BITS):
        clutter.cells[i].weight /= clutter.weight
    for i in range(2):
        clutter.backgrounds[i].count /= clutter.weight
        clutter.backgrounds[i].range_m /= clutter.weight
        clutter.backgrounds[i].speed_mps /= clutter.weight
    clutter.frames /= clutter.weight
    clutter.weight = 1
