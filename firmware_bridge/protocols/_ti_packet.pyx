"""The inside of one TI mmWave frame: which firmware family laid it out, and its points.

Version and platform words say little, so a family is whichever layout's chain of TLVs ends where the frame does.
Points are read only in a format that their length, count and values all bear out.
"""

from libc.math cimport M_PI, NAN, cos, fabs, ldexp, log10, sin
from libc.stdint cimport int8_t
from libc.string cimport memset


cdef enum:
    TLV_HEADER = 8
    LAST_TLV_TYPE = 0xFFFF
    PADDING = 32
    SIDE_INFO_BYTES = 4
    LAST_FIXED_POINT_SHIFT = 15
    XWR14XX = 0xA1443
    TRACK_OLD_2D = 68
    TRACK_OLD_3D = 40
    TRACK_2D = 72
    TRACK_3D = 112
    TRACK_AREA_SCANNER = 40

cdef enum Family:
    OLD_PEOPLE_COUNTING  # and Sense and Direct
    TRAFFIC
    PEOPLE_COUNTING
    DEMO  # SDK 1.2 to 3, the medium- and short-range radars, later people tracking, the low-power SDK
    DEMO_14XX
    AREA_SCANNER

cdef enum LayoutMatch:  # how well a family explains a frame, from worst to best
    NO_FIT
    WITHOUT_POINTS
    UNREADABLE_POINTS
    WITH_POINTS

# By family.
cdef Py_ssize_t[6] HEADER_BYTES = [52, 52, 48, 40, 36, 44]
cdef bint[6] UNPADDED = [True, False, True, False, False, False]  # these also count a TLV's header in its length
# By point format: the bytes before the first point, and those of each.
cdef Py_ssize_t[11] PREFIX_BYTES = [0, 4, 4, 4, 0, 0, 0, 0, 16, 20, 20]
cdef Py_ssize_t[11] POINT_BYTES = [1, 12, 10, 8, 16, 16, 16, 20, 6, 8, 10]

cdef double ARM_CLOCK_HZ = 200e6
cdef double DSP_CLOCK_HZ = 600e6
# Beyond these lies damage, which no checksum would show, or another layout.
cdef double LARGEST_VALUE = 1e4  # m or m/s
cdef double SMALLEST_VALUE = 1e-6  # of a range, a unit or an SNR
cdef double FARTHEST_PERSON_M = 200
cdef double LOWEST_RANGE_M = -1  # bias compensation may take the first bins below zero
cdef double LARGEST_UNIT = 2  # degrees, m or m/s
cdef double SMALLEST_SNR_UNIT = 0.005
cdef double LARGEST_RADIAN_UNIT = 0.05  # a byte of such steps would span 13 degrees, or more than a turn in radians


cdef Py_ssize_t declared_size(Span available) noexcept nogil:
    """The length of the frame that starts here: 0 if it is too early to say, -1 if there can be no such frame."""
    if available.size < SHORTEST_HEADER:
        return 0
    cdef uint32_t size = u32(available.data + 12)
    if not SHORTEST_HEADER <= size <= FRAME_BYTES_LIMIT:
        size = u32(available.data + 20)
    return <Py_ssize_t>size if SHORTEST_HEADER <= size <= FRAME_BYTES_LIMIT else -1


cdef bint read_packet(Span whole, PointFormat previous, TiPacket* packet) noexcept nogil:
    """Finds the frame's parts. False unless they are certain. `previous` is the format of the stream's last points."""
    cdef int family, best_family = 0
    cdef LayoutMatch fit, best = NO_FIT
    for family in range(AREA_SCANNER + 1):
        if header_fits(whole, <Family>family):
            fit = read_as(whole, <Family>family, previous, packet)
            if fit == WITH_POINTS:
                return True
            if fit > best:
                best, best_family = fit, family
    # A short chain can fit a second family by chance, which must not turn unreadable points into an empty scene.
    return best == WITHOUT_POINTS and read_as(whole, <Family>best_family, previous, packet) == WITHOUT_POINTS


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


cdef LayoutMatch read_as(Span whole, Family family, PointFormat previous, TiPacket* packet) noexcept nogil:
    cdef Py_ssize_t offset = HEADER_BYTES[<int>family]
    cdef uint32_t kind, remaining = u32(whole.data + 32) if family >= DEMO else u16(whole.data + offset - 4)
    cdef Span payload
    memset(packet, 0, sizeof(TiPacket))
    packet.whole = whole
    while remaining:
        if whole.size - offset < TLV_HEADER:
            return NO_FIT
        kind = u32(whole.data + offset)
        payload.size = <Py_ssize_t>u32(whole.data + offset + 4) - TLV_HEADER * UNPADDED[<int>family]
        offset += TLV_HEADER
        if not (0 < kind <= LAST_TLV_TYPE and 0 <= payload.size <= whole.size - offset):
            return NO_FIT
        payload.data = whole.data + offset
        if family == AREA_SCANNER:
            note_area_scanner_tlv(kind, payload, packet)
        elif family >= DEMO:
            note_demo_tlv(kind, payload, packet)
        else:
            note_lab_tlv(kind, payload, family, previous, packet)
        offset += payload.size
        remaining -= 1
    if whole.size - offset >= (1 if UNPADDED[<int>family] else PADDING):
        return NO_FIT
    read_header(family, packet.point_format if packet.points.size else previous, packet)
    return count_points(family, packet)


cdef void read_header(Family family, PointFormat point_format, TiPacket* packet) noexcept nogil:
    cdef const uint8_t* header = packet.whole.data
    cdef uint32_t cycles = u32(header + (16 if family <= TRAFFIC else 24))
    packet.number = u32(header + (24 if family <= TRAFFIC else 20))
    packet.time_s = cycles / clock_hz(header, family, point_format) if cycles else NAN
    if family == DEMO:
        packet.subframe = u32(header + 36)


cdef double clock_hz(const uint8_t* header, Family family, PointFormat point_format) noexcept nogil:
    """The rate of the cycle counter, where it is known. Firmware that builds its frames on the DSP reads that one's."""
    cdef uint8_t sdk = header[11]
    if family == PEOPLE_COUNTING or sdk > 3:
        return NAN
    if family == DEMO and point_format in (MEDIUM_RANGE, SHORT_RANGE):
        return DSP_CLOCK_HZ
    return DSP_CLOCK_HZ if family in (DEMO, DEMO_14XX) and sdk < 3 and u32(header + 16) != XWR14XX else ARM_CLOCK_HZ


cdef void note_demo_tlv(uint32_t kind, Span payload, TiPacket* packet) noexcept nogil:
    if kind == 1:
        note_points(payload, demo_point_format(payload, u32(packet.whole.data + 28)), packet)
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
    elif not (kind <= 11 or kind // 100 in (3, 10)):
        packet.has_foreign_tlv = True


cdef void note_area_scanner_tlv(uint32_t kind, Span payload, TiPacket* packet) noexcept nogil:
    """Types 8 and 9, the things that have newly come to stand in the scene, are passed over."""
    cdef bint is_counted = payload.size == POINT_BYTES[<int>SPHERICAL] * <Py_ssize_t>u32(packet.whole.data + 28)
    if kind == 1:
        note_points(payload, SPHERICAL if is_counted else NO_POINTS, packet)
    elif kind == 7:
        packet.side_info = payload
    elif kind == 10:
        note_tracks(payload, TRACK_AREA_SCANNER, packet)
        packet.height_last = True
    elif kind == 11:
        packet.track_ids = payload
    elif kind > 11:
        packet.has_foreign_tlv = True


cdef void note_lab_tlv(uint32_t kind, Span payload, Family family, PointFormat previous,
                       TiPacket* packet) noexcept nogil:
    if kind == 6 and family == OLD_PEOPLE_COUNTING:
        note_points(payload, old_point_format(payload, previous), packet)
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


cdef inline void note_points(Span payload, PointFormat point_format, TiPacket* packet) noexcept nogil:
    if payload.size:
        packet.points = payload
        packet.point_format = point_format


cdef inline void note_tracks(Span payload, Py_ssize_t track_bytes, TiPacket* packet) noexcept nogil:
    if payload.size % track_bytes == 0:
        packet.tracks = payload
        packet.track_bytes = track_bytes


cdef PointFormat demo_point_format(Span payload, Py_ssize_t count) noexcept nogil:
    """Four formats share type 1. With the header's count, each has a length of its own.

    The fixed-point ones start with that count and a shift. As a float those would be subnormal, which no x is.
    """
    cdef int point_format
    if payload.size >= PREFIX_BYTES[<int>FIXED] and u16(payload.data) == count:
        if u16(payload.data + 2) <= LAST_FIXED_POINT_SHIFT:
            for point_format in range(FIXED, SHORT_RANGE + 1):
                if payload.size == PREFIX_BYTES[point_format] + POINT_BYTES[point_format] * count:
                    return <PointFormat>point_format
            return NO_POINTS
    return CARTESIAN if payload.size == POINT_BYTES[<int>CARTESIAN] * count else NO_POINTS


cdef PointFormat old_point_format(Span payload, PointFormat previous) noexcept nogil:
    """Three formats share one header and type, without a count, and some lengths fit them all.

    The stream's format stands while it fits; otherwise just one may fit. Those go first whose points all stand above
    the noise, as detections do.
    """
    cdef int point_format, least_snr, fitting
    cdef PointFormat found = NO_POINTS
    if POLAR_SNR <= previous <= PACKED_POLAR and is_plausible(payload, previous, 0):
        return previous
    for least_snr in range(1, -1, -1):
        fitting = 0
        for point_format in range(POLAR_SNR, PACKED_POLAR + 1):
            if is_plausible(payload, <PointFormat>point_format, least_snr):
                found = <PointFormat>point_format
                fitting += 1
        if fitting:
            return found if fitting == 1 else NO_POINTS
    return NO_POINTS


cdef bint is_plausible(Span payload, PointFormat point_format, double least_snr) noexcept nogil:
    """Whether ranges, angles and units are such. Read in another format, they soon take each other's places."""
    cdef const uint8_t* point = payload.data
    cdef Py_ssize_t point_bytes = POINT_BYTES[<int>point_format]
    cdef double snr
    if not divides(payload, point_format):
        return False
    if point_format == PACKED_POLAR:
        return is_packed_polar(payload)
    while point < payload.data + payload.size:
        if not (f32(point) > LOWEST_RANGE_M and is_angle(point + 4)):
            return False
        if point_format != POLAR_SNR and not is_angle(point + 8):
            return False
        snr = 1 if point_format == SPHERICAL else f32(point + point_bytes - 4)
        if not snr >= least_snr or 0 < snr < SMALLEST_VALUE:
            return False
        point += point_bytes
    return True


cdef bint is_packed_polar(Span payload) noexcept nogil:
    cdef const uint8_t* units = payload.data
    cdef const uint8_t* point = units + PREFIX_BYTES[<int>PACKED_POLAR]
    if not (is_unit(units) and is_unit(units + 4) and is_unit(units + 8) and SMALLEST_SNR_UNIT < f32(units + 12) < 1):
        return False
    while point < payload.data + payload.size:
        if u16(point + 2) * f32(units + 8) > FARTHEST_PERSON_M:
            return False
        point += POINT_BYTES[<int>PACKED_POLAR]
    return True


cdef inline bint is_unit(const uint8_t* value) noexcept nogil:
    return SMALLEST_VALUE < f32(value) < LARGEST_UNIT


cdef inline bint is_angle(const uint8_t* value) noexcept nogil:
    return fabs(f32(value)) <= <float>M_PI


cdef inline bint divides(Span payload, PointFormat point_format) noexcept nogil:
    cdef Py_ssize_t size = payload.size - PREFIX_BYTES[<int>point_format]
    return size >= 0 and size % POINT_BYTES[<int>point_format] == 0


cdef LayoutMatch count_points(Family family, TiPacket* packet) noexcept nogil:
    cdef PointFormat point_format = packet.point_format
    cdef Py_ssize_t point_bytes = POINT_BYTES[<int>point_format]
    cdef uint32_t declared = u32(packet.whole.data + 28) if family >= DEMO else 0
    if not packet.points.size:
        # The header counts points even where the profile turns their output off.
        return UNREADABLE_POINTS if declared and packet.has_foreign_tlv else WITHOUT_POINTS
    if point_format == NO_POINTS or not divides(packet.points, point_format):
        return UNREADABLE_POINTS
    packet.point_count = (packet.points.size - PREFIX_BYTES[<int>point_format]) // point_bytes
    if declared > packet.whole.size // point_bytes or packet.point_count > POINTS_LIMIT:
        return UNREADABLE_POINTS
    if point_format == SPHERICAL and not is_plausible(packet.points, SPHERICAL, 0):
        return UNREADABLE_POINTS
    if point_format == PACKED_SPHERICAL and packet.point_count and not has_radian_units(packet.points.data):
        return UNREADABLE_POINTS
    return WITH_POINTS


cdef inline bint has_radian_units(const uint8_t* units) noexcept nogil:
    return 0 <= f32(units) < LARGEST_RADIAN_UNIT and 0 < f32(units + 4) < LARGEST_RADIAN_UNIT


cdef bint read_points(const TiPacket* packet, double doppler_step_mps, double* out) noexcept nogil:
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
        if fabs(out[1]) < SMALLEST_VALUE and 0 < fabs(out[0]) + fabs(out[1]) + fabs(out[2]) < SMALLEST_VALUE:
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
    cdef double unit
    out[4] = NAN
    if point_format == CARTESIAN:
        for axis in range(4):
            out[axis] = f32(point + 4 * axis)
    elif point_format == FIXED:
        for axis in range(3):
            out[axis] = ldexp(i16(point + 6 + 2 * axis), -<int>u16(units + 2))
        out[3] = i16(point + 2)
    elif point_format in (MEDIUM_RANGE, SHORT_RANGE):
        unit = ldexp(1, -<int>u16(units + 2))
        out[0] = i16(point + 4) * unit
        out[1] = i16(point + 6) * unit
        out[2] = i16(point + 8) * unit if point_format == MEDIUM_RANGE else 0
        out[3] = i16(point) * unit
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
        # The firmware counts in degrees, although its header file says radians. The unit's size tells which.
        unit = f32(units) if f32(units) < LARGEST_RADIAN_UNIT else f32(units) * M_PI / 180
        place(u16(point + 2) * f32(units + 8), <int8_t>point[0] * unit, 0, out)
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


cdef void read_track(const TiPacket* packet, Py_ssize_t index, double* state) noexcept nogil:
    """Fills position and velocity. After its id a record holds each as two or three floats."""
    cdef const uint8_t* values = packet.tracks.data + index * packet.track_bytes + 4
    cdef Py_ssize_t axis, axes = 2 if packet.height_last or packet.track_bytes in (TRACK_OLD_2D, TRACK_2D) else 3
    state[2] = state[5] = 0
    for axis in range(axes):
        state[axis] = f32(values + 4 * axis)
        state[3 + axis] = f32(values + 4 * (axes + axis))
    if packet.height_last:  # after the horizontal acceleration
        state[2] = f32(values + 24)
        state[5] = f32(values + 28)
