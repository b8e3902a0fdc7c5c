from libc.stdint cimport int16_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy


cdef enum:
    FRAME_BYTES_LIMIT = 524288  # below every platform word, which the 52-byte header has in the length's place
    POINTS_LIMIT = 8192
    SHORTEST_HEADER = 36
    POINT_COLUMNS = 5
    TRACK_COLUMNS = 6

cdef enum PointFormat:
    NO_POINTS
    FIXED  # SDK 1 and 2
    MEDIUM_RANGE  # fixed-point speed, peak, x, y, z
    SHORT_RANGE  # the same without z
    CARTESIAN  # SDK 3
    SPHERICAL  # range, azimuth, elevation, Doppler
    POLAR_SNR  # old 2-D people counting
    SPHERICAL_SNR  # old 3-D people counting
    PACKED_POLAR  # Sense and Direct
    PACKED_SPHERICAL  # people tracking
    PACKED_CARTESIAN  # low-power SDK

cdef struct Span:
    const uint8_t* data
    Py_ssize_t size

cdef struct TiPacket:
    # Where the parts of one whole frame lie. Every span is inside the frame.
    Span whole, points, side_info, tracks, track_ids, samples
    PointFormat point_format
    Py_ssize_t point_count, track_bytes
    bint height_last  # in a track's record
    bint has_foreign_tlv  # one of a type that no known firmware sends
    uint32_t number, subframe
    double time_s  # of the radar's cycle counter, which wraps; NaN if there is none


cdef Py_ssize_t declared_size(Span available) noexcept nogil
cdef bint read_packet(Span whole, PointFormat previous, TiPacket* packet) noexcept nogil
cdef bint read_points(const TiPacket* packet, double doppler_step_mps, double* out) noexcept nogil
cdef void read_track(const TiPacket* packet, Py_ssize_t index, double* state) noexcept nogil


# The wire is little-endian, as is every supported host.
cdef inline uint32_t u32(const uint8_t* at) noexcept nogil:
    cdef uint32_t value
    memcpy(&value, at, 4)
    return value


cdef inline uint16_t u16(const uint8_t* at) noexcept nogil:
    cdef uint16_t value
    memcpy(&value, at, 2)
    return value


cdef inline int16_t i16(const uint8_t* at) noexcept nogil:
    return <int16_t>u16(at)


cdef inline double f32(const uint8_t* at) noexcept nogil:
    cdef float value
    memcpy(&value, at, 4)
    return value
