"""The inside of one TI mmWave frame: which firmware family laid it out, and its points.

Version and platform words say little, so a family is whichever layout's chain of TLVs ends where the frame does.
"""

from libc.math cimport M_PI, NAN, cos, fabs, ldexp, log10, sin
from libc.stdint cimport int8_t
from libc.string cimport memset


cdef enum:
    TLV_HEADER = 8
    LAST_TLV_TYPE = 0xFFFF
    PADDING = 32
    SIDE_INFO_BYTES = 4
    LAST_FIXED_POINT_SHIFT = 31
    XWR14XX = 0xA1443
    TRACK_OLD_2D = 68
    TRACK_OLD_3D = 40
    TRACK_2D = 72
    TRACK_3D = 112

cdef enum Family:
    OLD_PEOPLE_COUNTING  # and Sense and Direct
    TRAFFIC
    PEOPLE_COUNTING
    DEMO  # SDK 1.2 to 3, later people tracking, the low-power SDK
    DEMO_14XX

# By family.
cdef Py_ssize_t[5] HEADER_BYTES = [52, 52, 48, 40, 36]
cdef bint[5] UNPADDED = [True, False, True, False, False]  # these also count a TLV's header in its length
# By point format: the bytes before the first point, and those of each.
cdef Py_ssize_t[9] PREFIX_BYTES = [0, 4, 0, 0, 0, 0, 16, 20, 20]
cdef Py_ssize_t[9] POINT_BYTES = [1, 12, 16, 16, 16, 20, 6, 8, 10]

cdef double ARM_CLOCK_HZ = 200e6
cdef double DSP_CLOCK_HZ = 600e6
cdef double LARGEST_VALUE = 1e4  # m or m/s; more is damage, which no checksum would show
cdef double LARGEST_ANGLE_UNIT = 0.05
cdef double LARGEST_RANGE_UNIT = 0.1


cdef Py_ssize_t declared_size(Span available) noexcept nogil:
    """The length of the frame that starts here: 0 if it is too early to say, -1 if there can be no such frame."""
    if available.size < SHORTEST_HEADER:
        return 0
    cdef uint32_t size = u32(available.data + 12)
    if not SHORTEST_HEADER <= size <= FRAME_BYTES_LIMIT:
        size = u32(available.data + 20)
    return <Py_ssize_t>size if SHORTEST_HEADER <= size <= FRAME_BYTES_LIMIT else -1


cdef bint read_packet(Span whole, Packet* packet) noexcept nogil:
    """Finds the frame's parts. False if it fits no family."""
    cdef int family
    for family in range(DEMO_14XX + 1):
        if header_fits(whole, <Family>family) and read_as(whole, <Family>family, packet):
            return True
    return False


cdef bint header_fits(Span whole, Family family) noexcept nogil:
    cdef Py_ssize_t offset, header = HEADER_BYTES[<int>family]
    cdef uint32_t total = 0
    if whole.size < header or u32(whole.data + (20 if family <= TRAFFIC else 12)) != whole.size:
        return False
    if family >= DEMO:
        return True
    for offset in range(0, header, 2):
        total += u16(whole.data + offset)
    return <uint16_t>(total + (total >> 16)) == 0xFFFF


cdef bint read_as(Span whole, Family family, Packet* packet) noexcept nogil:
    cdef Py_ssize_t offset = HEADER_BYTES[<int>family]
    cdef uint32_t kind, remaining = u32(whole.data + 32) if family >= DEMO else u16(whole.data + offset - 4)
    cdef Span payload
    memset(packet, 0, sizeof(Packet))
    packet.whole = whole
    while remaining:
        if whole.size - offset < TLV_HEADER:
            return False
        kind = u32(whole.data + offset)
        payload.size = <Py_ssize_t>u32(whole.data + offset + 4) - TLV_HEADER * UNPADDED[<int>family]
        offset += TLV_HEADER
        if not (0 < kind <= LAST_TLV_TYPE and 0 <= payload.size <= whole.size - offset):
            return False
        payload.data = whole.data + offset
        if family >= DEMO:
            note_demo_tlv(kind, payload, packet)
        else:
            note_lab_tlv(kind, payload, family, packet)
        offset += payload.size
        remaining -= 1
    if whole.size - offset >= (1 if UNPADDED[<int>family] else PADDING):
        return False
    read_header(family, packet)
    return count_points(family, packet)


cdef void read_header(Family family, Packet* packet) noexcept nogil:
    cdef const uint8_t* header = packet.whole.data
    cdef uint32_t cycles = u32(header + (16 if family <= TRAFFIC else 24))
    packet.number = u32(header + (24 if family <= TRAFFIC else 20))
    packet.time_s = cycles / clock_hz(header, family) if cycles else NAN
    if family == DEMO:
        packet.subframe = u32(header + 36)


cdef double clock_hz(const uint8_t* header, Family family) noexcept nogil:
    """The rate of the cycle counter, where it is known. Before SDK 3, the xWR16xx demo read that of its DSP."""
    cdef uint8_t sdk = header[11]
    if family == PEOPLE_COUNTING or sdk > 3:
        return NAN
    return DSP_CLOCK_HZ if family >= DEMO and sdk < 3 and u32(header + 16) != XWR14XX else ARM_CLOCK_HZ


cdef void note_demo_tlv(uint32_t kind, Span payload, Packet* packet) noexcept nogil:
    if kind == 1:
        note_points(payload, FIXED if has_descriptor(payload) else CARTESIAN, packet)
    elif kind == 1000:
        note_points(payload, SPHERICAL, packet)
    elif kind == 1020:
        note_points(payload, PACKED_SPHERICAL, packet)
    elif kind == 301:
        note_points(payload, PACKED_CARTESIAN, packet)
    elif kind == 7:
        packet.side_info = payload
    elif kind in (1010, 308, 1035):
        note_tracks(payload, TRACK_2D if kind == 1035 else TRACK_3D, packet)
    elif kind in (1011, 309):
        packet.track_ids = payload
    elif kind == 316:
        packet.samples = payload


cdef void note_lab_tlv(uint32_t kind, Span payload, Family family, Packet* packet) noexcept nogil:
    if kind == 6 and family == OLD_PEOPLE_COUNTING:
        note_points(payload, old_point_format(payload), packet)
    elif kind == 6:
        note_points(payload, SPHERICAL if family == TRAFFIC else PACKED_SPHERICAL, packet)
    elif kind == 7:
        # The last size that divides the length stands.
        note_tracks(payload, TRACK_OLD_3D, packet)
        note_tracks(payload, TRACK_OLD_2D if family == OLD_PEOPLE_COUNTING else TRACK_3D, packet)
    elif kind == 8:
        packet.track_ids = payload
    elif kind == 9 and family == TRAFFIC:
        packet.side_info = payload


cdef inline void note_points(Span payload, PointFormat point_format, Packet* packet) noexcept nogil:
    if payload.size:
        packet.points = payload
        packet.point_format = point_format


cdef inline void note_tracks(Span payload, Py_ssize_t track_bytes, Packet* packet) noexcept nogil:
    if payload.size % track_bytes == 0:
        packet.tracks = payload
        packet.track_bytes = track_bytes


cdef bint has_descriptor(Span payload) noexcept nogil:
    """A count and a shift. Read as a float they would be subnormal, so no x is mistaken for them."""
    return (
        payload.size >= PREFIX_BYTES[<int>FIXED]
        and payload.size == PREFIX_BYTES[<int>FIXED] + POINT_BYTES[<int>FIXED] * u16(payload.data)
        and u16(payload.data + 2) <= LAST_FIXED_POINT_SHIFT
    )


cdef PointFormat old_point_format(Span payload) noexcept nogil:
    """Three layouts share one header and type, and some lengths fit them all, so the values decide."""
    if (
        divides(payload, PACKED_POLAR)
        and 0 < f32(payload.data) < LARGEST_ANGLE_UNIT
        and 0 < f32(payload.data + 8) < LARGEST_RANGE_UNIT
    ):
        return PACKED_POLAR
    if not divides(payload, SPHERICAL_SNR):
        return POLAR_SNR
    return POLAR_SNR if divides(payload, POLAR_SNR) and looks_polar(payload) else SPHERICAL_SNR


cdef bint looks_polar(Span payload) noexcept nogil:
    """In 3-D points read as 2-D ones, Doppler soon stands for range and SNR for azimuth."""
    cdef const uint8_t* point = payload.data
    while point < payload.data + payload.size:
        if not (f32(point) >= 0 and fabs(f32(point + 4)) <= M_PI and f32(point + 12) >= 0):
            return False
        point += POINT_BYTES[<int>POLAR_SNR]
    return True


cdef inline bint divides(Span payload, PointFormat point_format) noexcept nogil:
    cdef Py_ssize_t size = payload.size - PREFIX_BYTES[<int>point_format]
    return size >= 0 and size % POINT_BYTES[<int>point_format] == 0


cdef bint count_points(Family family, Packet* packet) noexcept nogil:
    cdef Py_ssize_t point_bytes = POINT_BYTES[<int>packet.point_format]
    if packet.point_format == NO_POINTS:
        return True
    if family >= DEMO and u32(packet.whole.data + 28) > packet.whole.size // point_bytes:
        return False
    packet.point_count = (packet.points.size - PREFIX_BYTES[<int>packet.point_format]) // point_bytes
    return divides(packet.points, packet.point_format) and packet.point_count <= POINTS_LIMIT


cdef bint read_points(const Packet* packet, double doppler_step_mps, double* out) noexcept nogil:
    """Fills a row of x, y, z, Doppler and SNR for each point. False if a value is impossible."""
    cdef PointFormat point_format = packet.point_format
    cdef const uint8_t* units = packet.points.data
    cdef const uint8_t* point
    cdef bint has_side_info = packet.side_info.size == SIDE_INFO_BYTES * packet.point_count
    cdef Py_ssize_t index, column
    for index in range(packet.point_count):
        point = units + PREFIX_BYTES[<int>point_format] + index * POINT_BYTES[<int>point_format]
        read_point(point_format, units, point, out)
        for column in range(4):
            if not fabs(out[column]) < LARGEST_VALUE and not (point_format == FIXED and column == 3):
                return False
        if point_format == FIXED:
            out[3] *= doppler_step_mps
        elif has_side_info:
            out[4] = i16(packet.side_info.data + SIDE_INFO_BYTES * index) / 10.0
        out += POINT_COLUMNS
    return True


cdef inline void read_point(
    PointFormat point_format, const uint8_t* units, const uint8_t* point, double* out
) noexcept nogil:
    cdef Py_ssize_t axis
    out[4] = NAN
    if point_format == CARTESIAN:
        for axis in range(4):
            out[axis] = f32(point + 4 * axis)
    elif point_format == FIXED:
        for axis in range(3):
            out[axis] = ldexp(i16(point + 6 + 2 * axis), -<int>u16(units + 2))
        out[3] = i16(point + 2)
    elif point_format == PACKED_CARTESIAN:
        for axis in range(3):
            out[axis] = i16(point + 2 * axis) * f32(units)
        out[3] = i16(point + 6) * f32(units + 4)
        out[4] = point[8] * f32(units + 8)
    elif point_format == POLAR_SNR:
        place(f32(point), f32(point + 4), 0, out)
        out[3] = f32(point + 8)
        out[4] = decibels(f32(point + 12))
    elif point_format == PACKED_POLAR:
        place(u16(point + 2) * f32(units + 8), <int8_t>point[0] * f32(units), 0, out)
        out[3] = <int8_t>point[1] * f32(units + 4)
        out[4] = decibels(u16(point + 4) * f32(units + 12))
    elif point_format == PACKED_SPHERICAL:
        place(u16(point + 4) * f32(units + 12), <int8_t>point[1] * f32(units + 4), <int8_t>point[0] * f32(units), out)
        out[3] = i16(point + 2) * f32(units + 8)
        out[4] = decibels(u16(point + 6) * f32(units + 16))
    else:
        place(f32(point), f32(point + 4), f32(point + 8), out)
        out[3] = f32(point + 12)
        if point_format == SPHERICAL_SNR:
            out[4] = decibels(f32(point + 16))


cdef inline void place(double range_m, double azimuth, double elevation, double* out) noexcept nogil:
    cdef double level_m = range_m * cos(elevation)
    out[0] = level_m * sin(azimuth)
    out[1] = level_m * cos(azimuth)
    out[2] = range_m * sin(elevation)


cdef inline double decibels(double power_ratio) noexcept nogil:
    return 10 * log10(power_ratio) if power_ratio > 0 else NAN


cdef void read_track(const Packet* packet, Py_ssize_t index, double* state) noexcept nogil:
    """Fills position and velocity. After its id a record holds each as two or three floats."""
    cdef const uint8_t* values = packet.tracks.data + index * packet.track_bytes + 4
    cdef Py_ssize_t axis, axes = 2 if packet.track_bytes in (TRACK_OLD_2D, TRACK_2D) else 3
    state[2] = state[5] = 0
    for axis in range(axes):
        state[axis] = f32(values + 4 * axis)
        state[3 + axis] = f32(values + 4 * (axes + axis))
