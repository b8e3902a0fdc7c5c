"""The probability that a track's target exists, kept as log odds.

While points come, it follows the classifier's verdict on their source: target or ghost. While none come, Bayes' rule
weighs it by the likelihood of that silence, for a target that is still, hidden, or on its way out.
"""

from libc.math cimport INFINITY, exp, hypot

from noctule.edge.tracking cimport _features, _room, _sensor, _target
from noctule.edge.tracking._classifier cimport classify
from noctule.edge.tracking._evidence cimport FEATURE_COUNT, drift_m, inherit

cdef double MAX_LOG_ODDS = 7
cdef double RISING_S = 0.15, FALLING_S = 1  # how closely it follows the verdicts
cdef double DUPLICATE_LOG_ODDS = -3, DUPLICATE_DISTANCE2 = 1.5, FRAGMENT_DISTANCE2 = 5, RANK_LOG_ODDS = 1
cdef double ARRIVED_M = 1  # a target that has come so far is no fixed thing, even if it then stirs like one
cdef double UNEXPLAINED_SHARE = 0.003  # nor is it a ghost, unless something stronger lies before it
cdef double HIDDEN_LOG_ODDS = 11  # lost over `coast_s`, or over MIN_COAST_FRAMES
cdef double MIN_COAST_FRAMES = 6
cdef double LEAVING_S = 0.5, LEAVING_PER_M = 20
cdef double STILL_LOG_ODDS = 2.5  # against a target falling silent because it is still
cdef double STILL_SLACK_MPS = 0.2, STILL_MPS = 0.35, STILL_DRIFT_M = 0.22, STILL_AGE_S = 1.5
cdef double DWELL_S = 3  # by a way out, only who lingers so long may have stayed
cdef double LISTED_POINTS = 1.05, LISTED_SHARE = 0.9
cdef double EMPTY_S = 5
cdef double FADED_S = 0.2
cdef double HOLD_PER_SECOND_SEEN = 4  # for a target that has not arrived from elsewhere
cdef double BODY_M = 0.5, DISPLACED_PER_S = 6  # two bodies cannot share a place


cdef double probability(double log_odds) noexcept nogil:
    return 1 / (1 + exp(-log_odds))


cdef void weigh_sighting(TrackList* tracks, const Sensor* sensor, Target* target) noexcept nogil:
    _room.visit(&tracks.room, target.motion.x, tracks.t, target.serial)
    cdef double verdict = _verdict(tracks, sensor, target), gain = 1
    cdef Target* original = _original(tracks, target) if verdict > DUPLICATE_LOG_ODDS else NULL
    if original != NULL:
        verdict = DUPLICATE_LOG_ODDS
        if target.reported:
            inherit(&original.evidence, &target.evidence)
    if target.judged and (original == NULL or target.reported):
        gain = min(tracks.interval_s / (RISING_S if verdict > target.log_odds else FALLING_S), 1.0)
    if target.reported and verdict < target.log_odds and target.evidence.travel_m > ARRIVED_M:
        gain *= min(UNEXPLAINED_SHARE + target.evidence.dominance + (original != NULL), 1.0)
    target.log_odds += gain * (verdict - target.log_odds)
    target.judged, target.leaving, target.empty_s = True, False, 0
    if target.evidence.moving_count > 0:
        _room.stay(&tracks.room, target.motion.x, tracks.interval_s, probability(target.log_odds))
    if target.plainly_seen_s == tracks.t:
        target.still_log_likelihood = -INFINITY if _is_listed(target) else -STILL_LOG_ODDS - _unrest(tracks, target)


cdef inline double _verdict(const TrackList* tracks, const Sensor* sensor, const Target* target) noexcept nogil:
    cdef float features[FEATURE_COUNT]
    if not tracks.rejects_ghosts or sensor.gives_echoes or _features.is_wanted_scenery(sensor, target):
        return MAX_LOG_ODDS
    _features.describe(tracks, sensor, target, features)
    return min(max(classify(&tracks.classifier, features), -MAX_LOG_ODDS), MAX_LOG_ODDS)


cdef inline Target* _original(const TrackList* tracks, const Target* target) noexcept nogil:
    """The reported track that it may be a part of, or NULL. One that is reported too must move with that."""
    cdef Target* other
    cdef double reach2
    cdef int i
    for i in range(tracks.count):
        other = tracks.targets[i]
        if not other.reported or tracks.t - other.seen_s > FADED_S or other.shape.vehicle < target.shape.vehicle:
            continue
        if target.reported and other.shape.vehicle == target.shape.vehicle and not _outranks(other, target):
            continue
        reach2 = FRAGMENT_DISTANCE2 if other.shape.vehicle or not target.reported else DUPLICATE_DISTANCE2
        if _target.distance2(other, target.motion.x) < reach2:
            if not target.reported or _target.moves_with(other, target):
                return other
    return NULL


cdef inline bint _outranks(const Target* first, const Target* second) noexcept nogil:
    """The older of two, unless it is clearly the less likely; then both would end."""
    cdef double lead = first.log_odds - second.log_odds
    return lead > -RANK_LOG_ODDS if first.id < second.id else lead > RANK_LOG_ODDS


cdef inline bint _is_listed(const Target* target) noexcept nogil:
    """A sensor that gives just one point in every frame tracks for itself, and would report a target at rest too."""
    return target.shape.count < LISTED_POINTS and target.evidence.slow_detection > LISTED_SHARE


cdef inline double _unrest(const TrackList* tracks, const Target* target) noexcept nogil:
    """Minus the log-likelihood that it is at rest. An arm's Doppler misleads the filter, so its drift may decide."""
    cdef const double* x = target.motion.x
    cdef double unrest = (0.5 * _target.velocity_distance2(target, 0, 0, STILL_SLACK_MPS)
                          + (x[3] ** 2 + x[4] ** 2) / STILL_MPS**2)
    if tracks.t - target.born_s < STILL_AGE_S:
        return unrest
    return min(unrest, (drift_m(&target.evidence, x) / STILL_DRIFT_M) ** 2)


cdef void weigh_silence(const TrackList* tracks, const Sensor* sensor, Target* target, double dt) noexcept nogil:
    """For a confirmed track that a frame did not see. Decides whether it is leaving, and whether it is held."""
    cdef const double* x = target.motion.x
    cdef Target* other
    cdef double ahead[3]
    cdef int i
    for i in range(3):
        ahead[i] = x[i] + LEAVING_S * (x[3 + i] - sensor.velocity[i])
    cdef bint by_a_door = _room.is_door(&tracks.room, target.measured)
    target.leaving = not _sensor.is_in_view(sensor, ahead) or (by_a_door and not target.held)
    target.leaving_mps = hypot(x[3] - sensor.velocity[0], x[4] - sensor.velocity[1])
    if not (target.held or sensor.gives_echoes) and tracks.t - target.seen_s > FADED_S:
        if target.seen_s - target.travelled_s > DWELL_S or not (by_a_door or _sensor.is_at_edge(sensor, x)):
            if target.log_odds + target.still_log_likelihood > 0:
                _target.hold(target, &tracks.track_models)
    if target.held and sensor.keeps_scenery:
        target.empty_s = 0 if _has_still_echo(sensor, x) else target.empty_s + dt
    for i in range(tracks.count):
        other = tracks.targets[i]
        if other.seen and other.reported and _touch(other.motion.x, x):
            target.log_odds = max(target.log_odds - DISPLACED_PER_S * dt, -MAX_LOG_ODDS)
            if target.reported:
                inherit(&other.evidence, &target.evidence)


cdef inline bint _has_still_echo(const Sensor* sensor, const double* position) noexcept nogil:
    """Even one that the clutter map claims, as it does for a person on a chair."""
    cdef int i
    for i in range(sensor.count):
        if sensor.points[i].still and _touch(sensor.points[i].position, position):
            return True
    return False


cdef inline bint _touch(const double* a, const double* b) noexcept nogil:
    return (a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 < BODY_M**2


cdef double log_odds_at(const TrackList* tracks, const Target* target, double t) noexcept nogil:
    cdef double silence_s = max(t - target.seen_s, 0.0), hold_s = tracks.hold_s
    cdef double hidden = -HIDDEN_LOG_ODDS * silence_s / max(tracks.coast_s, MIN_COAST_FRAMES * tracks.interval_s)
    if target.evidence.travel_m < ARRIVED_M:
        hold_s = min(hold_s, HOLD_PER_SECOND_SEEN * target.evidence.clear_s)
    if target.leaving:
        hidden -= LEAVING_PER_M * target.leaving_mps * silence_s
    elif target.held and silence_s < hold_s and target.empty_s < EMPTY_S:
        return target.log_odds + max(hidden, target.still_log_likelihood)
    return target.log_odds + hidden
