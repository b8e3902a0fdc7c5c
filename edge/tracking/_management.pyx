"""Track management: initiation, updates, coasting and deletion."""

from noctule.edge.tracking.settings import ModelSettings

from libc.math cimport INFINITY, exp, hypot, sqrt
from libc.string cimport memcpy, memset

from noctule.edge.estimation._space cimport dot, subtract
from noctule.edge.estimation cimport _imm
from noctule.edge.tracking cimport _target
from noctule.edge.tracking._group cimport is_moving
from noctule.edge.tracking._track_list cimport MAX_TARGETS, MOVING_HITS, bank_of, remove
from noctule.edge.tracking._initiation cimport has_predecessor

TENTATIVE_MODEL = ModelSettings(velocity_walk_mps=1.2, vertical_ratio=0.5)

cdef double FIRST_INTERVAL_S = 0.05, MAX_INTERVAL_S = 3, INTERVAL_GAIN = 0.2

# A tentative track's score is the log-likelihood ratio of a sequential probability ratio test (SPRT).
# A frame's share is capped, as slow clutter comes in bursts.
cdef double MAX_EVIDENCE = 4, MAX_VEHICLE_EVIDENCE = 8, SEED_EVIDENCE = 1, MISS_EVIDENCE = -1.5, DROP_SCORE = -2.5
cdef double PLAIN_SHARE = 0.3  # of a target's usual points; fewer may be strays

cdef double TRAVEL_M = 0.5, TRAVEL_SIGMAS = 3
cdef double ERRATIC_MPS = 1  # Doppler that strays so far from a target's motion is no sign of any
cdef double UNMOVED_S = 3  # a tentative track that has not moved by then is left to the clutter map

cdef double CREDIT_RATE = 2  # a track earns time to coast by being seen, so one that lives on stray points soon ends
cdef double MIN_COAST_FRAMES = 3.5
cdef double FADED_S = 0.2
cdef double STANDING_SLACK_MPS = 0.12, MAX_STANDING_MPS = 0.7
cdef double HEADING_MEMORY_S = 4
cdef double DUPLICATE_DISTANCE2 = 1.5, FRAGMENT_DISTANCE2 = 5, DUPLICATE_S = 1


cdef int configure(TrackList* tracks, settings) except -1:
    _imm.make_bank(&tracks.track_bank, settings.models, 3, settings.dwell_s)
    _imm.make_bank(&tracks.tentative_bank, [TENTATIVE_MODEL], 3, settings.dwell_s)
    tracks.confirm_score = settings.confirm_score
    tracks.coast_s, tracks.hold_s, tracks.still_s = settings.coast_s, settings.hold_s, settings.still_s
    tracks.t, tracks.interval_s, tracks.count = -INFINITY, FIRST_INTERVAL_S, 0
    for index in range(MAX_TARGETS):
        tracks.targets[index] = &tracks.storage[index]
    return 0


cdef void advance(TrackList* tracks, double t) noexcept nogil:
    """Moves all targets to the time of a new frame."""
    cdef double dt = t - tracks.t
    cdef Target* target
    cdef int i
    if 0 < dt < INFINITY:
        tracks.interval_s += (INTERVAL_GAIN if tracks.timed else 1) * (min(dt, MAX_INTERVAL_S) - tracks.interval_s)
        tracks.timed = True
    expire(tracks, t)
    tracks.t = t
    for i in range(tracks.count):
        target = tracks.targets[i]
        if dt > 0 and not target.held:
            if t - target.seen_s > FADED_S + tracks.interval_s and not target.shape.vehicle:
                _slow_down(tracks, target, dt)
            _imm.predict(bank_of(tracks, target), &target.mixture, dt, _target.noise_scale(target), NULL)
            _imm.combine(bank_of(tracks, target), &target.mixture, &target.motion)


cdef inline void _slow_down(const TrackList* tracks, Target* target, double dt) noexcept nogil:
    """The longer a person is hidden, the less their old heading says about where they are."""
    cdef double kept = exp(-dt / HEADING_MEMORY_S)
    cdef int model, axis
    for model in range(bank_of(tracks, target).count):
        for axis in range(3):
            target.mixture.estimates[model].x[3 + axis] *= kept


cdef void expire(TrackList* tracks, double t) noexcept nogil:
    cdef int i
    for i in range(tracks.count - 1, -1, -1):
        if t - tracks.targets[i].seen_s > _patience_s(tracks, tracks.targets[i].held):
            remove(tracks, i)


cdef inline double _patience_s(const TrackList* tracks, bint standing) noexcept nogil:
    return max(tracks.coast_s, tracks.hold_s if standing else 0, MIN_COAST_FRAMES * tracks.interval_s)


cdef void initiate(TrackList* tracks, const Sensor* sensor, const Group* group) noexcept nogil:
    cdef double ray[3]
    cdef bint lone = group.count == 1
    subtract(group.centre, sensor.position, ray)
    if lone and not has_predecessor(&tracks.seeds, group, sqrt(dot(ray, ray)), tracks.t, tracks.interval_s):
        return
    if tracks.count == MAX_TARGETS:
        tracks.refused_tracks += 1
        return
    cdef Target* target = tracks.targets[tracks.count]
    tracks.count += 1
    _target.start(target, &tracks.tentative_bank, sensor, group)
    target.id = target.hits = target.moving_hits = target.travelled = 0
    target.score = target.overlap_s = target.ghostliness = 0
    target.born_s = target.moved_s = tracks.t
    memcpy(target.milestone, group.centre, sizeof(group.centre))
    _note_sighting(tracks, target, group, SEED_EVIDENCE if lone else max(_target.cohesion(target, group), 0.0))


cdef void hit(TrackList* tracks, const Sensor* sensor, Target* target, const Group* group,
              double evidence) noexcept nogil:
    _target.update(target, bank_of(tracks, target), sensor, group, 0)
    _target.learn(target, sensor, group, tracks.t - target.seen_s)
    _note_sighting(tracks, target, group, evidence)


cdef void _note_sighting(const TrackList* tracks, Target* target, const Group* group, double evidence) noexcept nogil:
    evidence = min(evidence, MAX_VEHICLE_EVIDENCE if target.shape.vehicle else MAX_EVIDENCE)
    target.score = min(target.score + evidence, tracks.confirm_score + MAX_EVIDENCE)
    target.hits += 1
    target.seen, target.held, target.seen_s = True, False, tracks.t
    target.doppler = group.doppler
    memcpy(target.measured, group.centre, sizeof(group.centre))
    if group.count >= PLAIN_SHARE * target.shape.count:
        target.plainly_seen_s = tracks.t
        target.standing = (hypot(target.motion.x[3], target.motion.x[4]) < MAX_STANDING_MPS
                           and _target.could_move_at(target, 0, 0, STANDING_SLACK_MPS))
    if _has_travelled(target):
        target.moving_hits, target.moved_s, target.travelled = MOVING_HITS, tracks.t, True
        memcpy(target.milestone, target.motion.x, sizeof(target.milestone))
    elif is_moving(group) and (group.still_mps == 0 or not _is_erratic(target)):
        target.moving_hits, target.moved_s = min(target.moving_hits + 1 + target.shape.vehicle, MOVING_HITS), tracks.t
    elif 0 < target.moving_hits < MOVING_HITS:
        target.moving_hits -= 1


cdef inline bint _has_travelled(const Target* target) noexcept nogil:
    """Motion that Doppler does not show: across the beam, or before a sensor that measures none."""
    cdef double way[3]
    cdef const double* spread = &target.expected.spread[0]
    subtract(target.motion.x, target.milestone, way)
    return way[0] ** 2 + way[1] ** 2 > max(TRAVEL_M**2, TRAVEL_SIGMAS**2 * (spread[0] + spread[4]) / 2)


cdef inline bint _is_erratic(const Target* target) noexcept nogil:
    return target.shape.doppler_scatter + target.shape.doppler_bias2 > ERRATIC_MPS**2


cdef void prune(TrackList* tracks, const Sensor* sensor, double dt) noexcept nogil:
    """After a frame's hits and births."""
    cdef Target* target
    cdef int i
    for i in range(tracks.count - 1, -1, -1):
        target = tracks.targets[i]
        if not (_keeps_track(tracks, sensor, target, dt) if target.id else _keeps_tentative(tracks, target)):
            remove(tracks, i)


cdef inline bint _keeps_tentative(const TrackList* tracks, Target* target) noexcept nogil:
    if not target.seen:
        target.score += MISS_EVIDENCE
    return target.score > DROP_SCORE and tracks.t - target.moved_s < UNMOVED_S + MOVING_HITS * tracks.interval_s


cdef inline bint _keeps_track(const TrackList* tracks, const Sensor* sensor, Target* target, double dt) noexcept nogil:
    target.credit_s += CREDIT_RATE * min(dt, 2 * tracks.interval_s) if target.seen else -dt
    target.credit_s = min(target.credit_s, _patience_s(tracks, True))
    target.overlap_s = target.overlap_s + dt if _is_duplicate(tracks, target) else max(target.overlap_s - dt, 0.0)
    if target.standing and not target.held and tracks.t - target.seen_s > FADED_S and not sensor.gives_echoes:
        _hold(tracks, target)
    return (target.credit_s > 0 and target.overlap_s < DUPLICATE_S
            and tracks.t - target.moved_s < (tracks.still_s if target.travelled else _patience_s(tracks, True)))


cdef inline void _hold(const TrackList* tracks, Target* target) noexcept nogil:
    """Many radars report only what moves, so a target that fades out while standing is most likely still there."""
    memset(&target.motion.x[3], 0, 3 * sizeof(double))
    _imm.start(&tracks.track_bank, &target.mixture, &target.motion, _target.noise_scale(target))
    target.held = True


cdef bint _is_duplicate(const TrackList* tracks, const Target* target) noexcept nogil:
    """Whether it lies within an older track, or a vehicle that it is not, and moves with that."""
    cdef const Target* other
    cdef bint larger
    cdef int i
    for i in range(tracks.count):
        other = tracks.targets[i]
        larger = other.shape.vehicle and not target.shape.vehicle
        if other.id and (larger or (other.id < target.id and other.shape.vehicle == target.shape.vehicle)):
            if _target.includes(other, target, FRAGMENT_DISTANCE2 if other.shape.vehicle else DUPLICATE_DISTANCE2):
                return True
    return False
