"""Gathers each track's evidence, and turns it into the classifier's features.

An echo that took a detour comes from further than the target that caused it, is weaker, and moves as that target does.
A fixed thing that stirs has a Doppler, but its range does not follow.
"""

from libc.math cimport exp, fabs, isnan, logf, sqrt
from libc.string cimport memcpy, memset

from noctule.edge.estimation._space cimport dot, subtract
from noctule.edge.tracking cimport _evidence as e
from noctule.edge.tracking cimport _room
from noctule.edge.tracking._evidence cimport (
    FEATURE_COUNT, INSTANT_COUNT, MEAN_COUNT, Evidence, Neighbour, Usual, drift_m,
)
from noctule.edge.tracking._sensor cimport unwrap

cdef double SHORT_S = 0.4, MEDIUM_S = 1, LONG_S = 3  # memories
# The classifier was trained with these constants: after a change, train it again.
cdef double USUAL_S = 5, WALKING_DRIFT_M = 0.4, STILL_MPS = 0.1
cdef double MAX_GAIN = 0.3  # for slow sensors, whose memories are counted in frames
# A ghost's source may be a little further than it, and a little weaker.
cdef double RANGE_M = 0.3, WEAKER = 0.7, RATE_FLOOR = 0.2
cdef double DOPPLER_MPS = 0.25, VELOCITY_MPS = 0.5, BEARING_RAD = 0.15  # how closely a ghost copies its source

FEATURES = (
    "count", "moving_share", "mapped_share", "stirring_share", "likelihood_ratio", "doppler_size", "doppler_spread",
    "doppler_jump", "jitter", "elevation", "range_change", "doppler_integral", "range_slip", "dominance", "snr_deficit",
    "range_ratio", "height_gap", "mirror_doppler", "mirror_velocity", "same_bearing", "same_range", "same_place",
    "stronger_tracks", "rate", "slow_rate", "peak_rate", "usual_rate", "detection", "slow_detection", "hits",
    "clear_time", "travel", "pace", "speed", "range", "off_axis", "last_dominance", "interval", "doppler_bin",
    "own_speed", "has_doppler", "awaited", "targets_here", "ghosts_here", "unusual_snr",
)


cdef inline double _gain(double interval_s, double memory_s, double samples) noexcept nogil:
    return max(min(interval_s / memory_s, MAX_GAIN * SHORT_S / memory_s), 1 / samples)


cdef inline void _average(Evidence* evidence, const double* values, int first, int end, double gain) noexcept nogil:
    cdef int i
    for i in range(first, end):
        evidence.means[i] += gain * (values[i] - evidence.means[i])


cdef void note_sighting(Target* target, const Sensor* sensor, const Group* group, double likelihood_ratio,
                        double gap_s, double interval_s) noexcept nogil:
    """After the filter's update, while `target.measured` and `target.doppler` are still the last sighting's."""
    cdef Evidence* evidence = &target.evidence
    cdef double values[MEAN_COUNT]
    cdef double ray[3]
    cdef double step[3]
    cdef double kept = exp(-gap_s / MEDIUM_S)
    cdef int i
    if target.hits == 0:
        memset(evidence, 0, sizeof(Evidence))
        memcpy(evidence.origin, group.centre, sizeof(evidence.origin))
        memcpy(evidence.trail, group.centre, sizeof(evidence.trail))
        memcpy(target.measured, group.centre, sizeof(group.centre))
        target.doppler = group.doppler
    _direction(sensor, group.centre, ray)
    cdef double jump = unwrap(sensor, group.doppler - target.doppler)
    cdef double radial_mps = dot(ray, &target.motion.x[3])
    cdef double doppler = radial_mps + unwrap(sensor, group.doppler - radial_mps) if group.doppler_count else 0
    subtract(group.centre, target.measured, step)
    evidence.range_change_m = kept * evidence.range_change_m + dot(step, ray)
    evidence.doppler_integral_m = kept * evidence.doppler_integral_m + doppler * min(gap_s, 2 * interval_s)
    for i in range(2):
        evidence.trail[i] += (1 - kept) * (target.motion.x[i] - evidence.trail[i])
    evidence.travel_m = max(evidence.travel_m, sqrt(_apart2(target.motion.x, evidence.origin)))
    subtract(group.centre, target.expected.centre, step)
    values[<int> e.COUNT] = group.count
    values[<int> e.MOVING_SHARE] = group.moving_count / group.count
    values[<int> e.MAPPED_SHARE] = group.mapped_count / group.count
    values[<int> e.STIRRING_SHARE] = group.stirring_count / group.count
    values[<int> e.LIKELIHOOD_RATIO] = min(likelihood_ratio / group.count, 10.0)
    values[<int> e.DOPPLER_SIZE] = fabs(doppler)
    values[<int> e.DOPPLER_SPREAD] = sqrt(group.doppler_scatter)
    values[<int> e.DOPPLER_JUMP] = fabs(jump)
    values[<int> e.JITTER] = sqrt(step[0] ** 2 + step[1] ** 2)
    values[<int> e.ELEVATION] = fabs(ray[0] * sensor.rotation[2] + ray[1] * sensor.rotation[5]
                                     + ray[2] * sensor.rotation[8])
    values[<int> e.RANGE_CHANGE] = fabs(evidence.range_change_m)
    values[<int> e.DOPPLER_INTEGRAL] = fabs(evidence.doppler_integral_m)
    values[<int> e.RANGE_SLIP] = fabs(evidence.range_change_m - evidence.doppler_integral_m)
    _average(evidence, values, 0, e.DOMINANCE, _gain(interval_s, MEDIUM_S, target.hits + 1))
    target.evidence.moving_count = group.moving_count


cdef void note_frame(TrackList* tracks, const Sensor* sensor) noexcept nogil:
    """After all of a frame's sightings."""
    cdef Target* target
    cdef Evidence* evidence
    cdef Neighbour* neighbour
    cdef double fast, slow, moving
    cdef int i, count = 0
    for i in range(tracks.count):
        target = tracks.targets[i]
        evidence, moving = &target.evidence, target.evidence.moving_count if target.seen else 0
        evidence.frames += 1
        fast = _gain(tracks.interval_s, SHORT_S, evidence.frames)
        slow = _gain(tracks.interval_s, LONG_S, evidence.frames)
        evidence.rate += fast * (moving - evidence.rate)
        evidence.slow_rate += slow * (moving - evidence.slow_rate)
        evidence.peak_rate = max(evidence.peak_rate, evidence.slow_rate * min(SHORT_S / LONG_S / slow, 1.0))
        evidence.detection += fast * (target.seen - evidence.detection)
        evidence.slow_detection += slow * (target.seen - evidence.slow_detection)
        if target.reported and moving and drift_m(evidence, target.motion.x) > WALKING_DRIFT_M:
            _learn_usual(&tracks.usual, target, min(tracks.interval_s / USUAL_S, 1.0))
        if target.hits > 1 and evidence.detection > 0.1 and not is_wanted_scenery(sensor, target):
            neighbour = &tracks.neighbours[count]
            count += 1
            neighbour.range_m = _direction(sensor, target.motion.x, neighbour.direction)
            memcpy(neighbour.position, target.motion.x, sizeof(neighbour.position))
            memcpy(neighbour.velocity, &target.motion.x[3], sizeof(neighbour.velocity))
            neighbour.rate, neighbour.doppler, neighbour.index = evidence.rate + RATE_FLOOR, target.doppler, i
            neighbour.snr_db = target.shape.snr_db
            neighbour.spread = target.expected.spread[0] + target.expected.spread[4]
    for i in range(count):
        target = tracks.targets[tracks.neighbours[i].index]
        if target.seen:
            _relate(target, sensor, &tracks.neighbours[i], tracks.neighbours, count, tracks.interval_s)


cdef inline void _learn_usual(Usual* usual, const Target* target, double gain) noexcept nogil:
    if usual.rate == 0 or isnan(usual.snr_db):
        usual.snr_db = target.shape.snr_db
    usual.rate += gain * (target.evidence.slow_rate - usual.rate)
    usual.snr_db += gain * (target.shape.snr_db - usual.snr_db)


cdef bint is_wanted_scenery(const Sensor* sensor, const Target* target) noexcept nogil:
    """With `still_targets`, what shows no Doppler is neither a ghost nor the cause of one."""
    return sensor.still_targets and target.evidence.means[<int> e.DOPPLER_SIZE] < STILL_MPS


cdef inline void _relate(Target* target, const Sensor* sensor, const Neighbour* own, const Neighbour* others,
                         int count, double interval_s) noexcept nogil:
    cdef double values[MEAN_COUNT]
    cdef const Neighbour* other
    cdef const Neighbour* strongest = NULL
    cdef int i
    memset(values, 0, sizeof(values))
    for i in range(count):
        other = &others[i]
        if (other.range_m < own.range_m + RANGE_M) & (other.rate > WEAKER * own.rate) & (other != own):
            if strongest == NULL or other.rate > strongest.rate:
                strongest = other
            _fit_ghost(sensor, own, other, values)
    if strongest != NULL:
        values[<int> e.DOMINANCE] = logf(strongest.rate / (WEAKER * own.rate))
        if not isnan(strongest.snr_db - own.snr_db):
            values[<int> e.SNR_DEFICIT] = min(max(strongest.snr_db - own.snr_db, -20.0), 20.0)
        values[<int> e.RANGE_RATIO] = logf(own.range_m / strongest.range_m)
        values[<int> e.HEIGHT_GAP] = fabs(own.position[2] - strongest.position[2])
    _average(&target.evidence, values, e.DOMINANCE, MEAN_COUNT, _gain(interval_s, MEDIUM_S, target.hits - 1))
    target.evidence.dominance = values[<int> e.DOMINANCE]
    if target.evidence.moving_count > 0:
        target.evidence.clear_s += interval_s * max(1 - values[<int> e.DOMINANCE], 0.0)


cdef inline void _fit_ghost(const Sensor* sensor, const Neighbour* ghost, const Neighbour* source,
                            double* best) noexcept nogil:
    """How well each kind of ghost fits, from 0 to 1. A mirror would stand halfway between the two."""
    cdef double normal[3]
    cdef double image[3]
    cdef double weight = source.rate / (source.rate + ghost.rate)
    cdef int i
    subtract(ghost.position, source.position, normal)
    cdef double along = 2 * dot(source.velocity, normal) / (dot(normal, normal) + 1e-9)
    for i in range(3):
        image[i] = source.velocity[i] - along * normal[i]
    cdef double doppler_miss = unwrap(sensor, ghost.doppler - dot(image, ghost.direction))
    cdef double doppler_gap = unwrap(sensor, ghost.doppler - source.doppler)
    cdef double range_gap_m = ghost.range_m - source.range_m
    _keep_best(&best[<int> e.MIRROR_DOPPLER], weight, (doppler_miss / DOPPLER_MPS) ** 2)
    _keep_best(&best[<int> e.MIRROR_VELOCITY], weight, _apart2(image, ghost.velocity) / VELOCITY_MPS**2)
    _keep_best(&best[<int> e.SAME_BEARING], weight, _apart2(ghost.direction, source.direction) / BEARING_RAD**2)
    _keep_best(&best[<int> e.SAME_RANGE], weight, (range_gap_m / RANGE_M) ** 2 + (doppler_gap / DOPPLER_MPS) ** 2)
    _keep_best(&best[<int> e.SAME_PLACE], weight, _apart2(ghost.position, source.position) / (4 * source.spread))
    best[<int> e.STRONGER_TRACKS] += 1


cdef inline void _keep_best(double* best, double weight, double distance2) noexcept nogil:
    if weight > best[0] * (1 + distance2):
        best[0] = weight / (1 + distance2)


cdef void describe(const TrackList* tracks, const Sensor* sensor, const Target* target, float* features) noexcept nogil:
    """In the order of FEATURES."""
    cdef const Evidence* evidence = &target.evidence
    cdef const double* x = target.motion.x
    cdef double ray[3]
    cdef double range_m = _direction(sensor, x, ray)
    cdef int i
    for i in range(MEAN_COUNT):
        features[i] = evidence.means[i]
    cdef const _room.Place* place = _room.place_at(&tracks.room, x)
    cdef double boresight = ray[0] * sensor.rotation[1] + ray[1] * sensor.rotation[4] + ray[2] * sensor.rotation[7]
    cdef double unusual_db = tracks.usual.snr_db - target.shape.snr_db
    cdef double[INSTANT_COUNT] rest = [
        evidence.rate, evidence.slow_rate, evidence.peak_rate, tracks.usual.rate,
        evidence.detection, evidence.slow_detection, target.hits, evidence.clear_s,
        evidence.travel_m, drift_m(evidence, x), sqrt(x[3] ** 2 + x[4] ** 2), range_m, 1 - boresight,
        evidence.dominance, tracks.interval_s, sensor.doppler_bin_mps, sqrt(dot(sensor.velocity, sensor.velocity)),
        sensor.gives_doppler, evidence.awaited, place.target_s, place.ghost_s,
        0 if isnan(unusual_db) or tracks.usual.rate == 0 else unusual_db,
    ]
    for i in range(MEAN_COUNT, FEATURE_COUNT):
        features[i] = rest[i - MEAN_COUNT]


cdef inline double _direction(const Sensor* sensor, const double* position, double* direction) noexcept nogil:
    """Returns the range."""
    cdef int i
    subtract(position, sensor.position, direction)
    cdef double range_m = sqrt(dot(direction, direction)) + 1e-9
    for i in range(3):
        direction[i] /= range_m
    return range_m


cdef inline double _apart2(const double* a, const double* b) noexcept nogil:
    return (a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2
