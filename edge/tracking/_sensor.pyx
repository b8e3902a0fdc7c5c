"""Takes a frame from the sensor's axes to the world's, and infers the traits that nobody has stated."""

from noctule.edge.tracking.settings import DEFAULT_AZIMUTH_NOISE_RAD, DEFAULT_DOPPLER_NOISE_MPS, DEFAULT_RANGE_NOISE_M
from noctule.firmware_bridge.errors import NoctuleError

from libc.math cimport INFINITY, NAN, atan2, cos, isnan, sin, sqrt
from libc.string cimport memcmp, memcpy, memset

from noctule.edge.estimation cimport _ekf
from noctule.edge.estimation._soundness cimport is_covariance
from noctule.edge.estimation._space cimport add_outer, dot, subtract, variance_along
from noctule.firmware_bridge._arrays cimport as_doubles, doubles

cdef int YAW = 5 * 9 + 5, VELOCITY = 6 * 9 + 6  # places in a pose's covariance
cdef double MAX_VALUE = 1e8  # beyond any real range, speed or variance; keeps all products finite
cdef double MIN_RANGE_M = 1e-6
cdef double STILL_MPS = 0.1
cdef double STILL_SIGMAS = 2.5
# Outside these the least Doppler is a target's, not a bin's. The last holds until a zero has shown that there are bins.
cdef double MIN_BIN_MPS = 0.03, MAX_BIN_MPS = 1.3, MAX_UNPROVEN_BIN_MPS = 0.2
cdef double EDGE_OUTWARD_GAIN = 0.2, EDGE_INWARD_GAIN = 1e-4
cdef double SAMPLE_S = 10, SAMPLE_POINTS = 50  # a sample of Doppler values is complete after both
cdef double SURE_AZIMUTH_RAD = 0.87  # radars for people see at least 50 degrees to each side
cdef double STALE_S = 0.3, STALE_AT_REST_S = 3
cdef int STALE_REPEATS = 3, MAX_LISTED_TARGETS = 3


cdef int configure(Sensor* sensor, settings) except -1:
    sensor.noise = Noise((settings.range_noise_m or DEFAULT_RANGE_NOISE_M) ** 2,
                         (settings.azimuth_noise_rad or DEFAULT_AZIMUTH_NOISE_RAD) ** 2,
                         settings.elevation_noise_rad**2)
    sensor.doppler_variance = (settings.doppler_noise_mps or DEFAULT_DOPPLER_NOISE_MPS) ** 2
    sensor.stated_step_mps = NAN if settings.doppler_step_mps is None else settings.doppler_step_mps
    sensor.stated_elevation = -1 if settings.measures_elevation is None else settings.measures_elevation
    sensor.max_doppler_mps = settings.max_doppler_mps or INFINITY
    sensor.beam_variance = settings.beam_rad**2 / 12
    sensor.min_range_m, sensor.max_range_m = settings.min_range_m, settings.max_range_m or INFINITY
    sensor.still_targets = settings.still_targets
    sensor.widest_target_rad = SURE_AZIMUTH_RAD
    sensor.recent = sensor.earlier = DopplerSample(INFINITY, False, -INFINITY, 0)
    if sum([len(zone.corners_m) for zone in settings.ignore]) > MAX_CORNERS:
        raise NoctuleError(f"the zones to ignore may have {<int> MAX_CORNERS} corners in all")
    for zone in settings.ignore:
        first = sensor.corner_count
        for x, y in (*zone.corners_m, zone.corners_m[0]):
            sensor.corners[sensor.corner_count] = Corner(x, y, zone.low_m, zone.high_m, first)
            sensor.corner_count += 1
    return place(sensor, None, True)


cdef int place(Sensor* sensor, pose, bint is_checked) except -1:
    cdef int i, j
    if pose is None:
        memset(sensor.position, 0, sizeof(sensor.position))
        memset(sensor.velocity, 0, sizeof(sensor.velocity))
        memset(sensor.covariance, 0, sizeof(sensor.covariance))
        _ekf.set_identity(3, sensor.rotation)
    else:
        _copy(pose.position_m, sensor.position, 3)
        _copy(pose.rotation, sensor.rotation, 9)
        _copy(pose.velocity_mps, sensor.velocity, 3)
        _copy(pose.covariance, sensor.covariance, 81)
        for i in range(9):
            for j in range(i):
                sensor.covariance[9 * j + i] = sensor.covariance[9 * i + j]
        if not is_checked and not is_covariance(9, sensor.covariance):
            memset(sensor.covariance, 0, sizeof(sensor.covariance))
            raise NoctuleError("a pose's covariance must be positive semidefinite")
    _ekf.multiply(1, 3, 3, sensor.velocity, sensor.rotation, sensor.local_velocity)
    sensor.uncertain = False
    for i in range(9):
        sensor.uncertain |= sensor.covariance[10 * i] != 0
    sensor.flying = sensor.uncertain or dot(sensor.velocity, sensor.velocity) > 0
    return 0


cdef int _copy(source, double* target, int size) except -1:
    cdef int i
    values = as_doubles(source)
    try:
        memcpy(target, doubles(values, size), size * sizeof(double))
    except ValueError:
        raise NoctuleError(
            "a pose's position, rotation, velocity and covariance have 3, 3 x 3, 3 and 9 x 9 values"
        ) from None
    for i in range(size):
        if not fabs(target[i]) < MAX_VALUE:
            memset(target, 0, size * sizeof(double))
            raise NoctuleError("a pose must be finite")
    return 0


cdef void read_points(Sensor* sensor, double t, const double* rows, Py_ssize_t count) noexcept nogil:
    """Rows of x, y, z, Doppler and SNR. Beyond MAX_POINTS they are thinned evenly."""
    cdef Py_ssize_t i, kept = min(count, MAX_POINTS)
    cdef const double* row
    cdef double rest_s = STALE_AT_REST_S if count <= MAX_LISTED_TARGETS and not sensor.still_targets else INFINITY
    sensor.count, sensor.gives_echoes, sensor.has_azimuth = 0, False, True
    sensor.excess_points += count - kept
    _infer_traits(sensor, t, rows, count)
    cdef double variance = max(sensor.doppler_variance, sensor.doppler_bin_mps**2 / 12)
    for i in range(kept):
        row = rows + 5 * (i if kept == count else i * count // kept)
        if count <= MAX_SLOTS and _is_stale(&sensor.slots[i], t, row, rest_s):
            sensor.stale_points += 1
        else:
            _add_point(sensor, row, row[3], row[4], sensor.noise, variance)


cdef inline void _infer_traits(Sensor* sensor, double t, const double* rows, Py_ssize_t count) noexcept nogil:
    """From the last one or two samples only, so that an odd point is forgotten."""
    cdef DopplerSample* recent = &sensor.recent
    cdef bint has_height = False, binned
    cdef double speed_mps
    cdef Py_ssize_t i
    if recent.count >= SAMPLE_POINTS and fabs(t - recent.since_s) >= SAMPLE_S:
        sensor.earlier, recent[0] = recent[0], DopplerSample(INFINITY, False, t, 0)
    if recent.count == 0:
        recent.since_s = t
    recent.count += count
    for i in range(count):
        speed_mps = fabs(rows[5 * i + 3])
        has_height |= fabs(rows[5 * i + 2]) > 0
        recent.has_zero |= speed_mps == 0
        if 0 < speed_mps < recent.least_mps:
            recent.least_mps = speed_mps
    if count:
        sensor.has_elevation = has_height if sensor.stated_elevation < 0 else sensor.stated_elevation
    speed_mps = min(recent.least_mps, sensor.earlier.least_mps)
    sensor.gives_zeros = recent.has_zero or sensor.earlier.has_zero
    sensor.gives_doppler = speed_mps < INFINITY or sensor.stated_step_mps > 0
    binned = MIN_BIN_MPS < speed_mps < (MAX_BIN_MPS if sensor.gives_zeros else MAX_UNPROVEN_BIN_MPS)
    sensor.doppler_bin_mps = (speed_mps if binned else 0) if isnan(sensor.stated_step_mps) else sensor.stated_step_mps


cdef void read_echoes(Sensor* sensor, const double* values, const double* variances, const double* snr_db,
                      Py_ssize_t count) noexcept nogil:
    """Rows of range, azimuth and speed, strongest first. An echo without azimuth lies on the boresight."""
    cdef Py_ssize_t i, kept = min(count, MAX_POINTS)
    cdef double local[3]
    cdef double azimuth
    cdef Noise noise = sensor.noise
    sensor.count, sensor.gives_echoes = 0, True
    sensor.excess_points += count - kept
    for i in range(kept):
        sensor.has_azimuth = not isnan(values[3 * i + 1])
        azimuth = values[3 * i + 1] if sensor.has_azimuth else 0
        local[0], local[1], local[2] = values[3 * i] * sin(azimuth), values[3 * i] * cos(azimuth), 0
        noise.range = _known(variances[3 * i], sensor.noise.range)
        noise.azimuth = _known(variances[3 * i + 1], sensor.noise.azimuth)
        if not sensor.has_azimuth:
            noise.azimuth = sensor.beam_variance
        _add_point(sensor, local, values[3 * i + 2], snr_db[i], noise,
                   _known(variances[3 * i + 2], sensor.doppler_variance))


cdef inline double _known(double variance, double otherwise) noexcept nogil:
    return variance if 0 <= variance < MAX_VALUE else otherwise


cdef inline bint _is_stale(Slot* slot, double t, const double* row, double rest_s) noexcept nogil:
    """Nothing alive stays in exactly one place, least of all with a speed: the sensor has left an old value there."""
    if memcmp(slot.values, row, sizeof(slot.values)) == 0:
        slot.repeats = min(slot.repeats + 1, STALE_REPEATS)
        return slot.repeats == STALE_REPEATS and t - slot.since_s >= (STALE_S if fabs(row[3]) > 0 else rest_s)
    memcpy(slot.values, row, sizeof(slot.values))
    slot.since_s, slot.repeats = t, 0
    return False


cdef inline void _add_point(Sensor* sensor, const double* local, double doppler, double snr_db, Noise noise,
                            double doppler_variance) noexcept nogil:
    cdef Point* point = &sensor.points[sensor.count]
    cdef double range_m = sqrt(dot(local, local)), offset
    cdef double inverse = 1 / range_m
    cdef int i
    if not MIN_RANGE_M < range_m < MAX_VALUE:
        sensor.bad_points += 1
        return
    for i in range(3):
        offset = dot(&sensor.rotation[3 * i], local)
        point.position[i], point.direction[i] = sensor.position[i] + offset, offset * inverse
    if not sensor.min_range_m <= range_m <= sensor.max_range_m or _is_ignored(sensor, point.position):
        return
    _stretch(&sensor.farthest_m, range_m)
    _stretch(&sensor.widest, 1 - local[1] * inverse)
    _stretch(&sensor.highest, local[2] * inverse)
    _stretch(&sensor.lowest, -local[2] * inverse)
    point.range_m, point.noise, point.owner, point.stirring = range_m, noise, -1, False
    point.snr_db = snr_db if fabs(snr_db) < MAX_VALUE else NAN
    _set_doppler(sensor, point, local, doppler if fabs(doppler) < MAX_VALUE else NAN, doppler_variance)
    sensor.count += 1


cdef inline void _stretch(double* edge, double value) noexcept nogil:
    """Follows the upper end of a distribution, without keeping its outliers."""
    edge[0] += (value - edge[0]) * (EDGE_OUTWARD_GAIN if value > edge[0] else EDGE_INWARD_GAIN)


cdef inline void _set_doppler(const Sensor* sensor, Point* point, const double* local, double doppler,
                              double variance) noexcept nogil:
    cdef double own_variance = 0, along, across2, sideways2
    point.still_mps = STILL_MPS
    if sensor.doppler_bin_mps > 0 and not sensor.gives_zeros:  # it reports only what moves
        point.still_mps = min(STILL_MPS, sensor.doppler_bin_mps / 2)
    if sensor.flying:
        along = dot(point.direction, sensor.velocity)
        across2 = max(dot(sensor.velocity, sensor.velocity) - along * along, 0.0)
        sideways2 = (local[1] * sensor.local_velocity[0] - local[0] * sensor.local_velocity[1]) ** 2
        sideways2 /= local[0] ** 2 + local[1] ** 2 + MIN_RANGE_M**2
        own_variance = max(across2 - sideways2, 0.0)
        own_variance *= point.noise.elevation if sensor.has_elevation else sensor.beam_variance
        own_variance += sideways2 * point.noise.azimuth
        own_variance += across2 * fabs(sensor.covariance[YAW])
        own_variance += fabs(variance_along(&sensor.covariance[VELOCITY], 9, point.direction))
        doppler += along
        point.still_mps = max(STILL_MPS, STILL_SIGMAS * sqrt(own_variance + variance))
    point.doppler, point.doppler_variance = unwrap(sensor, doppler), variance + own_variance
    point.still = not fabs(point.doppler) > point.still_mps
    if not (sensor.gives_doppler or sensor.gives_echoes):  # some firmware writes zero for "unknown"
        point.still, point.doppler = True, NAN
    if sensor.still_targets or sensor.gives_echoes:
        point.still, point.still_mps = False, 0


cdef inline bint _is_ignored(const Sensor* sensor, const double* position) noexcept nogil:
    """Whether a ray eastwards crosses the edge of some zone an odd number of times."""
    cdef const Corner* a
    cdef const Corner* b
    cdef bint inside = False
    cdef int i
    for i in range(1, sensor.corner_count):
        a = &sensor.corners[i - 1]
        b = &sensor.corners[i]
        if a.first != b.first:
            if inside:
                break
        elif (a.y > position[1]) != (b.y > position[1]) and a.low_m <= position[2] <= a.high_m:
            inside ^= position[0] < a.x + (b.x - a.x) * (position[1] - a.y) / (b.y - a.y)
    return inside


cdef void add_noise(const Sensor* sensor, const double* position, Noise noise, double* covariance) noexcept nogil:
    """Adds the world covariance of errors in range, azimuth and elevation. Straight above, both angles weigh alike."""
    cdef double ray[3]
    cdef double side[3]
    cdef double range2, side2
    cdef const double* R = &sensor.rotation[0]
    cdef int i
    subtract(position, sensor.position, ray)
    side[0] = ray[1] * R[8] - ray[2] * R[5]  # the ray crossed with the sensor's own vertical
    side[1] = ray[2] * R[2] - ray[0] * R[8]
    side[2] = ray[0] * R[5] - ray[1] * R[2]
    range2, side2 = dot(ray, ray) + MIN_RANGE_M**2, dot(side, side) + MIN_RANGE_M**2
    for i in range(3):
        covariance[4 * i] += noise.elevation * range2
    add_outer(covariance, ray, noise.range / range2 - noise.elevation)
    add_outer(covariance, side, (noise.azimuth - noise.elevation) * range2 / side2)


cdef void add_lasting_errors(const Sensor* sensor, const double* position, double* covariance) noexcept nogil:
    """Adds to a track's 6 x 6 covariance what averaging cannot be trusted to remove: unmeasured angles, pose errors."""
    cdef Noise beam = Noise(0, 0 if sensor.has_azimuth else sensor.beam_variance, sensor.beam_variance)
    cdef double extra[9]
    cdef int i, j
    if not (sensor.has_azimuth and sensor.has_elevation):
        memset(extra, 0, sizeof(extra))
        add_noise(sensor, position, beam, extra)
        for i in range(3):
            for j in range(3):
                covariance[6 * i + j] += extra[3 * i + j]
    add_pose_error(sensor, position, 6, covariance)


cdef void add_pose_error(const Sensor* sensor, const double* position, int size, double* covariance) noexcept nogil:
    """To the covariance of a position (size 3), or of a position and a velocity (size 6)."""
    cdef const double* C = &sensor.covariance[0]
    cdef double rows[3][9]  # the position's covariance with each error of the pose
    cdef double ray[3]
    cdef double term
    cdef int i, j, k, a, b
    if not sensor.uncertain:
        return
    subtract(position, sensor.position, ray)
    for i in range(3):  # its error is the sensor's, plus the small rotation crossed with the ray
        a, b = (i + 1) % 3, (i + 2) % 3
        for k in range(9):
            rows[i][k] = C[9 * i + k] + ray[b] * C[9 * (3 + a) + k] - ray[a] * C[9 * (3 + b) + k]
        for j in range(i + 1):
            a, b = (j + 1) % 3, (j + 2) % 3
            term = rows[i][j] + ray[b] * rows[i][3 + a] - ray[a] * rows[i][3 + b]
            covariance[size * j + i] = covariance[size * i + j] = covariance[size * i + j] + term
        for j in range(3, size):
            covariance[size * j + i] = covariance[size * i + j] = covariance[size * i + j] + rows[i][3 + j]
            covariance[size * (3 + i) + j] += C[9 * (6 + i) + 3 + j]


cdef inline double _to_local(const Sensor* sensor, const double* position, double* local) noexcept nogil:
    """Returns the range."""
    cdef double ray[3]
    subtract(position, sensor.position, ray)
    _ekf.multiply(1, 3, 3, ray, sensor.rotation, local)
    return sqrt(dot(ray, ray))


cdef void widen_view(Sensor* sensor, const double* position) noexcept nogil:
    """To a target that was seen there."""
    cdef double local[3]
    _to_local(sensor, position, local)
    sensor.widest_target_rad = max(sensor.widest_target_rad, fabs(atan2(local[0], local[1])))


cdef bint is_at_edge(const Sensor* sensor, const double* position) noexcept nogil:
    cdef double local[3]
    _to_local(sensor, position, local)
    return fabs(atan2(local[0], local[1])) > SURE_AZIMUTH_RAD


cdef bint is_in_view(const Sensor* sensor, const double* position) noexcept nogil:
    cdef double local[3]
    cdef double range_m = _to_local(sensor, position, local)
    if not sensor.min_range_m <= range_m <= sensor.max_range_m:
        return False
    if not sensor.fills_view:
        return fabs(atan2(local[0], local[1])) <= sensor.widest_target_rad
    return (range_m <= sensor.farthest_m and local[1] >= (1 - sensor.widest) * range_m
            and (not sensor.has_elevation or -sensor.lowest * range_m <= local[2] <= sensor.highest * range_m))
