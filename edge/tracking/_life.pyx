"""The life of a track: birth as a candidate, confirmation, coasting, re-acquisition and expiry."""

from noctule.edge.tracking.settings import ModelSettings

from libc.math cimport INFINITY, exp, fabs, hypot, sqrt
from libc.string cimport memcpy, memmove, memset

from noctule.edge.tracking cimport _ekf, _imm, _target
from noctule.edge.tracking._ghosts cimport could_be_ghost, outshines
from noctule.edge.tracking._group cimport is_moving
from noctule.edge.tracking._space cimport add_block, dot, subtract

CANDIDATE_MODEL = ModelSettings(velocity_walk_mps=1.2, vertical_ratio=0.5)

cdef double FIRST_INTERVAL_S = 0.05, MAX_INTERVAL_S = 3, INTERVAL_GAIN = 0.2
# A candidate's score is a log-likelihood ratio. A frame's share is capped, as real clutter comes in bursts.
cdef double MAX_EVIDENCE = 4, MAX_VEHICLE_EVIDENCE = 8, MISS_EVIDENCE = -1.5, DROP_SCORE = -2.5
cdef double SEED_FRAMES = 2.5, SEED_REACH_M = 0.3, SEED_SIGMAS = 2, SEED_DOPPLER_MPS = 0.5, SEED_DOPPLER_MPS2 = 3
cdef double SEED_EVIDENCE = 1
cdef int MIN_HITS = 3
cdef double MIN_AGE_S = 0.15, OUTSHONE_AGE_S = 1
cdef double TRAVEL_M = 0.5, TRAVEL_SIGMAS = 3
cdef double ERRATIC_MPS = 1  # Doppler that strays so far from a target's motion is no sign of any
cdef double UNMOVED_S = 3  # a candidate that has not moved by then is left to the clutter map
# A track earns time to coast by being seen, so one that lives on stray points soon ends.
cdef double CREDIT_RATE = 2, FIRST_CREDIT_S = 0.3, MIN_COAST_FRAMES = 3.5
cdef double STANDING_MPS = 0.12, MAX_STANDING_MPS = 0.7, STANDING_AFTER_S = 0.2, STRAYING_MPS = 0.5, STRAYING_MPS2 = 2
cdef double HEADING_MEMORY_S = 4
cdef double TWIN_DISTANCE2 = 1.5, PART_DISTANCE2 = 9, TWIN_MPS = 0.5, TWIN_S = 1
cdef double RETURN_DISTANCE2 = 14, JUST_LOST_S = 1
cdef double PLAIN_SHARE = 0.3  # of its usual points; fewer may be strays
cdef double GHOST_MEMORY_S = 0.3, MAX_GHOST_GAIN = 0.2, GHOST_LIMIT = 0.2


cdef int configure(Roster* roster, settings) except -1:
    _imm.make_bank(&roster.track_bank, settings.models, 3, settings.dwell_s)
    _imm.make_bank(&roster.candidate_bank, [CANDIDATE_MODEL], 3, settings.dwell_s)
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
        roster.interval_s += (INTERVAL_GAIN if roster.timed else 1) * (min(dt, MAX_INTERVAL_S) - roster.interval_s)
        roster.timed = True
    expire(roster, t)
    roster.t = t
    for i in range(roster.count):
        target = roster.targets[i]
        if dt > 0 and not target.held:
            if t - target.seen_s > STANDING_AFTER_S + roster.interval_s and not target.shape.vehicle:
                _slow_down(roster, target, dt)
            _imm.predict(bank_of(roster, target), &target.mixture, dt, _target.agility(target), NULL)
            _imm.combine(bank_of(roster, target), &target.mixture, &target.motion)


cdef inline void _slow_down(const Roster* roster, Target* target, double dt) noexcept nogil:
    """The longer a person is hidden, the less their old heading says about where they are."""
    cdef double kept = exp(-dt / HEADING_MEMORY_S)
    cdef int model, axis
    for model in range(bank_of(roster, target).count):
        for axis in range(3):
            target.mixture.estimates[model].x[3 + axis] *= kept


cdef void expire(Roster* roster, double t) noexcept nogil:
    cdef double patience_s = MIN_COAST_FRAMES * roster.interval_s
    cdef Target* target
    cdef int i
    for i in range(roster.count - 1, -1, -1):
        target = roster.targets[i]
        if t - target.seen_s > max(roster.hold_s if target.held else roster.coast_s, patience_s):
            _remove(roster, i)


cdef void bear(Roster* roster, const Sensor* sensor, const Group* group) noexcept nogil:
    if group.count == 1 and not _sprouts(roster, sensor, group):
        return
    if roster.count == MAX_TARGETS:
        roster.refused_tracks += 1
        return
    cdef Target* target = roster.targets[roster.count]
    roster.count += 1
    _target.begin(target, &roster.candidate_bank, sensor, group)
    target.id = target.hits = target.moving_hits = target.travelled = 0
    target.score = target.overlap_s = target.ghostliness = 0
    target.born_s = target.moved_s = roster.t
    memcpy(target.milestone, group.centre, sizeof(group.centre))
    _note_sighting(roster, target, group, max(_target.cohesion(target, group), SEED_EVIDENCE if group.count == 1 else 0))


cdef bint _sprouts(Roster* roster, const Sensor* sensor, const Group* lone) noexcept nogil:
    """Whether a lone point may follow one of the last frames'. If not, it becomes a seed itself."""
    cdef const Seed* seed
    cdef double ray[3]
    subtract(lone.centre, sensor.position, ray)
    cdef double range_m = sqrt(dot(ray, ray)), age_s
    cdef double reach_m = SEED_REACH_M + SEED_SIGMAS * sqrt(lone.noise.range + lone.noise.azimuth * range_m**2)
    cdef double speed_mps = SEED_SIGMAS * _target.unknown_speed_mps(range_m, lone.doppler)
    cdef int back
    for back in range(1, min(roster.seed_count, MAX_SEEDS) + 1):
        seed = &roster.seeds[(roster.seed_count - back) % MAX_SEEDS]
        age_s = roster.t - seed.t
        if age_s > SEED_FRAMES * roster.interval_s:
            break
        if ((age_s > 0) & (fabs(lone.doppler - seed.doppler) < SEED_DOPPLER_MPS + SEED_DOPPLER_MPS2 * age_s)
                & ((lone.centre[0] - seed.east_m) ** 2 + (lone.centre[1] - seed.north_m) ** 2 < (reach_m + speed_mps * age_s) ** 2)):
            return True
    roster.seeds[roster.seed_count % MAX_SEEDS] = Seed(roster.t, lone.centre[0], lone.centre[1], lone.doppler)
    roster.seed_count += 1
    return False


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
    target.score = min(target.score + min(evidence, MAX_VEHICLE_EVIDENCE if target.shape.vehicle else MAX_EVIDENCE),
                       roster.confirm_score + MAX_EVIDENCE)
    memcpy(target.measured, group.centre, sizeof(group.centre))
    _note_motion(roster, target, group)


cdef inline void _note_motion(const Roster* roster, Target* target, const Group* group) noexcept nogil:
    cdef bint erratic = target.shape.doppler_scatter + target.shape.doppler_bias2 > ERRATIC_MPS**2 and group.still_mps > 0
    if _has_travelled(target):
        target.moving_hits, target.moved_s, target.travelled = MIN_HITS, roster.t, True
        memcpy(target.milestone, target.motion.x, sizeof(target.milestone))
    elif is_moving(group) and not erratic:
        target.moving_hits, target.moved_s = min(target.moving_hits + 1 + target.shape.vehicle, MIN_HITS), roster.t
    elif target.moving_hits < MIN_HITS:
        target.moving_hits = max(target.moving_hits - 1, 0)


cdef inline bint _has_travelled(const Target* target) noexcept nogil:
    """Motion that Doppler does not show: across the beam, or before a sensor that measures none."""
    cdef double way[3]
    subtract(target.motion.x, target.milestone, way)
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
    return (target.credit_s > 0 and target.overlap_s < TWIN_S
            and roster.t - target.moved_s < (roster.still_s if target.travelled else max(roster.hold_s, roster.coast_s)))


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
    candidate.ghostliness += max(min(roster.interval_s / GHOST_MEMORY_S, MAX_GHOST_GAIN), 1.0 / (candidate.hits - 1)) * (explained - candidate.ghostliness)


cdef inline bint _is_proven(const Roster* roster, const Target* candidate) noexcept nogil:
    return (candidate.score >= roster.confirm_score and candidate.moving_hits == MIN_HITS
            and (candidate.shape.vehicle or roster.t - candidate.born_s >= MIN_AGE_S - 1e-6))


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
        candidate.travelled |= roster.targets[lost].travelled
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
        if not _target.could_move_at(candidate, track.motion.x[3], track.motion.x[4],
                                     STRAYING_MPS + STRAYING_MPS2 * (roster.t - track.plainly_seen_s)):
            continue
        memcpy(covariance, track.expected.spread, sizeof(covariance))
        add_block(covariance, track.motion.P, 6, 1)
        add_block(covariance, candidate.motion.P, 6, 1)
        unseen_m = STRAYING_MPS * min(roster.t - track.plainly_seen_s, roster.coast_s / 2)  # it may have turned or set off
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
