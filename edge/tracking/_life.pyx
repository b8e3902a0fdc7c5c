"""The life of a track: birth as a candidate, confirmation, coasting, re-acquisition and expiry."""

from libc.math cimport INFINITY, hypot
from libc.string cimport memcpy, memmove, memset

from noctule.edge.tracking cimport _ekf, _imm, _target
from noctule.edge.tracking._ghosts cimport could_be_ghost, outshines
from noctule.edge.tracking._group cimport is_moving
from noctule.edge.tracking._space cimport add_block, dot, subtract

cdef double FIRST_INTERVAL_S = 0.05, INTERVAL_GAIN = 0.2
# A candidate's score is a log-likelihood ratio. A frame's share is capped, as real clutter comes in bursts.
cdef double MAX_EVIDENCE = 4, MISS_EVIDENCE = -1.5, DROP_SCORE = -2.5
cdef int MIN_HITS = 3
cdef double MIN_AGE_S = 0.15, OUTSHONE_AGE_S = 1
cdef double TRAVEL_M = 0.5, TRAVEL_SIGMAS = 3
cdef double ERRATIC_MPS = 1  # Doppler that strays so far from a target's motion is no sign of any
cdef double UNMOVED_S = 3  # a candidate that has not moved by then is left to the clutter map
# A track earns time to coast by being seen, so one that lives on stray points soon ends.
cdef double CREDIT_RATE = 2, FIRST_CREDIT_S = 0.3, MIN_COAST_FRAMES = 3.5
cdef double STANDING_MPS = 0.12, MAX_STANDING_MPS = 0.7, STANDING_AFTER_S = 0.2, WALKING_MPS = 1
cdef double TWIN_DISTANCE2 = 1.5, PART_DISTANCE2 = 9, TWIN_MPS = 0.5, TWIN_S = 1
cdef double RETURN_DISTANCE2 = 14, JUST_LOST_S = 1
cdef double PLAIN_SHARE = 0.3  # of its usual points; fewer may be strays
cdef double GHOST_GAIN = 0.2, GHOST_LIMIT = 0.2


cdef int configure(Roster* roster, settings) except -1:
    _imm.make_bank(&roster.track_bank, settings.models, 3, settings.dwell_s)
    _imm.make_bank(&roster.candidate_bank, settings.models[len(settings.models) - 1:], 3, settings.dwell_s)
    roster.confirm_score = settings.confirm_score
    roster.coast_s, roster.hold_s, roster.still_s = settings.coast_s, settings.hold_s, settings.still_s
    roster.t, roster.interval_s = -INFINITY, FIRST_INTERVAL_S
    for index in range(MAX_TARGETS):
        roster.targets[index] = &roster.storage[index]
    return 0


cdef void advance(Roster* roster, double t) noexcept nogil:
    """Moves all targets to the time of a new frame."""
    cdef double dt = t - roster.t
    cdef Target* target
    cdef int i
    if 0 < dt < INFINITY:
        roster.interval_s += INTERVAL_GAIN * (min(dt, roster.coast_s) - roster.interval_s)
    expire(roster, t)
    roster.t = t
    for i in range(roster.count):
        target = roster.targets[i]
        if dt > 0 and not target.held:
            _imm.predict(bank_of(roster, target), &target.mixture, dt, _target.agility(target), NULL)
            _imm.combine(bank_of(roster, target), &target.mixture, &target.motion)


cdef void expire(Roster* roster, double t) noexcept nogil:
    cdef double patience_s = MIN_COAST_FRAMES * roster.interval_s
    cdef Target* target
    cdef int i
    for i in range(roster.count - 1, -1, -1):
        target = roster.targets[i]
        if t - target.seen_s > max(roster.hold_s if target.held else roster.coast_s, patience_s):
            _remove(roster, i)


cdef void bear(Roster* roster, const Sensor* sensor, const Group* group) noexcept nogil:
    if roster.count == MAX_TARGETS:
        roster.refused_tracks += 1
        return
    cdef Target* target = roster.targets[roster.count]
    roster.count += 1
    _target.begin(target, &roster.candidate_bank, sensor, group)
    target.id = target.hits = target.moving_hits = 0
    target.score = target.overlap_s = target.ghostliness = 0
    target.born_s = target.moved_s = roster.t
    memcpy(target.birthplace, group.centre, sizeof(group.centre))
    _note_sighting(roster, target, group, max(_target.cohesion(target, group), 0.0))


cdef void hit(Roster* roster, const Sensor* sensor, Target* target, const Group* group, double evidence) noexcept nogil:
    _target.absorb(target, bank_of(roster, target), sensor, group, 0)
    _target.learn(target, sensor, group, roster.t - target.seen_s)
    _note_sighting(roster, target, group, evidence)


cdef inline void _note_sighting(const Roster* roster, Target* target, const Group* group, double evidence) noexcept nogil:
    target.doppler = group.doppler
    target.seen, target.held, target.seen_s = True, False, roster.t
    if group.count >= PLAIN_SHARE * target.shape.count:
        target.plainly_seen_s = roster.t
        target.standing = (hypot(target.motion.x[3], target.motion.x[4]) < MAX_STANDING_MPS
                           and _target.could_move_at(target, 0, 0, STANDING_MPS))
    target.hits = min(target.hits + 1, 1 << 20)
    target.score = min(target.score + min(evidence, MAX_EVIDENCE), roster.confirm_score + MAX_EVIDENCE)
    memcpy(target.measured, group.centre, sizeof(group.centre))
    if is_moving(group) and (target.shape.doppler_scatter + target.shape.doppler_bias2 < ERRATIC_MPS**2 or group.still_mps == 0):
        target.moving_hits = min(target.moving_hits + 1, MIN_HITS)
        target.moved_s = roster.t
    elif _has_travelled(target):
        target.moving_hits = MIN_HITS
        target.moved_s = roster.t
        memcpy(target.birthplace, target.motion.x, sizeof(target.birthplace))
    elif target.moving_hits < MIN_HITS:
        target.moving_hits = max(target.moving_hits - 1, 0)


cdef inline bint _has_travelled(const Target* target) noexcept nogil:
    """Motion that Doppler does not show: across the beam, or before a sensor that measures none."""
    cdef double way[3]
    subtract(target.motion.x, target.birthplace, way)
    cdef const double* spread = &target.expected.spread[0]
    return way[0] ** 2 + way[1] ** 2 > max(TRAVEL_M**2, TRAVEL_SIGMAS**2 * (spread[0] + spread[4]) / 2)


cdef void review(Roster* roster, const Sensor* sensor, double dt) noexcept nogil:
    """After a frame's hits and births: who ends, and who is confirmed."""
    cdef Target* target
    cdef int i, lost
    for i in range(roster.count - 1, -1, -1):
        target = roster.targets[i]
        if not (_keeps_track(roster, sensor, i, dt) if target.id else _keeps_candidate(roster, target)):
            _remove(roster, i)
    i = 0
    while i < roster.count:
        target = roster.targets[i]
        if target.id == 0 and target.seen and target.hits > 1:
            _judge_ghost(roster, sensor, target)
            if _is_proven(roster, target):
                lost = _find_lost(roster, target)
                if _was_just_lost(roster, lost, target) or not _is_suspect(roster, sensor, target):
                    i -= _confirm(roster, target, lost)
        i += 1


cdef inline bint _keeps_candidate(const Roster* roster, Target* target) noexcept nogil:
    if not target.seen:
        target.score += MISS_EVIDENCE
    return target.score > DROP_SCORE and roster.t - target.moved_s < UNMOVED_S + MIN_HITS * roster.interval_s


cdef inline bint _keeps_track(Roster* roster, const Sensor* sensor, int index, double dt) noexcept nogil:
    cdef Target* target = roster.targets[index]
    target.credit_s += CREDIT_RATE * min(dt, 2 * roster.interval_s) if target.seen else -dt
    target.credit_s = min(target.credit_s, max(roster.hold_s, roster.coast_s, MIN_COAST_FRAMES * roster.interval_s))
    if not target.seen and not target.held and not sensor.gives_echoes and roster.t - target.seen_s > STANDING_AFTER_S:
        _hold_if_standing(roster, target)
    target.overlap_s = target.overlap_s + dt if _has_twin(roster, target) else max(target.overlap_s - dt, 0.0)
    return target.credit_s > 0 and target.overlap_s < TWIN_S and roster.t - target.moved_s < roster.still_s


cdef inline void _hold_if_standing(const Roster* roster, Target* target) noexcept nogil:
    """Many radars report only what moves, so a target that fades out while nearly still is most likely still there."""
    if target.standing:
        memset(&target.motion.x[3], 0, 3 * sizeof(double))
        _imm.start(&roster.track_bank, &target.mixture, &target.motion, _target.agility(target))
        target.held = True


cdef bint _has_twin(const Roster* roster, const Target* target) noexcept nogil:
    """Whether an older track covers the same place and moves alike."""
    cdef int i
    for i in range(roster.count):
        if 0 < roster.targets[i].id < target.id and _coincides(roster.targets[i], target, TWIN_DISTANCE2):
            return True
    return False


cdef bint _is_part(const Roster* roster, const Target* candidate) noexcept nogil:
    cdef int i
    for i in range(roster.count):
        if roster.targets[i].id and roster.targets[i].seen and _coincides(roster.targets[i], candidate, PART_DISTANCE2):
            return True
    return False


cdef inline bint _coincides(const Target* whole, const Target* part, double limit2) noexcept nogil:
    cdef double apart[3]
    cdef const double* P = &part.motion.P[21]
    if not (whole.expected.sharp and _target.distance2(whole, part.motion.x) < limit2):
        return False
    subtract(&part.motion.x[3], &whole.motion.x[3], apart)
    return apart[0] ** 2 + apart[1] ** 2 < TWIN_MPS**2 * _target.agility(whole) + 2 * (P[0] + P[7])


cdef inline void _judge_ghost(const Roster* roster, const Sensor* sensor, Target* candidate) noexcept nogil:
    cdef bint explained = False
    cdef int i
    for i in range(roster.count):
        if roster.targets[i].hits >= candidate.hits and could_be_ghost(sensor, candidate, roster.targets[i]):
            explained = True
            break
    candidate.ghostliness += max(GHOST_GAIN, 1.0 / (candidate.hits - 1)) * (explained - candidate.ghostliness)


cdef inline bint _is_proven(const Roster* roster, const Target* candidate) noexcept nogil:
    return (candidate.score >= roster.confirm_score and candidate.moving_hits == MIN_HITS
            and roster.t - candidate.born_s >= MIN_AGE_S - 1e-6)


cdef inline bint _is_suspect(const Roster* roster, const Sensor* sensor, const Target* candidate) noexcept nogil:
    return (candidate.ghostliness > GHOST_LIMIT or _is_part(roster, candidate)
            or (roster.t - candidate.born_s < OUTSHONE_AGE_S and _is_outshone(roster, sensor, candidate)))


cdef inline bint _was_just_lost(const Roster* roster, int index, const Target* candidate) noexcept nogil:
    return (index >= 0 and roster.t - roster.targets[index].plainly_seen_s < JUST_LOST_S
            and _target.distance2(roster.targets[index], candidate.motion.x) < PART_DISTANCE2)


cdef inline bint _is_outshone(const Roster* roster, const Sensor* sensor, const Target* candidate) noexcept nogil:
    cdef int i
    for i in range(roster.count):
        if roster.targets[i].id and outshines(sensor, roster.targets[i], candidate):
            return True
    return False


cdef int _confirm(Roster* roster, Target* candidate, int lost) noexcept nogil:
    """Gives it the id of the lost track that it continues, or a new one. Returns how many targets were removed."""
    cdef int i, tracks = 0
    if lost >= 0:
        candidate.id, candidate.credit_s = roster.targets[lost].id, roster.targets[lost].credit_s
        _remove(roster, lost)
    else:
        for i in range(roster.count):
            tracks += roster.targets[i].id != 0
        if tracks == MAX_TRACKS:
            roster.refused_tracks += 1
            return 0
        roster.last_id += 1
        candidate.id, candidate.credit_s = roster.last_id, 0
    candidate.credit_s += FIRST_CREDIT_S + min(roster.t - candidate.born_s, MIN_HITS * roster.interval_s)
    _imm.start(&roster.track_bank, &candidate.mixture, &candidate.motion, _target.agility(candidate))
    return lost >= 0


cdef int _find_lost(const Roster* roster, const Target* candidate) noexcept nogil:
    cdef double covariance[9]
    cdef double root[9]
    cdef double apart[3]
    cdef double distance2, fit, best_fit = -INFINITY, unseen_m
    cdef const Target* track
    cdef int i, best = -1
    for i in range(roster.count):
        track = roster.targets[i]
        if track.id == 0 or track.plainly_seen_s >= min(candidate.born_s + MIN_AGE_S, roster.t):
            continue
        memcpy(covariance, track.expected.spread, sizeof(covariance))
        add_block(covariance, track.motion.P, 6, 1)
        add_block(covariance, candidate.motion.P, 6, 1)
        if track.held:  # it may have been hidden, or slow to be noticed, as it set off
            unseen_m = WALKING_MPS * min(roster.t - track.seen_s, 0.5)
            covariance[0] += unseen_m**2
            covariance[4] += unseen_m**2
        subtract(candidate.motion.x, track.motion.x, apart)
        if _ekf.factorise(3, covariance, root):
            distance2 = _ekf.mahalanobis2(3, root, apart)
            fit = _ekf.log_peak(3, root) - 0.5 * distance2
            if distance2 < RETURN_DISTANCE2 and fit > best_fit:
                best, best_fit = i, fit
    return best


cdef void _remove(Roster* roster, int index) noexcept nogil:
    cdef Target* freed = roster.targets[index]
    roster.count -= 1
    memmove(&roster.targets[index], &roster.targets[index] + 1, (roster.count - index) * sizeof(Target*))
    roster.targets[roster.count] = freed
