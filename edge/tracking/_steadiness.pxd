"""Motion that is too slow for a coarse Doppler bin. A fixed thing repeats its range and strength; a body does not."""

from libc.math cimport isnan
from libc.stdint cimport uint32_t

from noctule.edge.tracking._grid cimport cell_key
from noctule.edge.tracking._sensor cimport Point, Sensor

cdef enum:
    ECHO_BITS = 13


cdef struct Steadiness:
    uint32_t last_frames[2][1 << ECHO_BITS]  # in which each range and strength came, by the frame's parity
    uint32_t frame
    double steady_share  # of the still points of late


cdef inline void find_stirring(Steadiness* memory, Sensor* sensor) noexcept nogil:
    cdef double cell_m = 0.015, cell_db = 1, coarse_mps = 0.25, frames = 2, gain = 0.01
    cdef Point* point
    cdef uint32_t slot
    cdef bint steady
    cdef int i, corner
    if sensor.flying or (sensor.gives_doppler and sensor.doppler_bin_mps < coarse_mps):
        return
    memory.frame += 1
    cdef uint32_t* now = memory.last_frames[memory.frame & 1]
    for i in range(sensor.count):
        point = &sensor.points[i]
        if point.still and not isnan(point.snr_db):
            steady = False
            for corner in range(4):
                slot = cell_key(point.range_m / cell_m + corner % 2 - 0.5, point.snr_db / cell_db + corner // 2 - 0.5,
                                0) >> (32 - ECHO_BITS)
                steady |= 0 < memory.frame - memory.last_frames[0][slot] <= frames
                steady |= 0 < memory.frame - memory.last_frames[1][slot] <= frames
            now[cell_key(point.range_m / cell_m, point.snr_db / cell_db, 0) >> (32 - ECHO_BITS)] = memory.frame
            memory.steady_share += gain * (steady - memory.steady_share)
            point.stirring = not steady and memory.steady_share > 0.5
            point.still = not point.stirring
