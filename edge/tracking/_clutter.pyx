"""Learns how dense the points are that belong to no track: a map of still things, and an even background.

The map leaves out moving points, or someone who moves on the spot would become clutter.
"""

from libc.math cimport exp, fabs, isnan, logf

from noctule.edge.tracking._grid cimport cell_key
from noctule.edge.tracking._sensor cimport Point

cdef double CELL_M = 0.3
cdef double MEMORY_S = 20
cdef double SETTLING_S = 2  # a new map counts as this old, or it would take the first targets for clutter
cdef double MAPPED_SHARE = 0.15  # of the frames
cdef double FIELD_OF_VIEW_RAD = 2
cdef double MIN_COUNT = 0.2  # points a frame
cdef double MIN_DEPTH_M = 5
cdef double MIN_SPEED_MPS = 0.3
cdef double MAX_WEIGHT = 1e20
cdef double POINTS_TO_FILL_VIEW = 300


cdef void rate(const Clutter* clutter, Sensor* sensor, double interval_s) noexcept nogil:
    """Gives each point the density of clutter like it."""
    cdef double even[2]
    cdef double depth_m[2]
    cdef double per_frame = 1 / max(clutter.frames, clutter.weight * SETTLING_S / interval_s, 1.0)
    cdef double speed_mps = max(_mean(&clutter.backgrounds[0], clutter.backgrounds[0].speed_mps), MIN_SPEED_MPS)
    cdef double mapped, density
    cdef const Background* background
    cdef Point* point
    cdef int i
    for i in range(2):
        background = &clutter.backgrounds[i]
        depth_m[i] = max(2 * _mean(background, background.range_m), MIN_DEPTH_M)
        even[i] = max(background.count / max(clutter.frames, 1.0), MIN_COUNT) / FIELD_OF_VIEW_RAD
    for i in range(sensor.count):
        point = &sensor.points[i]
        mapped = _weight_at(clutter, point.position[0], point.position[1]) * per_frame if point.still else 0
        density = even[point.still] / (point.range_m * max(depth_m[point.still], point.range_m))
        density += mapped * (1 / CELL_M**2)
        point.crowding = density
        if not isnan(point.doppler):
            density *= 0.5 / point.still_mps if point.still else _speed_density(point.doppler, speed_mps)
        point.clutter, point.mapped = density, mapped > MAPPED_SHARE
    for i in range(sensor.count):
        sensor.points[i].log_clutter = logf(sensor.points[i].clutter)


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
        if point.still:
            _mark(clutter, _key(point.position[0], point.position[1]))
        if not point.mapped:
            background = &clutter.backgrounds[point.still]
            background.count += clutter.weight
            background.range_m += clutter.weight * point.range_m
            background.speed_mps += 0 if isnan(point.doppler) else clutter.weight * fabs(point.doppler)


cdef bint fills_view(const Clutter* clutter) noexcept nogil:
    """Whether there is enough scattered clutter to show where the field of view ends."""
    return clutter.backgrounds[0].count + clutter.backgrounds[1].count > POINTS_TO_FILL_VIEW * clutter.weight


cdef inline double _speed_density(double doppler, double typical_mps) noexcept nogil:
    """Heavy-tailed, to suit both slow multipath and noise, whose Doppler is uniform."""
    return 0.5 * typical_mps / (typical_mps + fabs(doppler)) ** 2


cdef inline double _mean(const Background* background, double total) noexcept nogil:
    return total / background.count if background.count > 0 else 0


cdef inline uint32_t _key(double east_m, double north_m) noexcept nogil:
    return cell_key(east_m * (1 / CELL_M), north_m * (1 / CELL_M), 0)


cdef inline double _weight_at(const Clutter* clutter, double east_m, double north_m) noexcept nogil:
    cdef uint32_t key = _key(east_m, north_m)
    return clutter.cells[key >> (32 - CELL_BITS)].weight if clutter.cells[key >> (32 - CELL_BITS)].key == key else 0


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
